import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { crc32 } from "node:zlib";
import * as fc from "fast-check";
import { concat, GiB, KiB, MiB, viewOf } from "../../src/base/buffers.ts";
import { ColumnSums } from "../../src/format/galois.ts";
import { endPack, parityEncoderFor, tableBlob, tableRange } from "../../src/format/pack.ts";
import { columnsFor, healRange, parityEnd, parityIsSound } from "../../src/format/parity.ts";
import { viewTable } from "../../src/format/table_of_contents.ts";
import { seededBytes } from "../support/trees.ts";
import { forAll, keys } from "./arbitraries.ts";

const SECTOR = 4 * KiB;
const PACK = "ab".repeat(16);
const NOISE = seededBytes(9 * MiB, 1);

/** A pack whose frames are the first `length` bytes of NOISE. `chunks` in each frame make its table long. */
async function packOf(length, { kind = "data", chunks = 1, packSize = 64 * MiB, parity = true } = {}) {
  const encoder = parity ? parityEncoderFor(packSize) : undefined;
  const records = [];
  for (let at = 0; at < length; at += 100_001) {
    const frame = NOISE.subarray(at, Math.min(at + 100_001, length));
    encoder?.add(frame);
    records.push({
      length: frame.length,
      codec: "zstd",
      layout: "bundle",
      runKey: kind === "data" ? "cd".repeat(32) : undefined,
      chunks: Array(chunks).fill({ id: "ef".repeat(32), length: chunks === 1 ? frame.length : 1 }),
    });
  }
  const { table, trailer } = await endPack(keys, { pack: PACK, kind }, records, encoder);
  return { length, table, bytes: concat([NOISE.subarray(0, length), ...trailer]) };
}

const PACKS = [
  await packOf(40),
  await packOf(2 * SECTOR),
  await packOf(70_000),
  await packOf(300_000, { chunks: 5000 }),
  // The fullest columns there can be, and the emptiest.
  await packOf(2_000_000),
  await packOf(2_100_000, { packSize: 64 * KiB }),
];

/** Reads the pack as if each stretch were flipped, zeroed or unreadable. */
function damaged({ bytes }, stretches) {
  return ({ offset, length }) => {
    const part = bytes.slice(offset, offset + length);
    for (const { start, size, how } of stretches) {
      const hit = part.subarray(Math.max(0, start - offset), Math.max(0, start + size - offset));
      if (hit.length > 0 && how === "unreadable") return Promise.resolve(new Uint8Array());
      for (let at = 0; at < hit.length; at++) hit[at] = how === "zeroed" ? 0 : hit[at] ^ 0x5a;
    }
    return Promise.resolve(part);
  };
}

/** Anywhere in the pack, and often at a border between its parts. */
function stretchOf({ bytes, length, table: { parity } }, size) {
  const { blocks, columns } = parity;
  const borders = [0, length, parityEnd(parity), ...[0, 1, 2].map((n) => (blocks + n * columns) * SECTOR)];
  const near = fc.tuple(fc.constantFrom(...borders), fc.integer({ min: -size - SECTOR, max: 2 * SECTOR }));
  return fc.record({
    start: fc.oneof(
      fc.noBias(fc.nat(bytes.length - 1)),
      near.map(([border, by]) => Math.max(0, border + by)),
    ),
    size: fc.constant(size),
    how: fc.constantFrom("flipped", "zeroed", "unreadable"),
  });
}

async function assertHeals(pack, stretches, range = { offset: 0, length: pack.length }) {
  const healed = await healRange(pack.table.parity, damaged(pack, stretches), range);
  assert.equal(Buffer.compare(healed, NOISE.subarray(range.offset, range.offset + range.length)), 0);
}

/** Multiplies the slow way, as docs/format.md defines it. */
function times(a, b) {
  let product = 0;
  for (; b > 0; b >>= 1, a = a << 1 ^ (a & 0x80 ? 0x11d : 0)) if (b & 1) product ^= a;
  return product;
}

Deno.test("the WebAssembly loop multiplies every byte by every factor", () => {
  const block = Uint8Array.from({ length: SECTOR }, (_, at) => at + (at >> 8));
  const noise = NOISE.subarray(0, SECTOR);
  for (let factor = 0; factor < 256; factor++) {
    const sums = new ColumnSums(1);
    sums.add(0, noise, 1);
    sums.add(0, block, factor);
    assert.deepEqual(sums.read(), [
      block.map((byte, at) => byte ^ noise[at]),
      block.map((byte, at) => times(byte, factor) ^ noise[at]),
    ]);
  }
});

