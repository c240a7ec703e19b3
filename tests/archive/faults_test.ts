import assert from "node:assert/strict";
import { join } from "node:path";
import { encodeTombstone } from "../../src/format/snapshot.ts";
import { StoreError } from "../../src/store/store.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";
import { inProcess, pick, settle } from "./in_process.ts";

const MiB = 1 << 20;
const randomFiles = (count, size) =>
  Object.fromEntries([...Array(count).keys()].map((at) => [`d${at % 3}/f${at}`, seededBytes(size, at)]));
const isWrite = ({ operation, name, phase }, folder) =>
  operation === "create" && phase === "before" && name.startsWith(folder);

Deno.test("a wrong or missing passphrase gives one message, with no secret and no snapshot", async () => {
  using box = new Sandbox({ a: "a" });
  assert.equal((await box.json(["archive", box.source], { code: 2 })).error.code, "no-passphrase");
  await box.firn(["init"], { env: { FIRN_PASSPHRASE: "right" } });
  const wrong = await box.archive([], { env: { FIRN_PASSPHRASE: "hunter2" }, code: 1 });
  assert.deepEqual([wrong.status, wrong.error.code], ["failed", "wrong-passphrase"]);
  const asFlag = await box.firn(["archive", box.source, "--passphrase=hunter2"], { code: 2 });
  assert.doesNotMatch(JSON.stringify([wrong, asFlag.stderr]), /hunter2/);
  await box.archive([], { code: 2 });
  assert.deepEqual(box.blobs("snapshots"), []);
});

Deno.test("a passphrase file gives the same key however an editor saved it", async () => {
  using box = new Sandbox({
    plain: "café au lait",
    windows: "\ufeffcafe\u0301 au lait \r\n\r\n",
    two: "one\ntwo\n",
  });
  await box.firn(["init", "--passphrase-file", "source/plain"]);
  await box.firn(["snapshots", "--passphrase-file", "source/windows"]);
  await box.firn(["snapshots", "--passphrase-command", "cat source/plain"]);
  assert.match(
    (await box.firn(["snapshots", "--passphrase-file", "source/two"], { code: 2 })).stderr,
    /2 lines/,
  );
});

testWith(
  ["Linux", "script"],
  "on a terminal a new passphrase is asked for twice, and progress is live",
  async () => {
    using box = new Sandbox();
    const command = ["sh", "-c", "for n in $(seq 500); do test -e seen && break; sleep 0.02; done; echo x"];
    const child = box.spawnOnTerminal(["archive", "--name", "n", "--as", "f", "--", ...command]);
    const keys = child.stdin.getWriter();
    const answers = ["hunter2", "hunter3", "hunter2", "hunter2"];
    let screen = "";
    for await (const text of child.stdout.pipeThrough(new TextDecoderStream())) {
      if (/(passphrase|again): $/.test(screen += text)) {
        await keys.write(new TextEncoder().encode(`${answers.shift()}\r`));
      }
      // The command lasts until its progress has been shown.
      if (screen.includes("Archiving: 0 files")) box.write({ seen: "" }, box.root);
    }
    await keys.close();
    assert.equal((await child.status).code, 0, screen);
    assert.match(
      screen,
      /somewhere other than this machine.*The two passphrases differ.*Archiving: 0 files.*Created snapshot/s,
    );
    assert.doesNotMatch(screen, /hunter/);
    await box.firn(["snapshots"], { env: { FIRN_PASSPHRASE: "hunter2" } });
  },
);

Deno.test("a location that holds something else, or a newer format, is left alone", async () => {
  using box = new Sandbox({ a: "a" });
  box.write({ "notes.txt": "mine" }, box.repo);
  assert.equal((await box.archive([], { code: 1 })).error.code, "not-a-repository");
  assert.deepEqual(pathsIn(box.repo), ["notes.txt"]);
  Deno.removeSync(box.repo, { recursive: true });
  await box.archive();
  shell(`sed -i 's/"format": 1/"format": 2/' "$1/config"`, box.repo);
  assert.match((await box.archive([], { code: 1 })).error.message, /format 2.*Upgrade firn/);
});

Deno.test("a known location that is now empty, or holds another repository, is refused until init", async () => {
  using box = new Sandbox({ a: "a" });
  await box.archive();
  shell('cd "$1"; mv repo first; mkdir repo', box.root);
  assert.match((await box.archive([], { code: 1 })).error.message, /now empty.*firn init/);
  assert.deepEqual(pathsIn(box.repo), []);
  await box.firn(["init", "--no-passphrase"]);
  await box.archive();
  shell('cd "$1"; rm -r repo; mv first repo', box.root);
  await box.archive([], { env: { FIRN_REPO: box.path("other"), FIRN_STATE_DIR: box.path("other-state") } });
  shell('cd "$1"; rm -r repo; mv other repo', box.root);
  assert.match((await box.archive([], { code: 1 })).error.message, /holds another/);
  await box.firn(["init"]);
  assert.equal((await box.archive()).status, "unchanged");
});

Deno.test("a full store fails the run, and is never taken for an unreadable file", async () => {
  using firn = await inProcess(randomFiles(9, MiB));
  let room = 3;
  firn.store.hook = (request) => {
    if (isWrite(request, "") && room-- <= 0) throw new StoreError("store-full", "No space left.");
  };
  await assert.rejects(firn.archive({ packSize: MiB }), { code: "store-full" });
  assert.deepEqual([firn.problems(), await firn.snapshots()], [[], []]);
});

