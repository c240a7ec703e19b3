import assert from "node:assert/strict";
import { statfsSync } from "node:fs";
import { join } from "node:path";
import { Mount, needsOf } from "../support/mounts.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";

const files = (prefix, count, size, seed) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, at) => [`${prefix}${at + 10}`, seededBytes(size, seed + at)]),
  );

/** Small files take the blocks that a large one leaves. */
function fill({ path }) {
  shell(
    `cat /dev/zero >> "$1/filler" || sync -f "$1"
    n=0; while head -c 1024 /dev/zero >> "$1/filler-$((n++))"; do :; done`,
    path,
  );
  assert.equal(statfsSync(path).bavail, 0);
}

/** Makes two snapshots, and gives the first. Only that has the files that `isDropped` picks. */
async function archiveTwice(box, isDropped) {
  const { snapshot } = await box.archive(["--pack-size", "1MiB"]);
  for (const { name } of [...Deno.readDirSync(box.source)]) {
    if (isDropped(name)) Deno.removeSync(join(box.source, name));
  }
  await box.archive(["--force"]);
  return snapshot;
}

for (const kind of ["tmpfs", "ext4"]) {
  testWith(needsOf(kind), `forget --prune on a full ${kind} deletes, then compacts in steps`, async () => {
    using box = new Sandbox({ ...files("a", 20, 100_000, 1), ...files("b", 80, 100_000, 100) });
    using disk = new Mount(kind, box.repo, { size: "48M" });
    box.env.FIRN_REPO = join(disk.path, "firn");
    box.env.FIRN_CACHE_DIR = join(disk.path, "cache");
    box.env.FIRN_STATE_DIR = join(disk.path, "state");
    box.env.TMPDIR = disk.path;
    const first = await archiveTwice(box, (name) => name.startsWith("a") || /[02468]$/.test(name));
    fill(disk);
    const { stdout } = await box.firn(["forget", first, "--prune", "--grace", "0"]);
    assert.ok(Number(shell('du -sb "$1" | cut -f1', join(disk.path, "firn/data"))) < 4_500_000, stdout);
    box.env.FIRN_CACHE_DIR = box.path("cold");
    assert.deepEqual((await box.json(["check", "--read-data"])).problems, []);
    assertSameTree(await box.restore(), box.source);
  });
}

testWith(needsOf("tmpfs"), "prune names the packs whose live part has no room on a full disk", async () => {
  using box = new Sandbox(files("a", 8, 100_000, 1));
  using disk = new Mount("tmpfs", box.repo, { size: "2M" });
  box.env.FIRN_REPO = join(disk.path, "firn");
  await box.firn(["forget", await archiveTwice(box, (name) => name < "a14")]);
  fill(disk);
  const { packsDeleted, waiting } = await box.json(["prune", "--grace", "0"]);
  assert.deepEqual([packsDeleted, waiting.map(({ reason }) => reason)], [1, ["no-room"]]);
  assertSameTree(await box.restore(), box.source);

  Deno.removeSync(join(disk.path, "filler"));
  assert.equal((await box.json(["prune", "--grace", "0"])).packsCompacted, 1);
  assert.deepEqual((await box.json(["check", "--read-data"])).problems, []);
});
