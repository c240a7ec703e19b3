// What can be wrong with a single blob, and how each kind is found: among the small blobs, and among the packs.
import type { DiskSet, Scratch } from "../../base/scratch.ts";
import { mapEach } from "../../base/stages.ts";
import type { PackName } from "../../format/ids.ts";
import { decodeIndex, MAX_INDEX_BYTES } from "../../format/index_blob.ts";
import { tableBlob } from "../../format/pack.ts";
import { isOffline, isSpare, readNotices } from "../../repository/index/chunk_index.ts";
import type { CopyFault } from "../../repository/key_copies.ts";
import {
  blobName,
  type Folder,
  isFirnBlob,
  listFolder,
  originalName,
  parseBlobName,
  twinOf,
} from "../../repository/layout.ts";
import type { View } from "../../repository/repository.ts";
import { readsAtOnce } from "../../repository/sealed_blobs.ts";
import type { BlobInfo } from "../../store/store.ts";
import type { PackHealth } from "./pack_health.ts";
import type { Resolution } from "./scan.ts";

/** Something wrong with one blob. */
export interface Problem {
  kind:
    | "damaged-pack"
    | "missing-pack"
    /** Its table of contents is nowhere to be read, so nobody knows what it holds. */
    | "unknown-pack"
    | "damaged-table"
    | "missing-table"
    | "damaged-index"
    /** Also one that is missing. */
    | "damaged-snapshot"
    | "damaged-spare"
    /** There are packs, but no snapshot and no receipt. */
    | "no-snapshots"
    | CopyFault["kind"]
    | "damaged-notice"
    /** A pending snapshot, a verdict or a record of accepted loss. */
    | "damaged-record";
  blob: string;
  /** A sentence that names the blob. */
  reason: string;
  /** Whether no snapshot is the worse for it, or its loss has been accepted. */
  harmless: boolean;
  /** Set where it is harmless only for the latter reason. */
  accepted?: boolean;
  /** Set for a damaged pack that can still give every chunk, if need be with its parity. */
  healable?: boolean;
}

export function blobIdOf({ blob }: Pick<Problem, "blob">): PackName {
  return blob.slice(blob.lastIndexOf("/") + 1) as PackName;
}

/** The sealed blobs that no other part of a check reads. An unreadable notice stops every archive. */
const KINDS: Partial<Record<Folder, Problem["kind"]>> = {
  toc: "damaged-table",
  index: "damaged-index",
  notices: "damaged-notice",
  pending: "damaged-record",
  verdicts: "damaged-record",
  losses: "damaged-record",
  "backup/snapshots": "damaged-spare",
  "backup/losses": "damaged-spare",
};

/** What a listing of the whole store shows, apart from the packs. */
export interface StoreListing {
  /** The packs that have a `toc/` blob. */
  tables: DiskSet<PackName>;
  keysAndMarks: BlobInfo[];
  /** Those with a name that firn never writes. */
  foreign: BlobInfo[];
  /** The receipts and records of loss that are there only once, as a blob or as a spare. */
  lone: Set<string>;
  hasPending: boolean;
  problems: Problem[];
}

/** Reads those of the blobs that are sealed whole. One that has gone since it was listed is no fault. */
async function checkSmallBlobs(
  repository: View,
  listed: readonly BlobInfo[],
): Promise<Problem[]> {
  const due = listed.flatMap(({ name, size, access }) => {
    const folder = parseBlobName(name)?.folder;
    const kind = folder && KINDS[folder];
    return kind && access === "online" && !repository.index.loader.soundBlobs.has(name)
      ? [{ kind, name, size }]
      : [];
  });
  const found = mapEach(
    due,
    readsAtOnce(repository.store, due),
    async ({ kind, name }): Promise<Problem[]> => {
      const findFault = (): Promise<string | undefined> =>
        repository.blobs.faultOf(name, MAX_INDEX_BYTES, kind === "damaged-index" ? decodeIndex : undefined);
      // Twice, as the first fault may have been the network's.
      const reason = await findFault() && await findFault();
      return reason ? [{ kind, blob: name, reason, harmless: kind !== "damaged-notice" }] : [];
    },
  );
  return (await Array.fromAsync(found)).flat();
}

