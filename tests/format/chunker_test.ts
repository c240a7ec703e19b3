import assert from "node:assert/strict";
import * as fc from "fast-check";
import { cutChunks, MAX_CHUNK_BYTES, MIN_CHUNK_BYTES } from "../../src/format/chunker.ts";
import { concat, MiB } from "../../src/base/buffers.ts";
import { seededBytes } from "../support/trees.ts";
import { forAll, keys, otherKeys } from "./arbitraries.ts";

const gear = new Int32Array(seededBytes(1024, 7).buffer);
const random = seededBytes(24 * MiB);

/** Random bytes with a stretch of one value, in which the hash finds no cut. */
const input = fc.tuple(fc.nat(12 * MiB), fc.nat(12 * MiB), fc.nat(6 * MiB), fc.nat(255))
  .map(([length, start, run, byte]) =>
    random.slice(start, start + length).fill(byte, start >> 1, (start >> 1) + run)
  );

function ends(lengths) {
  let end = 0;
  return lengths.map((length) => end += length);
}

Deno.test("chunks cover the input, and all but the last keep within the size bounds", () =>
  forAll([input], (bytes) => {
    const lengths = cutChunks(gear, bytes, true);
    assert.equal(ends(lengths).at(-1) ?? 0, bytes.length);
    assert.ok(lengths.every((length) => length > 0 && length <= MAX_CHUNK_BYTES));
    assert.ok(lengths.slice(0, -1).every((length) => length >= MIN_CHUNK_BYTES));
  }, 20));

Deno.test("cuts do not depend on how the input is read", () =>
  forAll([input, fc.array(fc.nat(5 * MiB), { maxLength: 8 })], (bytes, reads) => {
    const lengths = [];
    let end = 0;
    const cutUpTo = (last) =>
      lengths.push(...cutChunks(gear, bytes.subarray(ends(lengths).at(-1), end), last));
    for (const read of reads) {
      end += read;
      cutUpTo(false);
    }
    end = bytes.length;
    cutUpTo(true);
    assert.deepEqual(lengths, cutChunks(gear, bytes, true));
  }, 15));

Deno.test("a read that ends on a cut, or a byte to either side, gives the same cut", () => {
  const [first] = cutChunks(gear, random, true);
  assert.deepEqual([-1, 0, 1].map((off) => cutChunks(gear, random.subarray(0, first + off), false)), [[], [
    first,
  ], [first]]);
});

Deno.test("the cuts fall back in step after an insertion", () => {
  const before = new Set(ends(cutChunks(gear, random, true)));
  return forAll([fc.nat(16 * MiB), fc.integer({ min: 1, max: 1000 })], (at, length) => {
    const changed = concat([random.subarray(0, at), seededBytes(length, 3), random.subarray(at)]);
    const moved = ends(cutChunks(gear, changed, true)).filter((end) =>
      !before.has(end <= at ? end : end - length)
    );
    assert.ok(moved.length <= 2, `${moved.length} cuts moved`);
  }, 8);
});

Deno.test("chunks average about 1 MiB", () => {
  const average = random.length / cutChunks(gear, random, true).length;
  assert.ok(average > 0.8 * MiB && average < 1.3 * MiB, `${average}`);
});

Deno.test("two repositories cut the same bytes in different places", () => {
  const [ours, theirs] = [keys, otherKeys].map((ring) =>
    cutChunks(ring.gearTable(), random.subarray(0, 6 * MiB), true)
  );
  assert.notDeepEqual(ours, theirs);
});
