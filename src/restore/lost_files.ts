// What a restore does about chunks that it could not read: other copies first, then other versions of the file.
import { DamageError } from "../base/errors.ts";
import { baseName, compareNames, parentPath, type RelativePath } from "../files/names.ts";
import type { Entry } from "../format/entry.ts";
import { machineOf, type Snapshot } from "../format/snapshot.ts";
import type { View } from "../repository/repository.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import { contentIsStored } from "../repository/tree/needed_chunks.ts";
import type { TreeReader } from "../repository/tree/tree_reader.ts";
import type { Owners } from "./owners.ts";
import type { RestorePlan } from "./plan.ts";
import type { PlannedFile } from "./planned_file.ts";
import { closedTo } from "./privacy.ts";
import type { RestoreReport } from "./report.ts";
import type { Selection } from "./selection.ts";

interface LossPolicy {
  selection: Selection;
  owners: Owners;
  substitute?: boolean;
  dryRun?: boolean;
}

/** Plans other copies or substitutes for what failed, and fails the rest. Returns whether it planned anything. */
export async function replanFailed(
  plan: RestorePlan,
  view: View,
  policy: LossPolicy,
  report: RestoreReport,
): Promise<boolean> {
  const foundCopies = await plan.fetches.retryFailed();
  let foundVersions = false;
  for (const lost of plan.takeLost()) {
    const substituted = policy.substitute
      ? await planSubstitutes(plan, view, policy, report, lost.map(({ file }) => file))
      : new Set();
    foundVersions ||= substituted.size > 0;
    for (const { file, reason } of lost.filter(({ file }) => !substituted.has(file))) {
      report.counts.lost++;
      plan.failed(file, file.entry.lost ? "The snapshot marks its content as lost" : reason);
    }
  }
  // No pack may hold a substitute either.
  if (foundVersions) await replanFailed(plan, view, policy, report);
  return foundCopies || foundVersions;
}

/** Returns the backup's other snapshots from this machine, the nearest first, and of two as near the older. */
async function neighbours(view: View, snapshot: Snapshot): Promise<Snapshot[]> {
  const { snapshots } = await listSnapshots(view);
  const distance = ({ sequence }: Snapshot): number => Math.abs(sequence - snapshot.sequence);
  return snapshots.filter(({ name, id }) => name === snapshot.name && id !== snapshot.id)
    .filter((other) => machineOf(other) === machineOf(snapshot))
    .sort((a, b) => distance(a) - distance(b));
}

/** Returns what a snapshot has for these files of one folder, which are in the order of their names. */
async function versionsIn(
  trees: TreeReader,
  { root }: Snapshot,
  folder: RelativePath,
  files: readonly PlannedFile[],
): Promise<Map<PlannedFile, Entry>> {
  const versions = new Map<PlannedFile, Entry>();
  try {
    const visit = await trees.find(root, folder);
    if (visit?.entry.kind !== "directory") return versions;
    const cursor = trees.cursor(visit.entry);
    for (const file of files) {
      const entry = await cursor.seek(baseName(file.path));
      if (entry?.kind === "file") versions.set(file, entry);
    }
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
  }
  return versions;
}

/**
 * Plans the nearest other version of each file, and returns the files that have one. If that version proves
 * lost too, the file comes back here for the next.
 */
async function planSubstitutes(
  plan: RestorePlan,
  view: View,
  policy: LossPolicy,
  report: RestoreReport,
  lost: readonly PlannedFile[],
): Promise<Set<PlannedFile>> {
  const planned = new Set<PlannedFile>();
  const byName = lost.toSorted((a, b) => compareNames(baseName(a.path), baseName(b.path)));
  for (const snapshot of await neighbours(view, policy.selection.snapshot)) {
    const left = byName.filter((file) => !planned.has(file));
    for (
      const [folder, files] of Map.groupBy(left, ({ path }) => policy.selection.inSnapshot(parentPath(path)))
    ) {
      for (const [file, entry] of await versionsIn(view.trees, snapshot, folder, files)) {
        const tried = [...file.substitute?.lost ?? [], file.entry.content!.id];
        if (entry.content && tried.includes(entry.content.id)) continue;
        // A dry run reads nothing, so it has to go by the index.
        if (policy.dryRun) {
          if (!await contentIsStored(view, entry)) continue;
          report.substituted(file.path, snapshot.id, snapshot.time);
        }
        planned.add(file);
        await plan.addContent([{
          ...file,
          entry: closedTo(file.audience ?? "everyone", policy.owners.apply(entry)),
          substitute: { snapshot: snapshot.id, time: snapshot.time, lost: tried },
        }]);
      }
    }
  }
  return planned;
}
