// An accepted loss covers what was lost then, and nothing later.
import assert from "node:assert/strict";
import { check } from "../../src/api/check.ts";
import { repair } from "../../src/api/repair.ts";
import { encodeSnapshot } from "../../src/format/snapshot.ts";
import { Pair } from "../copy/pair.ts";
import { files, Vault } from "../prune/vault.ts";

const cold = { cold: true };

async function assertNewLoss(vault) {
  assert.ok((await vault.call(check, {}, cold)).isDamaged);
  await assert.rejects(vault.prune(cold), { code: "damaged" });
  await vault.acceptLoss();
  assert.ok(!(await vault.call(check, {}, cold)).isDamaged);
  await vault.prune(cold);
}

for (
  const [folder, harm, then] of [
    ["data/", "damage", "copied"],
    ["data/", "lose", "copied"],
    ["meta/", "damage", "lost"],
    ["meta/", "lose", "lost"],
  ]
) {
  Deno.test(`a copy does not give up what was stored again: ${harm} ${folder}`, async () => {
    using pair = await Pair.create();
    const { source } = pair;
    await source.backUp(files("a"));
    source.lose(source.names(folder)[0]);
    await source.acceptLoss();
    await source.backUp(undefined, cold);
    source[harm](source.names(folder)[0]);
    assert.deepEqual(await pair.states({}, { from: cold }), ["failed"]);
    await source.call(check, { readData: true }, cold);
    await source.acceptLoss();
    assert.deepEqual(await pair.states({}, { from: cold }), [then]);
  });
}

Deno.test("a check does not offer to prune what lies below a list that is lost again", async () => {
  using vault = await Vault.create();
  await vault.backUp(files("a"));
  vault.lose(vault.names("meta/")[0]);
  await vault.acceptLoss();
  assert.ok(!(await vault.call(check, {}, cold)).isUncertain);
  await vault.backUp(undefined, cold);
  vault.damage(vault.names("meta/")[0]);
  assert.ok((await vault.call(check, {}, cold)).isUncertain);
});

Deno.test("a snapshot that a repair has put back is no longer given up, and the rest still is", async () => {
  using vault = await Vault.create();
  await vault.backUp(files("a"));
  await vault.backUp(files("b"));
  const name = vault.names("snapshots/")[1];
  vault.lose(vault.names("data/")[0]);
  vault.damage(name);
  await vault.acceptLoss();
  await vault.call(repair, {});
  await vault.assertRestores();
  assert.ok(!(await vault.call(check, {}, cold)).isDamaged);
  vault.damage(name);
  await assertNewLoss(vault);
});

for (const harm of ["lose", "damage"]) {
  Deno.test(`a pack that was copied back is no longer given up once a repair has seen it: ${harm}`, async () => {
    using vault = await Vault.create();
    await vault.backUp(files("a"));
    const [name] = vault.names("meta/");
    const sound = structuredClone(vault.store.blobs);
    vault[harm](name);
    await vault.acceptLoss();
    for (const [name, blob] of sound) vault.store.blobs.set(name, blob);
    await vault.call(repair, {}, cold);
    vault.damage(name);
    await assertNewLoss(vault);
  });
}

Deno.test("a list that is malformed in a sound pack can be given up", async () => {
  using vault = await Vault.create();
  const snapshot = await vault.backUp(files("a"));
  const [name] = vault.names("snapshots/");
  for (const stale of [name, ...vault.names("index/")]) vault.lose(stale);
  const root = { ...snapshot.root, size: snapshot.root.size + 1 };
  await vault.open(({ blobs }) => blobs.createWithSpare(name, encodeSnapshot({ ...snapshot, root })));
  await assertNewLoss(vault);
});
