import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { MARKER_NAME } from "../../src/local/restore_marker.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, flipBit, pathsIn, seededBytes } from "../support/trees.ts";

const read = Deno.readTextFileSync;

Deno.test("a tree comes back whole, and a second restore fetches nothing", async () => {
  using box = new Sandbox({
    "a/b/small": "small",
    "a/copy": "small",
    "a/large": seededBytes(6_000_000),
    empty: "",
    hollow: null,
    link: { link: "a/b" },
  });
  const { snapshot } = await box.archive();
  const target = box.path("not/yet/there");

  const dry = await box.json(["restore", target, "--dry-run", "-v"]);
  assert.deepEqual([dry.restored, dry.bytes, dry.bytesDownloaded], [5, 6_000_010, 0]);
  assert.match(dry.stderr, /would restore a\/b\/small/);
  assert.ok(!existsSync(box.path("not")));

  const first = await box.json(["restore", target]);
  assert.deepEqual(
    [
      first.status,
      first.snapshot,
      first.restored,
      first.identical,
      first.kept,
      first.failed,
      first.packsOffline,
    ],
    ["restored", snapshot, 5, 0, 0, 0, 0],
  );
  assert.deepEqual([first.cost.currency, first.cost.standard, first.cost.high], ["EUR", 0, 0]);
  assertSameTree(target, box.source);

  const second = await box.json(["restore", target]);
  assert.deepEqual([second.restored, second.identical, second.bytesDownloaded], [0, 5, 0]);
  assertSameTree(target, box.source);
});

Deno.test("--path and --snapshot choose what comes back, and a wrong path writes nothing", async () => {
  using box = new Sandbox({ "docs/2026/a": "old", "docs/2026.txt": "t", "docs/2025/b": "b", other: "o" });
  await box.archive();
  box.write({ "docs/2026/a": "newer" });
  await box.archive();
  const paths = ["./docs/2026/", "docs/2026.txt", `${box.source}/docs/2026/a`].flatMap((
    path,
  ) => ["--path", path]);
  const target = await box.restore([...paths, "--snapshot", "latest~1"]);
  assert.deepEqual(pathsIn(target), ["docs", "docs/2026", "docs/2026.txt", "docs/2026/a"]);
  assert.equal(read(`${target}/docs/2026/a`), "old");

  const missing = await box.json(["restore", box.path("none"), "--path", "docs", "--path", "dogs"], {
    code: 1,
  });
  assert.match(missing.error.message, /does not hold "dogs"/);
  assert.ok(!existsSync(box.path("none")));
});

Deno.test("a differing file is left alone and named, though its size and time are right", async () => {
  using box = new Sandbox({ "new\nline": "ours", same: "same" });
  await box.archive();
  const target = await box.restore();
  shell(`cd "$1"; printf mine > new*; touch -r "$2"/new* new*`, target, box.source);
  const { stdout, stderr } = await box.firn(["restore", target], { code: 3 });
  assert.match(stderr, /Left new\\nline as it is. A different file is there/);
  assert.match(stdout, /1 identical already\n {2}1 not replaced; --conflict overwrite/);
  assert.equal(read(`${target}/new\nline`), "mine");
  assert.ok(!existsSync(`${target}/${MARKER_NAME}`));
});

Deno.test("a file, a folder of the repository, or a symlink to nowhere is refused as a target", async () => {
  using box = new Sandbox({ a: "a" });
  await box.archive();
  assert.match((await box.firn(["restore", `${box.source}/a`], { code: 2 })).stderr, /it is not a folder/);
  assert.match((await box.firn(["restore", `${box.repo}/x`], { code: 2 })).stderr, /part of the repository/);
  Deno.symlinkSync("unmounted", `${box.source}/link`);
  const { stderr } = await box.firn(["restore", `${box.source}/link/below`], { code: 1 });
  assert.match(stderr, /link: It is a symlink to \S+\/unmounted, which does not exist/);
});

