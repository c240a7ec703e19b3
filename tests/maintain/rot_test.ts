// Disks rot. These tests are about finding that in time, and about mending it with the parity alone.
import assert from "node:assert/strict";
import { MiB } from "../../src/base/buffers.ts";
import { DAY } from "../../src/base/time.ts";
import { parseRule } from "../../src/files/ignore_rules.ts";
import { MIN_CHUNK_BYTES } from "../../src/format/chunker.ts";
import { Keyring } from "../../src/format/keyring.ts";
import { readCheckHistory, readLastCheck, recordCheck } from "../../src/maintain/check/check_record.ts";
import { bytesToRead } from "../../src/maintain/check/read_data.ts";
import { StoreError } from "../../src/store/store.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, flipBit, seededBytes } from "../support/trees.ts";
import { DAMAGES, kinds, states, Workshop } from "./workshop.ts";

const SECTOR = 4096;

function seededFiles(count, size, folder = "") {
  return Object.fromEntries(
    Array.from({ length: count }, (_, at) => [`${folder}f${at}`, seededBytes(size, at + 1)]),
  );
}

function overwrite(shop, name, offset, length) {
  const blob = shop.store.blobs.get(name);
  const bytes = blob.bytes.map((byte, at) => at >= offset && at < offset + length ? ~byte : byte);
  shop.store.blobs.set(name, { ...blob, bytes });
}

/** Runs a check, and returns the data packs that it read. */
async function packsReadBy(shop, flags, hook = (_) => {}) {
  const read = new Set();
  shop.store.hook = (request) => {
    if (request.operation.startsWith("read") && request.name.startsWith("data/")) read.add(request.name);
    hook(request);
  };
  const found = await shop.check(flags).finally(() => shop.store.hook = undefined);
  return { ...found, read: [...read] };
}

Deno.test("a default check finds a flipped bit, and repair mends it with no source", async () => {
  using box = new Sandbox(seededFiles(200, 5000));
  await box.archive();
  assert.match(
    (await box.firn(["check"])).stdout,
    /File content +1 pack .* read\n +Verified +100% of .*, on \d{4}-/,
  );
  const [pack] = box.blobs("data");
  flipBit(box.path("repo", pack));
  assert.equal((await box.json(["check", "--read-data=none"])).packsRead, 0);

  const found = await box.firn(["check"], { code: 1 });
  assert.match(found.stderr, new RegExp(`${pack} is damaged, but its parity makes up for that`));
  assert.match(found.stdout, /No file is lost/);
  const { lost, atRisk, problems, verified } = await box.json(["check", "--read-data=0"], { code: 1 });
  assert.deepEqual([lost, atRisk, problems[0].healable, verified.packs], [0, 200, true, 0]);

  Deno.renameSync(box.source, box.path("away"));
  assert.equal((await box.json(["repair"])).repaired, 200);
  const after = await box.json(["check", "--read-data"]);
  assert.deepEqual([after.status, after.problems, after.stderr], ["ok", [], ""]);
  assert.equal(after.verified.bytes, after.verified.totalBytes);
  await box.firn(["prune", "--grace", "0s"]);
  assert.ok(!box.blobs("data").includes(pack));
  assertSameTree(await box.restore(), box.path("away"));
  assert.equal(box.blobs("checks").length, 1);
});

