// One chunk at a time, in any order. The latest frames stay open, as the next chunk is likely to lie in one of them.
import { type Bytes, release } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import { takeChunk } from "../../format/frame.ts";
import type { ChunkId } from "../../format/ids.ts";
import { isStoreError } from "../../store/store.ts";
import type { ChunkCopy, Pack } from "../index/chunk_index.ts";
import { ChunkLocator } from "../index/chunk_locator.ts";
import { type CopiesOf, type FailedFetch, failedFetch, nextCopy } from "./copies.ts";
import { visitChunks } from "./frame_runs.ts";
import { type FailedChunk, type PackSource, type ReadAccess, readRun } from "./read_frames.ts";

/** A damaged frame is not read again for each of its thousands of chunks. But a cable may get plugged back in. */
const DAMAGE_STANDS_MS = 10_000;
/** What a frame takes besides its bytes, so that tiny frames are bounded too. */
const FRAME_OVERHEAD_BYTES = 1024;
const REMEMBERED_DROPS = 16;

type FrameFailure = Pick<FailedChunk<never>, "cause" | "reason">;

interface CachedFrame {
  opened: Promise<Bytes | FrameFailure>;
  size: number;
  expires: number;
  /** The chunk that last matched its id. A large one is read in many small parts. */
  checked?: string;
}

interface ChunkPart {
  start: number;
  end: number;
  /** As the file that holds the chunk has it. */
  chunkLength: number;
}

export interface ChunkCacheOptions {
  /** How many bytes of open frames to keep. */
  capacity: number;
  /** The capacity grows up to this, by each frame that is needed again soon after it was dropped. */
  maxCapacity?: number;
  copiesOf: CopiesOf;
  sourceOf(pack: Pack): PackSource;
  /** Returns the reason for a chunk that no pack holds. */
  notStored(id: ChunkId): string;
  onOpened?(pack: Pack): void;
}

/** No copy of the chunk can be read. */
export class ChunkDamageError extends DamageError {
  constructor(readonly chunk: ChunkId, message: string) {
    super(message);
  }
}

function keyOf({ pack, frame: { offset, length, plainLength, codec, runKey } }: ChunkCopy): string {
  return `${pack.blob.name} ${offset} ${length} ${plainLength} ${codec} ${runKey}`;
}

export class ChunkCache implements Disposable {
  /** In order of last use. */
  readonly #frames = new Map<string, CachedFrame>();
  #size = 0;
  #capacity: number;
  /** The keys of the frames that were last dropped for room. */
  readonly #dropped: string[] = [];
  readonly #locator: ChunkLocator;

  constructor(private readonly access: ReadAccess, private readonly options: ChunkCacheOptions) {
    this.#capacity = options.capacity;
    this.#locator = new ChunkLocator(access.index, options.copiesOf);
  }

  /**
   * Returns the chunk, or a part of it, in a buffer of its own. Fails with a `ChunkDamageError`
   * if it is lost, and with the store's `offline` error if its only hope is in the Archive tier.
   */
  async read(id: ChunkId, part?: ChunkPart): Promise<Bytes> {
    const { index } = this.access;
    const { copiesOf, notStored } = this.options;
    let fetch: FailedFetch<undefined> = { id, use: undefined, tried: [], reason: "" };
    let error: Error | undefined;
    let copy = this.#locator.locate(id) ?? await nextCopy(index, copiesOf, fetch);
    while (copy) {
      let failure: FrameFailure;
      try {
        const frame = this.#frameOf(copy);
        const opened = await frame.opened;
        if (part && part.chunkLength !== copy.length) throw new DamageError("A chunk has the wrong length.");
        if (opened instanceof Uint8Array) {
          return this.#chunkOf(frame, opened, { ...copy, id }).slice(part?.start, part?.end);
        }
        failure = opened;
      } catch (thrown) {
        if (isStoreError(thrown, "offline")) error = thrown;
        else if (!(thrown instanceof DamageError)) throw thrown;
        failure = { cause: "damaged", reason: `${copy.pack.blob.name} is damaged: ${thrown.message}` };
      }
      if (failure.cause === "gone") await index.refreshWithout(copy.pack);
      else error ??= new ChunkDamageError(id, failure.reason);
      fetch = failedFetch(copy.pack, { ...copy, ...failure, tried: fetch.tried });
      copy = await nextCopy(index, copiesOf, fetch);
    }
    throw error ?? new ChunkDamageError(id, notStored(id));
  }

