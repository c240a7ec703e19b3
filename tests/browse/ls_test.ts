import assert from "node:assert/strict";
import { DRAFT } from "../support/drafts.ts";
import { Workbench } from "../support/workbench.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { flipBit } from "../support/trees.ts";

const SINCE = "2026-03-04T05:06:07.000Z";
const linesOf = ({ stdout }) => stdout.split("\n").slice(0, -1);
const pathsOf = (rows) => rows.map(({ path }) => path);

Deno.test("ls lists a whole snapshot, one folder, one level or one file", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  const file = bench.file("text", { mode: 0o4750, uid: 1000, gid: 100, mtime: [-1, 5] });
  await bench.commit({ "a.txt": file, docs: { "caf\u00e9": { empty: {} }, link: "../a.txt" } });
  const rows = await box.rows(["ls"]);
  assert.deepEqual(pathsOf(rows), ["a.txt", "docs", "docs/caf\u00e9", "docs/caf\u00e9/empty", "docs/link"]);
  const mtime = "1969-12-31T23:59:59.000000005Z";
  assert.deepEqual(rows[0], {
    path: "a.txt",
    kind: "file",
    size: 4,
    mtime,
    mode: 0o4750,
    uid: 1000,
    gid: 100,
    state: "online",
  });
  assert.deepEqual([rows[1].kind, rows[1].size, rows[4].target], ["directory", 0, "../a.txt"]);
  assert.deepEqual(linesOf(await box.firn(["ls", "-l", "--depth", "1", "./docs/"])), [
    "drwxr-xr-x 0:0                 0 1970-01-01 00:00  docs/caf\u00e9/",
    "lrwxr-xr-x 0:0                 0 1970-01-01 00:00  docs/link -> ../a.txt",
  ]);
  assert.deepEqual(linesOf(await box.firn(["ls", "-l", "a.txt"])), [
    "-rwsr-x--- 1000:100            4 1969-12-31 23:59  a.txt",
  ]);
  assert.deepEqual(linesOf(await box.firn(["ls", "/photos/docs/cafe\u0301"])), ["docs/caf\u00e9/empty/"]);
  assert.equal((await box.json(["ls", "docs/nothing"], { code: 1 })).error.code, "no-path");
  assert.equal((await box.json(["ls", "../docs"], { code: 2 })).error.code, "bad-path");
});

Deno.test("names are escaped, survive JSON as they are, and can be typed as they are printed", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  const names = ["\x1b[2J", "a\nb", "a\\nb", "\udcfe", "\udcff"];
  await bench.commit(Object.fromEntries(names.map((name, at) => [name, bench.file(`${at}`)])));
  assert.deepEqual(pathsOf(await box.rows(["ls"])), names);
  assert.deepEqual(linesOf(await box.firn(["ls"])), ["\\x1b[2J", "a\\nb", "a\\\\nb", "\\xfe", "\\xff"]);
  assert.equal((await box.firn(["cat", "\\xff"])).stdout, "4");
  assert.equal((await box.firn(["cat", "a\\\\nb"])).stdout, "2");
});

Deno.test("ls shows the marks, and --unreadable picks what is marked or lies below a mark", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  await bench.commit({
    away: bench.file("1", { cloudOnly: true }),
    gone: [{ size: 1, content: { id: "11".repeat(32), depth: 0 }, lost: true }],
    locked: [{ ...bench.root({ inner: bench.file("2") }), name: "locked", unreadableSince: SINCE }],
    plain: bench.file("3"),
  }, { counts: { ...DRAFT.counts, unreadable: 2 } });
  assert.match(
    (await box.firn(["ls", "--unreadable"])).stderr,
    /could not read 2 paths. A path that firn has never read/,
  );
  assert.deepEqual(linesOf(await box.firn(["ls"])), [
    "away  (cloud-only)",
    "gone  (missing, lost)",
    "locked/  (unreadable since 2026-03-04 05:06:07)",
    "locked/inner  (unreadable since 2026-03-04 05:06:07)",
    "plain",
  ]);
  const rows = await box.rows(["ls", "--unreadable"]);
  assert.deepEqual(rows.map((row) => [row.path, row.unreadableSince]), [["locked", SINCE], [
    "locked/inner",
    SINCE,
  ]]);
  assert.match((await box.firn(["cat", "locked/inner"])).stderr, /unreadable since 2026-03-04/);
});

