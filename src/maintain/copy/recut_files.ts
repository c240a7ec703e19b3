// Reads large files from start to end, to cut them as a destination with other secrets does.
import { MiB } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import type { Context } from "../../base/context.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import { MIN_CHUNK_BYTES } from "../../format/chunker.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { LocalChunks } from "../../local/find_chunks.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { ChunkCache } from "../../repository/read/chunk_cache.ts";
import type { PackNeed, PackNeeds } from "../../repository/read/frame_runs.ts";
import type { ReadAccess } from "../../repository/read/read_frames.ts";
import type { Lane } from "../../repository/write/chunk_stream.ts";
import type { WriteInput } from "../../repository/write/write_packs.ts";
import { PendingError } from "../../retrieval/options.ts";
import { isReadable } from "../../retrieval/pack_states.ts";
import type { PackReader, Retrieval } from "../../retrieval/retrieval.ts";
import type { Recutter, Translation } from "./translation.ts";

const OPEN_FRAME_BYTES = 24 * MiB;

export const NOT_STORED = "No pack holds its content.";

interface RecutOptions extends Pick<Context, "signal" | "progress"> {
  source: ReadAccess;
  retrieval: Retrieval;
  write: WriteInput;
  files: Iterable<Entry>;
  /** What their chunks will take from each pack. */
  needs: DiskMap<PackNeed>;
  local?: LocalChunks;
  laneOf(id: ChunkId): Lane;
  onLoss(file: Entry, id: ChunkId, reason: string): void;
}

/** Asks for all the packs at once. Returns a reader for each, which fails with a `PendingError` if that one has to wait. */
async function packReaders(
  retrieval: Retrieval,
  needs: DiskMap<PackNeed>,
  scratch: Scratch,
): Promise<(pack: Pack, bytes: number) => Promise<PackReader>> {
  const bringOnline = (packs: PackNeeds): Promise<PackReader> =>
    retrieval.bringOnline({ packs, quote: retrieval.quote });
  const all = await bringOnline(scratch.list<PackNeed>().addAll(needs.values()))
    .catch((error) => error instanceof PendingError ? error : Promise.reject(error));
  const readers = new Map<PackName, Promise<PackReader>>();
  return async (pack, bytes) => {
    const need = needs.get(pack.name);
    if (need && !(all instanceof PendingError)) return all;
    return await readers.getOrInsertComputed(pack.name, async () => {
      // After damage or a prune, a chunk's next copy may lie in a pack that was not priced.
      if (!need) return await retrieval.bringOnline(await retrieval.plan([{ pack, bytes, reads: 1 }]));
      if (!isReadable(retrieval.states.of(pack))) throw all;
      return await bringOnline([need]);
    });
  };
}

/** Returns false if some of the files have to wait for the Archive tier. */
export async function recutFiles(
  translation: Translation,
  scratch: Scratch,
  { source, retrieval, write, files, needs, local, laneOf, onLoss, signal, progress }: RecutOptions,
): Promise<boolean> {
  const readerOf = await packReaders(retrieval, needs, scratch);
  using chunks = new ChunkCache(source, {
    capacity: OPEN_FRAME_BYTES,
    copiesOf: (id) => retrieval.states.copiesOf(id),
    notStored: () => NOT_STORED,
    sourceOf: (pack) => ({ pack, read: async (range) => (await readerOf(pack, range.length))(pack, range) }),
  });
  const sent = scratch.set<ChunkId>();
  let reading: ChunkId | undefined;
  const recutter: Recutter = {
    wasSent: (id) => sent.has(id),
    async read(chunk, next) {
      for (const { id } of [chunk, ...next]) if (!local?.has(id)) chunks.prefetch(id);
      const bytes = local?.read(chunk.id) ?? await chunks.read(reading = chunk.id);
      if (bytes.length !== chunk.length) throw new DamageError("A chunk has the wrong length.");
      reading = undefined;
      progress.bytes! += bytes.length;
      return bytes;
    },
    store(id, bytes, origin) {
      sent.add(id);
      const chunk = { id, bytes, lane: laneOf(origin), small: bytes.length < MIN_CHUNK_BYTES };
      return write({ chunks: [chunk], spent: [bytes] });
    },
  };
  const pause = pauser(signal);
  let isComplete = true;
  for (const file of files) {
    reading = undefined;
    try {
      for await (const _ of translation.recut(file, recutter)) await pause();
    } catch (error) {
      if (error instanceof PendingError) isComplete = false;
      else if (error instanceof DamageError) {
        onLoss(file, reading ?? file.content!.id, error.message);
      } else throw error;
    }
  }
  return isComplete;
}
