// Which snapshot a restore takes.
import { FirnError, UsageError } from "../../../base/errors.ts";
import { openFileSystem } from "../../../files/open_file_system.ts";
import { shortId } from "../../../format/ids.ts";
import type { Snapshot } from "../../../format/snapshot.ts";
import { MARKER_NAME, pinningRestore } from "../../../local/restore_marker.ts";
import type { Repository } from "../../../repository/repository.ts";
import { listSnapshots } from "../../../repository/snapshots.ts";
import { resolveTarget } from "../../../restore/target.ts";
import { chosenSnapshot } from "../../access/snapshot_choice.ts";
import type { SelectionFlags } from "../../options.ts";
import type { Session } from "../../command.ts";

export interface Choice {
  snapshot: Snapshot;
  /** Stands for the flags that chose it. */
  chosenBy?: string;
  /** The target's full path when the restore began. It tells this restore's rehydrated copies from another's. */
  folder?: string;
}

export function selector({ snapshot, tag, host }: SelectionFlags): string | undefined {
  if (host !== undefined) return JSON.stringify([snapshot, tag, host]);
  return snapshot === undefined && tag === undefined ? undefined : JSON.stringify([snapshot, tag]);
}

async function namesSnapshot(repository: Repository, text: string): Promise<boolean> {
  // An id as firn prints it counts even if it is mistyped or forgotten. Digits alone may be a date.
  if (/^latest(~\d+)?$|^(?!\d+$)([0-9a-f]{8}|[0-9a-f]{32})$/.test(text)) return true;
  if (!/^[0-9a-f]{4,32}$/.test(text)) return false;
  const { snapshots, unreadable } = await listSnapshots(repository);
  return [...snapshots, ...unreadable].some(({ id }) => id.startsWith(text));
}

/** Other backup tools take the snapshot where firn takes the folder. */
export async function refuseSnapshotAsFolder(
  repository: Repository,
  flags: SelectionFlags,
  typed: string,
): Promise<void> {
  if (flags.snapshot !== undefined || !await namesSnapshot(repository, typed.toLowerCase())) return;
  // A folder that is called `latest` may be meant. With an id, it would be filled from another snapshot.
  if (typed === "latest" && openFileSystem().find(typed)) return;
  throw new UsageError(
    "bad-target",
    `"${typed}" looks like a snapshot, but restore takes the folder to restore into. ` +
      `Run \`firn restore FOLDER --snapshot ${typed}\`. If you do mean a folder, write ./${typed}.`,
  );
}

/** A rerun keeps to the snapshot that it began with, though "latest" may have moved on. */
export async function snapshotFor(
  { output }: Session,
  repository: Repository,
  flags: SelectionFlags & { path?: string[] },
  target: string,
): Promise<Choice> {
  const asked = { name: flags.name, chosenBy: selector(flags), isWhole: !flags.path };
  const unfinished = pinningRestore(target, repository.config.id, asked);
  if (!unfinished) {
    return {
      snapshot: await chosenSnapshot(repository, flags),
      chosenBy: asked.chosenBy,
      folder: resolveTarget(target),
    };
  }
  const { snapshot: pinned, chosenBy, folder } = unfinished;
  try {
    const snapshot = await chosenSnapshot(repository, { snapshot: pinned });
    output.note(`Carrying on with the unfinished restore of snapshot ${shortId(pinned)}.`);
    return { snapshot, chosenBy, folder };
  } catch (error) {
    if (!(error instanceof FirnError) || error.code !== "no-snapshot") throw error;
    throw new FirnError(
      "no-snapshot",
      `The unfinished restore into ${target} is of snapshot ${shortId(pinned)}, which has been forgotten. ` +
        `Give another's id with --snapshot, or delete ${MARKER_NAME} there.`,
    );
  }
}
