// With an empty cache, a run skips what the repository's saved stats vouch for, and nothing else.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { archiveBackup } from "../../src/api/archive.ts";
import { check } from "../../src/api/check.ts";
import { purge } from "../../src/api/purge.ts";
import { decodeRow, encodeRow } from "../../src/archive/hashcache/rows.ts";
import { KiB, MiB } from "../../src/base/buffers.ts";
import { openFileSystem } from "../../src/files/open_file_system.ts";
import { decodeStats, encodeStats, packStats, statsKey } from "../../src/format/file_stats.ts";
import { Keyring } from "../../src/format/keyring.ts";
import { StoreError } from "../../src/store/store.ts";
import * as fc from "fast-check";
import { Vault } from "../prune/vault.ts";
import { archive } from "../support/archiving.ts";
import { shell } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";
import { settle } from "./in_process.ts";

const TREE = {
  top: "t",
  empty: "",
  "a/f": "1",
  "a/g": "2",
  "a/b/f": "3",
  "d/f": "4",
  "d/large": seededBytes(80 * KiB, 1),
};
const ALL = Object.keys(TREE).length;
const COLD = { cold: true };

/** Runs a script in the source, and then an archive. */
async function night(vault, script = "", options = {}) {
  if (script) await shell(`cd ${vault.source}; ${script}`);
  if (script) await settle();
  return await vault.open(
    (repository) => archive(repository, { ...vault.archiveOptions(), ...options }),
    options,
  );
}

async function filesRead(...args) {
  return (await night(...args)).counts.rehashed;
}

async function archived(options = {}, tree = TREE) {
  const vault = await Vault.create();
  vault.write(tree);
  await settle();
  await night(vault, "", options);
  return vault;
}

function intercept(method, replacement) {
  const files = openFileSystem();
  const real = files[method].bind(files);
  files[method] = (...args) => replacement(real, ...args);
  return { [Symbol.dispose]: () => delete files[method] };
}

const editInSecret = (name) =>
  `cp -p ${name} ../was; printf x | dd of=${name} conv=notrunc status=none; touch -r ../was ${name}`;

function recordsIn(vault) {
  return vault.open(async ({ blobs, keys }) => {
    const decoded = await Promise.all(
      vault.names("stats/").map(async (name) =>
        decodeStats(keys.statsMac, name, await blobs.read(name, MiB))
      ),
    );
    return {
      files: decoded.flatMap((blob) => blob.files()),
      folders: decoded.flatMap((blob) => blob.folders()),
    };
  });
}

Deno.test("the stats of thousands of files make a blob of their own, and spare each a read", async () => {
  const vault = await archived(
    {},
    Object.fromEntries(Array.from({ length: 16_500 }, (_, at) => [`f${at}`, ""])),
  );
  assert.equal(vault.names("stats/").length, 2);
  assert.equal((await recordsIn(vault)).files.length, 16_500);
  assert.equal(await filesRead(vault, "echo 1 >f7", COLD), 1);
});

Deno.test("a machine that never has a cache reads only what has changed", async () => {
  using vault = await archived(COLD);
  const before = vault.names();
  {
    using _ = intercept("names", () => assert.fail("No folder needs walking."));
    const { status, counts } = await night(vault, "", COLD);
    assert.deepEqual([status, counts.reused, counts.bytesRead, vault.names()], ["unchanged", ALL, 0, before]);
  }
  assert.equal(await filesRead(vault, "echo more >> a/f; echo new > d/new", COLD), 2);
  assert.equal(await filesRead(vault, editInSecret("a/g"), COLD), 1);
  assert.equal(await filesRead(vault, "rm d/f", { ...COLD, dryRun: true }), 0);
  assert.equal(await filesRead(vault, "ln a/b/f a/twin", COLD), 2);
  assert.equal(await filesRead(vault, "", COLD), 0);
  await vault.assertRestores();
  assert.equal((await night(vault, "", { ...COLD, trust: "nothing" })).status, "unchanged");
});

Deno.test("the nights after a cold start stay cheap, also once the saved stats are gone", async () => {
  using vault = await archived(COLD);
  assert.equal(await filesRead(vault), 0);
  assert.equal(await filesRead(vault, "echo more >> a/f"), 1);
  for (const name of vault.names("stats/")) vault.lose(name);
  assert.equal(await filesRead(vault, "echo more >> d/f"), 1);
  assert.equal(await filesRead(vault, "echo more >> a/g", COLD), 1);
  await vault.assertRestores();
});

Deno.test("an unchanged run saves the stats that it learns, and only those", async () => {
  using vault = await archived();
  const { status, counts } = await night(vault, "chmod 600 a/f; chmod 644 a/f", COLD);
  assert.deepEqual([status, counts.rehashed, await filesRead(vault, "", COLD)], ["unchanged", 1, 0]);
  assert.equal((await recordsIn(vault)).files.length, ALL + 1);
  await night(vault);
  const before = vault.names();
  await night(vault, "", { listPaths: true });
  assert.deepEqual(vault.names(), before);
});