for (const [signal, code] of [["SIGINT", 130], ["SIGTERM", 143], ["SIGKILL", 137]]) {
  Deno.test(`after ${signal} older snapshots restore, and the rerun uploads no finished pack again`, async () => {
    using box = new Sandbox({ old: "old" });
    await box.archive();
    box.write(randomFiles(24, MiB));
    // Without parity, the size of a pack is that of its content.
    const flags = ["--pack-size", "1MiB", "--limit-upload", "8MB/s", "--parity", "none"];
    const child = box.spawn(["archive", box.source, ...flags]);
    while (box.blobs("toc").filter((name) => /^toc\/\w{32}$/.test(name)).length < 6) {
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    child.kill(signal);
    assert.equal((await child.output()).code, code);
    assert.deepEqual(pathsIn(await box.restore()), ["old"]);

    const finished = box.blobs("data").filter((name) => /^data\/\w{32}$/.test(name));
    const stored = finished.reduce((sum, name) => sum + Deno.statSync(join(box.repo, name)).size, 0);
    if (signal === "SIGKILL") box.dropCache();
    const { bytesNew } = await box.archive();
    assert.ok(bytesNew <= 24 * MiB - stored * 0.95, `${bytesNew} new, ${stored} stored`);
    assertSameTree(await box.restore(), box.source);
  });
}

Deno.test("what an interrupted run read but never stored is not taken for stored", async () => {
  using firn = await inProcess({ old: "old" });
  await firn.archive();
  firn.box.write({ "sub/new": "new" });
  await settle();
  firn.store.hook = (request) => {
    if (isWrite(request, "data/")) throw new StoreError("unreachable", "Down.");
  };
  await assert.rejects(firn.archive(), /Down/);
  firn.store.hook = undefined;
  assertSameTree(await firn.restore((await firn.archive()).snapshot), firn.box.source);
});

Deno.test("packs that go just before the commit are stored again, three times at most", async () => {
  using firn = await inProcess({ a: "a" });
  let thefts = 2;
  firn.store.hook = (request) => {
    if (!isWrite(request, "pending/") || thefts-- <= 0) return;
    for (const name of firn.store.blobs.keys()) if (name.startsWith("data/")) firn.store.blobs.delete(name);
  };
  assertSameTree(await firn.restore((await firn.archive()).snapshot), firn.box.source);
  thefts = 3;
  await assert.rejects(firn.archive({ name: "other" }), { code: "commit-failed" });
  assert.equal((await firn.snapshots()).length, 1);
});

Deno.test("a commit that a prune has fenced starts again, and one of unknown outcome stays announced", async () => {
  using firn = await inProcess({ a: "a" });
  let fenced;
  firn.store.hook = async (request) => {
    if (isWrite(request, "snapshots/") && !fenced) {
      await firn.repository.blobs.create(fenced = request.name, encodeTombstone());
    }
  };
  const { snapshot } = await firn.archive();
  assert.notEqual(`snapshots/${snapshot.id}`, fenced);
  const pending = () => [...firn.store.blobs.keys()].filter((name) => name.startsWith("pending/")).length;
  assert.equal(pending(), 0);
  firn.store.hook = (request) => {
    if (isWrite(request, "snapshots/")) throw new StoreError("unreachable", "Down.");
  };
  await assert.rejects(firn.archive({ tags: ["new"] }), /Down/);
  assert.equal(pending(), 1);
});

Deno.test("a long run publishes partial snapshots, each of which restores, and forgets them in turn", async () => {
  using firn = await inProcess(randomFiles(6, 2 * MiB));
  let commits = 0;
  firn.store.hook = (request) => {
    if (isWrite(request, "pending/") && ++commits === 4) throw new StoreError("unreachable", "Down.");
  };
  await assert.rejects(firn.archive({ partialEvery: 0.001 }), /Down/);
  const [partial, ...others] = await firn.snapshots();
  assert.deepEqual([partial.partial, others], [true, []]);
  const restored = await firn.restore(partial);
  const paths = pathsIn(restored).filter((path) => path.includes("/"));
  assert.ok(paths.length === partial.counts.files && paths.length > 0 && paths.length < 6, `${paths}`);
  for (const path of paths) shell('cmp "$1" "$2"', join(restored, path), join(firn.box.source, path));

  const { counts, snapshot } = await firn.archive();
  assert.deepEqual(pick(snapshot, "sequence", "parent"), { sequence: 1, parent: undefined });
  assert.ok(counts.reused >= paths.length, `${counts.reused}`);
  assert.deepEqual((await firn.snapshots()).map(({ id }) => id), [snapshot.id]);
});

Deno.test("a snapshot that no reader would accept is not committed", async () => {
  using firn = await inProcess({ a: "1" });
  await assert.rejects(firn.archive({ host: 7 }), /Snapshot to be committed has a missing or wrong field/);
  assert.deepEqual([...firn.store.blobs.keys()].filter((name) => /^(snapshots|pending)/.test(name)), []);
});

Deno.test("an unchanged run that stores a lost pack again looks once more before it says so", async () => {
  using firn = await inProcess({ a: "content" });
  const { box, store } = firn;
  const loseData = () => box.names("data/").forEach((pack) => box.lose(pack));
  const { snapshot } = await firn.archive();
  loseData();
  let uploads = 0;
  store.hook = ({ name, phase, operation }) => {
    const isWritten = operation === "create" && phase === "after";
    if (isWritten && name.startsWith("data/") && ++uploads === 1) loseData();
  };
  assert.equal((await firn.archive()).status, "unchanged");
  assert.equal(uploads, 2);
  assertSameTree((await box.restoreCold(snapshot)).target, box.source);
});
