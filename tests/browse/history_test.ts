import assert from "node:assert/strict";
import { pathPattern } from "../../src/browse/find_pattern.ts";
import { findVersions } from "../../src/browse/find_versions.ts";
import { DRAFT } from "../support/drafts.ts";
import { Workbench } from "../support/workbench.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { Sandbox } from "../support/sandbox.ts";

Deno.test("find gives each distinct version once, with the snapshots that hold it", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  const ids = [];
  for (
    const report of [
      bench.file("one"),
      bench.file("one", { mode: 0o600 }),
      bench.file("second"),
      0,
      bench.file("one"),
    ]
  ) {
    const time = `2026-06-0${ids.length + 1}T12:00:00.000Z`;
    ids.push((await bench.commit({ docs: report ? { "report.txt": report } : {} }, { time })).id);
  }
  await bench.commit({}, { partial: true });
  await bench.commit({ "report.txt": bench.file("other") }, { name: "work" });
  const rows = await box.rows(["find", "report.txt"]);
  assert.deepEqual(rows.map((row) => [row.name, row.path, row.size, row.snapshots, row.current]), [
    ["photos", "docs/report.txt", 6, 1, false],
    ["photos", "docs/report.txt", 3, 3, true],
    ["work", "report.txt", 5, 1, true],
  ]);
  assert.deepEqual([rows[1].firstSnapshot, rows[1].snapshot], [ids[0], ids[4]]);
  assert.equal((await box.firn(["cat", rows[0].path, "--snapshot", rows[0].snapshot])).stdout, "second");
  assert.deepEqual((await box.firn(["find", "-i", "*.TXT", "--name", "photos"])).stdout.split("\n"), [
    "docs/report.txt",
    `  ${ids[2].slice(0, 8)}       6 B  1970-01-01 00:00  in 1 snapshot  (until 2026-06-03)`,
    `  ${ids[4].slice(0, 8)}       3 B  1970-01-01 00:00  in 3 snapshots  (latest)`,
    "",
  ]);
  assert.match((await box.firn(["find", "report"])).stderr, /No path matches "report"/);
  assert.match((await box.firn(["find", "x", "--name", "play"], { code: 1 })).stderr, /The names are/);
});

Deno.test("find takes patterns as people type them", () => {
  const paths = [
    "a.pdf",
    "docs/",
    "docs/a.pdf",
    "old/docs/a.pdf",
    "old/docs/x/B.PDF",
    "p [1].jpg",
    "p 1.jpg",
    "q[",
    "cafe\u0301",
    "#1",
    "!x",
    "\udcfe",
  ];
  const cases = [
    ["a.pdf", ["a.pdf", "docs/a.pdf", "old/docs/a.pdf"]],
    ["./a.pdf", ["a.pdf"]],
    ["docs/*.pdf", ["docs/a.pdf", "old/docs/a.pdf"]],
    ["/docs//?.pdf", ["docs/a.pdf"]],
    ["/photos/docs/a.pdf", ["docs/a.pdf"]],
    ["old/**/*.pdf", ["old/docs/a.pdf", "old/docs/x/B.PDF"], true],
    ["/old/**", ["old/docs/a.pdf", "old/docs/x/B.PDF"]],
    ["b.pdf", []],
    ["docs/", ["docs/"]],
    ["a.pdf/", []],
    ["p [1].jpg", ["p [1].jpg", "p 1.jpg"]],
    ["caf\u00e9*", ["cafe\u0301"]],
    ["\\xfe", ["\udcfe"]],
    ...["q[", "#1", "!x"].map((name) => [name, [name]]),
  ];
  for (const [typed, expected, ignoreCase = false] of cases) {
    const pattern = pathPattern(typed, DRAFT, ignoreCase);
    const matches = (path, bare = path.replace(/\/$/, "")) =>
      pattern.mayEndIn(bare.split("/").at(-1)) && pattern.matches(bare, path !== bare);
    assert.deepEqual(paths.filter((path) => matches(path)), expected, typed);
  }
  for (const typed of ["", ".", "../a"]) {
    assert.throws(() => pathPattern(typed, DRAFT, false), { code: "bad-pattern" });
  }
});

Deno.test("find reads a listing that a thousand snapshots share only once", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box, new MemoryStore());
  const shared = { ...bench.root({ wanted: "target" }), name: "shared" };
  const history = Array.from(
    { length: 1000 },
    (_, at) => ({ ...DRAFT, root: bench.root({ log: `${at}`, shared: [shared] }) }),
  );
  await bench.store();
  const { metadata } = bench.repository;
  const read = metadata.read.bind(metadata);
  let reads = 0;
  metadata.read = (id) => (reads += id === shared.content.id, read(id));
  const found = findVersions(bench.repository, history, pathPattern("wanted", DRAFT, false), {
    signal: new AbortController().signal,
  });
  assert.deepEqual((await Array.fromAsync(found)).flat().map(({ snapshots }) => snapshots), [1000]);
  assert.equal(reads, 1);
});

Deno.test("diff classes each path, and leaves out a folder's mtime that only echoes its content", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  const [one, two] = [bench.file("1"), bench.file("2")];
  const folder = (name, tree, fields) => [{ ...bench.root(tree), name, ...fields }];
  const first = await bench.commit({
    busy: {},
    edited: one,
    gone: { a: one },
    mode: one,
    same: one,
    shut: {},
    swap: one,
  });
  await bench.commit({
    busy: folder("busy", { new: one }, { mtime: [5, 0] }),
    edited: two,
    mode: bench.file("1", { mode: 0o600 }),
    same: one,
    shut: folder("shut", {}, { uid: 7 }),
    swap: { b: two },
  });
  await bench.commit({}, { name: "work" });
  const run = await box.firn(["diff", first.id.slice(0, 8), "latest"]);
  assert.deepEqual(run.stdout.split("\n"), [
    "added     busy/new  (1 B)",
    "modified  edited  (1 B)",
    "deleted   gone/",
    "deleted   gone/a  (1 B)",
    "metadata  mode  (mode)",
    "metadata  shut/  (owner)",
    "deleted   swap  (1 B)",
    "added     swap/",
    "added     swap/b  (1 B)",
    "",
  ]);
  assert.match(run.stderr, /3 added \(2 B\), 1 modified \(1 B\), 2 metadata, 3 deleted \(2 B\)/);
  const rows = await box.rows(["diff", "latest", "latest~1", "--name", "photos"]);
  assert.deepEqual([rows[0].path, rows[0].change, rows[0].before.size], ["busy/new", "deleted", 1]);
  assert.deepEqual([rows[4].change, rows[4].metadata], ["metadataOnly", ["mode"]]);
  assert.match((await box.firn(["diff", "latest~1"], { code: 2 })).stderr, /--name/);
});
