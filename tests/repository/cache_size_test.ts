// The cache gives up what is gone, and an upgrade keeps what the released version knew.
import assert from "node:assert/strict";
import { existsSync, globSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { mock } from "node:test";
import { crc32 } from "node:zlib";
import { Hashcache } from "../../src/archive/hashcache/hashcache.ts";
import { DAY } from "../../src/base/time.ts";
import { forgetSnapshots } from "../../src/maintain/forget/forget.ts";
import { CACHE_FOLDER, RELEASED_CACHE_FOLDER } from "../../src/repository/local_state.ts";
import { settle } from "../archive/in_process.ts";
import { Vault } from "../prune/vault.ts";
import { archive } from "../support/archiving.ts";

async function withFiles(count = 3) {
  const vault = await Vault.create();
  vault.write(
    Object.fromEntries(Array.from({ length: count }, (_, n) => [`folder${n % 3}/file${n}`, `${n}`])),
  );
  await settle();
  return vault;
}

const ownFolder = (vault) => vault.repository.local.directory;
const query = (vault, sql) => vault.open(({ local }) => local.database.all(sql).flatMap(Object.values));
const cachedFiles = (vault) =>
  vault.open(({ local }) =>
    [...new Hashcache(local, "n", true).recordsAfter(-1)].flatMap(({ records }) => records)
  );

async function daysLater(days, work) {
  const real = Date.now;
  const clock = mock.method(Date, "now", () => real() + days * DAY);
  return await work().finally(() => clock.mock.restore());
}

Deno.test("forgotten backups and pruned packs leave the cache, and its file shrinks", async () => {
  using vault = await withFiles(600);
  const kept = await vault.backUp();
  const size = () => statSync(join(ownFolder(vault), "state.db")).size;
  const before = size();
  const others = [await vault.backUp(undefined, { name: "one" })];
  vault.write({ extra: "x" });
  others.push(await vault.backUp(undefined, { name: "two" }));
  assert.ok(size() > before * 1.2);
  await vault.forget(...others);
  await vault.prune();
  assert.ok(size() < before * 1.1);
  assert.deepEqual(await vault.open(({ local }) => [local.backups(), local.snapshotIds()]), [["n"], [
    kept.id,
  ]]);
  assert.deepEqual(
    globSync(join(ownFolder(vault), "meta/*")).map((path) => `meta/${basename(path)}`).filter((name) =>
      !vault.names().includes(name)
    ),
    [],
  );
});

Deno.test("deleted files and folders leave the cache", async () => {
  using vault = await withFiles(6);
  await vault.backUp();
  Deno.removeSync(vault.path("source/folder0"), { recursive: true });
  Deno.removeSync(vault.path("source/folder1/file1"));
  await settle();
  await vault.backUp();
  assert.deepEqual((await cachedFiles(vault)).map(([name]) => name).sort(), ["file2", "file4", "file5"]);
  assert.deepEqual(await query(vault, "SELECT folder FROM subtrees ORDER BY 1"), [
    '""',
    '"folder1"',
    '"folder2"',
  ]);
});

Deno.test("what may still be of use goes only after a long time", async () => {
  using vault = await withFiles();
  await vault.backUp();
  const elsewhere = await vault.backUp(undefined, { name: "forgotten elsewhere" });
  await vault.open(async (repository) => {
    await forgetSnapshots(repository, { filter: {}, snapshots: [elsewhere.id] });
  }, { cold: true });
  const repository = `${"0".repeat(32)}-${"0".repeat(16)}`;
  const strays = [`${CACHE_FOLDER}/${basename(ownFolder(vault))}/meta/${"1".repeat(32)}`];
  const unused = [CACHE_FOLDER, RELEASED_CACHE_FOLDER].map((schema) => `${schema}/${repository}/state.db`);
  const foreign = [`photos/${repository}/state.db`, `${RELEASED_CACHE_FOLDER}/locations/x`];
  const all = [...strays, ...unused, ...foreign];
  vault.write(Object.fromEntries(all.map((path) => [path, "x"])), vault.cache);
  await vault.open(({ local }) => local.remember("of a lost chunk", "x", { chunk: "2".repeat(64) }));
  const leftAfter = async (days) => {
    await daysLater(days, () => vault.backUp());
    const known = await vault.open(({ local }) => [local.backups().length, local.recall("of a lost chunk")]);
    return [all.filter((path) => existsSync(join(vault.cache, path))), ...known];
  };
  assert.deepEqual(await leftAfter(1), [all, 2, "x"]);
  assert.deepEqual(await query(vault, `SELECT id FROM snapshots WHERE id = '${elsewhere.id}'`), []);
  assert.deepEqual(await leftAfter(32), [[...unused, ...foreign], 1, undefined]);
  assert.deepEqual(await leftAfter(201), [foreign, 1, undefined]);
});

Deno.test("an upgrade takes over the released hashcache, and saves it in the repository", async () => {
  using vault = await withFiles();
  await vault.backUp();
  const records = await cachedFiles(vault);
  const released = vault.repository.local.releasedDirectory;
  Deno.removeSync(vault.cache, { recursive: true });
  for (const name of vault.names("stats/")) vault.lose(name);
  Deno.mkdirSync(released, { recursive: true });
  const database = new DatabaseSync(join(released, "state.db"));
  database.exec(
    "CREATE TABLE hashcache (backup TEXT, folder BLOB, first BLOB, checksum INTEGER, records TEXT)",
  );
  for (const [n, record] of records.entries()) {
    const text = JSON.stringify([record.slice(0, 11)]);
    // The last row has gone bad.
    database.prepare("INSERT INTO hashcache VALUES ('n', CAST(? AS BLOB), x'', ?, ?)")
      .run(`folder${n}`, crc32(text) + Number(n === 2), text);
  }
  database.close();
  const filesRead = (options) =>
    vault.open((one) => archive(one, { ...vault.archiveOptions(), name: "n" }), options)
      .then(({ counts }) => counts.rehashed);
  assert.deepEqual([await filesRead(), await filesRead({ cold: true })], [1, 0]);
  await daysLater(31, () => vault.backUp());
  assert.ok(!existsSync(released));
});
