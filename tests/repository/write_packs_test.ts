import assert from "node:assert/strict";
import { MiB } from "../../src/base/buffers.ts";
import { INLINE_WORKERS as workers } from "../../src/base/workers.ts";
import { openFrame, takeChunk } from "../../src/format/frame.ts";
import { groupId } from "../../src/format/ids.ts";
import { DATA_LANE } from "../../src/repository/write/chunk_stream.ts";
import { feedPacks, writePacks } from "../../src/repository/write/write_packs.ts";
import { StoreError } from "../../src/store/store.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { seededBytes } from "../support/trees.ts";

function batch({ keys }, seed, lane = DATA_LANE) {
  const bytes = seededBytes(1000, seed);
  return { chunks: [{ id: keys.chunkId("data", bytes), bytes, lane, small: true }] };
}

/** Returns the tables of the new packs. */
async function store(repository, inputs, options = {}) {
  const tables = [];
  const onPack = ({ pack }) => tables.push(repository.index.table(pack));
  await ReadableStream.from(inputs).pipeTo(
    writePacks(repository, { workers, tier: "hot", onPack, ...options }),
  );
  return tables;
}

Deno.test("moved frames keep their bytes and run keys, and packs their groups and settings", async () => {
  using box = await new MemoryBox().init();
  const { repository } = box;
  const lane = { ...DATA_LANE, group: groupId("films") };
  const settings = { compression: 9, packSize: MiB, parity: "auto" };
  const [old] = await store(repository, [batch(repository, 1, lane)], settings);
  assert.deepEqual([old.group, old.settings], [lane.group, settings]);

  const bytesOf = ({ pack }, { offset, length }) => box.store.readRange(`data/${pack}`, { offset, length });
  const sealed = await bytesOf(old, old.frames[0]);
  const moved = { lane, frames: [{ record: old.frames[0], sealed: sealed.slice() }] };
  const tables = await store(
    repository,
    [moved, batch(repository, 2, lane), batch(repository, 3)],
    old.settings,
  );
  assert.deepEqual(tables.map(({ group, frames }) => [group, frames.length]).sort(), [[undefined, 1], [
    lane.group,
    2,
  ]]);
  const fresh = tables.find(({ group }) => group);
  assert.deepEqual(await bytesOf(fresh, fresh.frames[0]), sealed);
  for (const frame of fresh.frames) {
    const plain = await openFrame(repository.keys, "data", frame, await bytesOf(fresh, frame));
    assert.equal(takeChunk(repository.keys, "data", plain, frame.chunks[0]).length, 1000);
  }
});

Deno.test("a flush runs once all before it is stored, and nothing after it", async () => {
  using box = await new MemoryBox().init();
  const [before, after] = [batch(box.repository, 1), batch(box.repository, 2)];
  let stored;
  const onDurable = () => {
    stored = box.repository.index.haveGoodCopies([before, after].map(({ chunks }) => chunks[0].id));
  };
  await store(box.repository, [before, { onDurable }, after]);
  assert.deepEqual(stored, [true, false]);
});

Deno.test("a producer's failure leaves no pack, and the store's failure reaches the producer's caller", async () => {
  using box = await new MemoryBox().init();
  const failure = new StoreError("store-full", "The disk is full.");
  const fed = feedPacks(box.repository, { workers, tier: "hot" }, async (write) => {
    await write(batch(box.repository, 1));
    throw failure;
  });
  await assert.rejects(fed, failure);
  assert.deepEqual(box.names("data/"), []);

  const hook = ({ name }) => {
    if (name.startsWith("data/")) throw failure;
  };
  for (const count of [1, 100]) {
    await assert.rejects(
      box.open(
        (repository) =>
          feedPacks(repository, { workers, tier: "hot", packSize: 1000 }, async (write) => {
            for (let seed = 0; seed < count; seed++) await write(batch(repository, seed));
          }),
        { hook },
      ),
      failure,
    );
  }
});

Deno.test("among chunks that do not compress, those that do are still compressed", async () => {
  using box = await new MemoryBox().init();
  const { repository } = box;
  const noise = (seed) => seededBytes(MiB / 4, seed);
  const partlyPlain = noise(100).fill(0, 100_000, 115_000);
  const twice = (seed) => noise(seed).copyWithin(MiB / 8, 0);
  const codecsOf = async (...contents) => {
    const inputs = contents.map((bytes) => (
      { chunks: [{ id: repository.keys.chunkId("data", bytes), bytes, lane: DATA_LANE, small: false }] }
    ));
    return (await store(repository, inputs))[0].frames.map(({ codec }) => codec);
  };
  const mixed = await codecsOf(noise(1), noise(2), noise(3), noise(4), partlyPlain);
  assert.deepEqual(mixed, ["raw", "raw", "raw", "raw", "zstd"]);

  // What repeats looks random too. Once it has been tried, each such chunk is.
  const codecs = await codecsOf(
    ...[5, 6, 7].map(noise),
    ...Array.from({ length: 24 }, (_, at) => twice(10 + at)),
  );
  assert.equal(codecs[5], "raw");
  assert.deepEqual(codecs.slice(-5), Array(5).fill("zstd"));
});
