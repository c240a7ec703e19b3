import * as fc from "fast-check";
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { release, utf8 } from "../../src/base/buffers.ts";
import { BundleBuilder } from "../../src/format/bundle.ts";
import { frameContext, openFrame, sealFrame, takeChunk, wasCompressed } from "../../src/format/frame.ts";
import { hmacWith, MAX_SHORT_BYTES } from "../../src/format/hmac.ts";
import { Keyring } from "../../src/format/keyring.ts";
import { SEAL_OVERHEAD, sealingKey } from "../../src/format/seal.ts";
import { compress, decompress } from "../../src/format/zstd.ts";
import { seededBytes } from "../support/trees.ts";
import { assertDamage, assertDamageOrValue, forAll, harm, keys, otherKeys } from "./arbitraries.ts";

const plainBytes = fc.oneof(
  fc.uint8Array({ minLength: 1 }),
  fc.tuple(fc.string({ minLength: 1 }), fc.integer({ min: 1, max: 30_000 })).map(([text, times]) =>
    utf8(text.repeat(times))
  ),
);

const run = await keys.newRunKey();
const runKey = await sealingKey(run.key);

async function dataFrame(plain, level = 3) {
  const { codec, sealed } = await sealFrame(runKey, frameContext(keys, "data"), plain, level);
  return {
    sealed,
    place: { offset: 0, length: sealed.length, plainLength: plain.length, codec, runKey: run.publicKey },
  };
}

Deno.test("the HMAC is the one that node:crypto computes", () =>
  forAll([
    fc.uint8Array({ maxLength: 64, size: "max" }),
    fc.array(fc.uint8Array({ maxLength: 200, size: "max" })),
  ], (key, texts) => {
    const mac = hmacWith(key);
    for (const text of texts) assert.equal(mac(text), createHmac("sha256", key).update(text).digest("hex"));
  }));

Deno.test("the HMAC is the standard one at every length, on both sides of the short path and with keys in turn", () => {
  const pair = [1, 2].map((seed) => seededBytes(32, seed)).map((key) => ({ key, mac: hmacWith(key) }));
  for (let length = 2 * MAX_SHORT_BYTES; length >= 0; length--) {
    const text = seededBytes(length + 3, length).subarray(3);
    for (const { key, mac } of pair) {
      assert.equal(mac(text), createHmac("sha256", key).update(text).digest("hex"));
    }
  }
});

Deno.test("a chunk's id differs between data and metadata, and between repositories", () => {
  const bytes = utf8("the same");
  assert.equal(
    new Set([keys.chunkId("data", bytes), keys.chunkId("meta", bytes), otherKeys.chunkId("data", bytes)])
      .size,
    3,
  );
});

Deno.test("a sealed blob opens only whole, under its name, in its repository", () =>
  forAll([fc.uint8Array(), harm], async (plain, harmed) => {
    const sealed = await keys.sealBlob("toc/a", plain);
    assert.equal(sealed.length, plain.length + SEAL_OVERHEAD);
    assert.notDeepEqual(sealed, await keys.sealBlob("toc/a", plain));
    assert.deepEqual(await keys.openBlob("toc/a", sealed), plain);
    await assertDamage(() => keys.openBlob("toc/a", harmed(sealed)));
    await assertDamage(() => keys.openBlob("toc/b", sealed));
    await assertDamage(() => otherKeys.openBlob("toc/a", sealed));
  }));

Deno.test("zstd gives back exactly the length that is expected, or reports damage", () =>
  forAll([plainBytes, harm], async (plain, harmed) => {
    const packed = new Uint8Array(compress(plain, 3));
    assert.deepEqual(new Uint8Array(decompress(packed, plain.length)), plain);
    for (const length of [plain.length - 1, plain.length + 1]) {
      await assertDamage(() => decompress(packed, length));
    }
    await assertDamage(() => decompress(packed.subarray(0, -1), plain.length));
    await assertDamageOrValue(() => decompress(harmed(packed), plain.length));
  }, 50));

Deno.test("releasing one zstd result leaves the others alone", () => {
  const [first, second] = ["one", "two"].map((text) => decompress(compress(utf8(text), 3), 3));
  release(first);
  assert.deepEqual([...second], [...utf8("two")]);
});

Deno.test("a slice of an opened frame is a copy, whatever the codec", async () => {
  for (const level of [0, 3]) {
    const { place, sealed } = await dataFrame(new Uint8Array(1000), level);
    const plain = await openFrame(keys, "data", place, sealed);
    assert.notEqual(plain.slice(0, 10).buffer, plain.buffer);
  }
});

