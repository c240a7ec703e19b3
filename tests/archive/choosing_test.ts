import assert from "node:assert/strict";
import { createServer } from "node:net";
import { join } from "node:path";
import { parseRule } from "../../src/files/ignore_rules.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";
import { inProcess, pick } from "./in_process.ts";

async function archivedPaths(box, args, options) {
  const run = await box.archive(args, options);
  return { ...run, paths: (await box.rows(["ls"], options)).map(({ path }) => path) };
}

const filesNamed = (...names) => Object.fromEntries(names.map((name) => [name, name]));

Deno.test("rules from flags and files form one list, in which the last match wins", async () => {
  using box = new Sandbox({
    ...filesNamed(
      "a.tmp",
      "B.TMP",
      "keep.tmp",
      "KEEP.LOG",
      "x.log",
      "build/out",
      "sub/c.bak",
      "sub/d.tmp",
      "e.bak",
    ),
    "sub/.firnignore": "\ufeff# comment\r\n\r\n*.bak\r\n!d.tmp\r\n",
    ".gitignore": "e.bak\nbin\\Debug\n",
  });
  Deno.writeTextFileSync(box.path("rules"), "./build/\r\n");
  const flags = [
    "--iexclude",
    "*.tmp",
    "--exclude",
    "!keep.tmp",
    "--exclude",
    "*.LOG",
    "--iexclude",
    "!keep.log",
  ];
  const run = await archivedPaths(box, [...flags, "--exclude-file", "rules"]);
  const kept = [
    ".gitignore",
    "KEEP.LOG",
    "e.bak",
    "keep.tmp",
    "sub",
    "sub/.firnignore",
    "sub/d.tmp",
    "x.log",
  ];
  assert.deepEqual(pick(run, "paths", "excluded"), { paths: kept, excluded: 4 });

  const withGit = await box.firn([
    "archive",
    box.source,
    ...flags,
    "--exclude-file",
    "rules",
    "--gitignore",
    "-v",
  ]);
  assert.match(withGit.stdout, /excluded B.TMP: \*.tmp \(--iexclude\)\n/);
  assert.match(
    withGit.stdout,
    /excluded build: .\/build\/ \(rules:1\)\nexcluded e.bak: e.bak \(.gitignore:1\)/,
  );
  assert.match(withGit.stdout, /excluded sub\/c.bak: \*.bak \(sub\/.firnignore:3\)/);
  assert.match(withGit.stdout, /The rules have changed. They now leave out 1 file/);
});

Deno.test("an excluded folder is not entered", async () => {
  using firn = await inProcess(filesNamed("skip/a", "b"));
  const listed = new Set();
  for (const method of ["names", "signature"]) {
    firn.intercept(method, (list, path, option) => (listed.add(path), list(path, option)));
  }
  await firn.archive({ exclude: [parseRule("skip", false, "--exclude")] });
  assert.deepEqual([...listed], [firn.box.source]);
});

Deno.test("clutter and sockets are excluded and counted, and ! brings clutter back", async () => {
  using box = new Sandbox(filesNamed("a", "@eaDir/x", "SynoResource/x", "Thumbs.db", "sub/.DS_Store"));
  const socket = createServer();
  await new Promise((listening) => socket.listen(join(box.source, "socket"), listening));
  const run = await archivedPaths(box, []);
  const undone = await archivedPaths(box, ["--exclude", "!Thumbs.db"]);
  await new Promise((closed) => socket.close(closed));
  assert.deepEqual(pick(run, "paths", "excluded"), { paths: ["a", "sub"], excluded: 5 });
  assert.deepEqual(undone.paths, ["Thumbs.db", "a", "sub"]);
});

Deno.test("the repository, the cache and the history are never archived into themselves", async () => {
  using box = new Sandbox({ a: "a", "shared/mine": "b" });
  const inside = (name) => join(box.source, name);
  const env = { FIRN_REPO: inside("repo"), FIRN_CACHE_DIR: inside("cache"), FIRN_STATE_DIR: inside("state") };
  assert.deepEqual((await archivedPaths(box, [], { env })).paths, ["a", "shared", "shared/mine"]);
  assert.equal((await box.archive([], { env })).status, "unchanged");
  const shared = await archivedPaths(box, ["--exclude", "/cache"], {
    env: { ...env, FIRN_CACHE_DIR: inside("shared") },
  });
  assert.deepEqual(shared.paths, ["a", "shared", "shared/mine"]);
  const refused = await box.json(["archive", inside("repo/data")], { env, code: 2 });
  assert.match(refused.error.message, /part of the repository/);
});

