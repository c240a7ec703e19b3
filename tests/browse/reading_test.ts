// The one rule for a bad read, random access, and what a process that lives for months needs.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as fc from "fast-check";
import { withBrowser } from "../../src/api/browser.ts";
import { cat } from "../../src/api/cat.ts";
import { diff } from "../../src/api/diff.ts";
import { exportSnapshot } from "../../src/api/export.ts";
import { find } from "../../src/api/find.ts";
import { ls } from "../../src/api/ls.ts";
import { stats } from "../../src/api/stats.ts";
import { concat, fromUtf8, KiB, MiB, randomBytes, utf8 } from "../../src/base/buffers.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { rootVisit } from "../../src/repository/tree/tree_reader.ts";
import { StoreError } from "../../src/store/store.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { Workbench } from "../support/workbench.ts";

/** A store with tiers keeps checksums of its own, so its packs have no parity. */
async function newBox({ parity = false } = {}) {
  const box = await new MemoryBox().init({ hasTiers: !parity });
  return Object.assign(box, { bench: new Workbench(box, box.repository) });
}

async function drain(parts) {
  return concat(await Array.fromAsync(parts, (part) => part.slice()));
}

/** `deepEqual` would run out of memory on describing a difference. */
function assertSameBytes(actual, expected) {
  assert.equal(Buffer.compare(actual, expected), 0);
}

function withFiles(box, use, options) {
  return withBrowser(
    ...box.caller(options),
    (browser) => use({ open: async (path) => browser.open(await browser.find("latest", path)) }),
  );
}

function isRead({ operation, phase, name }, folder) {
  return operation === "read" && phase === "before" && name.startsWith(folder);
}

/** A hook that flips a bit in the first reads of each pack in a folder, and leaves the store as it was. */
function flipsInTransit(box, folder, times) {
  const reads = new Map();
  return ({ operation, phase, name }) => {
    if (operation !== "read" || !name.startsWith(folder)) return;
    if (phase === "before") reads.set(name, (reads.get(name) ?? 0) + 1);
    if (reads.get(name) <= times) box.store.blobs.get(name).bytes[20] ^= 1 << reads.get(name) % 8;
  };
}

for (const folder of ["data/", "meta/"]) {
  Deno.test(`bits that flip on the way from ${folder} cost nothing and earn no warning`, async () => {
    using box = await newBox();
    await box.bench.commit({ a: box.bench.file("text") });
    const options = () => ({ cold: true, hook: flipsInTransit(box, folder, 3) });
    assert.equal(fromUtf8(await drain(box.call(cat, { path: "a" }, options()))), "text");
    const read = async (files) => fromUtf8(await (await files.open("a")).readAt(0, 9));
    assert.equal(await withFiles(box, read, options()), "text");
    assert.deepEqual([box.events, box.names("damaged/")], [[], []]);
  });
}

Deno.test("readers heal a pack with one warning, and damage beyond its parity costs only the file it touches", async () => {
  using box = await newBox({ parity: true });
  const contents = Array.from({ length: 8 }, () => [randomBytes(128 * KiB), randomBytes(128 * KiB)]);
  const tree = Object.fromEntries(contents.map((parts, at) => [at, box.bench.file(parts)]));
  const packs = await box.bench.store({ parity: "auto" });
  await box.bench.commit(tree);
  const { bytes } = box.store.blobs.get(packs.data[0]);
  const sound = await drain(box.call(exportSnapshot, {}));
  for (const at of [100, 900 * KiB]) bytes[at] ^= 1;
  assertSameBytes(await drain(box.call(exportSnapshot, {})), sound);
  assert.equal(box.warnings.length, 1);
  assert.match(box.warnings[0], /is damaged, but its parity made up for that/);

  bytes[100] ^= 1;
  bytes.fill(0, 800 * KiB, 1000 * KiB);
  await withFiles(box, async (files) => {
    for (const [at, parts] of contents.entries()) {
      const reading = (await files.open(String(at))).readAt(0, MiB);
      if (at === 3) {
        await assert.rejects(reading, { code: "damaged", message: /^Cannot read 3: data\/\w+ is damaged/ });
      } else assertSameBytes(await reading, concat(parts));
    }
  });
});

