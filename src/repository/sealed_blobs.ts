import { type Bytes, MiB, release } from "../base/buffers.ts";
import { runForEach } from "../base/concurrency.ts";
import { DamageError } from "../base/errors.ts";
import type { Keyring } from "../format/keyring.ts";
import { type CreateResult, isStoreError, type Store } from "../store/store.ts";
import type { Tier } from "../store/tariff.ts";
import { originalName, spareName } from "./layout.ts";

/** Whether the error is about one blob's bytes, so that the store and other blobs may well be fine. */
export function isDamage(error: unknown): error is Error {
  return error instanceof DamageError || isStoreError(error, "too-large", "unreadable-blob");
}

/** Undefined if there is no such blob. */
export async function readIfPresent(store: Store, name: string, limit: number): Promise<Bytes | undefined> {
  try {
    return await store.read(name, limit);
  } catch (error) {
    if (isStoreError(error, "not-found")) return undefined;
    throw error;
  }
}

/** Reads a small blob once more if it looks damaged, as the fault may have happened on the way. */
export function readWithRetry<Result>(read: () => Promise<Result>): Promise<Result> {
  return read().catch((error) => error instanceof DamageError ? read() : Promise.reject(error));
}

/** Blobs that are deleted within minutes or days would pay a cooler tier's minimum stay. */
const SHORT_LIVED = /^(pending|notices|claims|checks|unchanged|stats)\//;

/**
 * The metadata blobs that are sealed whole: all but `config`, keys and packs. Their sealed bytes are released by hand,
 * or those of a large index would pile up to 80 MiB.
 */
export class SealedBlobs {
  /** All that this process has added to the store, packs included. */
  bytesUploaded = 0;

  constructor(private readonly store: Store, private readonly keys: Keyring, private readonly tier: Tier) {}

  /** Undefined if there is no such blob. */
  read(name: string, limit: number): Promise<Bytes | undefined> {
    return readWithRetry(async () => {
      const sealed = await readIfPresent(this.store, name, limit);
      return sealed && await this.keys.openBlob(originalName(name), sealed).finally(() => release(sealed));
    });
  }

  /** For a blob whose damage need not fail the job. Undefined if there is no such blob. */
  async decode<Value>(
    name: string,
    limit: number,
    decode: (bytes: Bytes, name: string) => Value,
  ): Promise<Value | "damaged" | undefined> {
    try {
      const bytes = await this.read(name, limit);
      return bytes && decode(bytes, name);
    } catch (error) {
      if (isDamage(error)) return "damaged";
      throw error;
    }
  }

  /** Returns what is wrong with a blob. One that is absent has no fault. `check` throws a `DamageError`. */
  async faultOf(name: string, limit: number, check?: (bytes: Bytes) => unknown): Promise<string | undefined> {
    try {
      const bytes = await this.read(name, limit);
      if (!bytes) return undefined;
      check?.(bytes);
      release(bytes);
      return undefined;
    } catch (error) {
      if (isDamage(error)) return error.message.replace(originalName(name), name);
      throw error;
    }
  }

  async create(name: string, plain: Bytes): Promise<CreateResult> {
    const sealed = await this.keys.sealBlob(name, plain);
    const result = await this.createSealed(name, sealed);
    release(sealed);
    return result;
  }

  async createWithSpare(name: string, plain: Bytes): Promise<void> {
    const sealed = await this.keys.sealBlob(name, plain);
    for (const place of [name, spareName(name)]) await this.createSealed(place, sealed);
  }

  async createSealed(name: string, sealed: Bytes): Promise<CreateResult> {
    const result = await this.store.create(name, sealed, SHORT_LIVED.test(name) ? "hot" : this.tier);
    if (result === "created") this.bytesUploaded += sealed.length;
    return result;
  }
}

/** Tidying is optional: firn also works where it may not delete. Gives whether the blob is gone. */
export async function deleteIfAllowed(store: Store, name: string): Promise<boolean> {
  try {
    await store.delete(name);
    return true;
  } catch (error) {
    if (isStoreError(error, "denied", "immutable")) return false;
    throw error;
  }
}

const BYTES_AT_ONCE = 8 * MiB;

/** How many of these blobs to read whole at one time. */
export function readsAtOnce({ connections }: Store, blobs: readonly { size: number }[]): number {
  const largest = blobs.reduce((most, { size }) => Math.max(most, size), 1);
  return Math.min(connections, Math.max(2, Math.floor(BYTES_AT_ONCE / largest)));
}

/** Resolves once all are gone. If one cannot be deleted, it fails only when no request is under way. */
export function deleteAll(store: Store, names: Iterable<string>): Promise<void> {
  return runForEach(names, store.connections, (name) => store.delete(name));
}