Deno.test("a copy of the tree, and another machine, are read in full", async () => {
  using vault = await archived();
  const copy = "cp -a . ../copy; rm -r ./*; cp -a ../copy/. .; rm -r ../copy";
  assert.equal(await filesRead(vault, `${copy}; ${editInSecret("top")}`, COLD), ALL);
  await vault.assertRestores();
  assert.equal(await filesRead(vault, copy, { ...COLD, trust: "fingerprint" }), 0);
  assert.equal(await filesRead(vault, "", { ...COLD, host: "other", force: true }), ALL);
});

Deno.test("the saved stats follow a root that moves up", async () => {
  using vault = await Vault.create();
  vault.write(TREE);
  await settle();
  const read = [];
  for (const paths of [["a"], ["a", "d"], ["a", "d", "top"]]) {
    const operands = paths.map((path) => vault.path("source", path));
    read.push((await vault.call(archiveBackup, { name: "test", operands }, COLD)).counts.rehashed);
  }
  assert.deepEqual(read, [3, 2, 1]);
});

Deno.test("on a network mount the saved fingerprint is still compared", async () => {
  using _ = intercept("isRemote", () => true);
  using vault = await archived();
  assert.equal(await filesRead(vault, "", COLD), 0);
  using _stale = intercept("open", (open, path) => {
    const file = open(path), read = file.read.bind(file);
    if (!path.endsWith("large")) return file;
    return Object.assign(file, { read: (bytes, at) => [read(bytes, at), bytes[0] ^= 1][0] });
  });
  const { counts } = await night(vault, "", COLD);
  assert.deepEqual([counts.rehashed, counts.modified], [1, 1]);
});

Deno.test("what --rehash has disproved does not come back, even where nothing may be deleted", async () => {
  const hook = ({ operation }) => {
    if (operation === "delete") throw new StoreError("denied", "Append only.");
  };
  using vault = await archived({ hook });
  {
    using _ = intercept("open", (open, path) => {
      const file = open(path), read = file.read.bind(file);
      return Object.assign(file, {
        read: (bytes, at) => [read(bytes, at), path.endsWith("top") && bytes[0]++][0],
      });
    });
    const { snapshot, counts } = await night(vault, "", { hook, trust: "nothing" });
    assert.equal(counts.modified, 1);
    await vault.forget(snapshot);
  }
  assert.equal(await filesRead(vault, "touch .", { ...COLD, hook }), 1);
  const [first] = vault.names("stats/");
  await vault.prune();
  assert.ok(!vault.names().includes(first));
  assert.equal(await filesRead(vault, "", COLD), 0);
});

Deno.test("stats that are damaged or planted cost a read, and are no fault of the repository", async () => {
  using vault = await archived();
  const { snapshot } = await night(vault);
  const [name] = vault.names("stats/");
  vault.damage(name);
  assert.deepEqual((await vault.call(check, {}, COLD)).outcome, "success");
  // A write-only key says that the old content goes with the new stats.
  const entry = await vault.open(async (one) =>
    (await (await one.view()).trees.find(snapshot.root, "top")).entry
  );
  await shell(`cd ${vault.source}; ${editInSecret("top")}`);
  await settle();
  const { ctime, inode } = openFileSystem().stat(vault.path("source", "top"));
  const keys = new Keyring({ ...vault.repository.keys.secrets, privateKey: undefined });
  const planted = `${name.slice(0, -9)}2${"0".repeat(8)}`;
  const files = [keys, vault.repository.keys]
    .map(({ statsMac }) => ({ key: statsKey(statsMac, "top", entry), ctime, inode, fingerprint: "" }));
  await vault.open(
    ({ blobs }) =>
      blobs.create(planted, encodeStats(keys.statsMac, planted, packStats({ files, folders: [] }))),
    { keys },
  );
  assert.equal(await filesRead(vault, "", COLD), ALL);
  assert.equal(await filesRead(vault, "", COLD), 0);
  await vault.assertRestores();
  assert.deepEqual([
    await filesRead(vault, "", { ...COLD, keys }),
    await filesRead(vault, "", { ...COLD, keys }),
  ], [ALL, 0]);
});

Deno.test("saved stats never vouch for content that the repository has lost", async () => {
  using vault = await archived();
  for (const name of vault.names("data/")) vault.lose(name);
  assert.equal(await filesRead(vault, "", COLD), ALL - 1);
  await vault.assertRestores();
});

