import assert from "node:assert/strict";
import * as fc from "fast-check";
import { unpackTar } from "modern-tar";
import { BundleBuilder, bundledLength } from "../../src/format/bundle.ts";
import { MAX_FRAME_BYTES } from "../../src/format/frame.ts";
import { decodeIndex, encodeIndex } from "../../src/format/index_blob.ts";
import { endPack, paddedSize, tableBlob, tableRange } from "../../src/format/pack.ts";
import { decodeTable, encodeTable, packOfTable, viewTable } from "../../src/format/table_of_contents.ts";
import { concat, KiB, utf8, viewOf } from "../../src/base/buffers.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";
import { assertDamage, assertDamageOrValue, chunkId, forAll, harm, hex, keys } from "./arbitraries.ts";

const PACK = "ab".repeat(16);

function bundleOf(lengths) {
  const chunks = lengths.map((length, seed) => seededBytes(length, seed)).map((bytes) => ({
    id: keys.chunkId("data", bytes),
    bytes,
  }));
  const builder = new BundleBuilder(lengths.reduce((sum, length) => sum + bundledLength(length), 0));
  for (const { id, bytes } of chunks) {
    assert.ok(builder.fits(bytes.length));
    builder.add(id, bytes);
  }
  assert.ok(!builder.fits(1));
  return { chunks, refs: builder.chunks, tar: builder.finish() };
}

const chunkRef = fc.record({ id: chunkId, length: fc.integer({ min: 1, max: 100_000 }) });
const frames = fc.tuple(
  fc.constantFrom("data", "meta"),
  fc.array(fc.tuple(fc.array(chunkRef, { minLength: 1, maxLength: 4 }), fc.boolean(), fc.nat(2)), {
    minLength: 1,
  }),
).map(([kind, drafts]) => ({
  kind,
  records: drafts.map(([chunks, packed, run]) => ({
    length: packed ? 32 : chunks[0].length + 31,
    codec: packed ? "zstd" : "raw",
    layout: chunks.length > 1 || run === 0 ? "bundle" : "chunk",
    runKey: kind === "data" ? String(run).repeat(64) : undefined,
    chunks,
  })),
}));
const table = frames.map(({ kind, records }) => ({
  pack: PACK,
  kind,
  size: 2 ** 30,
  frames: records,
}));

Deno.test("a bundle is a tar archive, and its chunks lie where their lengths say", () =>
  forAll([
    fc.array(fc.oneof(fc.constantFrom(511, 512, 513), fc.integer({ min: 1, max: 70_000 })), { minLength: 1 }),
  ], async (lengths) => {
    const { chunks, refs, tar } = bundleOf(lengths);
    const record = { length: 32, codec: "zstd", layout: "bundle", chunks: refs };
    const [frame] = decodeTable(encodeTable({ pack: PACK, kind: "meta", size: 32, frames: [record] })).frames;
    assert.equal(frame.plainLength, tar.length);
    assert.deepEqual(
      frame.chunks.map(({ id, offset, length }) => ({ id, bytes: tar.subarray(offset, offset + length) })),
      chunks,
    );
    const members = await unpackTar(tar, { strict: true });
    assert.deepEqual(
      members.map(({ header, data }) => ({ id: header.name, bytes: data })),
      chunks.map(({ id, bytes }) => ({ id: id.slice(0, 12), bytes })),
    );
  }, 30));

Deno.test("the system's tar unpacks a bundle", () => {
  using box = new Sandbox();
  const { chunks, tar } = bundleOf([1, 511, 512, 513, 1_048_575]);
  Deno.writeFileSync(box.path("bundle.tar"), tar);
  assert.equal(
    shell('cd "$1" && tar -xf ../bundle.tar 2>&1 | grep -v "implausibly old" || true', box.source),
    "",
  );
  for (const { id, bytes } of chunks) {
    assert.deepEqual(Deno.readFileSync(box.path("source", id.slice(0, 12))), bytes);
  }
});

