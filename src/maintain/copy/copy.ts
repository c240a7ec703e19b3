// Copies snapshots from one repository to another. To the destination it is an archive, and to the source a restore,
// so it needs no lock on either side:
//
//   content.ts   plans the file content that the destination lacks, has its price agreed, and brings it
//   rebuild.ts   builds the listings and chunk lists for it, and finds what could not be brought
//   place.ts     fits a snapshot into the destination's history; the usual commit then publishes it
//
// frame_tasks.ts verifies each frame on the way, and output.ts writes the packs. Under other secrets, translation.ts
// knows what content is called, and recut_files.ts cuts large files anew.
import { pauser } from "../../base/concurrency.ts";
import { type Context, startPhase } from "../../base/context.ts";
import { DamageError, FirnError } from "../../base/errors.ts";
import { plural } from "../../base/text.ts";
import { compareSnapshots, originalId, type Snapshot } from "../../format/snapshot.ts";
import { Commit } from "../../repository/commit.ts";
import type { Repository, View } from "../../repository/repository.ts";
import { historiesOf } from "../../repository/select_snapshot.ts";
import { findOriginals, listSnapshots, readReceipt, type SnapshotList } from "../../repository/snapshots.ts";
import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import type { WriteOptions } from "../../repository/write/write_packs.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import {
  acceptAbsent,
  type AcceptedLoss,
  findGivenUp,
  type IsGivenUp,
  readAcceptedLoss,
} from "../accepted_loss.ts";
import { ContentCopy, type ContentCounts } from "./content.ts";
import { CopyWriter } from "./output.ts";
import { DestinationHistory } from "./place.ts";
import { type Rebuilt, TreeRebuilder } from "./rebuild.ts";
import { Translation } from "./translation.ts";

/** Each further round means that a prune has deleted what this copy was building on. */
const MOST_ROUNDS = 5;

export interface TreeCopyOptions extends Pick<WriteOptions, "tier" | "parity" | "onPack"> {
  /** The source's. */
  retrieval: Retrieval;
  from?: string;
  /** As an archive to the destination would be given it. */
  smallFileSize?: number;
  dryRun?: boolean;
  /** Snapshots of the source, each with its copy at the destination. Their content need not be read again. */
  pairs?: Iterable<readonly [Snapshot, Snapshot]>;
  /** In place of the source's. */
  trees?: TreeReader;
  /** Whether a file that lacks this chunk is copied as lost. The destination then accepts that loss. */
  isGivenUp?: IsGivenUp;
}

/** Stores all that the snapshots' trees need, and commits nothing. A dry run returns no trees. */
export async function copyTrees(
  context: Context,
  source: View,
  destination: View,
  snapshots: readonly Snapshot[],
  options: TreeCopyOptions,
): Promise<{ counts: ContentCounts; trees: Map<Snapshot, Rebuilt> }> {
  const { retrieval, from, dryRun, smallFileSize } = options;
  const { workers, signal, progress } = context;
  using scratch = source.local.newScratch();
  for (const { local } of [source, destination]) local.database.shrinkCache();
  await using output = new CopyWriter(source, destination, { ...options, workers, signal });
  const translation = new Translation(source, destination, options.trees ?? source.trees, smallFileSize);
  startPhase(context, "Comparing the repositories");
  const [seen, pause] = [scratch.set(), pauser(signal)];
  for (const [snapshot, copy] of options.pairs ?? []) {
    await translation.learnFrom(snapshot, copy, seen, pause);
  }
  const content = new ContentCopy(context, { view: source, retrieval, from }, translation, output, scratch);
  await content.copy(snapshots, dryRun);
  const trees = new Map<Snapshot, Rebuilt>();
  if (dryRun) return { counts: content.counts, trees };

  startPhase(context, "Copying the lists of files");
  const rebuilder = new TreeRebuilder(translation, scratch, {
    ...{ destination, losses: content.losses, isGivenUp: options.isGivenUp, signal, progress },
    write: (input) => output.write(input),
  });
  for (const snapshot of snapshots) trees.set(snapshot, await rebuilder.rebuild(snapshot.root));
  await output.flush();
  if (options.isGivenUp) await acceptAbsent(destination, rebuilder.absent);
  return { counts: content.counts, trees };
}

/** What became of one snapshot of the source. */
export type SnapshotCopy =
  /** `copy` is its id at the destination. A dry run has none. `lost` counts the files and folders that the source had given up. */
  | { state: "copied"; copy?: string; lost?: number }
  | { state: "present"; copy: string }
  /** At the destination, or at the source while it was being copied. */
  | { state: "forgotten" }
  /** The source has given up all of it, so a copy would only push a sound snapshot out. */
  | { state: "lost" }
  /** Its content is in the Archive tier. */
  | { state: "waiting" }
  | { state: "failed"; path: string; reason: string };

interface CopyOptions extends TreeCopyOptions {
  /** All the snapshots of the source, listed before its view was taken. */
  list: SnapshotList;
  /** Also copies what the destination has forgotten. */
  revives?: boolean;
}

export interface Copied {
  snapshots: Map<Snapshot, SnapshotCopy>;
  counts: ContentCounts;
}