Deno.test("stats that could not be saved are saved by the next run", async () => {
  using vault = await archived();
  const hook = ({ operation, name }) => {
    if (operation === "create" && name.startsWith("stats/")) throw new StoreError("unreachable", "Down.");
  };
  assert.equal((await night(vault, "echo more >> a/f", { hook })).status, "created");
  await night(vault);
  assert.equal(await filesRead(vault, "", COLD), 0);
});

Deno.test("a first run with no cache resumes from its partial snapshot", async () => {
  using vault = await Vault.create();
  vault.write(Object.fromEntries([..."abcd"].map((name) => [name, name.repeat(MiB)])));
  await settle();
  const stop = new AbortController();
  const onEvent = ({ message }) => /holds the [23]/.test(message) && stop.abort();
  await assert.rejects(night(vault, "", { ...COLD, partialEvery: 0.001, signal: stop.signal, onEvent }));
  assert.ok((await night(vault, "", COLD)).counts.reused >= 2);
  assert.equal(await filesRead(vault, "", COLD), 0);
});

Deno.test("many nights leave few blobs, and a forgotten backup none", async () => {
  using vault = await archived(COLD);
  await night(vault, "echo more >> top", COLD);
  const [, last] = vault.names("stats/");
  for (let n = 10; n < 50; n++) vault.store.blobs.set(last.slice(0, -2) + n, vault.store.blobs.get(last));
  await night(vault, "rm a/g; echo more >> top", COLD);
  assert.deepEqual([vault.names("stats/").length, (await recordsIn(vault)).files.length], [1, ALL - 1]);
  assert.equal(await filesRead(vault, "touch a a/b d", COLD), 0);
  await vault.forget((await night(vault, "", { name: "other" })).snapshot);
  await vault.prune({ days: 1 });
  assert.equal(new Set(vault.names("stats/").map((name) => name.slice(0, 18))).size, 1);
});

Deno.test("prune merges the stats of many nights, and the latest of them count", async () => {
  using vault = await archived();
  for (let n = 0; n < 8; n++) await night(vault, "chmod 600 a/f; chmod 644 a/f");
  await vault.prune();
  assert.deepEqual([vault.names("stats/").length, await filesRead(vault, "", COLD)], [1, 0]);
});

Deno.test("purge leaves no stats of a purged path, and keeps those of the other files", async () => {
  using vault = await archived({}, { ...TREE, "a/secret/file": "s" });
  await night(vault, "rm -r a/secret", COLD);
  await vault.call(purge, { patterns: ["secret"], yes: true, isConfirmed: true }, COLD);
  const { files, folders } = await recordsIn(vault);
  assert.deepEqual([files.length, folders], [ALL, []]);
  assert.equal(await filesRead(vault, "", COLD), 0);
  // This cache was not there for the purge, and still has the records.
  await night(vault, "echo more >> top", { trust: "nothing" });
  const later = await recordsIn(vault);
  assert.deepEqual([later.files.length, Buffer.from(JSON.stringify(later)).includes("secret")], [ALL, false]);
});

Deno.test("rows of the hashcache and blobs of stats come back as they were", () => {
  const [seconds, nanoseconds] = [fc.integer({ min: -(2 ** 40), max: 2 ** 40 }), fc.nat(999_999_999)];
  const inode = fc.oneof(fc.nat(), fc.bigInt(0n, 2n ** 64n)).map(String);
  const readAt = fc.constantFrom(undefined, 0, 1_800_000_000_000);
  const fingerprint = fc.constantFrom("", "0123456789abcdef");
  const content = fc.oneof(
    fc.constant(["", 0]),
    fc.tuple(fc.uint8Array({ minLength: 32, maxLength: 32 }).map((id) => id.toHex()), fc.nat(2)),
  );
  const attributes = fc.constantFrom([], [["user.a", "Yg=="]]);
  const record = fc.tuple(
    fc.constantFrom("a", "é", "\udc80", '"'),
    fc.nat(),
    seconds,
    nanoseconds,
    seconds,
    nanoseconds,
    inode,
    content,
    fingerprint,
    attributes,
    fc.nat(3),
    readAt,
  ).map((fields) => fields.toSpliced(7, 1, ...fields[7]));
  const key = fc.integer({ min: 0, max: 2 ** 48 - 1 });
  const stats = fc.record({ key, ctime: fc.tuple(seconds, nanoseconds), inode, fingerprint, readAt }).map((
    one,
  ) => ({ ...one }));
  const mac = () => "0".repeat(64);
  fc.assert(
    fc.property(fc.array(record), fc.array(stats), (records, files) => {
      assert.deepEqual(decodeRow(encodeRow(records)), records);
      assert.deepEqual(
        decodeStats(mac, "n", encodeStats(mac, "n", packStats({ files, folders: [] }))).files(),
        files,
      );
    }),
    { seed: 1 },
  );
});
