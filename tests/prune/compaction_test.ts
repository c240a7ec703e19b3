import assert from "node:assert/strict";
import { parseRule } from "../../src/files/ignore_rules.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";
import { files, Vault } from "./vault.ts";

const MiB = 2 ** 20;

function tables(vault) {
  return vault.open(async (repository) => {
    const { index } = await repository.view();
    return [...index.packs.values()].filter(({ kind }) => kind === "data").map(({ name }) =>
      index.table(name)
    );
  });
}

/** Text that compresses much better at a high level. */
function prose(seed, words = 20_000) {
  const dictionary = Array.from({ length: 300 }, (_, at) => seededBytes(4, at).toHex());
  return Array.from(seededBytes(words, seed), (byte, at) => dictionary[(byte * (at % 3)) % 300]).join(" ");
}

async function shrink(vault, kept, gone, options) {
  const first = await vault.backUp({ ...kept, ...gone }, options);
  await vault.backUp(kept, options);
  await vault.forget(first);
}

for (const isOffline of [false, true]) {
  const how = isOffline ? "from the source" : "from the packs";
  Deno.test(`compaction ${how} keeps groups apart, and keeps the level and the pack size`, async () => {
    using vault = await Vault.create(isOffline);
    const folders = ["films/x", "films/y", "films/z", "notes"];
    const tree = (name, seed) =>
      Object.fromEntries(folders.map((folder, at) => [`${folder}/${name}`, prose(seed + at)]));
    const options = {
      noGroup: [parseRule("films/*", false, "")],
      compression: 19,
      packSize: 2 * MiB,
      ...isOffline && { tier: "archive" },
    };
    await shrink(vault, tree("kept", 10), tree("gone", 20), options);
    const before = await tables(vault);
    const from = isOffline ? vault.source : undefined;
    assert.ok((await vault.prune({ from, days: 200 })).compacted >= 4);

    const after = await tables(vault);
    const groups = (all) => all.map(({ group }) => group).sort();
    assert.deepEqual(groups(after), groups(before));
    assert.equal(new Set(groups(after)).size, 4);
    for (const { pack, settings, size, group } of after) {
      assert.deepEqual(settings, { compression: 19, packSize: 2 * MiB, parity: "none" });
      const old = before.find((table) => table.group === group);
      assert.ok(pack !== old.pack && size < old.size * 0.56, `${size} of ${old.size}`);
    }
    await vault.assertRestores();
  });
}

Deno.test("a frame that is wholly live moves byte for byte, and what was not compressed stays so", async () => {
  using vault = await Vault.create();
  const options = { noCompress: [parseRule("plain*", false, "")] };
  const kept = { big: prose(1, 300_000), plain: "a".repeat(100_000) };
  await shrink(vault, kept, { gone: seededBytes(3 * MiB), plain2: "b".repeat(100_000) }, options);
  const [old] = await tables(vault);
  const oldBytes = vault.store.blobs.get(`data/${old.pack}`).bytes.slice();
  await vault.prune();

  const [table, ...others] = await tables(vault);
  assert.deepEqual([table.pack === old.pack, others], [false, []]);
  const bytes = vault.store.blobs.get(`data/${table.pack}`).bytes;
  const [large, bundles] = ["chunk", "bundle"].map((kind) =>
    table.frames.filter(({ layout }) => layout === kind)
  );
  assert.ok(large.length > 0);
  for (const { offset, length, chunks } of large) {
    const original = old.frames.find((frame) => frame.chunks[0].id === chunks[0].id);
    assert.deepEqual(
      bytes.subarray(offset, offset + length),
      oldBytes.subarray(original.offset, original.offset + original.length),
    );
  }
  // With some keys, the large file has a short last chunk in a bundle of its own.
  assert.ok(bundles.some(({ length, chunks }) => length > 100_000 && chunks.length === 1));
  await vault.assertRestores();
});

Deno.test("a pack is left alone if its dead bytes had compressed to nothing", async () => {
  using vault = await Vault.create();
  await shrink(vault, files("abc"), { repeats: "a".repeat(900_000) });
  const packs = vault.names("data/");
  for (const dryRun of [{ without: [] }, undefined]) {
    const { deleted } = await vault.prune({ dryRun });
    assert.deepEqual(deleted.filter(({ name }) => name.startsWith("data/")), []);
  }
  assert.deepEqual(vault.names("data/"), packs);
});

Deno.test("compaction heals a pack with its parity", async () => {
  using box = new Sandbox();
  box.write({ kept: seededBytes(300_000, 1), gone: seededBytes(600_000, 2) });
  await box.archive();
  Deno.removeSync(`${box.source}/gone`);
  await box.archive(["--force"]);
  const [{ name }] = Deno.readDirSync(`${box.repo}/data`);
  const bytes = Deno.readFileSync(`${box.repo}/data/${name}`);
  bytes[5000] ^= 1;
  Deno.writeFileSync(`${box.repo}/data/${name}`, bytes);
  await box.firn(["forget", "latest~1"]);
  assert.match((await box.firn(["prune", "--grace", "0s"])).stderr, /parity made up for that/);
  await box.firn(["check", "--read-data"]);
  await box.firn(["restore", box.path("restored")]);
  assertSameTree(box.path("restored"), box.source);
});
