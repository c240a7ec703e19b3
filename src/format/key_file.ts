import { hash } from "node:crypto";
import * as v from "valibot";
import { DamageError } from "../base/errors.ts";
import { type Bytes, fromUtf8, KiB, randomBytes, utf8 } from "../base/buffers.ts";
import { BlobId, Count, Hex32, IsoTime, parseJson } from "./json.ts";
import { Keyring } from "./keyring.ts";
import { seal, sealingKey, unseal } from "./seal.ts";
import { isKeyPair, repositoryIdOf, Secrets } from "./secrets.ts";

export const MAX_KEY_FILE_BYTES = 64 * KiB;

const NO_REPOSITORY = "0".repeat(32);

// The upper bounds keep a forged key from using up the machine.
export const Kdf = v.object({
  name: v.literal("argon2id"),
  memoryKiB: v.pipe(Count, v.minValue(KiB), v.maxValue(KiB * KiB)),
  passes: v.pipe(Count, v.minValue(1), v.maxValue(16)),
  lanes: v.pipe(Count, v.minValue(1), v.maxValue(16)),
  salt: Hex32,
});
export type Kdf = v.InferOutput<typeof Kdf>;

const KeyFile = v.object({
  repository: BlobId,
  created: IsoTime,
  access: v.picklist(["full", "write-only"]),
  /** Absent where the secrets are stored unwrapped. */
  kdf: v.optional(Kdf),
  secrets: v.pipe(v.string(), v.base64()),
  /** Tells a damaged key from a wrong passphrase. */
  checksum: Hex32,
  /** Sealed, and outside the checksum: a label that is damaged must not cost the key. */
  label: v.fallback(v.optional(v.string()), undefined),
});
export type KeyFile = v.InferOutput<typeof KeyFile>;

/** The fields that opening a key can do without may hold anything. */
const DamagedKeyFile = v.object({
  ...KeyFile.entries,
  repository: v.fallback(BlobId, NO_REPOSITORY),
  created: v.fallback(IsoTime, () => new Date().toISOString()),
  secrets: v.pipe(KeyFile.entries.secrets, v.nonEmpty()),
  checksum: v.fallback(Hex32, "0".repeat(64)),
});

async function wrappingKey(passphrase: string, kdf: Kdf): Promise<CryptoKey> {
  // Keyboards and systems differ in how they spell an accented letter.
  const password = utf8(passphrase.normalize("NFC"));
  const base = await crypto.subtle.importKey("raw-secret", password, "Argon2id", false, ["deriveBits"]);
  const algorithm = {
    name: "Argon2id",
    nonce: Uint8Array.fromHex(kdf.salt),
    memory: kdf.memoryKiB,
    passes: kdf.passes,
    parallelism: kdf.lanes,
  };
  return await sealingKey(new Uint8Array(await crypto.subtle.deriveBits(algorithm, base, 256)));
}

export function isSameKdf(one: Kdf | undefined, other: Kdf | undefined): boolean {
  return JSON.stringify(one) === JSON.stringify(other);
}

/** A passphrase on its way through Argon2id, which runs on a thread of its own. */
export class Derivation {
  readonly key: Promise<CryptoKey>;
  /** Never rejects. Each derivation takes 64 MiB, so await this before you begin another. */
  readonly ended: Promise<unknown>;

  constructor(private readonly passphrase: string, private readonly kdf: Kdf) {
    this.key = wrappingKey(passphrase, kdf);
    this.ended = this.key.catch(() => {});
  }

  fits(file: KeyFile | undefined, passphrase: string | undefined): boolean {
    return passphrase === this.passphrase && isSameKdf(file?.kdf, this.kdf);
  }
}

function contextOf(key: Pick<KeyFile, "repository" | "access">): string {
  return `${key.repository}/keys/${key.access}`;
}

function checksumOf({ repository, created, access, kdf, secrets }: Omit<KeyFile, "checksum">): string {
  return hash("sha256", JSON.stringify({ repository, created, access, kdf, secrets }), "hex");
}

