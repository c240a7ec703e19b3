import type { Tier } from "../store/store.ts";
import { MiB } from "../base/buffers.ts";
import { TaskGroup } from "../base/concurrency.ts";
import type { Checkpoint, Lane, SealedFrame } from "./chunk_stream.ts";
import { PackWriter, type WrittenPack } from "./pack_writer.ts";
import type { Repository } from "./repository.ts";

/** Meta packs are downloaded whole. */
const META_PACK_BYTES = 8 * MiB;
/** Bounds a table of contents, and the ids held in memory, where files are tiny. */
const MAX_PACK_CHUNKS = 16_384;

export interface PackOptions {
  packSize: number;
  /** For data packs. */
  tier: Tier;
  /** Told of each pack once it is durable. */
  onPack?(written: WrittenPack): void;
}

/** The end of the chain. It closes once every pack is durable, and drops unfinished packs if it fails. */
export function uploadPacks(
  repository: Repository,
  options: PackOptions,
): WritableStream<SealedFrame[] | Checkpoint> {
  const transfers = new TaskGroup(repository.store.connections);
  const finishing = new TaskGroup(repository.store.connections);
  const open = new Map<"meta" | "data" | "group", PackWriter>();
  const unfinished = new Set<PackWriter>();
  let group: string | undefined;

  const finish = async (slot: "meta" | "data" | "group"): Promise<void> => {
    const pack = open.get(slot);
    if (!pack) return;
    open.delete(slot);
    await finishing.start(async () => {
      const written = await pack.finish();
      unfinished.delete(pack);
      options.onPack?.(written);
    });
  };
  const finishAll = async (): Promise<void> => {
    for (const slot of [...open.keys()]) await finish(slot);
    await finishing.finish();
  };
  const packFor = async ({ kind, group: wanted }: Lane, length: number): Promise<PackWriter> => {
    const slot = wanted === undefined ? kind : "group";
    const limit = Math.min(options.packSize, kind === "meta" ? META_PACK_BYTES : Infinity);
    const pack = open.get(slot);
    const otherGroup = slot === "group" && wanted !== group;
    if (pack && !otherGroup && pack.size + length <= limit && pack.chunkCount < MAX_PACK_CHUNKS) return pack;
    await finish(slot);
    group = wanted ?? group;
    const fresh = new PackWriter(
      repository,
      kind,
      kind === "meta" ? repository.config.indexTier : options.tier,
      transfers,
    );
    open.set(slot, fresh);
    unfinished.add(fresh);
    return fresh;
  };
  const add = async (frames: SealedFrame[]): Promise<void> => {
    for (const { lane, record, sealed } of frames) {
      await (await packFor(lane, sealed.length)).add(record, sealed);
    }
  };
  const abandon = async (): Promise<void> => {
    await finishing.settle();
    await transfers.settle();
    await Promise.all([...unfinished].map((pack) => pack.abort()));
  };
  const orAbandon = (work: Promise<void>): Promise<void> =>
    work.catch(async (error) => {
      await abandon();
      throw error;
    });

  return new WritableStream({
    write: (item) =>
      orAbandon(
        typeof item === "function" ? finishAll().then(item) : add(item),
      ),
    close: () => orAbandon(finishAll()),
    abort: abandon,
  });
}
