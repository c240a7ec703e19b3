import type { PackName } from "../format/ids.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import { type ByteRange, isStoreError, type Store, StoreError } from "../store/store.ts";
import type { Bytes } from "../base/buffers.ts";
import { TaskGroup } from "../base/concurrency.ts";
import type { PlannedPack } from "./backlog.ts";
import { MOST_TRIES } from "./copy_requests.ts";
import type { Terms } from "./terms.ts";

/** A pack that can be read now. */
export interface Delivery {
  pack: Pack;
  /** The name of the pack, or of its rehydrated copy. */
  blob: string;
  /** As `store.readRange` on `blob`. Let an `offline` error through: the pack is then delivered again. */
  read(range: ByteRange): Promise<Bytes>;
}

/** A copy that someone has deleted leaves its pack offline, not lost. */
export async function readPack(store: Store, pack: Pack, blob: string, range: ByteRange): Promise<Bytes> {
  try {
    return await store.readRange(blob, range);
  } catch (error) {
    if (blob === pack.blob.name || !isStoreError(error, "not-found")) throw error;
    throw new StoreError("offline", `Cannot read ${pack.blob.name}: its rehydrated copy has been deleted.`);
  }
}

/** Gives readable packs to a job's reader, a few at a time. */
export class HandOver {
  readonly #setbacks = new Map<PackName, number>();

  constructor(
    private readonly store: Store,
    private readonly terms: Terms,
    private readonly read: (delivery: Delivery) => Promise<void>,
    private readonly atOnce: number,
  ) {}

  /**
   * Copies go first, as they cost by the day. It starts no more once `timeLimit` has passed or a pack has
   * gone offline, and gives false for the latter.
   */
  async run(ready: readonly PlannedPack[], timeLimit: number): Promise<boolean> {
    const readers = new TaskGroup(this.atOnce);
    const until = performance.now() + timeLimit;
    let stayedOnline = true;
    const { rehydrated = [], online = [] } = Object.groupBy(ready, ({ state }) => state);
    for (const item of [...rehydrated, ...online]) {
      if (!stayedOnline || performance.now() > until || this.terms.signal?.aborted) break;
      const started = readers.start(async () => {
        if (!await this.#deliver(item)) stayedOnline = false;
      });
      // `finish` throws the failure, once the other readers have settled.
      if (!await started.then(() => true, () => false)) break;
    }
    await readers.finish();
    this.terms.signal?.throwIfAborted();
    return stayedOnline;
  }

  async #deliver({ pack, source: { name: blob } }: PlannedPack): Promise<boolean> {
    try {
      await this.read({ pack, blob, read: (range) => readPack(this.store, pack, blob, range) });
      return true;
    } catch (error) {
      const setbacks = (this.#setbacks.get(pack.name) ?? 0) + 1;
      if (!isStoreError(error, "offline") || setbacks === MOST_TRIES) throw error;
      this.#setbacks.set(pack.name, setbacks);
      this.terms.onEvent?.({ kind: "went-offline", blob: pack.blob.name });
      return false;
    }
  }
}
