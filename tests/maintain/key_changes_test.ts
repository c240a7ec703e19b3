import assert from "node:assert/strict";
import { addPassphrase, changePassphrase, removeKey } from "../../src/maintain/keys/change_keys.ts";
import { addKey, readKeys } from "../../src/repository/keys.ts";
import { StoreError } from "../../src/store/store.ts";
import { fromUtf8 } from "../../src/base/buffers.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree } from "../support/trees.ts";
import { Workshop } from "./workshop.ts";

const as = (passphrase, next?) => ({ env: { FIRN_PASSPHRASE: passphrase, FIRN_NEW_PASSPHRASE: next } });
const failing = (code, options) => ({ ...options, code });

async function key(box, args, options) {
  return JSON.parse((await box.firn(["key", ...args, "--json"], options)).stdout);
}

Deno.test("keys are added, listed, changed and removed, and the last full one stays", async () => {
  using box = new Sandbox({ file: "content" });
  await box.archive([], as("first secret"));
  box.write({ "new.txt": "\ufeffsecond secret\r\n" }, box.root);
  const second = await key(box, ["add", "--new-passphrase-file", "new.txt"], as("first secret"));
  const { keys } = await key(box, ["list"], as("second secret"));
  assert.deepEqual(keys.map(({ access, current }) => [access, current]), [["full", false], ["full", true]]);
  assert.equal(keys[1].id, second.id);

  const inUse = await key(box, ["remove", second.id], failing(1, as("second secret")));
  assert.equal(inUse.error.code, "key-in-use");
  await box.firn(["key", "remove", keys[0].id.slice(0, 8).toUpperCase()], as("second secret"));
  const changed = await box.firn(["key", "passwd"], as("second secret", "third secret"));
  assert.doesNotMatch(changed.stdout + changed.stderr, /d secret/);
  assert.equal((await key(box, ["list"], failing(1, as("second secret")))).error.code, "wrong-passphrase");

  const [{ id: last }, ...others] = (await key(box, ["list"], as("third secret"))).keys;
  assert.equal((await key(box, ["remove", last], failing(1, as("third secret")))).error.code, "last-key");
  assert.deepEqual(others, []);
  assertSameTree(await box.restore([], as("third secret")), box.source);
});

Deno.test("a write-only key archives and deduplicates, and can do nothing that needs file content", async () => {
  using box = new Sandbox({ file: "content" });
  await box.archive([], as("full"));
  const [full] = box.blobs("keys");
  const clash = await key(box, ["add", "--write-only"], failing(1, as("full", "full")));
  assert.equal(clash.error.code, "passphrase-in-use");
  await box.firn(["key", "add", "--write-only"], as("full", "ci"));

  box.write({ copy: "content" });
  await box.archive([], as("ci"));
  assert.equal(box.blobs("data").length, 1);
  const refused = [
    ["key", "add"],
    ["key", "remove", full],
    ["key", "export"],
    ["cat", "file"],
    ["archive", box.source, "--write-pointers", "--remove-local"],
  ];
  for (const args of refused) {
    assert.match((await box.firn(args, failing(1, as("ci", "other")))).stderr, /write-only key/);
  }
  assert.equal(box.blobs("keys").length, 4);
  assertSameTree(await box.restore([], as("full")), box.source);
});

Deno.test("no key is added beside one without a passphrase, and passwd leaves no such key", async () => {
  using shop = await Workshop.create();
  const { repository, store } = shop;
  const given = () => Promise.resolve("secret");
  await assert.rejects(addPassphrase(repository, "write-only", given), { code: "unwrapped-key" });
  await addKey(store, repository.keys.secrets, undefined, "hot");

  store.hook = ({ operation }) => {
    if (operation === "delete") throw new StoreError("denied", "No.");
  };
  await assert.rejects(
    changePassphrase(repository, undefined, given),
    /new passphrase works, but the old key/,
  );
  assert.equal(shop.names("keys/").length, 6);
  assert.match((await shop.check()).warnings[0], /One key has no passphrase/);

  store.hook = undefined;
  const { id } = await changePassphrase(repository, undefined, given);
  const left = await readKeys(store, repository.config.id);
  assert.deepEqual(left.map((key) => [key.id, key.file.kdf.name]), [[id, "argon2id"]]);
  await assert.rejects(changePassphrase(repository, "secret", given), { code: "same-passphrase" });
});

Deno.test("a new key that does not read back replaces nothing", async () => {
  using shop = await Workshop.create();
  const [old] = shop.names("keys/");
  shop.store.hook = ({ operation, name, phase }) => {
    if (operation === "create" && phase === "after") shop.store.blobs.get(name).bytes.fill(0);
  };
  const change = changePassphrase(shop.repository, undefined, () => Promise.resolve("secret"));
  await assert.rejects(change, { code: "verification-failed" });
  assert.ok(shop.store.blobs.has(old));
});

Deno.test("two people who remove each other's key never leave none, in whatever order", async () => {
  using shop = await Workshop.create();
  const { config, keys, keyId: first } = shop.repository;
  const { id: second } = await addKey(shop.store, keys.secrets, undefined, "hot");
  const outcomes = new Set();
  for (let seed = 1, state = 1; seed <= 300; seed++) {
    const blobs = new Map(shop.store.blobs);
    const hook = async () => {
      const isKey = ([name, { bytes }]) => name.startsWith("keys/") && fromUtf8(bytes).includes(config.id);
      assert.ok(blobs.entries().some(isKey), `no key left in schedule ${seed}`);
      state = state * 48271 % 2147483647;
      for (let turns = state % 4 ? 0 : state % 400; turns > 0; turns--) await undefined;
    };
    const results = await Promise.allSettled(
      [[first, second], [second, first]].map(([keyId, other]) =>
        removeKey({ store: new MemoryStore({ blobs, hook }), config, keys, keyId }, other)
      ),
    );
    await hook();
    for (const { value, reason } of results) {
      outcomes.add(reason?.code ?? (value.keptAs ? "kept" : "removed"));
    }
  }
  assert.deepEqual([...outcomes].sort(), ["kept", "key-removed", "removed"]);
});

Deno.test("an id that matches no key is not repeated, as it may be a passphrase", async () => {
  using shop = await Workshop.create();
  for (const typed of ["", "my passphrase"]) {
    await assert.rejects(removeKey(shop.repository, typed), { message: /^No key has that id\./ });
  }
});
