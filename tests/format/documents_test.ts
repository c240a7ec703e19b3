// The codecs that are JSON or text: config, keys, snapshots, notices and pointers.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { argon2id } from "hash-wasm";
import { decodeKeyFile, encodeKeyFile, unlockKeyFile } from "../../src/format/key_file.ts";
import { decodeNotice, encodeNotice } from "../../src/format/records.ts";
import { decodePointer, encodePointer, pointedName, pointerPath } from "../../src/format/pointer.ts";
import { authenticateConfig, decodeConfig, encodeConfig } from "../../src/format/repository_config.ts";
import { sealingKey, unseal } from "../../src/format/seal.ts";
import { decodeSnapshot, encodeSnapshot, encodeTombstone } from "../../src/format/snapshot.ts";
import { fromUtf8, utf8 } from "../../src/base/buffers.ts";
import { DRAFT } from "../support/drafts.ts";
import {
  anyJson,
  assertDamage,
  assertDamageOrValue,
  entry,
  FILE,
  forAll,
  harm,
  hex,
  keys,
  otherKeys,
} from "./arbitraries.ts";

const ID = "cd".repeat(16);
const SETTINGS = { dataTier: "archive", indexTier: "cool", region: "westeurope" };
const edited = (bytes, changes) => utf8(JSON.stringify({ ...JSON.parse(fromUtf8(bytes)), ...changes }));

const DOCUMENTS = {
  config: [encodeConfig(SETTINGS, keys), decodeConfig],
  key: [
    await encodeKeyFile(keys.secrets, undefined),
    (bytes) => unlockKeyFile(decodeKeyFile(bytes, "key"), undefined),
  ],
  snapshot: [encodeSnapshot(DRAFT), (bytes) => decodeSnapshot(bytes, ID)],
  notice: [encodeNotice([ID]), (bytes) => decodeNotice(bytes, "notice")],
};

for (const [name, [bytes, decode]] of Object.entries(DOCUMENTS)) {
  Deno.test(`a ${name} that is harmed, or holds any value in any field, never throws anything but damage`, () => {
    const fields = Object.keys(JSON.parse(fromUtf8(bytes))).filter((field) => !/requires|format/.test(field));
    return forAll([harm, fc.constantFrom(...fields), anyJson], async (harmed, field, value) => {
      const broken = harmed(bytes);
      if (!/"format": [2-9]/.test(fromUtf8(broken))) await assertDamageOrValue(() => decode(broken));
      await assertDamageOrValue(() => decode(edited(bytes, { [field]: value })));
      await assertDamage(() => decode(utf8(JSON.stringify(value))));
    }, 200);
  });

  Deno.test(`a ${name} may have unknown fields, but an unknown requirement asks for an upgrade`, async () => {
    assert.deepEqual(await decode(edited(bytes, { later: 1 })), await decode(bytes));
    await assert.rejects(async () => await decode(edited(bytes, { requires: ["rotation"] })), {
      code: "newer-format",
      message: /"rotation".*Upgrade/,
    });
  });
}

Deno.test("a config reads back, and a newer format asks for an upgrade whatever else it holds", () => {
  assert.deepEqual(decodeConfig(DOCUMENTS.config[0]), { id: keys.repositoryId, ...SETTINGS });
  assert.throws(() => decodeConfig(utf8('{"format":2}')), { code: "newer-format" });
});

Deno.test("a config's MAC covers every field, but not its white space", async () => {
  const [bytes] = DOCUMENTS.config;
  authenticateConfig(utf8(`\ufeff${fromUtf8(bytes).replaceAll("\n", "\r\n")}`), keys);
  await assertDamage(() => authenticateConfig(bytes, otherKeys));
  for (const change of [{ dataTier: "hot" }, { region: undefined }, { id: ID }, { later: 1 }]) {
    await assertDamage(() => authenticateConfig(edited(bytes, change), keys));
  }
});

const wrapped = await encodeKeyFile(keys.secrets, "caf\u00e9");

Deno.test("a key opens with its passphrase in either Unicode form, and in no other way", async () => {
  const key = decodeKeyFile(wrapped, "key");
  assert.deepEqual(await unlockKeyFile(key, "cafe\u0301"), keys.secrets);
  assert.equal(await unlockKeyFile(key, "cafe"), undefined);
  assert.equal(await unlockKeyFile(key, undefined), undefined);
  assert.equal(await unlockKeyFile({ ...key, access: "write-only" }, "caf\u00e9"), undefined);
  assert.ok(!fromUtf8(Uint8Array.fromBase64(key.secrets)).includes(keys.secrets.master));
});

