// The two copies of each key and of `config`.
import assert from "node:assert/strict";
import { join } from "node:path";
import { removeKey } from "../../src/maintain/keys/change_keys.ts";
import { mendKeysAndConfig } from "../../src/repository/key_copies.ts";
import { addKey, copyNames, readKeys } from "../../src/repository/keys.ts";
import { openRepository } from "../../src/repository/open.ts";
import { StoreError } from "../../src/store/store.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { CHECKOUT, Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree } from "../support/trees.ts";
import { DAMAGES, kinds, Workshop } from "./workshop.ts";

const copyOf = ({ blobs }, hook?) => new MemoryStore({ blobs: new Map(blobs), hook });
const on = (store, { repository: { config, keys, keyId } }) => ({ store, config, keys, keyId });
const idsIn = async (store, shop) => (await readKeys(store, shop.repository.config.id)).map(({ id }) => id);

async function open(store, { cache }) {
  const warnings = [];
  const repository = await openRepository({
    store,
    cacheDirectory: cache,
    onWarning: (w) => warnings.push(w),
  });
  repository.close();
  return { repository, warnings };
}

function refusing(refused) {
  return ({ operation }) => {
    if (refused.includes(operation)) throw new StoreError("denied", "No.");
  };
}

/** A repository from before there were second copies. */
function releasedRepository() {
  const box = new Sandbox({ file: "content" });
  shell('cp -r "$1" "$2"', join(CHECKOUT, "tests/fixtures/format-1"), box.repo);
  box.env.FIRN_PASSPHRASE = "format one";
  return box;
}

function edit(path, change) {
  Deno.writeTextFileSync(path, change(Deno.readTextFileSync(path)));
}

Deno.test("a new machine restores past a damaged key and a lost config, and one repair mends both", async () => {
  using box = new Sandbox({ file: "content" });
  box.env.FIRN_PASSPHRASE = "secret";
  assert.match((await box.archive()).stderr, /Print a recovery sheet with `firn key export`/);
  const [key] = box.blobs("keys");
  Deno.truncateSync(join(box.repo, key), 100);
  Deno.removeSync(join(box.repo, "config"));
  Object.assign(box.env, { FIRN_CACHE_DIR: box.path("new-cache"), FIRN_STATE_DIR: box.path("new-state") });

  const { stderr } = await box.firn(["restore", box.path("target")]);
  assert.match(stderr, new RegExp(`${key}.* is damaged[^]*"config" is missing`));
  assertSameTree(box.path("target"), box.source);
  assert.match((await box.firn(["key", "export"])).stdout, /^9: /m);
  const found = await box.json(["check"], { code: 1 });
  assert.deepEqual([kinds(found), found.stderr], [["damaged-key", "missing-config"], stderr]);
  await box.firn(["repair"]);
  const { problems, stderr: after } = await box.json(["check"]);
  assert.deepEqual([problems, after], [[], ""]);
});

Deno.test("any one copy may be deleted, cut short or flipped anywhere, and is written again as it was", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  for (const name of ["config", "backup/config", ...shop.names("keys/")]) {
    const { bytes } = shop.store.blobs.get(name);
    const flips = Array.from(bytes.keys().filter((at) => at < 20 || at % 7 === 0), (at) => (store) => {
      const blob = store.blobs.get(name);
      store.blobs.set(name, { ...blob, bytes: bytes.with(at, bytes[at] ^ (at < 20 ? 2 : 1)) });
    });
    for (const damage of [DAMAGES.delete, DAMAGES.truncate, ...flips]) {
      const store = copyOf(shop.store);
      damage(store, name);
      const { repository, warnings } = await open(store, shop);
      assert.deepEqual(warnings.map((text) => text.includes(name)), [true]);
      assert.deepEqual(await mendKeysAndConfig(repository), [name]);
      assert.deepEqual(store.blobs.get(name).bytes, bytes);
    }
  }
});