  /** Starts to open the chunk's frame, unless it is open or on its way. A failure is left for `read` to meet. */
  prefetch(id: ChunkId): Promise<unknown> | undefined {
    const copy = this.#locator.locate(id);
    return copy && !this.#frames.has(keyOf(copy)) ? this.#frameOf(copy).opened.catch(() => {}) : undefined;
  }

  /** Frees the open frames. A later read opens them again. */
  [Symbol.dispose](): void {
    for (const [key, frame] of this.#frames) this.#evict(key, frame);
    this.#capacity = this.options.capacity;
    this.#dropped.length = 0;
  }

  #chunkOf(frame: CachedFrame, plain: Bytes, copy: ChunkCopy): Bytes {
    const { id, offset, length, pack } = copy;
    const key = `${id} ${offset} ${length}`;
    if (frame.checked !== key) takeChunk(this.access.keys, pack.kind, plain, copy);
    frame.checked = key;
    return plain.subarray(offset, offset + length);
  }

  #frameOf(copy: ChunkCopy): CachedFrame {
    const key = keyOf(copy);
    const known = this.#frames.get(key);
    if (known && (known.expires === Infinity || performance.now() < known.expires)) {
      this.#frames.delete(key);
      this.#frames.set(key, known);
      return known;
    }
    if (known) this.#evict(key, known);
    const frame = {
      opened: this.#open(copy),
      size: copy.frame.plainLength + FRAME_OVERHEAD_BYTES,
      expires: Infinity,
    };
    frame.opened.then((opened) => {
      if (opened instanceof Uint8Array) return;
      frame.expires = opened.cause === "damaged" ? performance.now() + DAMAGE_STANDS_MS : 0;
    }, () => frame.expires = 0);
    this.#size += frame.size;
    if (this.#dropped.includes(key)) {
      const { capacity, maxCapacity = capacity } = this.options;
      this.#capacity = Math.min(this.#capacity + frame.size, maxCapacity);
    }
    this.#makeRoom();
    this.#frames.set(key, frame);
    return frame;
  }

  #makeRoom(): void {
    for (const [oldest, old] of this.#frames) {
      if (this.#size <= this.#capacity) break;
      this.#evict(oldest, old);
      if (this.#dropped.push(oldest) > REMEMBERED_DROPS) this.#dropped.shift();
    }
  }

  #evict(key: string, { opened, size }: CachedFrame): void {
    this.#frames.delete(key);
    this.#size -= size;
    // Reads that wait for the frame come first, and have copied their chunks by then.
    opened.then((plain) => plain instanceof Uint8Array && release(plain), () => {});
  }

  async #open({ pack, frame, id, offset, length }: ChunkCopy): Promise<Bytes | FrameFailure> {
    let kept: Bytes | undefined;
    const keep = (_frame: unknown, _sealed: Bytes, plain: Bytes): void => {
      const { byteOffset, length } = plain;
      kept = new Uint8Array(plain.buffer.transfer(), byteOffset, length);
    };
    const [failed] = await readRun<undefined>(
      this.access,
      this.options.sourceOf(pack),
      {
        range: { offset: frame.offset, length: frame.length },
        frames: [{ ...frame, chunks: [{ id, offset, length }] }],
      },
      (run) => visitChunks(this.access.keys, run, () => {}, keep),
    );
    if (kept) this.options.onOpened?.(pack);
    // All chunks of the frame share this result, so it must not name the one that came first.
    return kept ?? { cause: failed.cause, reason: failed.reason };
  }
}
