// Each kind of blob is deleted, cut short and given a flipped bit. Keys and config are in key_sheet_test.ts.
import assert from "node:assert/strict";
import { join } from "node:path";
import { DamageError } from "../../src/base/errors.ts";
import { randomId } from "../../src/format/ids.ts";
import { encodeNotice, encodeVerdict } from "../../src/format/records.ts";
import { encodeSnapshot } from "../../src/format/snapshot.ts";
import { recordLoss } from "../../src/maintain/accepted_loss.ts";
import { markDamaged } from "../../src/repository/index/damage_marks.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { StoreError } from "../../src/store/store.ts";
import { assertSameTree, pathsIn } from "../support/trees.ts";
import { DAMAGES, kinds, TREE, Workshop } from "./workshop.ts";

async function assertNoWrongBytes(shop, snapshot) {
  const target = await shop.restored(snapshot).catch((error) =>
    assert.ok(error instanceof DamageError, error)
  );
  for (const path of target ? pathsIn(target).filter((path) => path in TREE) : []) {
    assert.deepEqual(Deno.readFileSync(join(target, path)), TREE[path]);
  }
}

async function assertWhole(shop) {
  assert.equal((await shop.check({ readData: 100 })).isDamaged, false);
  assertSameTree(await shop.restored(), shop.source);
}

for (const [how, damage] of Object.entries(DAMAGES)) {
  for (const [folder, path] of [["data", "b/two"], ["meta", ""]]) {
    Deno.test(`${how} a ${folder} pack with no spare: check names it, restore writes no wrong bytes, repair mends it`, async () => {
      using shop = await Workshop.create();
      const snapshot = await shop.snapshot();
      const name = folder === "data" ? shop.packOf(TREE[path]) : shop.names("meta/")[0];
      shop.forgetCache();
      if (folder === "meta") shop.store.blobs.delete(`backup/${name}`);
      damage(shop.store, name, 100);
      if (how === "truncate" && folder === "meta") damage(shop.store, name);
      await assertNoWrongBytes(shop, snapshot);

      const found = await shop.check({ readData: 100 });
      assert.equal(found.isDamaged, true);
      assert.deepEqual(found.problems.map(({ blob, harmless }) => [blob, harmless]), [[name, false]]);
      assert.deepEqual(found.damagedFiles.map((file) => [file.path, file.state, file.snapshots]), [
        [path, "lost", [snapshot.id]],
      ]);
      assert.equal(shop.names("damaged/").length, how === "delete" ? 0 : 1);

      assert.equal((await shop.repair({ from: shop.source })).exitCode, 0);
      await assertWhole(shop);
    });
  }

  Deno.test(`${how} a toc/ blob: it is redundant, and repair writes it again`, async () => {
    using shop = await Workshop.create();
    await shop.snapshot();
    const [name] = shop.names("toc/");
    const { length } = shop.store.blobs.get(name).bytes;
    damage(shop.store, name);
    const found = await shop.check({ readData: 100 });
    assert.deepEqual([found.isDamaged, ...found.problems.map(({ blob }) => blob)], [false, name]);
    assertSameTree(await shop.restored(), shop.source);

    assert.deepEqual((await shop.repair()).mends, [{ action: "table-written", blob: name }]);
    assert.equal(shop.store.blobs.get(name).bytes.length, length);
    assert.deepEqual(kinds(await shop.check()), []);
  });

  Deno.test(`${how} an index/ blob: it is redundant, and repair writes another`, async () => {
    using shop = await Workshop.create();
    await shop.snapshot();
    const [name] = shop.names("index/");
    damage(shop.store, name);
    assert.deepEqual(kinds(await shop.check()), how === "delete" ? [] : ["damaged-index"]);
    await assertWhole(shop);

    assert.equal((await shop.repair()).status, "repaired");
    assert.deepEqual([shop.names("index/").length, shop.store.blobs.has(name)], [1, false]);
    assert.deepEqual(kinds(await shop.check()), []);
  });

  Deno.test(`${how} a snapshot and its spare: check tells, and repair puts it back from the cache`, async () => {
    using shop = await Workshop.create();
    const { id } = await shop.snapshot();
    for (const folder of ["", "backup/"]) damage(shop.store, `${folder}snapshots/${id}`);
    const found = await shop.check({ readData: 100 });
    assert.deepEqual([found.unreferenced.count, found.isDamaged], [4, true]);
    assert.equal(kinds(found)[0], "damaged-snapshot");
    assert.equal((await shop.repair()).exitCode, 0);
    await assertWhole(shop);
    assert.equal((await shop.repair()).status, "unchanged");
    assert.deepEqual(shop.names().filter((name) => name.endsWith(id)).sort(), [
      `backup/snapshots/${id}`,
      `snapshots/${id}`,
    ]);
  });

  Deno.test(`${how} a snapshot where nothing may be deleted: repair stores it again, once`, async () => {
    using shop = await Workshop.create();
    const { id } = await shop.snapshot();
    damage(shop.store, `snapshots/${id}`);
    shop.store.hook = ({ operation }) => {
      if (operation === "delete") throw new StoreError("immutable", "No.");
    };
    assert.equal((await shop.repair()).exitCode, 0);
    assert.equal((await shop.repair()).status, "unchanged");
    assert.deepEqual(kinds(await shop.check()), []);
    assert.equal((await listSnapshots(shop.repository, "store")).snapshots.length, 1);
    await assertWhole(shop);
  });

  Deno.test(`${how} the blobs that runs leave behind: only a notice does harm, and repair clears it`, async () => {
    using shop = await Workshop.create();
    const snapshot = await shop.snapshot();
    const { blobs } = shop.repository;
    await blobs.create(`pending/${randomId()}`, encodeSnapshot(snapshot));
    await blobs.create(`notices/${randomId()}`, encodeNotice([]));
    await blobs.create(`verdicts/${randomId()}`, encodeVerdict("abort"));
    await recordLoss(shop.repository, { chunks: [], packs: [], snapshots: [randomId()] });
    await shop.store.create(`rehydrated/${randomId()}`, TREE["a/one"]);
    const names = ["losses/", "notices/", "pending/", "verdicts/", "rehydrated/"].flatMap((f) =>
      shop.names(f)
    );
    assert.deepEqual(kinds(await shop.check()), []);
    for (const name of names) damage(shop.store, name);

    const { problems } = await shop.check({ readData: 100 });
    assert.deepEqual(
      problems.map(({ blob, harmless }) => [blob, harmless]),
      how === "delete" ? [] : names.slice(0, 4).map((name) => [name, !name.startsWith("notices/")]),
    );
    assertSameTree(await shop.restored(), shop.source);
    assert.equal((await shop.repair()).exitCode, 0);
    assert.deepEqual(shop.names("notices/"), []);
  });

  Deno.test(`${how} a damaged/ mark: reading the data finds the damage again`, async () => {
    using shop = await Workshop.create();
    await shop.snapshot();
    const pack = shop.packOf(TREE["a/one"]);
    DAMAGES.flip(shop.store, pack);
    await markDamaged(shop.repository, pack.slice(5), [0]);
    damage(shop.store, shop.names("damaged/")[0]);
    assert.equal((await shop.check()).isDamaged, how !== "delete");
    // The trees are resolved while the data is on its way, and what it shows must still count.
    shop.store.hook = ({ name }) => name === pack && new Promise((resolve) => setTimeout(resolve, 10));
    assert.equal((await shop.check({ readData: 100 })).lost, 1);
    shop.store.hook = undefined;
    await shop.repair({ from: shop.source });
    await assertWhole(shop);
  });
}