Deno.test("a frame opens to what was sealed, and any harm to it is damage", () =>
  forAll([plainBytes, fc.constantFrom(0, 1, 3), harm], async (plain, level, harmed) => {
    const { place, sealed } = await dataFrame(plain, level);
    assert.ok(sealed.length <= plain.length + SEAL_OVERHEAD);
    assert.deepEqual(new Uint8Array(await openFrame(keys, "data", place, sealed)), plain);
    await assertDamage(() => openFrame(keys, "data", place, harmed(sealed)));
    await assertDamage(() => openFrame(keys, "data", { ...place, plainLength: plain.length + 1 }, sealed));
    await assertDamage(() => openFrame(keys, "meta", place, sealed));
    await assertDamage(() => openFrame(otherKeys, "data", place, sealed));
  }, 50));

Deno.test("a frame is compressed only where that gains 3%", async () => {
  const codecWithZeros = async (zeros, level) =>
    (await dataFrame(seededBytes(100_000).fill(0, 0, zeros), level)).place.codec;
  assert.deepEqual([
    await codecWithZeros(2000, 3),
    await codecWithZeros(5000, 3),
    await codecWithZeros(5000, 0),
  ], ["raw", "zstd", "raw"]);
});

Deno.test("a run key that is no usable point is damage", async () => {
  const { place, sealed } = await dataFrame(utf8("text"));
  await assertDamage(() => openFrame(keys, "data", { ...place, runKey: "00".repeat(32) }, sealed));
});

Deno.test("a chunk is checked against its id and its place", () =>
  forAll([fc.uint8Array({ minLength: 2 }), harm], async (plain, harmed) => {
    const place = { id: keys.chunkId("data", plain), offset: 0, length: plain.length };
    assert.deepEqual(takeChunk(keys, "data", plain, place), plain);
    await assertDamage(() => takeChunk(keys, "data", harmed(plain), place));
    await assertDamage(() => takeChunk(keys, "data", plain, { ...place, offset: 1 }));
  }));

Deno.test("a write-only key seals content that only a full key opens", async () => {
  const writer = new Keyring({ ...keys.secrets, privateKey: undefined });
  const { key, publicKey } = await writer.newRunKey();
  const { codec, sealed } = await sealFrame(
    await sealingKey(key),
    frameContext(writer, "data"),
    utf8("text"),
    3,
  );
  const place = { offset: 0, length: sealed.length, plainLength: 4, codec, runKey: publicKey };
  assert.deepEqual(await openFrame(keys, "data", place, sealed), utf8("text"));
  await assert.rejects(openFrame(writer, "data", place, sealed), { code: "write-only-key" });
});

Deno.test("a key pair whose halves do not match seals nothing", async () => {
  const broken = new Keyring({ ...keys.secrets, privateKey: otherKeys.secrets.privateKey });
  await assert.rejects(broken.newRunKey(), { code: "bad-key" });
});

Deno.test("no byte at the start of a frame is fixed, so a pack does not show where its frames begin", async () => {
  const key = await keys.frameKey(undefined);
  const frames = [];
  while (frames.length < 16) frames.push((await sealFrame(key, "context", new Uint8Array(8), 0)).sealed);
  for (let at = 0; at < 15; at++) assert.ok(new Set(frames.map((sealed) => sealed[at])).size > 1);
});

Deno.test("a frame whose bytes change in memory before they are sealed is refused", async () => {
  const { encrypt } = SubtleCrypto.prototype;
  SubtleCrypto.prototype.encrypt = function (cipher, key, bytes) {
    return encrypt.call(this, cipher, key, bytes.with(500, bytes[500] ^ 1));
  };
  try {
    await assert.rejects(dataFrame(seededBytes(1000, 1), 0), { code: "verification-failed" });
  } finally {
    SubtleCrypto.prototype.encrypt = encrypt;
  }
});

Deno.test("a bundle that is not compressed keeps its chunks whole, and sheds its padding", () => {
  const lengths = fc.array(fc.oneof(fc.integer({ min: 1, max: 1100 }), fc.constantFrom(200, 512, 140_000)), {
    minLength: 1,
  });
  return forAll([lengths], async (lengths) => {
    const builder = new BundleBuilder(2 ** 22);
    for (const length of lengths) builder.add("ab".repeat(32), new Uint8Array(length).fill(length % 3));
    const plain = builder.finish();
    const { codec, sealed } = await sealFrame(runKey, frameContext(keys, "data"), plain, 0, "bundle");
    const place = { plainLength: plain.length, codec, runKey: run.publicKey };
    assert.deepEqual(await openFrame(keys, "data", place, sealed), plain);
    const content = lengths.reduce((sum, length) => sum + length);
    assert.ok(sealed.length > content && sealed.length < content * 1.04 + 110 * lengths.length + 50);
    assert.ok(!wasCompressed({ codec, length: sealed.length, chunks: builder.chunks }));
  });
});