Deno.test("--exclude-caches wants a real tag, and --skip-symlinks drops links", async () => {
  using box = new Sandbox({
    "real/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n# more",
    "fake/CACHEDIR.TAG": "no",
    "link": { link: "real" },
  });
  const run = await archivedPaths(box, ["--exclude-caches", "--skip-symlinks"]);
  assert.deepEqual(pick(run, "paths", "excluded"), { paths: ["fake", "fake/CACHEDIR.TAG"], excluded: 2 });
});

Deno.test("--one-file-system keeps a mount point and nothing in it", async () => {
  using firn = await inProcess(filesNamed("a", "disk/b"));
  firn.intercept("find", (find, path) => path.includes("/disk") ? { ...find(path), volume: 1 } : find(path));
  const { snapshot } = await firn.archive({ oneFileSystem: true });
  assert.deepEqual(Object.keys(await firn.entries(snapshot)), ["", "a", "disk"]);
});

Deno.test("a scope passes through folders, and records only those that lead somewhere", async () => {
  using box = new Sandbox(filesNamed("top", "docs/old", "docs/2026/a", "docs/2026/tmp/b", "pics/other"));
  Deno.writeTextFileSync(
    box.path("scope"),
    "\ufeff-\r\n+ ./docs/2026/\r\n\r\n- docs/2026/tmp\r\n+ pics/missing\r\n",
  );
  const run = await archivedPaths(box, ["--scope", "scope", "-v"]);
  assert.deepEqual(run.paths, ["docs", "docs/2026", "docs/2026/a"]);
  assert.match(run.stderr, /excluded docs\/2026\/tmp: - docs\/2026\/tmp \(scope:4\)/);
});

Deno.test("rules that leave no file fail the run, and a senseless line is an error with its number", async () => {
  using box = new Sandbox({ a: "a" });
  assert.equal((await box.archive(["--exclude", "*"], { code: 1 })).error.code, "nothing-selected");
  Deno.writeTextFileSync(box.path("scope"), "+ a\nb\n");
  assert.match((await box.archive(["--scope", "scope"], { code: 2 })).error.message, /^scope:2: /);
  Deno.writeTextFileSync(box.path("rules"), "fine\n[unclosed\n");
  assert.match((await box.archive(["--exclude-file", "rules"], { code: 2 })).error.message, /^rules:2: /);
  assert.deepEqual(box.blobs("snapshots"), []);
});

Deno.test("a FIFO named .firnignore cannot hang the run", async () => {
  using box = new Sandbox({ a: "a" });
  shell('mkfifo "$1/.firnignore"', box.source);
  assert.match((await box.archive([], { code: 3 })).stderr, /\.firnignore: its rules were not applied/);
});

Deno.test("--no-group gives each match packs of its own, and --no-compress stores it as it is", async () => {
  const text = (seed) => `${seed}`.repeat(5000);
  using firn = await inProcess({
    ...{ a: text(1), "films/one/x": text(2), "films/one/y": seededBytes(2 << 20), "films/two": text(3) },
    ...{ "raw.wav": text(4), z: text(5) },
  });
  const { snapshot } = await firn.archive({
    noGroup: [parseRule("films/*", false, "")],
    noCompress: [parseRule("*.wav", false, "")],
  });
  const entries = await firn.entries(snapshot);
  const copyOf = (path) => firn.repository.index.copies(entries[path].content.id)[0];
  const packs = ["a", "raw.wav", "z", "films/one/x", "films/two"].map((path) => copyOf(path).pack.name);
  assert.deepEqual(packs.map((pack) => packs.indexOf(pack)), [0, 0, 0, 3, 4]);
  assert.equal([...firn.store.blobs.keys()].filter((name) => name.startsWith("data/")).length, 3);
  assert.ok(copyOf("a").frame.length < 500 && copyOf("raw.wav").frame.length > 5000);
});

Deno.test("--no-group and --no-compress are flags with patterns", async () => {
  using box = new Sandbox({ a: "a".repeat(100_000), b: "b", c: "c" });
  const run = await box.archive(["--no-group", "b", "--no-group", "c", "--no-compress", "a"]);
  assert.ok(run.bytesUploaded > 100_000);
  assert.equal(box.blobs("data").length, 3);
});
