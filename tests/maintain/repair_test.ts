import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { parseRule } from "../../src/files/ignore_rules.ts";
import { deleteSnapshots } from "../../src/repository/snapshots.ts";
import { MIN_CHUNK_BYTES } from "../../src/format/chunker.ts";
import { StoreError } from "../../src/store/store.ts";
import { MiB } from "../../src/base/buffers.ts";
import { shell } from "../support/sandbox.ts";
import { assertSameTree, describeTree, seededBytes } from "../support/trees.ts";
import { DAMAGES, kinds, states, TREE, Workshop } from "./workshop.ts";

/** With `FRAME_EACH`, one pack with a frame for each file. */
const FRAMES = Object.fromEntries(
  Object.keys(TREE).map((path, seed) => [path, seededBytes(MIN_CHUNK_BYTES, seed)]),
);
const FRAME_EACH = { smallFileSize: 1 };

function deleteAll(shop, ...folders) {
  for (const folder of folders) for (const name of shop.names(folder)) shop.store.blobs.delete(name);
}

Deno.test("the good frames of a damaged pack are salvaged, and what stays lost is listed", async () => {
  using shop = await Workshop.create(FRAMES);
  const snapshot = await shop.snapshot(FRAME_EACH);
  DAMAGES.flip(shop.store, shop.names("data/")[0], 400_000);
  const found = await shop.check({ readData: 100 });
  assert.deepEqual(states(found.damagedFiles), {
    "a/one": "at-risk",
    "b/two": "lost",
    "c/deep/three": "at-risk",
  });

  const before = new Map(shop.store.blobs);
  const preview = await shop.repair({ dryRun: true, acceptLoss: true });
  assert.deepEqual([preview.chunks.salvaged, preview.lossRecorded, shop.store.blobs], [2, false, before]);

  const done = await shop.repair();
  assert.deepEqual([done.exitCode, done.repaired, done.chunks.salvaged], [3, 2, 2]);
  assert.deepEqual(done.lostFiles.map(({ path, snapshots }) => [path, snapshots]), [["b/two", [
    snapshot.id,
  ]]]);
  assert.deepEqual([...before.keys()].filter((name) => !shop.store.blobs.has(name)), []);
  assert.deepEqual(states((await shop.check()).damagedFiles), { "b/two": "lost" });
});

Deno.test("repair can read the data itself, and a truncated pack gives what is left of it", async () => {
  using shop = await Workshop.create(FRAMES);
  await shop.snapshot(FRAME_EACH);
  DAMAGES.flip(shop.store, shop.names("data/")[0], 100);
  assert.equal((await shop.repair()).status, "unchanged");
  assert.deepEqual(states((await shop.repair({ readData: 100 })).lostFiles), { "a/one": "lost" });
  DAMAGES.truncate(shop.store, shop.names("data/")[1]);
  const { chunks } = await shop.repair({ from: shop.source });
  assert.deepEqual([chunks.salvaged, chunks.source], [2, 1]);
  assertSameTree(await shop.restored(), shop.source);
});

Deno.test("lost chunks come back from files under any name, however they were cut", async () => {
  using shop = await Workshop.create({
    small: "a small file",
    whole: seededBytes(3 * MiB, 1),
    large: seededBytes(5 * MiB, 2),
  });
  using sparse = Deno.openSync(shop.path("source/sparse"), { create: true, write: true });
  for (const [at, seed] of [[1 * MiB, 3], [1.5 * MiB + 8192, 4], [6 * MiB, 5]]) {
    sparse.seekSync(at, Deno.SeekMode.Start);
    sparse.writeSync(seededBytes(MiB / 2, seed));
  }
  sparse.truncateSync(9 * MiB);
  await shop.snapshot({ smallFileSize: 4 * MiB });
  const expected = describeTree(shop.source);
  deleteAll(shop, "data/");
  Deno.mkdirSync(shop.path("source/elsewhere"));
  for (const name of ["small", "whole", "large", "sparse"]) {
    Deno.renameSync(shop.path("source", name), shop.path("source/elsewhere", `${name}.old`));
  }
  shop.write({ small: "another file", loop: { link: "." } });
  if (Deno.build.os !== "windows") shell('mkfifo "$1"', shop.path("source/large"));

  assert.equal((await shop.check({ from: shop.source })).repairable, 4);
  assert.equal((await shop.repair({ from: shop.source })).exitCode, 0);
  assert.deepEqual(describeTree(await shop.restored()), expected);
});

Deno.test("a file that has grown, or has lost its holes, still gives its chunks at their old offsets", async () => {
  using shop = await Workshop.create({ log: "first line\n", edited: "before" });
  const image = shop.path("source/image");
  using sparse = Deno.openSync(image, { create: true, write: true });
  sparse.seekSync(2 * MiB, Deno.SeekMode.Start);
  sparse.writeSync(seededBytes(300_000));
  await shop.snapshot();
  deleteAll(shop, "data/");
  shop.write({ log: "first line\nsecond line\n", edited: "after!", image: Deno.readFileSync(image) });

  const { damagedFiles } = await shop.check({ from: shop.source });
  assert.deepEqual(damagedFiles.map(({ path, repairable }) => [path, repairable]), [
    ["edited", false],
    ["image", true],
    ["log", true],
  ]);
  assert.deepEqual(states((await shop.repair({ from: shop.source })).lostFiles), { edited: "lost" });
});