Deno.test("a walk through the listings of many runs stops reading their frames again and again", async () => {
  using box = await newBox();
  const [runs, turns] = [10, 8];
  // Each run's listings fill most of a frame. The folders of all runs alternate by name.
  const tree = {};
  for (let run = 0; run < runs; run++) {
    for (let turn = 0; turn < turns; turn++) {
      const folder = box.bench.root({ link: `${run} ${turn} `.padEnd(100 * KiB, "x") });
      tree[`${turn}-${run}`] = [{ ...folder, name: `${turn}-${run}` }];
    }
    await box.bench.store();
  }
  await box.bench.commit(tree);
  await box.open(async (repository) => {
    const { root } = (await listSnapshots(repository)).snapshots[0];
    const { trees, metaPacks } = await repository.view();
    const read = metaPacks.read.bind(metaPacks);
    let reads = 0;
    metaPacks.read = (...args) => (reads++, read(...args));
    assert.equal((await Array.fromAsync(trees.walk(rootVisit(root)))).flat().length, 1 + 2 * runs * turns);
    assert.ok(reads >= runs && reads < 4 * runs, `${reads} reads`);
  });
});

Deno.test("ls tells a missing file from its neighbours, also where it answers from open tables", async () => {
  using box = await newBox({ parity: true });
  const tree = {};
  let lostPack;
  for (let run = 0; run < 4; run++) {
    for (let at = 0; at < 100; at++) tree[`${at}-${run}`] = box.bench.file(`${at}-${run}`);
    [lostPack] = (await box.bench.store()).data;
  }
  await box.bench.commit(tree);
  box.lose(lostPack);
  const rows = (await Array.fromAsync(box.call(ls, {}))).flatMap(({ rows }) => rows);
  assert.equal(rows.length, 400);
  for (const { path, state } of rows) assert.equal(state, path.endsWith("-3") ? "missing" : "online", path);
});

Deno.test("readAt gives any range of a file with holes and nested chunk lists", async () => {
  using box = await newBox();
  const parts = Array.from({ length: 6000 }, (_, at) => at % 7 === 3 ? at % 50 + 1 : utf8(`chunk ${at};`));
  const whole = concat(parts.map((part) => typeof part === "number" ? new Uint8Array(part) : part));
  const file = box.bench.file(parts);
  assert.ok(file[0].content.depth > 1);
  await box.bench.commit({ file, empty: box.bench.file([]), folder: {} });
  await withFiles(box, async (files) => {
    const { size, readAt } = await files.open("file");
    assert.equal(size, whole.length);
    const ranges = fc.array(fc.tuple(fc.nat(size + 20), fc.nat(600)), { maxLength: 4 });
    const readsRight = async ([offset, length]) =>
      assertSameBytes(await readAt(offset, length), whole.slice(offset, offset + length));
    await fc.assert(fc.asyncProperty(ranges, async (some) => void await Promise.all(some.map(readsRight))), {
      seed: 1,
      numRuns: 40,
    });
    await readsRight([size - 5, 2 ** 40]);
    await assert.rejects(readAt(-1, 5), RangeError);
    assert.equal((await (await files.open("empty")).readAt(0, 5)).length, 0);
    await assert.rejects(files.open("folder"), { code: "not-a-file" });
  });
});

Deno.test("readAt fetches one chunk for a lone read, and reads ahead for reads in a row", async () => {
  using box = await newBox();
  await box.bench.commit({ a: box.bench.file(Array.from({ length: 4 }, () => randomBytes(64 * KiB))) });
  let reads = 0;
  await withFiles(box, async (files) => {
    const file = await files.open("a");
    await file.readAt(0, KiB);
    assert.equal(reads, 1);
    await file.readAt(KiB, KiB);
    assert.equal(reads, 4);
    await file.readAt(2 * KiB, MiB);
    assert.equal(reads, 4);
  }, { hook: (request) => void (isRead(request, "data/") && reads++) });
});

Deno.test("reading ahead goes on past the chunks that are open already", async () => {
  using box = await newBox();
  await box.bench.commit({ a: box.bench.file(Array.from({ length: 12 }, () => randomBytes(64 * KiB))) });
  let reads = 0;
  await withFiles(box, async (files) => {
    const file = await files.open("a");
    for (let at = 0; reads < 12 && at < 1000; at++) {
      await file.readAt(at, 1);
      await new Promise((resolve) => setImmediate(resolve));
    }
  }, { hook: (request) => void (isRead(request, "data/") && reads++) });
  assert.equal(reads, 12);
});

Deno.test("readAt refuses archived content without requesting it, and reads a copy that is there", async () => {
  using box = await newBox();
  const { packs } = await box.bench.commit({ a: box.bench.file("text") });
  box.store.blobs.get(packs.data[0]).tier = "archive";
  const read = async (files) => fromUtf8(await (await files.open("a")).readAt(0, 9));
  const hook = ({ operation }) => assert.match(operation, /^(list|read)$/);
  await assert.rejects(withFiles(box, read, { hook }), { code: "offline", message: /Archive tier/ });
  await assert.rejects(drain(box.call(cat, { path: "a", yes: true })), /rehydrat/i);
  await withFiles(box, async (files) => {
    box.store.finishRehydration();
    assert.equal(await read(files), "text");
  }, { hook });
});

