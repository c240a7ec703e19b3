import assert from "node:assert/strict";
import * as fc from "fast-check";
import { ContentBuilder, decodeChunkList, encodeChunkList } from "../../src/format/content.ts";
import { decodeEntry, encodeEntry } from "../../src/format/entry.ts";
import { ListingBuilder, ListingParser, MAX_ENTRY_BYTES } from "../../src/format/listing.ts";
import { TreeReader } from "../../src/repository/tree/tree_reader.ts";
import { utf8 } from "../../src/base/buffers.ts";
import { seededBytes } from "../support/trees.ts";
import {
  anyJson,
  assertDamage,
  assertDamageOrValue,
  chunkId,
  chunksInMemory,
  entries,
  entry,
  FILE,
  forAll,
  harm,
  keys,
} from "./arbitraries.ts";

const linesOf = (list) => utf8(list.map((item) => `${encodeEntry(item)}\n`).join(""));
const parse = (bytes) => new ListingParser().parse(bytes, true);
const all = async (batches) => (await Array.fromAsync(batches)).flat();

Deno.test("an entry survives encoding, in one spelling whatever the order of its fields", () =>
  forAll([entry], (original) => {
    const line = encodeEntry(original);
    assert.deepEqual(decodeEntry(line), original);
    assert.equal(encodeEntry(Object.fromEntries(Object.entries(original).reverse())), line);
    assert.ok(line.isWellFormed() && !line.includes("\n"));
  }, 300));

Deno.test("a reader passes over fields that it does not know", () => {
  assert.equal(encodeEntry(decodeEntry(JSON.stringify({ ...FILE, birth: [1, 2] }))), encodeEntry(FILE));
});

const FIELDS = "name kind mode uid gid mtime size content target attributes device hardLink unreadableSince"
  .split(" ");

Deno.test("an entry with any value in any field is damage, or encodes to a sound entry", () =>
  forAll([entry, fc.constantFrom(...FIELDS), anyJson], async (original, field, value) => {
    let decoded;
    await assertDamageOrValue(() => decoded = decodeEntry(JSON.stringify({ ...original, [field]: value })));
    if (decoded) assert.equal(encodeEntry(decodeEntry(encodeEntry(decoded))), encodeEntry(decoded));
  }, 1000));

Deno.test("entries that contradict themselves are damage", async () => {
  const content = { id: "11".repeat(32), depth: 0 };
  for (
    const wrong of [
      { size: 1 },
      { content },
      { size: 1, content: { ...content, depth: 9 } },
      ...["", "A", "g", "\u0131", "11"].map((end) => ({
        size: 1,
        content: { ...content, id: "1".repeat(63) + end },
      })),
      { kind: "fifo", size: 1, content },
      { kind: "socket" },
      { kind: "symlink" },
      { kind: "symlink", target: "a\0b" },
      { kind: "block" },
      { target: "a" },
      { mode: 0o10000 },
      { mtime: [0, 1e9] },
      { lost: false },
      { attributes: [["user.a", "A"]] },
      { attributes: [["user.a", "AAA=="]] },
    ]
  ) await assertDamage(() => decodeEntry(JSON.stringify({ ...FILE, ...wrong })));
  for (const line of ["", "null", "[]", "7", "{"]) await assertDamage(() => decodeEntry(line));
});

Deno.test("a listing reads the same wherever it is cut into chunks", () =>
  forAll([entries, fc.nat()], (list, place) => {
    const bytes = linesOf(list);
    const cut = place % (bytes.length + 1);
    const parser = new ListingParser();
    assert.deepEqual([
      ...parser.parse(bytes.subarray(0, cut), false),
      ...parser.parse(bytes.subarray(cut), true),
    ], list);
  }));

Deno.test("harm to a listing never throws anything but damage", () =>
  forAll([entries.filter((list) => list.length > 0), harm], async (list, harmed) => {
    await assertDamageOrValue(() => parse(harmed(linesOf(list))));
    await assertDamage(() => parse(linesOf(list).subarray(0, -1)));
  }));