Deno.test("lost listings and chunk lists come back from the cache, or else from the source", async () => {
  using shop = await Workshop.create({ ...TREE, large: seededBytes(5 * MiB) });
  await shop.snapshot();
  deleteAll(shop, "meta/", "backup/meta/", "toc/", "index/");
  assert.equal((await shop.repair()).chunks.cache, 6);
  assertSameTree(await shop.restored(), shop.source);

  deleteAll(shop, "meta/", "backup/meta/");
  shop.forgetCache();
  assert.deepEqual(states((await shop.repair()).lostFiles), { "": "lost" });
  assert.equal((await shop.check({ from: shop.source })).repairable, 1);
  assert.equal((await shop.repair({ from: shop.source })).chunks.source, 6);
  assertSameTree(await shop.restored(), shop.source);
  assert.deepEqual((await shop.check()).damagedFiles, []);
});

Deno.test("with only the snapshot left, the source makes the repository whole", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  deleteAll(shop, "data/", "meta/", "backup/meta/", "toc/", "index/");
  shop.forgetCache();
  assert.equal((await shop.repair({ from: shop.source })).exitCode, 0);
  assert.deepEqual((await shop.check({ readData: 100 })).warnings, []);
  assertSameTree(await shop.restored(), shop.source);
});

Deno.test("toc/ and index/ are rebuilt from the packs, and from offline ones only at a price", async () => {
  using shop = await Workshop.create(TREE, { hasTiers: true }, "archive");
  await shop.snapshot();
  deleteAll(shop, "toc/", "index/");
  assert.equal((await shop.repair()).exitCode, 0, "the cache has the tables");
  deleteAll(shop, "toc/", "index/");
  shop.forgetCache();
  assert.ok(kinds(await shop.check()).includes("unknown-pack"));

  const unpaid = await shop.repair({ acceptLoss: true });
  assert.deepEqual([unpaid.exitCode, shop.names("losses/"), shop.names("rehydrated/")], [5, [], []]);
  assert.equal((await shop.repair({ terms: { yes: true } })).exitCode, 5);
  shop.store.finishRehydration();
  assert.equal((await shop.repair()).exitCode, 0);
  assert.deepEqual([shop.names("toc/").length, shop.names("rehydrated/")], [4, []]);
  assert.deepEqual((await shop.check()).warnings, []);
});

Deno.test("an offline pack is salvaged only for what the source lacks, and nothing readable is given up", async () => {
  using shop = await Workshop.create(FRAMES, { hasTiers: true });
  await shop.snapshot({ ...FRAME_EACH, tier: "archive" });
  DAMAGES.truncate(shop.store, shop.names("data/")[0]);
  const free = await shop.repair({ from: shop.source, dryRun: true });
  assert.deepEqual([free.exitCode, free.chunks.source], [0, 3]);

  rmSync(shop.path("source/a"), { recursive: true });
  const waiting = await shop.repair({ from: shop.source, acceptLoss: true, terms: { yes: true } });
  assert.deepEqual([waiting.exitCode, states(waiting.lostFiles)], [5, { "a/one": "at-risk" }]);
  shop.store.finishRehydration();
  assert.deepEqual([(await shop.repair()).chunks.salvaged, shop.names("losses/")], [1, []]);
  assert.deepEqual(
    shop.names("data/").map((name) => shop.store.blobs.get(name).tier),
    Array(3).fill("archive"),
  );
  assert.equal((await shop.check()).isDamaged, false);
});

Deno.test("a pack that has been copied back loses its mark", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  const name = shop.packOf(TREE["a/one"]);
  const good = shop.store.blobs.get(name);
  DAMAGES.truncate(shop.store, name);
  await shop.check();
  shop.store.blobs.set(name, good);
  const { mends, chunks } = await shop.repair();
  assert.deepEqual([mends.map(({ action }) => action), chunks.bytes], [["mark-lifted"], 0]);
  assert.deepEqual((await shop.check()).warnings, []);
});

