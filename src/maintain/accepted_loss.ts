// What `repair --accept-loss` has given up on. Until a loss is recorded, prune deletes nothing.
import { utf8 } from "../base/buffers.ts";
import type { DamageError } from "../base/errors.ts";
import type { DiskSet } from "../base/scratch.ts";
import { chunksOf } from "../format/bundle.ts";
import { type ChunkId, type PackName, randomId } from "../format/ids.ts";
import type { Keyring } from "../format/keyring.ts";
import type { ListingBuilder, StoredListing } from "../format/listing.ts";
import { decodeLoss, encodeLoss, MAX_LOSS_BYTES } from "../format/records.ts";
import { blobName, listFolder, spareName, twinOf } from "../repository/layout.ts";
import { ChunkDamageError } from "../repository/read/chunk_cache.ts";
import type { Repository, View } from "../repository/repository.ts";
import { deleteIfAllowed, isDamage } from "../repository/sealed_blobs.ts";
import { tablesOfMissingPacks } from "./missing_packs.ts";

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
async function* readRecords({ store, blobs }: Repository): AsyncGenerator<[name: string, loss: Loss]> {
  const listed = await Promise.all([listFolder(store, "losses"), listFolder(store, spareName("losses"))]);
  for (const { name } of listed.flatMap((blobs) => [...blobs.values()])) {
    try {
      const bytes = await blobs.read(name, MAX_LOSS_BYTES);
      if (bytes) yield [name, decodeLoss(bytes, name)];
    } catch (error) {
      if (!isDamage(error)) throw error;
    }
  }
}

export async function readAcceptedLoss(repository: Repository): Promise<AcceptedLoss> {
  const accepted = repository.local.newScratch().set();
  for await (const [, record] of readRecords(repository)) {
    for (const kind of ["chunks", "packs", "snapshots"] as const) {
      for (const id of record[kind]) accepted.add(kind + id);
    }
  }
  const has = (kind: string) => (id: string): boolean => accepted.has(kind + id);
  return {
    isEmpty: accepted.size === 0,
    hasChunk: has("chunks"),
    hasPack: has("packs"),
    hasSnapshot: has("snapshots"),
  };
}

/** `error` is what ended the listing or chunk list `id`, whose own chunk may be sound. File content has none. */
export type IsGivenUp = (id: ChunkId, error?: DamageError) => boolean;

/** Tells the accepted losses from new ones, as of the view's last listing. What was stored again is a new one. */
export async function findGivenUp(
  view: View,
  { isEmpty, hasChunk, hasPack }: AcceptedLoss,
): Promise<IsGivenUp> {
  if (isEmpty) return () => false;
  // The index knows no copy in a pack that is missing.
  const lostAgain = new Set<ChunkId>();
  for await (const { pack, frames } of tablesOfMissingPacks(view)) {
    if (hasPack(pack)) continue;
    for (const { id } of frames.flatMap(chunksOf)) if (hasChunk(id)) lostAgain.add(id);
  }
  const acceptsEveryCopy = (id: ChunkId): boolean =>
    hasChunk(id) && !lostAgain.has(id) && view.index.copies(id).every(({ pack }) => hasPack(pack.name));
  return (id, error) => {
    if (!error) return acceptsEveryCopy(id);
    // A listing is accepted by the id of its whole content. That must not excuse later damage to one of its chunks.
    return hasChunk(id) && (!(error instanceof ChunkDamageError) || acceptsEveryCopy(error.chunk));
  };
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

/** Takes packs and snapshots that are back under their old names out of the records, so that new damage counts. */
export async function withdrawLoss(
  repository: Repository,
  isPackBack: (name: PackName) => boolean,
  isSnapshotBack: (id: string) => boolean,
): Promise<void> {
  for await (const [name, { chunks, ...record }] of readRecords(repository)) {
    const packs = record.packs.filter((pack) => !isPackBack(pack));
    const snapshots = record.snapshots.filter((id) => !isSnapshotBack(id));
    if (packs.length === record.packs.length && snapshots.length === record.snapshots.length) continue;
    // The twin goes first, so that a store which deletes nothing does not gain a record at every repair.
    if (!await deleteIfAllowed(repository.store, twinOf(name))) continue;
    await recordLoss(repository, { chunks, packs, snapshots });
    await deleteIfAllowed(repository.store, name);
  }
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