export async function checkListedBlobs(repository: View, scratch: Scratch): Promise<StoreListing> {
  const listing: StoreListing = {
    tables: scratch.set(),
    keysAndMarks: [],
    foreign: [],
    lone: new Set(),
    hasPending: false,
    problems: [],
  };
  for await (const page of repository.store.list("")) {
    for (const blob of page) {
      const { folder, id } = parseBlobName(blob.name) ?? {};
      if (folder === "toc") listing.tables.add(id as PackName);
      else if (folder === "keys" || folder === "damaged") listing.keysAndMarks.push(blob);
      else if (folder === "pending") listing.hasPending = true;
      else if (!isFirnBlob(blob.name)) listing.foreign.push(blob);
      else if (/^(forgotten|losses)\//.test(originalName(blob.name))) {
        if (!listing.lone.delete(twinOf(blob.name))) listing.lone.add(blob.name);
      }
    }
    listing.problems.push(...await checkSmallBlobs(repository, page));
  }
  return listing;
}

function isGone({ index }: View, name: PackName): boolean {
  const pack = index.packs.get(name);
  return !pack || isSpare(pack);
}

/**
 * A pack and its `toc/` blob are written, and deleted, one after the other. So one without the other counts
 * only if it still stands alone when looked at again, and no prune has announced it.
 */
async function loneHalves(
  repository: View,
  tables: DiskSet<PackName>,
  inUse: DiskSet<PackName>,
): Promise<{ loneTables: PackName[]; lonePacks: PackName[] }> {
  const { store, blobs, index } = repository;
  const loneTables = [...Iterator.from(tables).filter((name) => isGone(repository, name))];
  const lonePacks = [...Iterator.from(inUse).filter((name) => !tables.has(name))];
  if (loneTables.length + lonePacks.length === 0) return { loneTables, lonePacks };
  await index.refresh();
  const noticed = new Set((await readNotices(store, blobs)).flatMap(({ packs }) => packs ?? []));
  const lone = new Set<string>([...loneTables, ...lonePacks]);
  const tablesNow = await listFolder(store, "toc", (id) => lone.has(id));
  await index.refresh();
  return {
    loneTables: loneTables.filter((name) =>
      isGone(repository, name) && !noticed.has(name) && tablesNow.has(name)
    ),
    lonePacks: lonePacks.filter((name) => index.packs.has(name) && !tablesNow.has(name)),
  };
}

/** `tables` are the packs that had a `toc/` blob. */
export async function packProblems(
  repository: View,
  health: PackHealth,
  resolution: Resolution,
  tables: DiskSet<PackName>,
): Promise<Problem[]> {
  const { index } = repository;
  const { damagedChunks, inUse, culprits, isBlind } = resolution;
  const problems: Problem[] = [];
  const hasLoss = damagedChunks.unfound().some(({ damage }) => damage === "lost");
  const weigh = (name: PackName): Pick<Problem, "harmless" | "accepted"> => ({
    harmless: culprits.get(name) ?? !isBlind,
    accepted: culprits.get(name) || undefined,
  });
  for (const pack of index.packs.values()) {
    const blob = pack.blob.name;
    if (health.isSound(pack) && health.hasBadSpare(pack)) {
      const { name } = pack.spare!;
      problems.push({ kind: "damaged-spare", blob: name, reason: `${name} is damaged.`, harmless: true });
    }
    // A spare that has outlived its pack is also what a prune leaves for a moment, and an older one for good.
    if (health.isSound(pack) || isSpare(pack)) continue;
    // What the pack holds has been stored again, and it only waits for prune.
    const isReplaced = health.wasMarked(pack) && !culprits.has(pack.name) && !isBlind;
    if (isReplaced && (pack.kind === "meta" || health.isHealable(pack))) continue;
    if (pack.fault !== "unknown") {
      problems.push({
        kind: "damaged-pack",
        blob,
        reason: health.describe(pack),
        healable: health.isHealable(pack) || undefined,
        ...weigh(pack.name),
      });
    } else if (hasLoss || !isOffline(pack)) {
      // An offline pack with no table is also what a running archive has, between two of its writes.
      const reason = `${blob} has no table of contents that can be read${
        isOffline(pack) ? " outside the Archive tier" : ""
      }.`;
      problems.push({ kind: "unknown-pack", blob, reason, harmless: !hasLoss });
    }
  }
  const absent = [...culprits.keys()].filter((name) => isGone(repository, name));
  const { loneTables, lonePacks } = await loneHalves(repository, tables, inUse);
  for (const name of new Set([...absent, ...loneTables])) {
    const blob = blobName(index.table(name)?.kind ?? "data", name);
    problems.push({ kind: "missing-pack", blob, reason: `${blob} is missing.`, ...weigh(name) });
  }
  for (const blob of lonePacks.map(tableBlob)) {
    problems.push({ kind: "missing-table", blob, reason: `${blob} is missing.`, harmless: true });
  }
  return problems;
}