Deno.test("a harmed key is damage, or still says the same, so it never passes for a wrong passphrase", () =>
  forAll(
    [harm],
    (harmed) =>
      assertDamageOrValue(() =>
        assert.deepEqual(decodeKeyFile(harmed(wrapped), "key"), decodeKeyFile(wrapped, "key"))
      ),
    300,
  ));

Deno.test("another Argon2id arrives at the key that wraps the secrets", async () => {
  const { kdf, secrets, repository } = decodeKeyFile(wrapped, "key");
  const salt = Uint8Array.fromHex(kdf.salt);
  const costs = { memorySize: 65536, iterations: 3, parallelism: 4 };
  const raw = await argon2id({ password: "caf\u00e9", salt, ...costs, hashLength: 32, outputType: "binary" });
  const plain = await unseal(
    await sealingKey(raw),
    `${repository}/keys/full`,
    Uint8Array.fromBase64(secrets),
    "key",
  );
  assert.deepEqual(JSON.parse(fromUtf8(plain)), keys.secrets);
});

Deno.test("an unwrapped key opens only without a passphrase, and only under its own repository's id", async () => {
  const key = decodeKeyFile(DOCUMENTS.key[0], "key");
  assert.deepEqual(await unlockKeyFile(key, undefined), keys.secrets);
  assert.equal(await unlockKeyFile(key, "any"), undefined);
  assert.equal(await unlockKeyFile({ ...key, repository: otherKeys.repositoryId }, undefined), undefined);
});

Deno.test("a key cannot ask for more memory or time than the limits", () => {
  const { kdf } = decodeKeyFile(wrapped, "key");
  for (const cost of [{ memoryKiB: 2 ** 20 + 1 }, { passes: 17 }, { lanes: 17 }, { passes: 0 }]) {
    const costly = edited(wrapped, { kdf: { ...kdf, ...cost } });
    assert.throws(() => decodeKeyFile(costly, "key"), { code: "damaged", message: /wrong field: kdf/ });
  }
});

Deno.test("snapshots, tombstones and notices survive encoding", () =>
  forAll(
    [fc.string({ unit: "binary" }), fc.maxSafeNat(), entry, fc.array(hex(16))],
    async (name, sequence, root, packs) => {
      const draft = { ...DRAFT, name, sequence, tags: [name], source: root.name, root };
      const decode = () => decodeSnapshot(encodeSnapshot(draft), ID);
      if (root.kind === "directory") assert.deepEqual(decode(), { id: ID, ...draft });
      else await assertDamage(decode);
      assert.equal(decodeSnapshot(encodeTombstone(), ID), "tombstone");
      assert.deepEqual(decodeNotice(encodeNotice(packs), "notice"), packs);
    },
  ));

const fileEntry = entry.filter(({ kind }) => kind === "file");

Deno.test("a pointer gives back its entry without name and marks, however an editor saved it", () =>
  forAll([fileEntry], (original) => {
    const { unreadableSince: _since, cloudOnly: _cloudOnly, lost: _lost, ...kept } = original;
    const text = fromUtf8(encodePointer(original, keys));
    for (const saved of [text, `\ufeff${text.replaceAll("\n", " \r\n\r\n")}`, text.trimEnd()]) {
      assert.deepEqual(decodePointer(utf8(saved), keys), { ...kept, name: "" });
    }
  }));

Deno.test("a harmed pointer is damage, or still says the same", () =>
  forAll([fileEntry, harm], (original, harmed) => {
    const bytes = encodePointer(original, keys);
    return assertDamageOrValue(() =>
      assert.deepEqual(decodePointer(harmed(bytes), keys), decodePointer(bytes, keys))
    );
  }, 300));

Deno.test("a pointer of another repository is told from a damaged one", () => {
  assert.throws(() => decodePointer(encodePointer(FILE, otherKeys), keys), /another repository/);
  assert.throws(() => decodePointer(utf8("shopping list"), keys), /not a pointer/);
});

Deno.test("a pointer's name never stands for a forbidden name", () => {
  assert.deepEqual(["", ".", "..", "a.b"].map((name) => pointedName(pointerPath(name))), [
    undefined,
    undefined,
    undefined,
    "a.b",
  ]);
  assert.equal(pointedName("a.pointer"), undefined);
});