/** Without a passphrase the secrets are stored as they are. */
export async function encodeKeyFile(
  secrets: Secrets,
  passphrase: string | undefined,
  label?: string,
): Promise<Bytes> {
  const key: Omit<KeyFile, "secrets" | "checksum"> = {
    repository: repositoryIdOf(secrets),
    created: new Date().toISOString(),
    access: secrets.privateKey ? "full" : "write-only",
  };
  let body = utf8(JSON.stringify(secrets));
  if (passphrase !== undefined) {
    key.kdf = { name: "argon2id", memoryKiB: 64 * KiB, passes: 3, lanes: 4, salt: randomBytes(32).toHex() };
    body = await seal(await wrappingKey(passphrase, key.kdf), contextOf(key), body);
  }
  const fields = { ...key, secrets: body.toBase64() };
  const sealedLabel = label &&
    await new Keyring(secrets).sealBlob(`label/${checksumOf(fields)}`, utf8(label));
  return withChecksum({ ...fields, label: sealedLabel ? sealedLabel.toBase64() : undefined });
}

/** Undefined if the key has none, or one that was not written for it. */
export async function labelOf({ label, checksum }: KeyFile, keys: Keyring): Promise<string | undefined> {
  try {
    return label && fromUtf8(await keys.openBlob(`label/${checksum}`, Uint8Array.fromBase64(label)));
  } catch (error) {
    if (error instanceof DamageError || error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** The blob for these fields. */
export function withChecksum(
  { repository, created, access, kdf, secrets, label }: Omit<KeyFile, "checksum">,
): Bytes {
  const fields = { repository, created, access, kdf, secrets };
  return utf8(`${JSON.stringify({ ...fields, checksum: checksumOf(fields), label }, null, 2)}\n`);
}

/** What takes the place of a removed key: a key of no repository, which every reader ignores. */
export function encodeKeyTombstone(): Bytes {
  const created = new Date().toISOString();
  return withChecksum({ repository: NO_REPOSITORY, created, access: "write-only", secrets: "" });
}

export function isKeyTombstone({ repository }: KeyFile): boolean {
  return repository === NO_REPOSITORY;
}

/** What a blob that `decodeKeyFile` refuses still says, if that is enough to try a passphrase on. */
export function salvageKeyFile(bytes: Uint8Array): KeyFile | undefined {
  try {
    return parseJson(DamagedKeyFile, bytes, "The key");
  } catch (error) {
    if (error instanceof DamageError) return undefined;
    throw error;
  }
}

export function decodeKeyFile(bytes: Uint8Array, name: string): KeyFile {
  const key = parseJson(KeyFile, bytes, name);
  if (key.checksum !== checksumOf(key)) throw new DamageError(`${name} does not match its checksum.`);
  return key;
}

/** Undefined if the key does not open. A passphrase never opens an unwrapped key: anyone could plant one. */
export async function unlockKeyFile(
  key: KeyFile,
  passphrase: string | undefined,
  early?: Derivation,
): Promise<Secrets | undefined> {
  if ((key.kdf === undefined) !== (passphrase === undefined)) return undefined;
  try {
    let body = Uint8Array.fromBase64(key.secrets);
    if (key.kdf) {
      const wrapping = early?.fits(key, passphrase) ? early.key : wrappingKey(passphrase!, key.kdf);
      body = await unseal(await wrapping, contextOf(key), body, "The key");
    }
    const secrets = parseJson(Secrets, body, "The key");
    if (repositoryIdOf(secrets) !== key.repository) return undefined;
    // No cipher vouches for an unwrapped key, and the id does not cover the private key.
    if (key.kdf || key.checksum === checksumOf(key)) return secrets;
    return (key.access === "full" ? await isKeyPair(secrets) : !secrets.privateKey) ? secrets : undefined;
  } catch (error) {
    if (error instanceof DamageError) return undefined;
    throw error;
  }
}
