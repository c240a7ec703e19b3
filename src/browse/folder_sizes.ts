// How many files and bytes lie below an entry. A listing does not say, so firn adds them up.
import { pauser } from "../base/concurrency.ts";
import { DamageError } from "../base/errors.ts";
import type { View } from "../repository/repository.ts";
import { checkDepth, childVisit, contentKey, type Visit } from "../repository/tree/tree_reader.ts";

/** As in a snapshot's counts, "files" are all entries but folders. */
export interface Size {
  files: number;
  bytes: number;
}

export interface SizeOptions {
  signal?: AbortSignal;
  /** How many levels below the start `onSize` hears of. It always hears of the start, last. */
  depth?: number;
  onSize?(visit: Visit, size: Size): void;
  /** Told of a listing that cannot be read; the sizes above it are then too low. Without it, the call fails. */
  onDamage?(folder: Visit, error: DamageError): void;
}

/** A smaller folder is added up about as fast as it is looked up. */
const WORTH_REMEMBERING = 200;

/** Large folders are remembered in the cache, so other snapshots and later calls read only what differs. */
export function sizeBelow(
  { trees, local }: Pick<View, "trees" | "local">,
  start: Visit,
  { signal, depth = 0, onSize, onDamage }: SizeOptions = {},
): Promise<Size> {
  const pause = pauser(signal);
  let gaps = 0;

  async function addUp(folder: Visit, level: number): Promise<Size> {
    checkDepth(level);
    const key = `size ${contentKey(folder.entry)}`;
    const known = level >= depth && local.recall(key);
    if (known) return JSON.parse(known);
    const [size, gapsBefore] = [{ files: 0, bytes: 0 }, gaps];
    try {
      for await (const entries of trees.listing(folder.entry)) {
        for (const entry of entries) {
          const isPlain = entry.kind !== "directory" && level >= depth;
          const own = isPlain
            ? { files: 1, bytes: entry.size }
            : await measure(childVisit(folder, entry), level + 1);
          size.files += own.files;
          size.bytes += own.bytes;
        }
        await pause();
      }
    } catch (error) {
      if (!onDamage || !(error instanceof DamageError)) throw error;
      gaps++;
      onDamage(folder, error);
    }
    if (gaps === gapsBefore && size.files >= WORTH_REMEMBERING) {
      local.remember(key, JSON.stringify(size), { chunk: folder.entry.content?.id });
    }
    return size;
  }

  async function measure(visit: Visit, level: number): Promise<Size> {
    const { kind, size: bytes } = visit.entry;
    const size = kind === "directory" ? await addUp(visit, level) : { files: 1, bytes };
    if (level <= depth) onSize?.(visit, size);
    return size;
  }

  return measure(start, 0);
}
