import { release } from "../../base/buffers.ts";
import { mapEach } from "../../base/stages.ts";
import type { PackName } from "../../format/ids.ts";
import { decodeIndex, MAX_INDEX_BYTES } from "../../format/index_blob.ts";
import { type Folder, isFirnBlob, originalName, parseBlobName, twinOf } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import { isDamage, readsAtOnce } from "../../repository/sealed_blobs.ts";
import type { BlobInfo } from "../../store/store.ts";
import type { Problem } from "./problems.ts";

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
  tables: Set<PackName>;
  keysAndMarks: BlobInfo[];
  /** Those with a name that firn never writes. */
  foreign: BlobInfo[];
  /** The receipts and records of loss that are there only once, as a blob or as a spare. */
  lone: Set<string>;
  hasPending: boolean;
  problems: Problem[];
}

async function faultOf({ blobs }: Repository, name: string): Promise<string | undefined> {
  try {
    const bytes = await blobs.read(name, MAX_INDEX_BYTES);
    if (bytes && name.startsWith("index/")) decodeIndex(bytes);
    if (bytes) release(bytes);
    return undefined;
  } catch (error) {
    if (isDamage(error)) return error.message.replace(originalName(name), name);
    throw error;
  }
}

/** Reads those of the blobs that are sealed whole. One that has gone since it was listed is no fault. */
async function checkSmallBlobs(
  repository: Repository,
  listed: readonly BlobInfo[],
): Promise<Problem[]> {
  const due = listed.flatMap(({ name, size, tier }) => {
    const folder = parseBlobName(name)?.folder;
    const kind = folder && KINDS[folder];
    return kind && tier !== "archive" && !repository.index.loader.soundBlobs.has(name)
      ? [{ kind, name, size }]
      : [];
  });
  const found = mapEach(
    due,
    readsAtOnce(repository.store, due),
    async ({ kind, name }): Promise<Problem[]> => {
      // Twice, as the first fault may have been the network's.
      const reason = await faultOf(repository, name) && await faultOf(repository, name);
      return reason ? [{ kind, blob: name, reason, harmless: kind !== "damaged-notice" }] : [];
    },
  );
  return (await Array.fromAsync(found)).flat();
}

export async function checkListedBlobs(repository: Repository): Promise<StoreListing> {
  const listing: StoreListing = {
    tables: new Set(),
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