Deno.test("forbidden, repeated and misplaced names are neither written nor read", async () => {
  // The surrogates spell "/", "..", and the bytes of "é" a second way.
  const forbidden = ["", ".", "..", "a/b", "/", "a\0", "\udc2f", "\udc2e\udc2e", "\udcc3\udca9", "\ud800"];
  for (const names of [...forbidden.map((name) => [name]), ["a", "a"], ["b", "a"], ["\u{10000}", "\uffff"]]) {
    const list = names.map((name) => ({ ...FILE, name }));
    await assertDamage(() => parse(linesOf(list)));
    const builder = new ListingBuilder(keys.gearTable(), chunksInMemory().store);
    assert.throws(() => list.forEach((item) => builder.add(item)), /Cannot list/);
  }
});

Deno.test("a line without end is refused at the limit, and no entry that long is ever written", async () => {
  await assertDamage(() => new ListingParser().parse(new Uint8Array(MAX_ENTRY_BYTES + 1).fill(32), false));
  const builder = new ListingBuilder(keys.gearTable(), chunksInMemory().store);
  assert.throws(() => builder.add({ ...FILE, attributes: [["user.a", "A".repeat(MAX_ENTRY_BYTES)]] }));
});

Deno.test("a listing of several chunks reads back, and is not changed by a look halfway", async () => {
  const list = Array.from(
    { length: 6000 },
    (_, at) => ({ ...FILE, name: `${1e6 + at}é${seededBytes(400, at).toHex()}` }),
  );
  const memory = chunksInMemory();
  const [plain, peeked] = [0, 1].map(() => new ListingBuilder(keys.gearTable(), memory.store));
  let halfway;
  list.forEach((item, at) => {
    if (at === 3000) halfway = peeked.build(item);
    plain.add(item);
    peeked.add(item);
  });
  const trees = new TreeReader(memory);
  assert.deepEqual(peeked.build(), plain.build());
  assert.equal(plain.build().content.depth, 1);
  assert.deepEqual(await all(trees.listing(plain.build())), list);
  assert.deepEqual(await all(trees.listing(halfway)), list.slice(0, 3001));
});

const pieces = fc.array(
  fc.record({ id: chunkId, length: fc.integer({ min: 1, max: 2 ** 40 }) }, { requiredKeys: ["length"] }),
  { minLength: 1 },
).map((list) => structuredClone(list));
const sizeOf = (list) => list.reduce((sum, { length }) => sum + length, 0);

Deno.test("a chunk list survives encoding, and must add up to its size", () =>
  forAll([pieces, harm], async (list, harmed) => {
    const bytes = encodeChunkList(list);
    assert.deepEqual(decodeChunkList(bytes, sizeOf(list)), list);
    await assertDamage(() => decodeChunkList(bytes, sizeOf(list) + 1));
    await assertDamage(() => decodeChunkList(encodeChunkList([...list, { length: 0 }]), sizeOf(list)));
    await assertDamageOrValue(() => decodeChunkList(harmed(bytes), sizeOf(list)));
  }));

function build(list, memory) {
  const builder = new ContentBuilder(memory.store);
  list.forEach((piece) => builder.add(piece));
  return { content: builder.finish(), size: sizeOf(list) };
}

function manyPieces(count, seed) {
  const ids = seededBytes(32 * count, seed);
  return Array.from(
    { length: count },
    (_, at) =>
      ids[32 * at + 31] < 20
        ? { length: at + 1 }
        : { id: ids.subarray(32 * at, 32 * at + 32).toHex(), length: at + 1 },
  );
}

Deno.test("content of any number of pieces reads back", () =>
  forAll([fc.oneof(fc.nat(3), fc.nat(9000)), fc.nat()], async (count, seed) => {
    const list = manyPieces(count, seed);
    const memory = chunksInMemory();
    assert.deepEqual(await all(new TreeReader(memory).pieces(build(list, memory))), list);
  }, 20));

Deno.test("holes alone, and lists that are exactly full, read back", async () => {
  for (const count of [1, 4095, 4096, 4097, 8192]) {
    const list = Array(count).fill({ length: 5 });
    const memory = chunksInMemory();
    assert.deepEqual(await all(new TreeReader(memory).pieces(build(list, memory))), list);
  }
});

Deno.test("a piece inserted into long content changes one list at each level", () => {
  const list = manyPieces(20_000, 1);
  const memory = chunksInMemory();
  assert.equal(build(list, memory).content.depth, 2);
  const before = memory.chunks.size;
  build(list.toSpliced(10_000, 0, { id: "ff".repeat(32), length: 1 }), memory);
  assert.equal(memory.chunks.size - before, 2);
});
