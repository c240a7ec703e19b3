// What `repair --accept-loss` has given up on. Until a loss is recorded, prune deletes nothing.
import { type ChunkId, type PackName, randomId } from "../format/ids.ts";
import { decodeLoss, encodeLoss, MAX_LOSS_BYTES } from "../format/records.ts";
import { blobName, listFolder, spareName } from "../repository/layout.ts";
import type { Repository } from "../repository/repository.ts";
import { isDamage } from "../repository/sealed_blobs.ts";

const CHUNKS_PER_RECORD = 50_000;

interface Loss {
  chunks: Iterable<ChunkId>;
  /** The packs that held the chunks. If a chunk is stored again and lost again, that is a new loss. */
  packs: readonly PackName[];
  /** The snapshots that cannot be read. */
  snapshots: readonly string[];
}

export interface AcceptedLoss {
  isEmpty: boolean;
  hasChunk(id: ChunkId): boolean;
  hasPack(name: PackName): boolean;
  hasSnapshot(id: string): boolean;
}

/** A record accepts nothing unless it or its spare can be read. */
export async function readAcceptedLoss({ store, blobs, local }: Repository): Promise<AcceptedLoss> {
  const accepted = local.newScratch().set();
  const listed = await Promise.all([listFolder(store, "losses"), listFolder(store, spareName("losses"))]);
  for (const { name } of listed.flatMap((blobs) => [...blobs.values()])) {
    try {
      const bytes = await blobs.read(name, MAX_LOSS_BYTES);
      if (!bytes) continue;
      const record = decodeLoss(bytes, name);
      for (const kind of ["chunks", "packs", "snapshots"] as const) {
        for (const id of record[kind]) accepted.add(kind + id);
      }
    } catch (error) {
      if (!isDamage(error)) throw error;
    }
  }
  const has = (kind: string) => (id: string): boolean => accepted.has(kind + id);
  const isEmpty = accepted.size === 0;
  return { isEmpty, hasChunk: has("chunks"), hasPack: has("packs"), hasSnapshot: has("snapshots") };
}

export async function recordLoss({ blobs }: Repository, loss: Loss): Promise<void> {
  const write = (chunks: ChunkId[], packs: Loss["packs"], snapshots: Loss["snapshots"]): Promise<unknown> =>
    blobs.createWithSpare(
      blobName("losses", randomId()),
      encodeLoss({ chunks, packs, snapshots }),
    );
  const chunks: ChunkId[] = [];
  for (const id of loss.chunks) {
    if (chunks.push(id) === CHUNKS_PER_RECORD) await write(chunks.splice(0), [], []);
  }
  await write(chunks, loss.packs, loss.snapshots);
}
