import assert from "node:assert/strict";
import { join } from "node:path";
import { randomId } from "../../src/format/ids.ts";
import { encodeKeyFile } from "../../src/format/key_file.ts";
import { Keyring } from "../../src/format/keyring.ts";
import { newSecrets } from "../../src/format/secrets.ts";
import { withFreshRepository } from "../../src/maintain/fresh_repository.ts";
import { MetadataReader } from "../../src/repository/read/metadata_reader.ts";
import { StoreError } from "../../src/store/store.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";
import { DAMAGES, kinds, SMALL_PACKS, states, TREE, Workshop } from "./workshop.ts";

function recordRequests(store) {
  const requests = [];
  store.hook = ({ operation, name, phase }) =>
    void (phase === "before" && requests.push(`${operation} ${name}`));
  return requests;
}

Deno.test("where reading costs money, a default check reads no data pack and writes only its record", async () => {
  using shop = await Workshop.create(TREE, { hasTiers: true }, "archive");
  await shop.snapshot();
  const requests = recordRequests(shop.store);
  const found = await shop.check({ readData: undefined });
  assert.deepEqual([found.isDamaged, found.snapshots, found.packs, found.warnings], [false, 1, 4, []]);
  assert.match(found.lines.join("\n"), /Unused +none/);
  assert.deepEqual(requests.filter((request) => !/^list |^read (?!data)/.test(request)), [
    `create ${shop.names("checks/")}`,
  ]);
  assert.equal(requests.filter((request) => request.startsWith("read meta/")).length, 1);
});

Deno.test("blobs that nothing needs are told apart from those that are not firn's", async () => {
  using shop = await Workshop.create();
  const { id } = await shop.snapshot();
  const [oldPack, [oldMeta]] = [shop.packOf(TREE["a/one"]), shop.names("meta/")];
  shop.write({ "a/one": "new", "b/new": "", "c/deep/new": "" });
  await shop.snapshot();
  await shop.forget(id);
  await shop.store.create("data/notes.txt", new Uint8Array(5));
  const { unreferenced, foreign, isDamaged } = await shop.check();
  assert.deepEqual([unreferenced.blobs.sort(), isDamaged], [[oldPack, oldMeta], false]);
  assert.deepEqual(foreign, { count: 1, bytes: 5, blobs: ["data/notes.txt"] });
});

Deno.test("a warm cache hides no damage, and the temporary one is removed", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  for (const folder of ["meta/", "backup/meta/"]) DAMAGES.flip(shop.store, shop.names(folder)[0], 50);
  const { directory } = shop.repository.local;
  const abandoned = join(directory, "fresh-killed");
  Deno.mkdirSync(abandoned);
  Deno.utimeSync(abandoned, 1, 1);
  await withFreshRepository(shop.repository, async ({ local }) => {
    Deno.utimeSync(local.cacheDirectory, 1, 1);
    assert.deepEqual(states((await shop.check()).damagedFiles), { "": "lost" });
    assert.ok(Deno.statSync(local.directory).isDirectory);
  });
  assert.deepEqual([...Deno.readDirSync(directory)].filter(({ name }) => name.startsWith("fresh")), []);
});

Deno.test("damage is traced to every path and snapshot that needs it, and to no other", async () => {
  using shop = await Workshop.create({ ...TREE, "copy/of one": TREE["a/one"] });
  const first = await shop.snapshot();
  shop.write({ "b/two": "changed" });
  const second = await shop.snapshot();
  Deno.renameSync(shop.path("source/a"), shop.path("source/moved"));
  Deno.removeSync(shop.path("source/copy"), { recursive: true });
  const third = await shop.snapshot();
  Deno.removeSync(shop.path("source/moved"), { recursive: true });
  await shop.snapshot();
  DAMAGES.delete(shop.store, shop.packOf(TREE["a/one"]));
  const { damagedFiles, damagedSnapshots } = await shop.check();
  assert.deepEqual(damagedFiles.map(({ path, snapshots }) => [path, snapshots]), [
    ["a/one", [first.id, second.id]],
    ["copy/of one", [first.id, second.id]],
    ["moved/one", [third.id]],
  ]);
  assert.deepEqual(damagedSnapshots.map(({ id, lost }) => [id, lost]), [[first.id, 2], [second.id, 2], [
    third.id,
    1,
  ]]);
});