Deno.test("any two bad sectors of a pack are reported and repaired, wherever they lie", async () => {
  using shop = await Workshop.create(seededFiles(40, 20_000));
  await shop.snapshot({ parity: "auto" });
  const start = new Map(shop.store.blobs);
  const [pack] = shop.names("data/");
  const size = start.get(pack).bytes.length;
  const framesEnd = shop.repository.index.table(pack.slice(5)).frames.reduce(
    (sum, { length }) => sum + length,
    0,
  );
  for (let seed = 1; seed <= 12; seed++) {
    shop.store.blobs = new Map(start);
    const [a, b] = new Uint32Array(seededBytes(8, seed).slice().buffer);
    // Every third seed spares the frames, and hits only the parity, its checksums and the table.
    const from = seed % 3 === 0 ? Math.ceil(framesEnd / SECTOR) * SECTOR : 0;
    const sectors = new Set(
      [a, b].map((random) => from + Math.floor(random % (size - from) / SECTOR) * SECTOR),
    );
    for (const offset of sectors) overwrite(shop, pack, offset, SECTOR);
    const found = await shop.check({ readData: 100 });
    assert.deepEqual([found.exitCode, found.lost, kinds(found)], [1, 0, ["damaged-pack"]], `seed ${seed}`);
    assert.match(found.lines.join("\n"), /^No file is lost/m);
    assert.equal((await shop.repair()).exitCode, 0);
    const after = await shop.check({ readData: 100 });
    assert.deepEqual([after.exitCode, after.warnings], [0, []], `seed ${seed}`);
    shop.store.blobs.delete(pack);
    assertSameTree(await shop.restored(), shop.source);
  }
});

Deno.test("repair moves frames as they are, and keeps a pack's group and settings", async () => {
  using shop = await Workshop.create(seededFiles(8, 400_000, "photos/"));
  await shop.snapshot({
    parity: "auto",
    compression: 9,
    packSize: 4 * MiB,
    noGroup: [parseRule("photos", false, "--no-group")],
  });
  const { index } = shop.repository;
  const [pack] = shop.names("data/");
  const [before, sound] = [index.table(pack.slice(5)), shop.store.blobs.get(pack).bytes];
  assert.ok(before.group);
  DAMAGES.flip(shop.store, pack, 1000);
  await shop.repair({ readData: 100 });
  await index.refresh();
  const successor = shop.names("data/").at(-1);
  const { group, settings, frames, parity } = index.table(successor.slice(5));
  assert.notEqual(successor, pack);
  assert.deepEqual([group, settings, frames, parity], [
    before.group,
    before.settings,
    before.frames,
    before.parity,
  ]);
  const end = frames.at(-1).offset + frames.at(-1).length;
  assert.deepEqual(shop.store.blobs.get(successor).bytes.subarray(0, end), sound.subarray(0, end));
});

Deno.test("damage beyond the parity costs only the files that it touches", async () => {
  using shop = await Workshop.create(seededFiles(4, MIN_CHUNK_BYTES));
  await shop.snapshot({ parity: "auto", smallFileSize: 1 });
  const [pack] = shop.names("data/");
  overwrite(shop, pack, MIN_CHUNK_BYTES + 50_000, 100_000);
  const found = await shop.check({ readData: 100 });
  assert.deepEqual([found.lost, found.atRisk, found.problems[0].healable], [1, 3, undefined]);
  assert.doesNotMatch(found.lines.join(" "), /No file is lost/);
  const { exitCode, repaired, lostFiles } = await shop.repair();
  assert.deepEqual([exitCode, repaired, states(lostFiles)], [3, 3, { f1: "lost" }]);
});

Deno.test("checks take the packs in turn, new ones first, whatever becomes of the cache", async () => {
  using shop = await Workshop.create(seededFiles(8, 60_000));
  await shop.snapshot();
  const rounds = [];
  for (let round = 1; round <= 4; round++) {
    shop.forgetCache();
    const { read, verified } = await packsReadBy(shop, { readData: 24 });
    rounds.push(read.sort());
    assert.deepEqual([verified.packs, verified.totalPacks], [2 * round, 8]);
  }
  assert.deepEqual(rounds.flat().sort(), shop.names("data/").sort());
  assert.deepEqual((await packsReadBy(shop, { readData: 24 })).read.sort(), rounds[0]);
  shop.write({ new: seededBytes(60_000, 99) });
  await shop.snapshot();
  assert.deepEqual((await packsReadBy(shop, { readData: 1 })).read, shop.names("data/").slice(-1));
  assert.equal(shop.names("checks/").length, 1);
  assert.equal((await shop.elsewhere(readCheckHistory)).lastCheck.damaged, false);
});

