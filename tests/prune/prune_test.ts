import assert from "node:assert/strict";
import { Keyring } from "../../src/format/keyring.ts";
import { encodeSnapshot } from "../../src/format/snapshot.ts";
import { StoreError } from "../../src/store/store.ts";
import { DAY } from "../../src/base/time.ts";
import { seededBytes } from "../support/trees.ts";
import { files, reasons, Vault } from "./vault.ts";

const MiB = 2 ** 20;

async function assertBlocked(vault, message) {
  const before = vault.names();
  await assert.rejects(vault.prune(), { code: "damaged", message });
  assert.deepEqual(vault.names().filter((name) => !name.startsWith("damaged/")), before);
}

Deno.test("dead packs go with their tables, after the grace, and blobs that are not firn's stay", async () => {
  using vault = await Vault.create();
  await vault.shrink("ab", "cd");
  const foreign = [
    "data/notes.txt",
    `data/old/${"a".repeat(32)}`,
    `data/${"b".repeat(32)}`,
    `index/${"c".repeat(32)}`,
    "README",
  ];
  const [dead] = vault.names("data/");
  for (const name of foreign) await vault.store.create(name, seededBytes(100));
  const before = vault.names();

  const young = await vault.prune({ grace: undefined, days: 6 });
  assert.deepEqual(reasons(young), ["grace", "grace", "unknown"]);
  assert.equal(young.waiting[0].until, young.waiting[0].pack.blob.created + 7 * DAY);
  assert.equal((await vault.prune({ dryRun: { without: [] } })).deleted.length, 2);
  assert.deepEqual(vault.names(), before);

  assert.equal((await vault.prune({ grace: undefined, days: 8 })).deleted.length, 2);
  assert.deepEqual([dead, ...foreign].filter((name) => vault.store.blobs.has(name)), foreign);
  assert.deepEqual(["toc/", "meta/", "notices/"].map((folder) => vault.names(folder).length), [2, 1, 0]);
  await vault.assertRestores();
  const after = vault.names();
  await vault.prune();
  assert.deepEqual(vault.names(), after);
});

Deno.test("a pack is compacted into a new one only if it is over the share that may be dead", async () => {
  using vault = await Vault.create();
  await vault.shrink("abcd", "abc");
  const [pack] = vault.names("data/");
  assert.equal((await vault.prune()).compacted, 0);
  assert.equal((await vault.prune({ maxDead: 20 })).compacted, 1);
  assert.ok(!vault.store.blobs.has(pack) && vault.bytesIn("data/") < 35_000);
  await vault.assertRestores();
});

Deno.test("large files, chunk lists and compressed bundles come through compaction", async () => {
  using vault = await Vault.create();
  const kept = {
    "big": seededBytes(5 * MiB, 1),
    "deep/text": "words ".repeat(50_000),
    "long text": "other ".repeat(300_000),
  };
  const first = await vault.backUp({ ...kept, gone: seededBytes(3 * MiB, 2) });
  await vault.backUp(kept);
  await vault.forget(first);
  assert.equal((await vault.prune({ maxDead: 0 })).compacted, 2);
  assert.ok(vault.bytesIn("data/") < 5.3 * MiB);
  await vault.assertRestores();
});

Deno.test("a partial snapshot, and what is left of a lost file, stay needed", async () => {
  using vault = await Vault.create();
  const { id: _, ...draft } = await vault.backUp(files("a"));
  await vault.open(({ blobs }) =>
    blobs.create(`snapshots/${"1".repeat(32)}`, encodeSnapshot({ ...draft, partial: true }))
  );
  await vault.forget({ id: _ });
  assert.deepEqual((await vault.prune()).deleted, []);

  const stored = await vault.backUp({ big: seededBytes(6 * MiB) }, {
    name: "z",
    packSize: MiB,
    writePointers: true,
    removeLocal: [],
  });
  vault.store.blobs.delete(vault.names("data/").at(-1));
  assert.equal((await vault.backUp(undefined, { name: "z" })).counts.lost, 1);
  await vault.forget(stored);
  const remains = vault.names("data/");
  await assertBlocked(vault, /no undamaged pack holds/);
  await vault.acceptLoss();
  await vault.prune();
  assert.deepEqual(vault.names("data/"), remains);
});