Deno.test("sums that take turns in the loop's memory stay apart", () => {
  const step = fc.record({ which: fc.nat(2), column: fc.nat(39), factor: fc.nat(255), withP: fc.boolean() });
  fc.assert(
    fc.property(fc.array(fc.tuple(step, fc.boolean())), (steps) => {
      const all = [1, 3, 40].map((columns) => new ColumnSums(columns));
      const expected = all.map(({ columns }) => [0, 1].map(() => new Uint8Array(columns * SECTOR)));
      steps.forEach(([{ which, column, factor, withP }, reads], at) => {
        const [sums, [p, q], block] = [all[which], expected[which], NOISE.subarray(at, at + SECTOR)];
        column %= sums.columns;
        sums.add(column, block, factor, withP);
        block.forEach((byte, place) => {
          p[column * SECTOR + place] ^= withP ? byte : 0;
          q[column * SECTOR + place] ^= times(byte, factor);
        });
        if (reads) sums.read();
      });
      assert.deepEqual(all.map((sums) => sums.read()), expected);
    }),
    { seed: 1 },
  );
});

Deno.test("a pack with parity is laid out as the format's page says", async () => {
  for (const { bytes, table } of PACKS) {
    const { blocks, columns } = table.parity;
    const { offset, length } = tableRange(bytes.length, bytes.subarray(-4));
    assert.deepEqual(
      viewTable(await keys.openBlob(tableBlob(PACK), bytes.slice(offset, offset + length))),
      table,
    );
    const all = blocks + 2 * columns;
    const copies = [all * SECTOR, all * SECTOR + Math.max(4 * all, 2 * SECTOR)];
    assert.deepEqual([table.size, offset], [bytes.length, copies[1] + 4 * all]);
    const [p, q] = [new Uint8Array(columns), new Uint8Array(columns)];
    for (let index = 0, factor = 1; index < all; index++, factor = times(factor, 2)) {
      const block = bytes.subarray(index * SECTOR, (index + 1) * SECTOR);
      for (const at of copies) assert.equal(viewOf(bytes).getUint32(at + 4 * index, true), crc32(block));
      if (index >= blocks) assert.equal(block[7], (index < blocks + columns ? p : q)[index % columns]);
      else {
        p[index % columns] ^= block[7];
        q[index % columns] ^= times(block[7], factor);
      }
    }
  }
});

Deno.test("any two bad sectors heal", async () => {
  for (const pack of PACKS) {
    const sector = stretchOf(pack, SECTOR);
    await forAll([sector, sector], (a, b) => assertHeals(pack, [a, b]), pack.length < MiB ? 300 : 30);
  }
});

Deno.test("a stretch of 0.5% heals, in any range that is asked for", async () => {
  for (const pack of [...PACKS.slice(3), await packOf(8_100_000)]) {
    const stretch = stretchOf(pack, Math.ceil(pack.bytes.length / 200));
    await forAll([stretch, fc.nat(50_000), fc.nat(100_000)], (stretch, before, length) => {
      const offset = Math.max(0, Math.min(stretch.start, pack.length) - before);
      return assertHeals(pack, [stretch], { offset, length: Math.min(length, pack.length - offset) });
    }, 25);
  }
});

Deno.test("damage beyond the parity stays in the blocks that it hit", async () => {
  const pack = PACKS.at(-1);
  const { parity } = pack.table;
  const sector = (index) => ({ start: index * SECTOR, size: SECTOR, how: "zeroed" });
  const beyond = [0, 1, 2].map((row) => sector(row * parity.columns));
  const range = { offset: 0, length: pack.length };
  const healed = await healRange(parity, damaged(pack, [...beyond, sector(101)]), range);
  assert.equal(Buffer.compare(healed, await damaged(pack, beyond)(range)), 0);
});

Deno.test("one changed or unreadable byte between the frames and the table is found", async () => {
  for (const pack of [PACKS[0], PACKS[2], PACKS[5]]) {
    const isSound = (stretches) => parityIsSound(pack.table.parity, damaged(pack, stretches), pack.length);
    assert.ok(await isSound([]));
    const start = fc.noBias(fc.integer({ min: pack.length, max: parityEnd(pack.table.parity) - 1 }));
    await forAll([start, fc.constantFrom("flipped", "unreadable")], async (start, how) => {
      assert.ok(!await isSound([{ start, size: 1, how }]));
    });
  }
});

Deno.test("parity costs under 2% from 4 MiB up, and a smaller meta pack goes without", async () => {
  for (const length of [40, 2_050_000, 4 * MiB - 60_000, 4 * MiB, 8 * MiB - 60_000]) {
    const [data, meta] = [await packOf(length), await packOf(length, { kind: "meta" })];
    const { size } = (await packOf(length, { parity: false })).table;
    assert.ok(data.table.size - size < (size < 4 * MiB ? 50 * KiB : size * 0.02), `${length}`);
    assert.equal(meta.table.parity !== undefined, size >= 4 * MiB);
  }
  await forAll([fc.integer({ min: KiB, max: 4 * GiB / SECTOR })], (blocks) => {
    const columns = columnsFor(blocks * SECTOR);
    const size = parityEnd({ blocks, columns }) + SECTOR;
    assert.ok(size < blocks * SECTOR * 1.02 && size / 200 <= (2 * columns - 1) * SECTOR);
  }, 1000);
});
