// Forget deletes snapshots, and leaves their data for prune.
//
//   policy.ts       the rules that a user can give, and which of them make no sense
//   retention.ts    which snapshots a policy keeps, and why
//   only_copies.ts  keeps the last snapshot that holds a cloud-only file
import { FirnError } from "../../base/errors.ts";
import { shortId } from "../../format/ids.ts";
import { encodeTombstone, type Snapshot } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import { selectSnapshot, type SnapshotFilter } from "../../repository/select_snapshot.ts";
import {
  createSnapshot,
  deleteSnapshots,
  listSnapshots,
  type SnapshotList,
  storedSnapshots,
} from "../../repository/snapshots.ts";
import { dropForgotten } from "../../repository/tidy_cache.ts";
import { readAcceptedLoss } from "../accepted_loss.ts";
import { withRoom } from "../room.ts";
import { findOnlyCopies } from "./only_copies.ts";
import type { RetentionPolicy } from "./policy.ts";
import { type Fate, planRetention } from "./retention.ts";

type ForgetOptions =
  & ({ policy: RetentionPolicy } | { snapshots: readonly string[] })
  & {
    filter: SnapshotFilter;
    /** Lets go of the last copy of a cloud-only file, and of a named snapshot that cannot be read. */
    force?: boolean;
    dryRun?: boolean;
    now?: number;
  };

export interface Forgotten {
  fates: Fate[];
  /** A policy leaves these alone; by their ids they can be forgotten. */
  unreadable: (SnapshotList["unreadable"][number] & { keep: boolean })[];
}

function goingOf(fates: readonly Fate[]): Set<Snapshot> {
  return new Set(fates.filter(({ keep }) => !keep).map(({ snapshot }) => snapshot));
}

export function forgottenIds({ fates, unreadable }: Forgotten): string[] {
  return [...goingOf(fates), ...unreadable.filter(({ keep }) => !keep)].map(({ id }) => id);
}

async function planByPolicy(
  repository: Repository,
  list: SnapshotList,
  policy: RetentionPolicy,
  { filter, force, now = Date.now() }: ForgetOptions,
): Promise<Forgotten> {
  // One that only a spare stands for may have lost its data, so it must not push out a sound one.
  const sound = list.snapshots.filter(({ id }) => list.sound.has(id));
  const fates = planRetention(sound, filter, policy, now);
  const needed = force ? undefined : await findOnlyCopies(repository, sound, goingOf(fates));
  return {
    fates: fates.map((fate) => {
      const reason = needed?.get(fate.snapshot);
      return reason ? { ...fate, keep: true, reasons: [reason] } : fate;
    }),
    unreadable: [...list.unreadable, ...list.fromSpare].map((snapshot) => ({ ...snapshot, keep: true })),
  };
}

function needsForce(id: string, why: string): FirnError {
  return new FirnError(
    "needs-force",
    `Nothing was forgotten. Snapshot ${shortId(id)}: ${why}. --force forgets it.`,
  );
}

async function planByName(
  repository: Repository,
  list: SnapshotList,
  wanted: readonly string[],
  { filter, force }: ForgetOptions,
): Promise<Forgotten> {
  const going = new Set<Snapshot>();
  const broken = new Set<SnapshotList["unreadable"][number]>();
  for (const text of wanted) {
    const prefix = text.trim().toLowerCase();
    const isNamed = ({ id }: { id: string }): boolean =>
      prefix.length >= shortId(id).length && id.startsWith(prefix);
    const unreadable = list.unreadable.find(isNamed);
    if (unreadable) broken.add(unreadable);
    // The id of a hidden snapshot also finds its replacement. Only the hidden one is meant.
    else going.add(list.replaced.find(isNamed) ?? selectSnapshot(list, filter, text, "within"));
  }
  if (!force && broken.size > 0) {
    const accepted = await readAcceptedLoss(repository);
    const unknown = broken.values().find(({ id }) => !accepted.hasSnapshot(id));
    if (unknown) {
      throw needsForce(
        unknown.id,
        "it cannot be read, so what it holds is unknown (try `firn repair` first)",
      );
    }
  }
  if (!force) {
    const [needed] = await findOnlyCopies(repository, [...new Set([...list.snapshots, ...going])], going);
    if (needed) throw needsForce(needed[0].id, needed[1]);
  }
  return {
    fates: storedSnapshots(list).filter((snapshot) => going.has(snapshot))
      .map((snapshot) => ({ snapshot, keep: false, reasons: ["named"] })),
    unreadable: [...broken].map((snapshot) => ({ ...snapshot, keep: false })),
  };
}

/** Deletes snapshots, and nothing that they hold: that is for prune. Tombstones are never among them. */
export async function forgetSnapshots(repository: Repository, options: ForgetOptions): Promise<Forgotten> {
  const list = await listSnapshots(repository, "store");
  const result = "policy" in options
    ? await planByPolicy(repository, list, options.policy, options)
    : await planByName(repository, list, options.snapshots, options);
  if (options.dryRun) return result;
  const going = forgottenIds(result);
  if (going.length === 0) return result;
  const gone = new Set(going);
  const kept = list.snapshots.findLast(({ id, partial }) => !partial && !gone.has(id) && list.spares.has(id));
  // What a snapshot hides goes before it, or it would come back.
  const hidden = new Set(list.snapshots.flatMap(({ id, replaces = [] }) => gone.has(id) ? replaces : []));
  const first = list.replaced.map(({ id }) => id).filter((id) => hidden.has(id) && !gone.has(id));
  for (const ids of [first, going].filter((ids) => ids.length > 0)) {
    await deleteSnapshots(repository, ids, kept?.id, (write) => withRoom(repository, write));
  }
  // A blob that cannot be read may have been a tombstone, which fences a run that is only asleep.
  for (const { id, keep } of result.unreadable) {
    if (!keep) await createSnapshot(repository, id, encodeTombstone());
  }
  await dropForgotten(repository, list, gone);
  return result;
}