Deno.test("nothing is deleted while a snapshot is unreadable or lacks a chunk, until the loss is accepted", async () => {
  const harms = {
    "snapshot": (vault) => vault.damage(vault.names("snapshots/")[0]),
    "listing": (vault) => vault.damage(vault.names("meta/").at(-1)),
    "missing listing": (vault) => vault.lose(vault.names("meta/").at(-1)),
    "missing pack": (vault) => vault.store.blobs.delete(vault.names("data/").at(-1)),
    "truncated pack"(vault) {
      const blob = vault.store.blobs.get(vault.names("data/").at(-1));
      blob.bytes = blob.bytes.subarray(0, 5000);
    },
  };
  for (const [what, harm] of Object.entries(harms)) {
    using vault = await Vault.create();
    await vault.shrink("ab", "c");
    const [dead] = vault.names("data/");
    harm(vault);
    // The cache still has good copies of the snapshot and its listing.
    await assertBlocked(vault, /deletes nothing.*repair --accept-loss/s);
    await vault.acceptLoss();
    await vault.prune();
    assert.ok(!vault.store.blobs.has(dead), what);
    assert.equal(vault.names("snapshots/").length, 1);
  }
});

Deno.test("what is stored again after its loss was accepted, and damaged or deleted again, is a new loss", async () => {
  const remove = (vault, name) => vault.lose(name);
  for (
    const [folder, harm] of [["meta/", (vault, name) => vault.damage(name)], ["meta/", remove], [
      "data/",
      remove,
    ]]
  ) {
    using vault = await Vault.create();
    await vault.backUp(files("ab"));
    remove(vault, vault.names(folder)[0]);
    await vault.acceptLoss();
    await vault.backUp();
    harm(vault, vault.names(folder)[0]);
    for (const name of vault.names("index/")) remove(vault, name);
    await assertBlocked(vault, /deletes nothing/);
    await vault.acceptLoss();
    await vault.prune();
  }
});

Deno.test("damage that compaction meets is marked, and stops the prune", async () => {
  using vault = await Vault.create();
  await vault.shrink("abcd", "a");
  vault.damage(vault.names("data/")[0]);
  // Wholly dead packs go before compaction reads anything.
  await vault.prune({ maxDead: 100 });
  await assertBlocked(vault, /no undamaged pack holds/);
  assert.equal(vault.names("damaged/").length, 1);
  await vault.backUp();
  await vault.prune();
  assert.deepEqual([vault.names("data/").length, vault.names("damaged/")], [1, []]);
  await vault.assertRestores();
});

Deno.test("of two copies one goes, and never on the strength of a copy that fails to verify", async () => {
  for (const isDamaged of [false, true]) {
    using vault = await Vault.create();
    const { newer, older } = await vault.storeTwice(files("ab"));
    if (isDamaged) vault.damage(newer);
    await vault.prune();
    assert.deepEqual(vault.names("data/"), [isDamaged ? older : newer]);
    await vault.assertRestores();
  }
});

Deno.test("wrong rows in the cache change nothing", async () => {
  const harms = [
    "DELETE FROM chunks",
    "UPDATE OR REPLACE chunks SET slice = (SELECT max(id) FROM slices)",
    "UPDATE slices SET bytes = zeroblob(50)",
    "UPDATE slices SET (bytes, checksum) = (SELECT bytes, checksum FROM slices ORDER BY id DESC)",
    "UPDATE packs SET size = 1",
    "UPDATE packs SET number = 1",
    "UPDATE snapshots SET sealed = zeroblob(length(sealed))",
  ];
  for (const sql of harms) {
    using vault = await Vault.create();
    await vault.shrink("abcd", "ae");
    await vault.open(({ local }) => local.database.exec(sql));
    const { deleted, compacted } = await vault.prune();
    assert.deepEqual([deleted.length, compacted], [2, 1], sql);
    await vault.assertRestores();
  }
});

Deno.test("a write-only key deletes dead packs, and compacts data only from local files", async () => {
  using vault = await Vault.create();
  const keys = new Keyring({ ...vault.repository.keys.secrets, privateKey: undefined });
  await vault.shrink("abcd", "a");
  const result = await vault.prune({ keys });
  assert.deepEqual([result.deleted.length, reasons(result)], [1, ["write-only-key"]]);
  assert.equal((await vault.prune({ keys, from: vault.source })).compacted, 1);
  await vault.assertRestores();
});

Deno.test("where it may not delete, prune names no pack and writes at most one blob ever", async () => {
  for (const code of ["denied", "immutable"]) {
    using vault = await Vault.create();
    await vault.shrink("abcd", "a");
    const before = vault.names().length;
    const hook = ({ operation, name }) => {
      if (operation === "delete" && (code === "denied" || vault.store.blobs.has(name))) {
        throw new StoreError(code, "No.");
      }
    };
    for (let run = 0; run < 2; run++) {
      await assert.rejects(vault.prune({ hook }), {
        code,
        message: /needs permission to write and to delete/,
      });
    }
    assert.equal(vault.names().length, before + Number(code === "immutable"));
    assert.ok(
      await vault.open(({ index }) =>
        index.refresh().then(() => index.packs.values().every(({ fault }) => !fault))
      ),
    );
  }
});
