import assert from "node:assert/strict";
import * as fc from "fast-check";
import { packReadings, unpackReadings } from "../../src/archive/read/small_readings.ts";

const time = fc.tuple(fc.integer({ min: -(2 ** 40), max: 2 ** 40 }), fc.nat(999_999_999));
const owner = fc.integer({ min: 0, max: 2 ** 32 - 1 });
const reading = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      outcome: fc.constantFrom("read", "read", "unsettled", "changing"),
      mode: fc.nat(0o7777),
      uid: owner,
      gid: owner,
      size: fc.nat(2 ** 22),
      mtime: time,
      ctime: time,
      inode: fc.bigInt(0n, 2n ** 64n).map(String),
      attributes: fc.constantFrom([], [], [["user.a,\udc80", "Yg=="]]),
      attributeFault: fc.constantFrom(undefined, undefined, "Input/output error"),
      fingerprint: fc.constantFrom("", "0123456789abcdef"),
    }),
  },
  fc.constantFrom({ outcome: "gone" }, { outcome: "large" }, { outcome: "failed", reason: "no, never" }),
);
const id = fc.option(fc.uint8Array({ minLength: 32, maxLength: 32 }).map((bytes) => bytes.toHex()), {
  nil: undefined,
});

/** A field that is undefined counts as one that is absent. */
const plain = (value) => JSON.parse(JSON.stringify(value));

Deno.test("what a worker has found in small files reaches the main thread as it was", () => {
  fc.assert(
    fc.property(fc.array(fc.record({ reading, id })), (files) => {
      const packed = packReadings(files.map(({ reading }) => reading), files.map(({ id }) => id ?? ""));
      const nextReading = unpackReadings(structuredClone(packed));
      assert.deepEqual(plain(files.map(() => nextReading())), plain(files));
    }),
    { seed: 1 },
  );
});