Deno.test("a released repository checks clean, and gains the copies on its next archive", async () => {
  using box = releasedRepository();
  assert.deepEqual((await box.json(["check"])).problems, []);
  await box.archive();
  const [first, second] = box.blobs("keys").map((name) => Deno.readTextFileSync(join(box.repo, name)));
  assert.equal(first, second);

  Deno.removeSync(box.path("repo/backup/config"));
  assert.equal((await box.archive()).status, "unchanged");
  assert.deepEqual(
    Deno.readFileSync(box.path("repo/backup/config")),
    Deno.readFileSync(box.path("repo/config")),
  );
});

Deno.test("a key that is added to a released repository raises no alarm about the older blobs", async () => {
  using box = releasedRepository();
  await box.firn(["key", "add"], { env: { FIRN_NEW_PASSPHRASE: "other" } });
  assert.deepEqual((await box.json(["check"])).problems, []);
});

Deno.test("a repository opens from its only key, though that fails its checksum, and repair mends all", async () => {
  using box = releasedRepository();
  edit(join(box.repo, box.blobs("keys")[0]), (text) => text.replace(/"created": "2/, '"created": "x'));
  Deno.removeSync(box.path("repo/config"));
  await box.firn(["repair"]);
  const { problems, stderr } = await box.json(["check"]);
  assert.deepEqual([problems, box.blobs("keys").length], [[], 2], stderr);
});

Deno.test("a damaged key without a passphrase never opens to other secrets", async () => {
  using shop = await Workshop.create();
  const [name, twin] = shop.names("keys/");
  shop.store.blobs.delete(twin);
  const original = shop.repository.keys;
  const { publicKey, key } = await original.newRunKey();
  let opened = 0;
  for (let at = 0; at < shop.store.blobs.get(name).bytes.length; at += 3) {
    const store = copyOf(shop.store);
    DAMAGES.flip(store, name, at);
    const result = await open(store, shop).catch((error) => assert.match(error.message, /firn key import/));
    if (!result) continue;
    opened++;
    const iv = new Uint8Array(12);
    const sealWith = (key) => crypto.subtle.encrypt({ name: "ChaCha20-Poly1305", iv }, key, iv);
    const expected = await crypto.subtle.importKey("raw-secret", key, "ChaCha20-Poly1305", false, [
      "encrypt",
    ]);
    assert.deepEqual(
      await sealWith(await result.repository.keys.frameKey(publicKey)),
      await sealWith(expected),
    );
  }
  assert.ok(opened > 20);
});

Deno.test("with both configs lost, the packs show the tier, and a stray key does not pass for the repository's", async () => {
  using shop = await Workshop.create(undefined, { hasTiers: true }, "cool");
  await shop.snapshot({ tier: "cool" });
  for (const name of ["config", "backup/config"]) shop.store.blobs.delete(name);
  assert.equal((await open(shop.store, shop)).repository.config.dataTier, "cool");

  using other = await Workshop.create();
  for (const name of shop.names("keys/")) shop.store.blobs.delete(name);
  for (const name of other.names("keys/")) shop.store.blobs.set(name, other.store.blobs.get(name));
  await assert.rejects(open(shop.store, other), /firn key import/);
});

Deno.test("mending goes on where the store refuses", async () => {
  using shop = await Workshop.create();
  DAMAGES.flip(shop.store, shop.names("keys/")[0]);
  shop.store.blobs.delete("backup/config");
  const mendWithout = (...refused) => mendKeysAndConfig(on(copyOf(shop.store, refusing(refused)), shop));
  assert.deepEqual(await mendWithout("delete", "create"), []);
  assert.deepEqual(await mendWithout("delete"), ["backup/config"]);
});

Deno.test("a run that may not delete never brings back a key that is removed while it mends it", async () => {
  using shop = await Workshop.create();
  const { id } = await addKey(shop.store, shop.repository.keys.secrets, undefined, "hot");
  for (const lost of copyNames(id)) {
    // The mender has read the key, and its write arrives before the removal's nth request, or after all.
    for (let nth = 0, isLast = false; !isLast; nth++) {
      const { blobs } = copyOf(shop.store);
      blobs.delete(lost);
      const [asleep, woken] = [Promise.withResolvers(), Promise.withResolvers()];
      const sleep = async (request) => {
        refusing(["delete"])(request);
        if (request.operation !== "create") return;
        asleep.resolve();
        await woken.promise;
      };
      const mending = mendKeysAndConfig(on(new MemoryStore({ blobs, hook: sleep }), shop));
      await asleep.promise;
      const wake = () => (woken.resolve(), mending);
      let requests = 0;
      const store = new MemoryStore({ blobs, hook: () => requests++ === nth && wake() });
      await removeKey(on(store, shop), id);
      isLast = requests <= nth;
      await wake();
      assert.deepEqual(await idsIn(copyOf(store), shop), [shop.repository.keyId]);
    }
  }
});

Deno.test("a removal that is killed at any step leaves the key listed or gone, and can be finished", async () => {
  using shop = await Workshop.create();
  const { id } = await addKey(shop.store, shop.repository.keys.secrets, undefined, "hot");
  const whole = new Map(shop.store.blobs);
  const reported = new Set();
  for (let steps = 0, isDone = false; !isDone; steps++) {
    let left = steps;
    const killed = copyOf({ blobs: whole }, ({ operation, phase }) => {
      if (phase === "before" && /create|delete/.test(operation) && left-- <= 0) throw new Error("Killed.");
    });
    isDone = await removeKey(on(killed, shop), id).then(() => true, () => false);
    shop.store.blobs.clear();
    for (const [name, blob] of killed.blobs) shop.store.blobs.set(name, blob);
    const wasListed = (await idsIn(shop.store, shop)).includes(id);
    for (const kind of kinds(await shop.repair())) reported.add(kind);
    assert.equal((await idsIn(shop.store, shop)).includes(id), wasListed);
    if (wasListed) await removeKey(shop.repository, id);
    assert.ok(!(await idsIn(shop.store, shop)).includes(id));
    assert.deepEqual(kinds(await shop.check()), []);
  }
  assert.deepEqual([...reported], ["half-removed-key"]);
});

Deno.test("without create-only writes, a copy that lands on its tombstone goes with the next run", async () => {
  using shop = await Workshop.create();
  const { id } = await addKey(shop.store, shop.repository.keys.secrets, undefined, "hot");
  const [, second] = copyNames(id);
  const late = shop.store.blobs.get(second);
  await removeKey(shop.repository, id);
  shop.store.blobs.set(second, late);
  const store = Object.assign(copyOf(shop.store), { hasCreateOnly: () => Promise.resolve(false) });
  assert.deepEqual(await mendKeysAndConfig({ ...on(store, shop), keyId: id }), []);
  assert.deepEqual(await mendKeysAndConfig(on(store, shop)), [second]);
  assert.deepEqual(await idsIn(store, shop), [shop.repository.keyId]);
});

Deno.test("a key that an older firn removes while it is mended stays removed", async () => {
  using shop = await Workshop.create();
  const [first, second] = copyNames(
    (await addKey(shop.store, shop.repository.keys.secrets, undefined, "hot")).id,
  );
  shop.store.blobs.delete(second);
  shop.store.hook = ({ operation }) => void (operation === "create" && shop.store.blobs.delete(first));
  assert.deepEqual(await mendKeysAndConfig(shop.repository), []);
  assert.deepEqual(await idsIn(shop.store, shop), [shop.repository.keyId]);
});

Deno.test("a removed key's tombstones may be damaged, and go with a removal a month later", async () => {
  using shop = await Workshop.create();
  const addAndRemove = async () => {
    const { id } = await addKey(shop.store, shop.repository.keys.secrets, undefined, "hot");
    await removeKey(shop.repository, id);
    return copyNames(id);
  };
  const [tombstone] = await addAndRemove();
  DAMAGES.flip(shop.store, tombstone);
  const found = await shop.check();
  assert.deepEqual([kinds(found), found.unreferenced.count], [[], 0]);
  for (const blob of shop.store.blobs.values()) blob.created -= 31 * 86_400_000;
  const later = await addAndRemove();
  assert.deepEqual(shop.names("keys/").sort(), [...copyNames(shop.repository.keyId), ...later].sort());
});
