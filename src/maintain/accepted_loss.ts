// What `repair --accept-loss` has given up on. Until a loss is recorded, prune deletes nothing.
import { utf8 } from "../base/buffers.ts";
import type { DamageError } from "../base/errors.ts";
import type { DiskSet } from "../base/scratch.ts";
import { type ChunkId, type PackName, randomId } from "../format/ids.ts";
import type { Keyring } from "../format/keyring.ts";
import type { ListingBuilder, StoredListing } from "../format/listing.ts";
import { decodeLoss, encodeLoss, MAX_LOSS_BYTES } from "../format/records.ts";
import type { ChunkIndex } from "../repository/index/chunk_index.ts";
import { blobName, listFolder, spareName } from "../repository/layout.ts";
import { ChunkDamageError } from "../repository/read/chunk_cache.ts";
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

/** False for a chunk that has been stored again since its loss was accepted. */
export function acceptsEveryCopy(accepted: AcceptedLoss, index: ChunkIndex, id: ChunkId): boolean {
  return accepted.hasChunk(id) && index.copies(id).every(({ pack }) => accepted.hasPack(pack.name));
}

/** A listing is accepted by the id of its whole content. That must not excuse later damage to one of its chunks. */
export function isNewDamage(accepted: AcceptedLoss, index: ChunkIndex, error?: DamageError): boolean {
  return error instanceof ChunkDamageError && !acceptsEveryCopy(accepted, index, error.chunk);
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

/**
 * Ends a new version of the listing `lost` where that one breaks off, in a chunk that no repository has. So readers
 * still report the loss. `absent` gets the ids to accept.
 */
export function cutShort(
  listing: ListingBuilder,
  lost: ChunkId,
  keys: Keyring,
  absent: DiskSet<ChunkId>,
): StoredListing {
  const end = keys.chunkId("meta", utf8(`lost ${lost}`));
  const stored = listing.buildCutShort(end);
  // Check and prune know a listing that cannot be read by the id of its whole content.
  absent.addAll([end, stored.content!.id]);
  return stored;
}

/** Accepts the chunks by which new trees name an old loss. It must come before their commit, or they block prune. */
export async function acceptAbsent(repository: Repository, absent: DiskSet<ChunkId>): Promise<void> {
  if (absent.size === 0) return;
  const { hasChunk } = await readAcceptedLoss(repository);
  const unrecorded = (): IteratorObject<ChunkId> => absent.values().filter((id) => !hasChunk(id));
  if (unrecorded().some(() => true)) {
    await recordLoss(repository, { chunks: unrecorded(), packs: [], snapshots: [] });
  }
}