Deno.test("ls and find name a folder that cannot be read, and go on", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  bench.root({ inner: "x" });
  const { meta: [pack] } = await bench.store();
  await bench.commit({ broken: { inner: "x" }, sound: { inner: "y" } });
  for (const name of [pack, `backup/${pack}`]) flipBit(box.path("repo", name), 20);
  const listed = await box.firn(["ls"], { code: 3 });
  assert.deepEqual(linesOf(listed), ["broken/", "sound/", "sound/inner"]);
  assert.match(listed.stderr, /Cannot list all of broken: meta\/\w+ is damaged/);
  assert.deepEqual(pathsOf(await box.rows(["find", "inner"], { code: 3 })), ["sound/inner"]);
  const exported = await box.firn(["export"], { code: 3 });
  assert.equal(exported.stderr.match(/Cannot export broken/g).length, 1);
});

Deno.test("ls --local tells file, pointer and repository apart, for paths on either side", async () => {
  using box = new Sandbox({
    both: "1",
    edited: "2",
    "freed/a": "3",
    "freed/b": "4",
    "freed/c": "5",
    "old/x": "6",
  });
  await box.archive();
  await box.archive(["--write-pointers", "--remove-local", "--remove-only", "freed/"]);
  shell('cd "$1"; rm -r old edited.pointer.firn; mv freed/b.pointer.firn moved.pointer.firn', box.source);
  box.write({ edited: "longer", "freed/c.pointer.firn": "torn", "new/y": "7" });
  const run = await box.firn(["ls", "--local", box.source], { code: 3 });
  assert.deepEqual(linesOf(run), [
    "file  pointer  repository  both",
    "file  -        repository  edited  (differs here)",
    "file  -        repository  freed/",
    "-     pointer  repository  freed/a  (cloud-only)",
    "-     -        repository  freed/b  (cloud-only)",
    "-     -        repository  freed/c  (cloud-only)",
    "-     pointer  -           moved",
    "file  -        -           new/",
    "file  -        -           new/y",
    "-     -        repository  old/",
    "-     -        repository  old/x",
  ]);
  assert.match(run.stderr, /The pointer freed\/c.pointer.firn is damaged/);
  const [{ path, size, fileHere, pointerHere, inRepository }] = await box.rows([
    "ls",
    "new",
    "--local",
    "source",
  ]);
  assert.deepEqual([path, size, fileHere, pointerHere, inRepository], ["new/y", 1, true, false, false]);
  assert.match((await box.firn(["ls", "--local", "nowhere"], { code: 2 })).stderr, /nowhere: No such file/);
});

Deno.test("ls --local does not take a folder that it cannot read for an empty one", {
  ignore: Deno.build.os !== "linux",
}, async () => {
  using box = new Sandbox({ "locked/a": "1" });
  await box.archive();
  Deno.chmodSync(box.path("source/locked"), 0);
  box.handOver();
  const run = await box.firn(["ls", "--local", box.source], { code: 3, unprivileged: true });
  assert.equal(linesOf(run)[1], "?     ?        repository  locked/a");
  assert.match(run.stderr, /locked: Permission denied/);
});

Deno.test("every command is quiet about a closed pipe", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  await bench.commit({});
  const links = Array.from({ length: 2000 }, (_, at) => [`${at}`.padEnd(200, "x"), "target"]);
  await bench.commit({ ...Object.fromEntries(links), endless: bench.file(["start", 2 ** 50]) });
  for (const args of [["ls"], ["find", "*"], ["diff", "latest~1"], ["cat", "endless"], ["export"]]) {
    const child = box.spawn(args);
    const reader = child.stdout.getReader();
    await reader.read();
    await reader.cancel();
    assert.deepEqual([await new Response(child.stderr).text(), (await child.status).code], ["", 0], args[0]);
  }
});

Deno.test(
  "a stream whose reader has stalled can be interrupted",
  { ignore: Deno.build.os === "windows" },
  async () => {
    using box = new Sandbox();
    using bench = await Workbench.create(box);
    await bench.commit({ endless: bench.file(["start", 2 ** 50]) });
    const child = box.spawn(["cat", "endless"]);
    const reader = child.stdout.getReader();
    await reader.read();
    child.kill("SIGTERM");
    assert.match(await new Response(child.stderr).text(), /Interrupted/);
    assert.equal((await child.status).code, 143);
    await reader.cancel();
  },
);