Deno.test("overwrite neither enters nor replaces a repository that is inside the target", async () => {
  using box = new Sandbox({ "disk/repo/config": "not a config", "disk/other": "o" });
  box.env.FIRN_REPO = box.path("target/disk/repo");
  const overwrite = () => box.json(["restore", box.path("target"), "--conflict", "overwrite"], { code: 3 });
  await box.archive();
  assert.match((await overwrite()).stderr, /Cannot restore disk\/repo: The repository is there/);
  assert.equal(read(box.path("target/disk/other")), "o");
  shell(`cd "$1"; rm -r disk; echo file > disk`, box.source);
  await box.archive();
  assert.match((await overwrite()).stderr, /Cannot restore disk: The repository is there/);
  await box.firn(["check"]);
});

Deno.test("a second restore into one folder is skipped while the first runs", async () => {
  using box = new Sandbox({ large: seededBytes(12_000_000) });
  await box.archive();
  const target = box.path("target");
  const first = box.spawn(["restore", target, "--limit-download", "100KB/s"]);
  try {
    while (!existsSync(`${target}/${MARKER_NAME}`)) await new Promise((go) => setTimeout(go, 5));
    Deno.symlinkSync(target, box.path("alias"));
    assert.match((await box.firn(["restore", "alias"], { code: 4 })).stderr, /is being restored into/);
  } finally {
    first.kill("SIGKILL");
    await first.output();
  }
});

Deno.test("a damaged file is named, and --substitute says which version it took", async () => {
  using box = new Sandbox({ report: "first draft", other: "other" });
  const { snapshot } = await box.archive();
  const before = box.blobs("data");
  box.write({ report: "second draft" });
  await box.archive(["--parity", "none"]);
  flipBit(`${box.repo}/${box.blobs("data").find((name) => !before.includes(name))}`, 20);
  const target = box.path("target");

  const failed = await box.json(["restore", target], { code: 3 });
  assert.match(failed.stderr, /Cannot restore report: data\/\w+ is damaged/);
  assert.deepEqual([failed.restored, failed.failed, pathsIn(target)], [1, 1, ["other"]]);

  const { stderr } = await box.firn(["restore", target, "--substitute"], { code: 3 });
  assert.match(stderr, new RegExp(`report is lost.* snapshot ${snapshot.slice(0, 8)}`));
  assert.equal(read(`${target}/report`), "first draft");
});

Deno.test("after kill -9 no name holds wrong bytes, and the rerun keeps to its snapshot and tidies up", async () => {
  using box = new Sandbox({ "a/small": "old", "z/large": seededBytes(12_000_000) });
  const { snapshot } = await box.archive();
  const target = box.path("target");
  const child = box.spawn(["restore", target, "--limit-download", "8MB/s", "--connections", "1"]);
  const isGrowing = (name) => name.startsWith("z/.firn-") && Deno.statSync(`${target}/${name}`).size > 0;
  while (!existsSync(target) || !pathsIn(target).some(isGrowing)) {
    await new Promise((go) => setTimeout(go, 5));
  }
  child.kill("SIGKILL");
  await child.output();
  assert.ok(!existsSync(`${target}/z/large`));
  assert.ok(existsSync(`${target}/${MARKER_NAME}`));
  await box.firn(["archive", target], { code: 4 });

  shell(`cp -a "$1" "$2"`, box.source, box.path("expected"));
  box.write({ "a/small": "newer" });
  await box.archive();
  const rerun = await box.json(["restore", target]);
  assert.equal(rerun.snapshot, snapshot);
  assert.match(rerun.stderr, /Carrying on with the unfinished restore/);
  assertSameTree(target, box.path("expected"));
});

Deno.test("restoring into a folder of pointers brings the files back", async () => {
  using box = new Sandbox({ "photos/a.jpg": seededBytes(2_000_000), note: "note" });
  await box.archive();
  await box.archive(["--write-pointers", "--remove-local"]);
  assert.ok(!existsSync(`${box.source}/note`));
  assert.equal((await box.json(["restore", box.source])).restored, 2);
  assert.equal(read(`${box.source}/note`), "note");
  assert.deepEqual(Deno.readFileSync(`${box.source}/photos/a.jpg`), seededBytes(2_000_000));
});
