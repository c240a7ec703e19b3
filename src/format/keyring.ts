import { DamageError, FirnError } from "../base/errors.ts";
import { type Bytes, utf8, viewOf } from "../base/buffers.ts";
import { hmacWith } from "./hmac.ts";
import type { ChunkId, PackKind } from "./ids.ts";
import { seal, sealingKey, unseal } from "./seal.ts";
import { hkdf, type KeyPair, newKeyPair, repositoryIdOf, type Secrets, sharedSecret } from "./secrets.ts";

/** What seals one run's data frames: the public half goes into tables of contents, the key is forgotten. */
interface RunKey {
  publicKey: string;
  key: Bytes;
}

const KEPT_RUN_KEYS = 1024;

/** The keys that follow from a repository's secrets. Each thread builds its own. */
export class Keyring {
  readonly repositoryId: string;
  readonly #hashers: Record<PackKind, (bytes: Uint8Array) => string>;
  readonly #metadataKey: Promise<CryptoKey>;
  readonly #runKeys = new Map<string, Promise<CryptoKey>>();
  #statsMac?: (bytes: Uint8Array) => string;

  constructor(readonly secrets: Secrets) {
    this.repositoryId = repositoryIdOf(secrets);
    this.#hashers = { data: hmacWith(this.#derive("data id")), meta: hmacWith(this.#derive("meta id")) };
    this.#metadataKey = sealingKey(this.#derive("metadata"));
  }

  get writeOnly(): boolean {
    return this.secrets.privateKey === undefined;
  }

  /** Refuses a write-only key. `action` completes "Cannot …". */
  requireFullKey(action: string): void {
    if (!this.writeOnly) return;
    throw new FirnError(
      "write-only-key",
      `Cannot ${action}: this passphrase opens a write-only key, which cannot decrypt file content. ` +
        "Use the passphrase of a full key.",
    );
  }

  chunkId(kind: PackKind, bytes: Uint8Array): ChunkId {
    return this.#hashers[kind](bytes) as ChunkId;
  }

  /** The chunker's secret table, which keeps chunk sizes from giving a known file away. */
  gearTable(): Int32Array {
    const bytes = viewOf(this.#derive("chunker", 1024));
    return Int32Array.from({ length: 256 }, (_, at) => bytes.getInt32(at * 4, true));
  }

  /** Authenticates text that is kept in the clear. */
  signer(purpose: "config" | "pointer"): (text: string) => string {
    const mac = hmacWith(this.#derive(purpose));
    return (text) => mac(utf8(text));
  }

  /**
   * Authenticates saved stats. A full key has its own, so that a machine with a write-only key cannot make one with a
   * full key skip a file.
   */
  get statsMac(): (bytes: Uint8Array) => string {
    const { master, privateKey } = this.secrets;
    return this.#statsMac ??= hmacWith(hkdf(Uint8Array.fromHex(privateKey ?? master), "firn 1 stats", 32));
  }

  /** Seals a metadata blob, so that it opens only under this name in this repository. */
  async sealBlob(name: string, plain: Bytes): Promise<Bytes> {
    return await seal(await this.#metadataKey, this.context(name), plain);
  }

  async openBlob(name: string, sealed: Bytes): Promise<Bytes> {
    return await unseal(await this.#metadataKey, this.context(name), sealed, name);
  }

  context(name: string): string {
    return `${this.repositoryId}/${name}`;
  }

  async newRunKey(): Promise<RunKey> {
    const pair = await newKeyPair();
    const key = await this.#agree(pair, this.secrets.publicKey, pair.publicKey);
    // Frames are tested with the key that sealed them, so make sure that a reader arrives at that key.
    if (!this.writeOnly && (await this.#recover(pair.publicKey)).toHex() !== key.toHex()) {
      throw new FirnError("bad-key", "The two halves of this repository's key pair do not match.");
    }
    return { publicKey: pair.publicKey, key };
  }

  /** The key of a data frame with this run key, or of a meta frame, which has none. */
  frameKey(runKey: string | undefined): Promise<CryptoKey> {
    if (runKey === undefined) return this.#metadataKey;
    this.requireFullKey("read file content");
    if (this.#runKeys.size > KEPT_RUN_KEYS) this.#runKeys.clear();
    return this.#runKeys.getOrInsertComputed(runKey, () =>
      this.#recover(runKey).then(sealingKey, () => {
        throw new DamageError("A block of data has an unusable key.");
      }));
  }

  #recover(runKey: string): Promise<Bytes> {
    return this.#agree(this.secrets as KeyPair, runKey, runKey);
  }

  async #agree(ours: KeyPair, theirs: string, runKey: string): Promise<Bytes> {
    const info = `firn 1 run ${this.repositoryId} ${this.secrets.publicKey} ${runKey}`;
    return hkdf(await sharedSecret(ours, theirs), info, 32);
  }

  #derive(purpose: string, length = 32): Bytes {
    return hkdf(Uint8Array.fromHex(this.secrets.master), `firn 1 ${purpose}`, length);
  }
}