Deno.test("a listing that many snapshots share is read once", async () => {
  using shop = await Workshop.create();
  for (let run = 0; run < 4; run++) {
    shop.write({ counter: `${run}` });
    await shop.snapshot();
  }
  const { read } = MetadataReader.prototype;
  const reads = [];
  MetadataReader.prototype.read = function (id) {
    reads.push(id);
    return read.call(this, id);
  };
  await shop.check().finally(() => MetadataReader.prototype.read = read);
  assert.deepEqual([reads.length, new Set(reads).size], [8, 8]);
});

Deno.test("a mark makes the next archive store the chunks again, and then the damage is no error", async () => {
  using shop = await Workshop.create();
  const first = await shop.snapshot();
  DAMAGES.flip(shop.store, shop.packOf(TREE["a/one"]));
  assert.equal((await shop.check()).isDamaged, false);
  assert.equal((await shop.check({ readData: 100 })).isDamaged, true);
  assert.deepEqual(states((await shop.check()).damagedFiles), { "a/one": "lost" });
  await shop.snapshot();
  const after = await shop.check({ readData: 100 });
  assert.deepEqual([after.isDamaged, kinds(after)], [false, ["damaged-pack"]]);
  assertSameTree(await shop.restored(first), shop.source);
});

Deno.test("damage to a pack's own table puts its files at risk, and loses none", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  DAMAGES.flip(shop.store, shop.packOf(TREE["a/one"]), -20);
  assert.deepEqual(states((await shop.check({ readData: 100 })).damagedFiles), { "a/one": "at-risk" });
});

Deno.test("a pack that is not what its table says is found by the ids of its chunks", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  const [one, two] = ["a/one", "b/two"].map((path) => shop.packOf(TREE[path]));
  const { length } = shop.repository.index.table(one.slice(5)).frames[0];
  shop.store.blobs.get(one).bytes.set(shop.store.blobs.get(two).bytes.subarray(0, length));
  assert.deepEqual(states((await shop.check({ readData: 100 })).damagedFiles), { "a/one": "lost" });
});

Deno.test("a fault on the way from the store marks no pack", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  const { store } = shop;
  const readRange = store.readRange.bind(store);
  const corrupting = (when) => {
    const counts = new Map();
    store.readRange = async (name, range) => {
      const bytes = await readRange(name, range);
      const count = counts.getOrInsert(`${name} ${range.offset}`, []).push(1);
      if (name.startsWith("data/") && when(count)) bytes[bytes.length - 10 - count] ^= 1;
      return bytes;
    };
  };
  corrupting((count) => count <= 2);
  assert.deepEqual(kinds(await shop.check({ readData: 100 })), []);
  corrupting(() => true);
  await assert.rejects(shop.check({ readData: 100 }), /each read returns different data/);
  store.readRange = () => Promise.reject(new StoreError("unreachable", "The line is down."));
  await assert.rejects(shop.check({ readData: 100 }), /line is down/);
  assert.deepEqual(shop.names("damaged/"), []);
});

Deno.test("a bad sector is damage, and a store that refuses the mark is still checked", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  const bad = shop.packOf(TREE["b/two"]);
  shop.store.hook = ({ operation, name }) => {
    if (operation === "create") throw new StoreError("denied", "Read-only.");
    if (name === bad) throw new StoreError("unreadable-blob", "Input/output error.");
  };
  const found = await shop.check({ readData: 100 });
  assert.deepEqual(states(found.damagedFiles), { "b/two": "lost" });
  assert.match(found.warnings.at(-1), /1 damaged pack could not be marked/);
});

Deno.test("a share of the data is read, and never none", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  for (const [readData, packs] of [[0.1, 1], [50, 2], [100, 3]]) {
    assert.equal((await shop.check({ readData })).packsRead, packs);
  }
});

Deno.test("a write-only key checks metadata, and can neither read data nor repair", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  shop.repository.keys = new Keyring({ ...shop.repository.keys.secrets, privateKey: undefined });
  assert.equal((await shop.check({ readData: undefined })).isDamaged, false);
  await assert.rejects(shop.check({ readData: 100 }), { code: "write-only-key" });
  await assert.rejects(shop.repair(), { code: "write-only-key" });
  assert.deepEqual(shop.names("damaged/"), []);
});