Deno.test("an accepted loss passes check and frees prune, can still be mended, and covers no later loss", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  shop.write({ extra: "only in the second snapshot" });
  const second = await shop.snapshot();
  DAMAGES.delete(shop.store, shop.packOf(TREE["a/one"]));
  for (const folder of ["", "backup/"]) DAMAGES.flip(shop.store, `${folder}snapshots/${second.id}`);
  shop.forgetCache();
  await assert.rejects(shop.prune(), { code: "damaged" });
  assert.equal((await shop.repair()).exitCode, 3);

  assert.deepEqual([(await shop.repair({ acceptLoss: true })).exitCode, shop.names("losses/").length], [
    0,
    1,
  ]);
  const found = await shop.check();
  assert.deepEqual([found.isDamaged, states(found.acceptedFiles)], [false, { "a/one": "accepted" }]);
  await shop.repair({ acceptLoss: true });
  assert.deepEqual([shop.names("losses/").length, shop.names("snapshots/").length], [1, 2]);
  await shop.prune();
  assert.equal(shop.names("data/").length, 2);

  assert.equal((await shop.repair({ from: shop.source })).repaired, 1);
  DAMAGES.delete(shop.store, shop.names("data/").at(-1));
  assert.deepEqual(states((await shop.check()).damagedFiles), { "a/one": "lost" });
});

Deno.test("a repair that fails at any write leaves things no worse, and the next one finishes", async () => {
  using shop = await Workshop.create(FRAMES);
  await shop.snapshot(FRAME_EACH);
  DAMAGES.truncate(shop.store, shop.names("data/")[0]);
  for (const folder of ["meta/", "backup/meta/"]) DAMAGES.flip(shop.store, shop.names(folder)[0], 50);
  DAMAGES.flip(shop.store, shop.names("toc/")[0]);
  const start = new Map(shop.store.blobs);
  let failures = 0;
  for (let failed = true; failed; failures++) {
    shop.store.blobs = new Map(start);
    let writes = 0;
    shop.store.hook = ({ operation, phase }) => {
      if (phase === "before" && /create|delete/.test(operation) && writes++ >= failures) {
        throw new StoreError("unreachable", "The line is down.");
      }
    };
    failed = await shop.repair({ from: shop.source }).then(() => false, (error) => {
      assert.equal(error.code, "unreachable", error);
      return true;
    });
    shop.store.hook = undefined;
    assert.equal((await shop.repair({ from: shop.source })).exitCode, 0);
    assert.equal((await shop.check({ readData: 100 })).isDamaged, false);
  }
  assert.ok(failures > 8);
  assertSameTree(await shop.restored(), shop.source);
});

Deno.test("the toc/ blob of a missing pack names the damage, and stays until that is mended", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  const pack = shop.packOf(TREE["a/one"]);
  deleteAll(shop, pack, "index/");
  assert.deepEqual((await shop.check()).warnings, [`${pack} is missing.`]);
  await shop.repair();
  assert.ok(shop.store.blobs.has(pack.replace("data", "toc")));
  await shop.repair({ from: shop.source });
  assert.deepEqual((await shop.check()).warnings, []);
});

Deno.test("a file that an archive has marked as lost fails a check until that is accepted, and is mended from any copy", async () => {
  using shop = await Workshop.create();
  const { id } = await shop.snapshot({ packSize: 65_536, writePointers: true, removeLocal: [] });
  deleteAll(shop, shop.packOf(TREE["a/one"]));
  assert.equal((await shop.snapshot()).counts.lost, 1);
  await shop.forget(id);
  const found = await shop.check();
  assert.deepEqual([found.isDamaged, states(found.damagedFiles)], [true, { "a/one": "lost" }]);
  await shop.repair({ acceptLoss: true });
  assert.equal((await shop.check()).isDamaged, false);
  shop.write({ copy: TREE["a/one"] }, shop.path("usb"));
  assert.equal((await shop.repair({ from: shop.path("usb") })).repaired, 1);
  assert.deepEqual(Deno.readFileSync(`${await shop.restored()}/a/one`), TREE["a/one"]);
});

Deno.test("an offline pack that has lost its table is never called unreferenced, nor given up unread", async () => {
  using shop = await Workshop.create(TREE, { hasTiers: true }, "archive");
  await shop.snapshot();
  deleteAll(shop, shop.packOf(TREE["a/one"]).replace("data", "toc"), "index/");
  shop.forgetCache();
  assert.equal((await shop.check()).unreferenced.count, 0);
  const { exitCode, lossRecorded, lines } = await shop.repair({ acceptLoss: true });
  assert.deepEqual([exitCode, lossRecorded], [5, false]);
  assert.doesNotMatch(lines.join(" "), /--accept-loss/);
});

Deno.test("what was not compressed stays so when repair bundles it anew", async () => {
  using shop = await Workshop.create({ plain: "a".repeat(100_000), other: "b".repeat(100_000) });
  const options = { parity: "auto", noCompress: [parseRule("*", false, "--no-compress")] };
  const first = await shop.snapshot(options);
  Deno.removeSync(`${shop.source}/other`);
  await shop.snapshot({ ...options, force: true });
  await deleteSnapshots(shop.repository, [first.id]);
  const [pack] = shop.names("data/");
  DAMAGES.flip(shop.store, pack, 1000);
  assert.equal((await shop.repair({ readData: 100 })).chunks.salvaged, 1);
  const successor = shop.names("data/").find((name) => name !== pack);
  assert.ok(shop.store.blobs.get(successor).bytes.length > 100_000);
});