Deno.test("a table of contents survives encoding, and harm to it never throws anything but damage", () =>
  forAll([table, harm], async (original, harmed) => {
    const bytes = encodeTable(original);
    const decoded = decodeTable(bytes);
    const records = decoded.frames.map(({ length, codec, layout, runKey, chunks }) => (
      { length, codec, layout, runKey, chunks: chunks.map(({ id, length }) => ({ id, length })) }
    ));
    assert.deepEqual({ ...decoded, frames: records }, structuredClone(original));
    let end = 0;
    for (const { offset, length } of decoded.frames) assert.equal(offset + length, end += length);
    assert.equal(packOfTable(bytes), PACK);
    await assertDamage(() => decodeTable(bytes.subarray(0, -1)));
    await assertDamageOrValue(() => decodeTable(harmed(bytes)));
  }, 300));

Deno.test("a table cannot place a frame outside its pack, or make it open to more than the limit", async () => {
  const frame = {
    length: 100,
    codec: "zstd",
    layout: "chunk",
    chunks: [{ id: "11".repeat(32), length: 1000 }],
  };
  const decode = (changes, fields) => () =>
    decodeTable(
      encodeTable({
        pack: PACK,
        kind: "meta",
        size: 100,
        frames: [{ ...frame, ...changes }],
        ...fields,
      }),
    );
  decode()();
  await assertDamage(decode({ length: 101 }));
  await assertDamage(decode({ chunks: [{ ...frame.chunks[0], length: MAX_FRAME_BYTES + 1 }] }));
  await assertDamage(decode({ chunks: [frame.chunks[0], frame.chunks[0]] }));
  await assertDamage(decode({ runKey: "22".repeat(32) }));
  await assertDamage(decode({}, { kind: "data" }));
});

Deno.test("a table that requires an unknown feature asks for an upgrade", () => {
  const header = utf8('{"requires":["wider ids"]}');
  assert.throws(() => decodeTable(concat([Uint8Array.of(header.length, 0, 0, 0), header])), {
    code: "newer-format",
  });
});

Deno.test("a pack ends in its own table, and has the size that the table gives", () =>
  forAll([frames], async ({ kind, records }) => {
    const { table, sealedTable, trailer } = await endPack(keys, { pack: PACK, kind }, records);
    const pack = concat([...records.map(({ length }) => new Uint8Array(length)), ...trailer]);
    assert.equal(pack.length, table.size);
    const { offset, length } = tableRange(pack.length, pack.subarray(-4));
    assert.deepEqual(pack.subarray(offset, offset + length), sealedTable);
    assert.deepEqual(viewTable(await keys.openBlob(tableBlob(PACK), sealedTable)), table);
  }, 40));

Deno.test("a pack's last bytes cannot point outside it", () =>
  forAll([fc.nat(2 ** 26), fc.nat(2 ** 26), fc.constantFrom(0, 3, 4, 4, 4)], (size, claimed, have) => {
    const last = new Uint8Array(4);
    viewOf(last).setUint32(0, claimed, true);
    return assertDamageOrValue(() => {
      const { offset, length } = tableRange(size, last.subarray(0, have));
      assert.ok(have === 4 && offset >= 0 && offset + length + 4 === size);
    });
  }));

Deno.test("padding adds at most an eighth, and under 256 KiB", () =>
  forAll([fc.integer({ min: 128, max: 2 ** 34 })], (size) => {
    const padded = paddedSize(size);
    assert.ok(padded >= size && padded - size < Math.min(size / 8, 256 * KiB));
    assert.equal(paddedSize(padded), padded);
  }, 500));

const indexRecords = fc.array(
  fc.oneof(
    fc.uint8Array().map((bytes) => ({ kind: "table", bytes })),
    fc.tuple(hex(16), fc.uint8Array()).map(([id, bytes]) => ({ kind: "snapshot", id, bytes })),
  ),
  { minLength: 1 },
);

Deno.test("an index blob survives encoding, and records of unknown kinds are passed over", () =>
  forAll([indexRecords, harm], async (records, harmed) => {
    const bytes = encodeIndex(records);
    assert.deepEqual(decodeIndex(concat([Uint8Array.of(9, 1, 0, 0, 0, 7), bytes])), records);
    await assertDamage(() => decodeIndex(bytes.subarray(0, -1)));
    await assertDamageOrValue(() => decodeIndex(harmed(bytes)));
  }));