Deno.test("offline packs are paid for once over several runs, and only those that are needed", async () => {
  using shop = await Workshop.create(TREE, { hasTiers: true }, "archive");
  const { id } = await shop.snapshot();
  Deno.removeSync(shop.path("source/a/one"));
  await shop.snapshot();
  await shop.forget(id);
  const requests = recordRequests(shop.store);
  const copies = () => requests.filter((request) => request.startsWith("rehydrate")).length;
  const unpaid = await shop.check({ readData: 100 });
  assert.deepEqual([unpaid.packsRead, unpaid.packsNotChecked, unpaid.isDamaged, copies()], [0, 2, false, 0]);

  const progress = [];
  for (let run = 0; run < 3; run++) {
    const { packsRead, pending } = await shop.check({
      readData: 100,
      terms: { yes: true, waveSize: 70_000 },
    });
    progress.push([packsRead, pending !== undefined]);
    shop.store.finishRehydration();
  }
  assert.deepEqual(progress, [[0, true], [1, true], [2, false]]);
  assert.deepEqual([copies(), shop.names("rehydrated/"), shop.names("claims/")], [2, [], []]);
});

Deno.test("a rerun of a sample comes back to the offline pack that it asked for", async () => {
  const tree = Object.fromEntries(Array.from({ length: 12 }, (_, at) => [`f${at}`, seededBytes(60_000, at)]));
  using shop = await Workshop.create(tree, { hasTiers: true }, "archive");
  await shop.snapshot();
  const flags = { readData: 5, terms: { yes: true } };
  for (let run = 0; run < 3; run++) await shop.check(flags);
  assert.equal(shop.names("rehydrated/").length, 1);
  shop.store.finishRehydration();
  const { packsRead, pending } = await shop.check(flags);
  assert.deepEqual([packsRead, pending], [1, undefined]);
});

Deno.test("a forget and a prune at any moment of a check are not taken for damage", async () => {
  const tree = { keep: seededBytes(9_000, 1), drop: seededBytes(40_000, 2), other: seededBytes(60_000, 3) };
  using shop = await Workshop.create(tree, { pageSize: 2 });
  const { id } = await shop.snapshot();
  Deno.removeSync(shop.path("source/drop"));
  await shop.snapshot();
  const start = new Map(shop.store.blobs);
  const reset = (blobs) => {
    shop.store.blobs.clear();
    for (const [name, blob] of blobs) shop.store.blobs.set(name, blob);
  };
  await shop.forget(id);
  await shop.prune();
  const end = new Map(shop.store.blobs);
  assert.ok(!end.has(shop.packOf(tree.keep)), "the pack was to be compacted");
  for (let moment = 0, requests = Infinity; moment < requests; moment++) {
    reset(start);
    requests = 0;
    shop.store.hook = ({ phase }) => void (phase === "before" && requests++ === moment && reset(end));
    const found = await shop.check({ readData: 100 });
    assert.deepEqual(
      [found.warnings, found.damagedFiles, shop.names("damaged/")],
      [[], [], []],
      `at ${moment}`,
    );
  }
});

Deno.test("an archive or a prune that is halfway is not taken for damage", async () => {
  using shop = await Workshop.create(TREE, { hasTiers: true }, "archive");
  const { id } = await shop.snapshot();
  const moments = [];
  const watched = (other) => {
    other.store.hook = ({ operation, phase }) => {
      if (phase === "after" && /create|delete/.test(operation)) moments.push(new Map(shop.store.blobs));
    };
    return other;
  };
  shop.write({ "a/one": seededBytes(60_000, 4), "b/x": "", "c/deep/x": "" });
  await shop.elsewhere((other) => shop.snapshot({ ...SMALL_PACKS, tier: "archive" }, watched(other)));
  await shop.forget(id);
  await shop.prune(watched, Date.now() + 200 * 86_400_000);
  assert.ok(moments.some((blobs) => blobs.keys().some((name) => name.startsWith("verdicts/"))));
  for (const [at, blobs] of moments.entries()) {
    shop.store.blobs = blobs;
    const found = await shop.check();
    assert.deepEqual([found.warnings, found.damagedFiles], [[], []], `at ${at}`);
  }
});

Deno.test("a key that cannot be read is damage, and one of another repository is not", async () => {
  using shop = await Workshop.create();

  const [stray, broken] = [`keys/${randomId()}`, `keys/${randomId()}`];
  await shop.store.create(stray, await encodeKeyFile(await newSecrets(), undefined));
  assert.deepEqual((await shop.check()).unreferenced.blobs, [stray]);
  await shop.store.create(broken, new Uint8Array(10));
  const found = await shop.check();
  assert.deepEqual([found.isDamaged, found.warnings], [true, [
    `${broken} cannot be read. Try \`firn repair\` with its passphrase, or remove it with \`firn key remove ${
      broken.slice(5, 13)
    }\`.`,
  ]]);
});
