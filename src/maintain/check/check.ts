// A check finds damage, and tells what it affects. It runs on a repository with an empty cache, so that all it
// learns comes from the store:
//
//   pack_health.ts    verifies packs, and marks the damaged ones
//   read_data.ts      chooses the data packs to read; check_record.ts remembers when each was read
//   scan.ts           finds the needed chunks that have no good copy
//   problems.ts       says what is wrong with each blob
//   damage.ts         traces damaged chunks to files and snapshots
//   source_folder.ts  compares a local folder with a snapshot
//
// `repair` starts from the same `findDamage`.
import { startPhase } from "../../base/context.ts";
import type { DiskList } from "../../base/scratch.ts";
import { type PackName, shortId } from "../../format/ids.ts";
import { findLocalChunks } from "../../local/find_chunks.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { findCopyFaults } from "../../repository/key_copies.ts";
import { isStray, readAllKeys, type StoredKey } from "../../repository/keys.ts";
import { blobName, parseBlobName } from "../../repository/layout.ts";
import type { View } from "../../repository/repository.ts";
import { listSnapshots, type SnapshotList, storedSnapshots } from "../../repository/snapshots.ts";
import { withoutSpare } from "../../repository/spares.ts";
import type { BlobInfo } from "../../store/store.ts";
import { type AcceptedLoss, readAcceptedLoss } from "../accepted_loss.ts";
import { tablesOfMissingPacks } from "../missing_packs.ts";
import { AffectedFiles } from "./damage.ts";
import { checkListedBlobs, packProblems, type Problem, type StoreListing } from "./problems.ts";
import type { DataRead } from "./read_data.ts";
import { type Resolution, type ScanOptions, scanUntilStill, scanWhileReading } from "./scan.ts";
import type { SourceFolder } from "./source_folder.ts";

export interface FoundDamage extends Resolution, SnapshotList {
  problems: Problem[];
  keys: StoredKey[];
  read?: DataRead;
  /** firn's own blobs that nothing needs. */
  unreferenced: DiskList<BlobInfo>;
  /** Those with a name that firn never writes. */
  foreign: BlobInfo[];
  /** The receipts and records of loss that are there only once. */
  lone: string[];
  /** How many sound blobs have no spare. */
  lackingSpares: number;
}

function snapshotProblems({ unreadable, fromSpare }: SnapshotList, accepted: AcceptedLoss): Problem[] {
  const spared = fromSpare.map(({ id, reason }) => ({
    id,
    reason: `${reason} Its spare copy is undamaged.`,
  }));
  return [...unreadable, ...spared].map(({ id, reason }) => ({
    kind: "damaged-snapshot",
    blob: blobName("snapshots", id),
    reason: `Snapshot ${shortId(id)} cannot be read: ${reason}`,
    harmless: accepted.hasSnapshot(id),
    accepted: accepted.hasSnapshot(id) || undefined,
  }));
}

/** A first backup that is under way or was cut short looks the same, until it has written its first listings. */
function blankProblems({ index }: View, { isBlank }: SnapshotList, listing: StoreListing): Problem[] {
  if (!isBlank || index.packs.size === 0) return [];
  const reason = "This repository has packs but no snapshot, and none was forgotten. " +
    "Either its first backup has not finished, or its snapshots are lost.";
  const harmless = listing.hasPending || !index.packs.values().some(({ kind }) => kind === "meta");
  return [{ kind: "no-snapshots", blob: "snapshots/", reason, harmless }];
}

async function copyProblems(repository: View): Promise<Problem[]> {
  return (await findCopyFaults(repository)).filter(({ isExpected }) => !isExpected)
    .map(({ kind, blob, reason }) => ({ kind, blob, reason, harmless: false }));
}

function unneededPacks({ index }: View, { damagedChunks, inUse, culprits }: Resolution): Iterable<BlobInfo> {
  // A pack with no table may be the very one that holds what seems lost.
  const isUnneeded = ({ name, fault }: Pack): boolean =>
    fault === "unknown" ? damagedChunks.size === 0 : !inUse.has(name) && !culprits.has(name);
  return index.packs.values().filter(isUnneeded).map(({ blob }) => blob);
}

/** The keys of other repositories, and the marks of packs that are gone. */
function strayBlobs(
  { index, config }: View,
  listing: StoreListing,
  keys: readonly StoredKey[],
): BlobInfo[] {
  const strays = keys.filter((key) => isStray(key, config.id)).flatMap(({ copies }) => copies);
  return listing.keysAndMarks.filter(({ name }) => {
    const { folder, id } = parseBlobName(name)!;
    return folder === "keys" ? strays.some((copy) => copy.name === name) : !index.packs.has(id as PackName);
  });
}

/** Finds all that is wrong with a repository. Give it one with an empty cache. */
export async function findDamage(repository: View, options: ScanOptions): Promise<FoundDamage> {
  const { store, index, config } = repository;
  const { health } = options;
  startPhase(options, "Reading metadata");
  const first = await listSnapshots(repository, "store");
  await index.refresh();
  for await (const table of tablesOfMissingPacks(repository)) index.cache.add([table], false);
  await health.update();
  const accepted = await readAcceptedLoss(repository);
  const [firstScan, read] = await scanWhileReading(repository, first, accepted, options);

  startPhase(options, "Resolving chunks");
  const found = await scanUntilStill(repository, firstScan, accepted, options);
  found.needed[Symbol.dispose]();
  const unneeded = options.scratch.list<BlobInfo>().addAll(unneededPacks(repository, found));
  const listing = await checkListedBlobs(repository, options.scratch);
  const keys = await readAllKeys(store);
  const problems = [
    ...snapshotProblems(found, accepted),
    ...blankProblems(repository, found, listing),
    ...await packProblems(repository, health, found, listing.tables),
    ...await copyProblems(repository),
    ...listing.problems,
  ];
  const { packs, snapshots } = withoutSpare(repository, found);
  const lackingSpares = packs.length + snapshots.length + listing.lone.size;
  const unreferenced = unneeded.addAll(strayBlobs(repository, listing, keys));
  return {
    ...found,
    problems,
    keys: keys.filter((key) => !isStray(key, config.id)),
    read,
    unreferenced,
    foreign: listing.foreign,
    lone: [...listing.lone],
    lackingSpares,
  };
}

async function findReplacements(
  repository: View,
  { damagedChunks, snapshots }: FoundDamage,
  source: SourceFolder,
  signal: AbortSignal,
): Promise<void> {
  const search = { ...source, wanted: damagedChunks.wantedData(repository.local), snapshots, signal };
  for await (const { id } of findLocalChunks(repository, search)) damagedChunks.markFound(id);
  if (damagedChunks.unfound().some(({ kind }) => kind !== "data")) {
    await source.rebuildListings((id) => damagedChunks.markFound(id));
  }
}

/** Finds the damage and traces it. `source` is searched for the damaged chunks, to tell which files it can repair. */
export async function findAffectedFiles(
  repository: View,
  options: ScanOptions,
  source?: SourceFolder,
): Promise<FoundDamage & { affected: AffectedFiles }> {
  const found = await findDamage(repository, options);
  startPhase(options, "Tracing damage");
  // A search may read the whole source, which a loss that has been given up is not worth at every check.
  if (source && found.damagedChunks.unfound().some(({ damage }) => damage !== "accepted")) {
    await findReplacements(repository, found, source, options.signal);
  }
  return {
    ...found,
    affected: await AffectedFiles.trace(options, { ...found, snapshots: storedSnapshots(found) }),
  };
}
