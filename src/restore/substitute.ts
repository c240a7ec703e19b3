import { DamageError } from "../base/errors.ts";
import { baseName, compareNames, parentPath, type RelativePath } from "../files/names.ts";
import type { Entry } from "../format/entry.ts";
import { machineOf, type Snapshot } from "../format/snapshot.ts";
import { contentIsStored } from "../repository/tree/needed_chunks.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { Job } from "./job.ts";
import type { Placement } from "./placement.ts";
import { ContentPlanner } from "./plan_files.ts";

/** The backup's other snapshots from this machine, the nearest first, and of two as near the older. */
async function neighbours({ repository, options: { snapshot } }: Job): Promise<Snapshot[]> {
  const { snapshots } = await listSnapshots(repository);
  const distance = ({ sequence }: Snapshot): number => Math.abs(sequence - snapshot.sequence);
  return snapshots.filter(({ name, id }) => name === snapshot.name && id !== snapshot.id)
    .filter((other) => machineOf(other) === machineOf(snapshot))
    .sort((a, b) => distance(a) - distance(b));
}

/** What a snapshot has for these files of one folder, which are in the order of their names. */
async function versionsIn(
  { repository: { trees } }: Job,
  { root }: Snapshot,
  folder: RelativePath,
  files: readonly Placement[],
): Promise<Map<Placement, Entry>> {
  const versions = new Map<Placement, Entry>();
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
 * Plans the nearest other version of each file, and gives the files that have one. If that version proves
 * lost too, the file comes back here for the next.
 */
export async function planSubstitutes(job: Job, lost: readonly Placement[]): Promise<Set<Placement>> {
  const planned = new Set<Placement>();
  const planner = new ContentPlanner(job);
  const byName = lost.toSorted((a, b) => compareNames(baseName(a.path), baseName(b.path)));
  for (const snapshot of await neighbours(job)) {
    const left = byName.filter((file) => !planned.has(file));
    for (const [folder, files] of Map.groupBy(left, ({ path }) => parentPath(path))) {
      for (const [file, entry] of await versionsIn(job, snapshot, folder, files)) {
        const tried = [...file.substitute?.lost ?? [], file.entry.content!.id];
        if (entry.content && tried.includes(entry.content.id)) continue;
        // A dry run reads nothing, so it has to go by the index.
        if (job.options.dryRun) {
          if (!await contentIsStored(job.repository, entry)) continue;
          job.report.substituted(file.path, snapshot.id, snapshot.time);
        }
        planned.add(file);
        await planner.plan([{
          ...file,
          entry,
          substitute: { snapshot: snapshot.id, time: snapshot.time, lost: tried },
        }]);
      }
    }
  }
  return planned;
}
