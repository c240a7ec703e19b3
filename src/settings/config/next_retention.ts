import { machineOf, type Snapshot } from "../../format/snapshot.ts";
import type { RetentionPolicy } from "../../maintain/forget/policy.ts";
import { type Fate, planRetention } from "../../maintain/forget/retention.ts";
import { filterSnapshots } from "../../repository/select_snapshot.ts";

/** What is known of a snapshot that has not been made. Without `counts`, it is taken to be like the last. */
export interface NextSnapshot extends Pick<Snapshot, "massChange" | "wholeVersions"> {
  name: string;
  /** The machine that would make it. Without it, that of the last snapshot. */
  host?: string;
  tags?: string[];
  counts?: Snapshot["counts"];
}

/**
 * What a backup's policy would do with its snapshots if a run committed one more now. Those that go and hold
 * cloud-only files may yet be spared.
 */
export function fatesAfterNextRun(
  all: readonly Snapshot[],
  { name, host, tags = [], counts, massChange, wholeVersions }: NextSnapshot,
  policy: RetentionPolicy,
  now: number,
): Fate[] {
  const latest = filterSnapshots(all, { name, host }).at(-1);
  if (!latest) return [];
  const time = new Date(now).toISOString();
  const next: Snapshot = {
    ...latest,
    id: "next",
    parent: latest.id,
    sequence: latest.sequence + 1,
    time,
    finished: time,
    tags,
    partial: false,
    massChange,
    wholeVersions: counts ? wholeVersions : latest.wholeVersions,
    counts: counts ?? { ...latest.counts, deleted: 0 },
  };
  return planRetention([...all, next], { name, host: machineOf(latest) }, policy, now).filter((
    { snapshot },
  ) => snapshot !== next);
}
