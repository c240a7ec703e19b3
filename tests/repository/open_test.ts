import assert from "node:assert/strict";
import * as fc from "fast-check";
import { createRepository, findRepository, openRepository } from "../../src/repository/open.ts";
import { fromUtf8, utf8 } from "../../src/base/buffers.ts";
import { forAll } from "../format/arbitraries.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { Sandbox } from "../support/sandbox.ts";
import { accessTo, SETTINGS } from "../support/workbench.ts";

const foldersIn = (store) => [...store.blobs.keys()].map((name) => name.split("/")[0]).sort();

async function create(store, box, passphrase) {
  const { repository, created } = await createRepository(accessTo(store, box.cache, passphrase), SETTINGS);
  repository.close();
  return { id: repository.config.id, created };
}

async function open(store, box, passphrase) {
  const repository = await openRepository(accessTo(store, box.cache, passphrase));
  repository.close();
  return repository.config.id;
}

Deno.test("however three creations interleave, one wins and all open its repository", async () => {
  using box = new Sandbox();
  await forAll([fc.scheduler()], async (scheduler) => {
    const store = new MemoryStore({ hook: () => scheduler.schedule(Promise.resolve()) });
    const join = async () =>
      await findRepository(store) ? { id: await open(store, box) } : await create(store, box);
    const results = await scheduler.waitFor(Promise.all([join(), join(), join()]));
    assert.equal(results.filter(({ created }) => created).length, 1);
    assert.equal(new Set(results.map(({ id }) => id)).size, 1);
    assert.deepEqual(foldersIn(store), ["backup", "config", "keys", "keys"]);
  }, 25);
});

Deno.test("the loser of a race with another passphrase is refused, and leaves the winner's repository as it was", async () => {
  using box = new Sandbox();
  const store = new MemoryStore();
  const { id } = await create(store, box);
  await assert.rejects(create(store, box, "other"), { code: "wrong-passphrase" });
  assert.deepEqual(foldersIn(store), ["backup", "config", "keys", "keys"]);
  assert.equal(await open(store, box), id);
});

Deno.test("a creation that dies before its config leaves a location that can be created again", async () => {
  using box = new Sandbox();
  const store = new MemoryStore({
    hook({ name }) {
      if (name === "config") throw new Error("Killed.");
    },
  });
  await assert.rejects(create(store, box), /Killed/);
  store.hook = undefined;
  assert.equal(await findRepository(store), undefined);
  const { id } = await create(store, box);
  assert.deepEqual(foldersIn(store), ["backup", "config", "keys", "keys", "keys", "keys"]);
  assert.equal(await open(store, box), id);
});

Deno.test("a location with other files, or with packs and no config, is not taken for empty", async () => {
  const holding = async (name) => {
    const store = new MemoryStore();
    await store.create(name, utf8("text"));
    return await findRepository(store);
  };
  assert.equal(await holding(".DS_Store"), undefined);
  for (const name of ["notes.txt", "config"]) {
    await assert.rejects(holding(name), { code: "not-a-repository" });
  }
  await assert.rejects(holding(`data/${"0".repeat(32)}`), { code: "damaged", message: /lost its config/ });
});

Deno.test("a config that was edited is not believed", async () => {
  using box = new Sandbox();
  const store = new MemoryStore();
  await create(store, box);
  const config = store.blobs.get("config");
  config.bytes = utf8(fromUtf8(config.bytes).replace('"hot"', '"cold"'));
  const warnings = [];
  const repository = await openRepository({
    ...accessTo(store, box.cache),
    onWarning: (text) => warnings.push(text),
  });
  repository.close();
  assert.deepEqual(repository.config, { region: undefined, ...SETTINGS, id: repository.keys.repositoryId });
  assert.match(warnings.join(), /"config" is damaged/);
});

Deno.test("a key with a wrong character in both copies is reported as damaged, with or without a passphrase", async () => {
  using box = new Sandbox();
  for (const passphrase of [undefined, "secret"]) {
    const store = new MemoryStore();
    await create(store, box, passphrase);
    for (const [, key] of [...store.blobs].filter(([name]) => name.startsWith("keys/"))) {
      key.bytes = utf8(fromUtf8(key.bytes).replace(/"secrets": "./, '"secrets": "z'));
    }
    await assert.rejects(open(store, box, passphrase), {
      code: "damaged",
      message: /key is missing or damaged/,
    });
  }
});
