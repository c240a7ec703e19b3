import assert from "node:assert/strict";
import * as fc from "fast-check";
import { DamageError } from "../../src/base/errors.ts";
import { compareNames, nameFromBytes } from "../../src/files/names.ts";
import { isEntryName } from "../../src/format/entry.ts";
import { Keyring } from "../../src/format/keyring.ts";
import { newSecrets } from "../../src/format/secrets.ts";

export const keys = new Keyring(await newSecrets());
export const otherKeys = new Keyring(await newSecrets());

/** Tries the same cases on every run. */
export function forAll(arbitraries, holds, numRuns = 100) {
  const property = fc.asyncProperty(...arbitraries, async (...values) => void await holds(...values));
  return fc.assert(property, { seed: 20260101, numRuns });
}

export function assertDamage(decode) {
  return assert.rejects(async () => await decode(), DamageError);
}

/** For input that nothing authenticates, which may be changed and still be well-formed. */
export async function assertDamageOrValue(decode) {
  try {
    await decode();
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
  }
}

/** A function that flips one bit of some bytes, or cuts them short. */
export const harm = fc.tuple(fc.boolean(), fc.nat(), fc.nat(7)).map(([cut, place, bit]) => (bytes) => {
  const at = place % bytes.length;
  return cut ? bytes.slice(0, at) : bytes.with(at, bytes[at] ^ 1 << bit);
});

export const hex = (length) =>
  fc.uint8Array({ minLength: length, maxLength: length }).map((bytes) => bytes.toHex());
export const chunkId = hex(32).filter((id) => /[^0]/.test(id));
export const anyJson = fc.jsonValue({ maxDepth: 2 });

const byteString = fc.oneof(
  fc.uint8Array({ min: 1, minLength: 1, maxLength: 8 }).map(nameFromBytes),
  fc.string({ unit: "binary", minLength: 1, maxLength: 4 }).filter((text) => !text.includes("\0")),
);
const uint32 = fc.nat(2 ** 32 - 1);
const content = fc.oneof(
  fc.constant({ size: 0 }),
  fc.record({
    size: fc.integer({ min: 1, max: 2 ** 53 - 1 }),
    content: fc.record({ id: chunkId, depth: fc.nat(8) }),
  }),
);
const byKind = fc.oneof(
  fc.tuple(fc.constantFrom("file", "directory"), content).map(([kind, rest]) => ({ kind, ...rest })),
  byteString.map((target) => ({ kind: "symlink", size: 0, target })),
  fc.constant({ kind: "fifo", size: 0 }),
  fc.record({
    kind: fc.constantFrom("block", "character"),
    size: fc.constant(0),
    device: fc.tuple(uint32, uint32),
  }),
);
const common = fc.record({
  name: byteString.filter(isEntryName),
  mode: fc.nat(0o7777),
  uid: uint32,
  gid: uint32,
  mtime: fc.tuple(fc.maxSafeInteger(), fc.nat(999_999_999)),
  attributes: fc.array(fc.tuple(byteString, fc.uint8Array().map((value) => value.toBase64())), {
    minLength: 1,
    maxLength: 2,
  }),
  hardLink: hex(16),
  unreadableSince: fc.nat(2 ** 42).map((time) => new Date(time).toISOString()),
  cloudOnly: fc.constant(true),
  lost: fc.constant(true),
}, { requiredKeys: ["name", "mode", "uid", "gid", "mtime"] });

export const entry = fc.tuple(common, byKind).map(([a, b]) => structuredClone({ ...a, ...b }));
export const entries = fc.uniqueArray(entry, { selector: ({ name }) => name })
  .map((list) => list.sort((a, b) => compareNames(a.name, b.name)));

export const FILE = { name: "a", kind: "file", mode: 0o644, uid: 0, gid: 0, mtime: [0, 0], size: 0 };

/** Meta chunks in memory: `store` is for builders, and the whole is a source for a `TreeReader`. */
export function chunksInMemory() {
  const chunks = new Map();
  return {
    chunks,
    store(bytes) {
      const id = keys.chunkId("meta", bytes);
      chunks.set(id, bytes.slice());
      return id;
    },
    read: (id) =>
      chunks.has(id) ? Promise.resolve(chunks.get(id)) : Promise.reject(new DamageError("Missing.")),
  };
}