Deno.test("an outage is not remembered once it has passed", async () => {
  using box = await newBox();
  const { packs } = await box.bench.commit({ a: box.bench.file("text") });
  let down;
  const hook = ({ operation, name }) => {
    if (down?.test(`${operation} ${name}`)) throw new StoreError("unreachable", "Down.");
  };
  await withFiles(box, async (files) => {
    const read = async () => fromUtf8(await (await files.open("a")).readAt(0, 9));
    for (down of [/read meta/, /read data/]) await assert.rejects(read(), { code: "unreachable" });
    down = undefined;
    assert.equal(await read(), "text");
  }, { hook, cold: true });

  // The pack is new to the view, so only a reload of the index finds it.
  const pack = box.store.blobs.get(packs.data[0]);
  box.store.blobs.delete(packs.data[0]);
  await withFiles(box, async (files) => {
    const file = await files.open("a");
    box.store.blobs.set(packs.data[0], pack);
    down = /list/;
    await assert.rejects(file.readAt(0, 9), { code: "unreachable" });
    down = undefined;
    assert.equal(fromUtf8(await file.readAt(0, 9)), "text");
  }, { hook });
});

/** Other test files run in this process too, so only what is open within the box counts. */
function descriptorsIn(box) {
  return [...Deno.readDirSync("/proc/self/fd")].filter(({ name }) => {
    try {
      return Deno.readLinkSync(`/proc/self/fd/${name}`).startsWith(box.path());
    } catch {
      return false;
    }
  }).length;
}

function memoryInUse() {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  collect();
  collect();
  const { heapUsed, external } = Deno.memoryUsage();
  return heapUsed + external;
}

Deno.test({
  name: "ten thousand reads in one process leak no descriptor and no memory",
  ignore: Deno.build.os !== "linux",
}, async () => {
  using box = await newBox();
  // Eighty frames of zeros are cheap to store, and more than the cache of open frames holds.
  const large = box.bench.file(Array.from({ length: 80 }, (_, at) => new Uint8Array(MiB).fill(at, 0, 1)));
  await box.bench.commit({ large, small: box.bench.file("text") });
  const connection = box.connect({ cold: true });
  const atStart = [descriptorsIn(box), memoryInUse()];
  await withFiles(box, async (files) => {
    const round = async (reads) => {
      for (let read = 0; read < reads; read++) {
        const at = Math.floor(read / 25) % 80;
        assert.equal((await (await files.open("large")).readAt(at * MiB, KiB))[0], at);
      }
      // Whole jobs, of which every other one is dropped before its end.
      for (let job = 0; job < reads / 200; job++) {
        for await (const _ of box.call(cat, { path: "small" }, { connection })) if (job % 2) break;
      }
      return [descriptorsIn(box), memoryInUse()];
    };
    const [descriptors, memory] = await round(2000);
    assert.ok(memory - atStart[1] < 64 * MiB);
    const after = await round(10_000);
    assert.equal(after[0], descriptors);
    assert.ok(after[1] - memory < 2 * MiB, `It grew by ${after[1] - memory} bytes.`);
  }, { connection });
  assert.equal(descriptorsIn(box), atStart[0]);
});

Deno.test("jobs that share a connection run at once, and cancelling one leaves the others alone", async () => {
  using box = await newBox();
  await box.bench.commit({ a: box.bench.file("one") });
  await box.bench.commit({ a: box.bench.file("one"), b: box.bench.file("two") });
  const cancel = new AbortController();
  const connection = box.connect({
    cold: true,
    hook: (request) => void (isRead(request, "meta/") && cancel.abort()),
  });
  const rows = async (job, request, field) =>
    (await Array.fromAsync(box.call(job, request, { connection }))).flatMap((batch) => batch[field]).map((
      { path },
    ) => path);
  const results = await Promise.all([
    drain(box.call(cat, { path: "a" }, { connection, signal: cancel.signal })).catch(({ name }) => name),
    drain(box.call(cat, { path: "b" }, { connection })).then(fromUtf8),
    rows(ls, {}, "rows"),
    rows(find, { pattern: "a" }, "versions"),
    rows(diff, { from: "latest~1" }, "changes"),
    box.call(stats, {}, { connection }).then(({ uniqueBytes }) => uniqueBytes),
  ]);
  assert.deepEqual(results, ["AbortError", "two", ["a", "b"], ["a"], ["b"], 6]);
});