/** For each history that is to be copied, the latest snapshot that both sides have. */
function latestPairs(
  wanted: readonly Snapshot[],
  source: SnapshotList,
  destination: SnapshotList,
): (readonly [Snapshot, Snapshot])[] {
  const copies = new Map(destination.snapshots.map((copy) => [originalId(copy), copy]));
  const names = new Set(wanted.map(({ name }) => name));
  const shared = source.snapshots.filter((one) => names.has(one.name) && copies.has(originalId(one)));
  return historiesOf(shared).map((history) => [history.at(-1)!, copies.get(originalId(history.at(-1)!))!]);
}

/** A copy never deletes, so what was purged at the source stays in the snapshots that were copied before. */
function warnOfUnpurged({ warn, store }: Repository, wanted: readonly Snapshot[], list: SnapshotList): void {
  const copies = new Map(list.snapshots.map((copy) => [originalId(copy), copy]));
  const { length } = wanted.filter((snapshot) =>
    snapshot.purged && (copies.get(originalId(snapshot))?.counts.files ?? 0) > snapshot.counts.files
  );
  if (length === 0) return;
  warn(
    `${store.location} still has purged files, in ${plural(length, "snapshot")}. Run the same purge there.`,
  );
}

async function isWhollyGivenUp(
  { trees }: View,
  accepted: AcceptedLoss,
  isGivenUp: IsGivenUp,
  { root }: Snapshot,
): Promise<boolean> {
  if (!root.content || !accepted.hasChunk(root.content.id)) return false;
  try {
    await trees.cursor(root).peek();
    return false;
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    return isGivenUp(root.content.id, error);
  }
}

/** Copies those of the snapshots that the destination lacks. Damage at the source fails only those that it touches. */
export async function copySnapshots(
  context: Context,
  source: View,
  destination: Repository,
  wanted: readonly Snapshot[],
  options: CopyOptions,
): Promise<Copied> {
  const { retrieval, revives, dryRun } = options;
  const snapshots = new Map<Snapshot, SnapshotCopy>();
  const counts: ContentCounts = { chunks: 0, bytes: 0, localBytes: 0 };
  let list: SnapshotList | undefined;
  const left = (): Snapshot[] => wanted.filter((snapshot) => !snapshots.has(snapshot));

  async function lookAtDestination(): Promise<SnapshotList> {
    list = await listSnapshots(destination, "store", list);
    const found = await findOriginals(destination, list, left().map(originalId));
    for (const snapshot of left()) {
      const there = found.get(originalId(snapshot));
      if (typeof there === "object") snapshots.set(snapshot, { state: "present", copy: there.id });
      else if (there && !revives) snapshots.set(snapshot, { state: "forgotten" });
    }
    return list;
  }

  async function settleFault(
    snapshot: Snapshot,
    { path, reason }: NonNullable<Rebuilt["fault"]>,
  ): Promise<void> {
    if (await readReceipt(source, snapshot.id)) snapshots.set(snapshot, { state: "forgotten" });
    else if (reason) snapshots.set(snapshot, { state: "failed", path: path.join("/") || ".", reason });
    else if (retrieval.pending) snapshots.set(snapshot, { state: "waiting" });
  }

  async function round(view: View, commit: Commit): Promise<void> {
    const checkedAt = view.index.losses;
    const accepted = await readAcceptedLoss(source);
    const isGivenUp = await findGivenUp(source, accepted);
    for (const snapshot of left()) {
      if (await isWhollyGivenUp(source, accepted, isGivenUp, snapshot)) {
        snapshots.set(snapshot, { state: "lost" });
      }
    }
    const done = await copyTrees(context, source, view, left(), {
      ...options,
      isGivenUp,
      pairs: latestPairs(left(), options.list, list!),
    });
    for (const key of ["chunks", "bytes", "localBytes"] as const) counts[key] += done.counts[key];
    if (dryRun) return left().forEach((snapshot) => snapshots.set(snapshot, { state: "copied" }));
    startPhase(context, "Committing");
    // Hours may have passed, in which another copy has brought some of them.
    const history = await DestinationHistory.of(source, options.list, await lookAtDestination());
    for (const snapshot of left().sort(compareSnapshots)) {
      context.signal.throwIfAborted();
      const tree = done.trees.get(snapshot)!;
      if (tree.fault) {
        await settleFault(snapshot, tree.fault);
        continue;
      }
      const copy = await commit.attempt(history.draft(snapshot, tree), checkedAt);
      if (!copy) return;
      history.add(copy);
      snapshots.set(snapshot, { state: "copied", copy: copy.id, lost: tree.lost });
    }
  }

  warnOfUnpurged(destination, wanted, await lookAtDestination());
  const view = await destination.view();
  const commit = new Commit(view);
  try {
    for (let rounds = 0; left().length > 0; rounds++) {
      if (rounds === MOST_ROUNDS) {
        throw new FirnError(
          "commit-failed",
          `Data kept disappearing from ${destination.store.location} during this copy. Run it again.`,
        );
      }
      await round(view, commit);
    }
  } finally {
    await commit.finish();
  }
  return { snapshots: new Map(wanted.map((snapshot) => [snapshot, snapshots.get(snapshot)!])), counts };
}
