import { type PackName, shortId } from "../../format/ids.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { findCopyFaults } from "../../repository/key_copies.ts";
import { isStray, readAllKeys, type StoredKey } from "../../repository/keys.ts";
import { blobName, parseBlobName } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import { listSnapshots, type SnapshotList } from "../../repository/snapshots.ts";
import { withoutSpare } from "../../repository/spares.ts";
import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import type { BlobInfo } from "../../store/store.ts";
import { type AcceptedLoss, readAcceptedLoss } from "../accepted_loss.ts";
import { tablesOfMissingPacks } from "../missing_packs.ts";
import { checkListedBlobs, type StoreListing } from "./listed_blobs.ts";
import { lookUntilStill, lookWhileReading } from "./looks.ts";
import type { PackHealth } from "./pack_health.ts";
import { packProblems } from "./pack_problems.ts";
import type { Problem } from "./problems.ts";
import type { DataRead, DataReading } from "./read_data.ts";
import type { Resolution } from "./resolve_snapshots.ts";

/** Updated as the run goes. */
export interface MaintenanceProgress {
  phase: string;
  /** What `health.verifier.bytes` will be at the end of this phase. */
  totalBytes?: number;
}

export interface SurveyOptions {
  health: PackHealth;
  trees: TreeReader;
  reading?: DataReading;
  signal?: AbortSignal;
  progress?: MaintenanceProgress;
}

export interface Survey extends Resolution, SnapshotList {
  problems: Problem[];
  keys: StoredKey[];
  read?: DataRead;
  /** firn's own blobs that nothing needs. */
  unreferenced: BlobInfo[];
  /** Those with a name that firn never writes. */
  foreign: BlobInfo[];
  /** See `StoreListing`. */
  lone: string[];
  /** How many sound blobs have no spare. */
  lackingSpares: number;
}

function snapshotProblems({ unreadable, fromSpare }: SnapshotList, accepted: AcceptedLoss): Problem[] {
  const spared = fromSpare.map(({ id, reason }) => ({ id, reason: `${reason} Its spare copy is sound.` }));
  return [...unreadable, ...spared].map(({ id, reason }) => ({
    kind: "damaged-snapshot",
    blob: blobName("snapshots", id),
    reason: `Snapshot ${shortId(id)} cannot be read: ${reason}`,
    harmless: accepted.hasSnapshot(id),
    accepted: accepted.hasSnapshot(id) || undefined,
  }));
}

/** A first backup that is under way or was cut short looks the same, until it has written its first listings. */
function blankProblems({ index }: Repository, { isBlank }: SnapshotList, listing: StoreListing): Problem[] {
  if (!isBlank || index.packs.size === 0) return [];
  const reason = "This repository has packs but no snapshot, and none was forgotten. " +
    "Either its first backup has not finished, or its snapshots are lost.";
  const harmless = listing.hasPending || !index.packs.values().some(({ kind }) => kind === "meta");
  return [{ kind: "no-snapshots", blob: "snapshots/", reason, harmless }];
}

async function copyProblems(repository: Repository): Promise<Problem[]> {
  return (await findCopyFaults(repository)).filter(({ isExpected }) => !isExpected)
    .map(({ kind, blob, reason }) => ({ kind, blob, reason, harmless: false }));
}

function unneededPacks({ index }: Repository, { harmed, inUse, culprits }: Resolution): BlobInfo[] {
  // A pack with no table may be the very one that holds what seems lost.
  const isUnneeded = ({ name, fault }: Pack): boolean =>
    fault === "unknown" ? harmed.size === 0 : !inUse.has(name) && !culprits.has(name);
  return Array.from(index.packs.values().filter(isUnneeded), ({ blob }) => blob);
}

/** The keys of other repositories, and the marks of packs that are gone. */
function strayBlobs(
  { index, config }: Repository,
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
export async function survey(repository: Repository, options: SurveyOptions): Promise<Survey> {
  const { store, index, config } = repository;
  const { health, progress = { phase: "" } } = options;
  progress.phase = "Reading metadata";
  const first = await listSnapshots(repository, "store");
  await index.refresh();
  for await (const table of tablesOfMissingPacks(repository)) index.cache.add([table], false);
  await health.update();
  const accepted = await readAcceptedLoss(repository);
  const [firstLook, read] = await lookWhileReading(repository, first, accepted, options);

  Object.assign(progress, { phase: "Resolving chunks", totalBytes: undefined });
  const found = await lookUntilStill(repository, firstLook, accepted, options);
  found.needed.close();
  const unneeded = unneededPacks(repository, found);
  const listing = await checkListedBlobs(repository);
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
  const unreferenced = unneeded.concat(strayBlobs(repository, listing, keys));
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