Deno.test("checks keep their turn where they may not delete, and where they may not write", async () => {
  for (const refused of [/delete/, /create|delete/]) {
    using shop = await Workshop.create(seededFiles(6, 60_000));
    await shop.snapshot();
    const read = [];
    for (let round = 0; round < 6; round++) {
      const found = await packsReadBy(shop, { readData: 1 }, ({ operation }) => {
        if (refused.test(operation)) throw new StoreError("denied", "Refused.");
      });
      read.push(...found.read);
      assert.deepEqual([found.exitCode, found.warnings], [0, []]);
    }
    assert.deepEqual(read.sort(), shop.names("data/").sort());
  }
});

Deno.test("a record that is damaged, or from a clock that ran ahead, vouches for nothing", async () => {
  using shop = await Workshop.create(seededFiles(2, 60_000));
  await shop.snapshot();
  await shop.check({ readData: 100 });
  DAMAGES.flip(shop.store, shop.names("checks/")[0]);
  const found = await shop.check();
  assert.deepEqual([found.exitCode, found.verified.packs, found.warnings], [0, 0, []]);
  const history = await readCheckHistory(shop.repository);
  for (const name of shop.names("data/")) history.lastRead.set(name.slice(5), Date.now() + 400 * DAY);
  await recordCheck(shop.repository, history);
  assert.equal((await shop.check()).verified.packs, 0);
});

Deno.test("a record of many packs is spread over blobs, which count as one record", async () => {
  using shop = await Workshop.create(seededFiles(6, 60_000));
  await shop.snapshot();
  await shop.check({ readData: 100 });
  await recordCheck(shop.repository, await readCheckHistory(shop.repository), undefined, 1);
  assert.equal(shop.names("checks/").length, 6);
  assert.equal((await shop.elsewhere(readLastCheck)).damaged, false);
  assert.equal((await shop.check()).verified.packs, 6);
  assert.equal(shop.names("checks/").length, 1);
});

Deno.test("a default check reads a tenth, within bounds", () => {
  const GiB = 1024 * MiB;
  assert.deepEqual([3, 500, 8000].map((size) => bytesToRead("routine", size * GiB) / GiB), [1, 50, 100]);
  assert.deepEqual(["routine", 10].map((share) => bytesToRead(share, 500 * GiB, true) / GiB), [1, 50]);
});

Deno.test(
  "a read-only repository is remembered in the state folder",
  { ignore: Deno.build.os === "windows" },
  async () => {
    using box = new Sandbox({ file: "text" });
    await box.archive();
    box.handOver();
    Deno.chmodSync(box.repo, 0o500);
    const first = await box.json(["check"], { unprivileged: true });
    box.dropCache();
    const second = await box.json(["check", "--read-data=none"], { unprivileged: true });
    assert.deepEqual([first.verified.packs, second.verified, box.blobs("checks")], [1, first.verified, []]);
  },
);

Deno.test("check --local hashes a hard-linked file once", async () => {
  using shop = await Workshop.create({ file: seededBytes(50_000) });
  for (let name = 0; name < 20; name++) {
    Deno.linkSync(shop.path("source/file"), shop.path(`source/link${name}`));
  }
  await shop.snapshot();
  const { chunkId } = Keyring.prototype;
  let hashed = 0;
  Keyring.prototype.chunkId = function (kind, bytes) {
    if (kind === "data") hashed += bytes.length;
    return chunkId.call(this, kind, bytes);
  };
  const { local } = await shop.check({ from: shop.source, compare: "content" }).finally(() =>
    Keyring.prototype.chunkId = chunkId
  );
  assert.deepEqual([local.same, hashed], [21, 50_000]);
});
