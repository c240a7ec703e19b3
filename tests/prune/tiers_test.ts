import assert from "node:assert/strict";
import { DAY } from "../../src/base/time.ts";
import { before, files, reasons, Vault } from "./vault.ts";

const tiersOf = (vault) => vault.names("data/").map((name) => vault.store.blobs.get(name).tier);
const ARCHIVE = { tier: "archive" };

Deno.test("a pack stays until its tier's minimum stay is over, counted from when it entered the tier", async () => {
  for (const [tier, days] of [["cool", 30], ["cold", 90], ["archive", 180]]) {
    using vault = await Vault.create(true);
    await vault.shrink("a", "b", { tier });
    const blob = vault.store.blobs.get(vault.names("data/")[0]);
    blob.tierChanged = blob.created + 10 * DAY;
    const { waiting } = await vault.prune({ days: days + 9 });
    assert.deepEqual(waiting.map(({ reason, until }) => [reason, until]), [[
      "minimum-stay",
      blob.tierChanged + days * DAY,
    ]]);
    await vault.prune({ days: days + 11 });
    assert.deepEqual(tiersOf(vault), [tier]);
  }
});

Deno.test("an offline pack is compacted from local files only if they hold all that lives in it", async () => {
  using vault = await Vault.create(true);
  await vault.shrink("abcd", "ab", ARCHIVE);
  const [pack] = vault.names("data/");
  const options = { days: 181, terms: { yes: true }, from: vault.path("elsewhere") };
  vault.write({ "renamed/one": files("a").a, "b": "something else" }, options.from);
  assert.deepEqual(reasons(await vault.prune(options)), ["offline"]);
  assert.deepEqual([vault.names("data/"), vault.names("rehydrated/")], [[pack], []]);

  vault.write({ two: files("b").b }, options.from);
  assert.equal((await vault.prune(options)).compacted, 1);
  assert.deepEqual([tiersOf(vault), vault.names("rehydrated/")], [["archive"], []]);
  await vault.assertRestores();
});

Deno.test("an offline pack is rehydrated only when that is asked for and its price agreed to", async () => {
  using vault = await Vault.create(true);
  await vault.shrink("abcd", "a", ARCHIVE);
  const options = { days: 181, rehydrate: true };
  assert.deepEqual(reasons(await vault.prune(options)), ["retrieval"]);
  assert.deepEqual(vault.names("rehydrated/"), []);
  await vault.prune({ ...options, terms: { yes: true } });
  assert.equal(vault.names("rehydrated/").length, 1);
  vault.store.finishRehydration();
  vault.store.blobs.get(vault.names("rehydrated/")[0]).tierChanged = Date.now() + 180 * DAY;
  assert.equal((await vault.prune(options)).compacted, 1);
  assert.deepEqual([tiersOf(vault), vault.names("rehydrated/"), vault.names("claims/")], [
    ["archive"],
    [],
    [],
  ]);
  await vault.assertRestores();
});

Deno.test("offline duplicates stay, as neither can be verified", async () => {
  using vault = await Vault.create(true);
  await vault.storeTwice(files("ab"), ARCHIVE);
  assert.deepEqual((await vault.prune({ days: 181 })).deleted, []);
});

Deno.test("the source of a pending rehydration stays, and a copy goes after 14 days", async () => {
  using vault = await Vault.create(true);
  await vault.shrink("a", "b", ARCHIVE);
  const [dead, live] = vault.names("data/");
  const rehydrate = (pack) => vault.store.rehydrate(pack, pack.replace("data", "rehydrated"), "standard");
  // The request comes after prune has chosen its victims.
  const hook = before(/^list toc/, () => rehydrate(dead));
  assert.deepEqual(reasons(await vault.prune({ days: 181, hook })), ["rehydrating"]);
  assert.deepEqual(reasons(await vault.prune({ days: 181 })), ["rehydrating"]);
  assert.deepEqual(vault.names("data/"), [dead, live]);

  await rehydrate(live);
  await vault.store.create(`claims/${"1".repeat(32)}`, new Uint8Array(40));
  vault.store.finishRehydration();
  assert.equal((await vault.prune({ days: 13 })).copies.length, 0);
  assert.equal((await vault.prune({ days: 15 })).copies.length, 2);
  assert.deepEqual([vault.names("rehydrated/"), vault.names("claims/")], [[], []]);
});
