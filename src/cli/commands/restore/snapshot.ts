// Which snapshot a restore takes.
import { FirnError } from "../../../errors.ts";
import { shortId } from "../../../format/ids.ts";
import type { Snapshot } from "../../../format/snapshot.ts";
import type { Repository } from "../../../repository/repository.ts";
import { MARKER_NAME, pinningRestore } from "../../../restore/marker.ts";
import { chosenSnapshot } from "../../access/snapshot_choice.ts";
import type { SelectionFlags } from "../../options.ts";
import type { Session } from "../../session.ts";

export interface Choice {
  snapshot: Snapshot;
  /** Stands for the flags that chose it. */
  chosenBy?: string;
}

export function selector({ snapshot, tag }: SelectionFlags): string | undefined {
  return snapshot === undefined && tag === undefined ? undefined : JSON.stringify([snapshot, tag]);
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
  if (!unfinished) return { snapshot: await chosenSnapshot(repository, flags), chosenBy: asked.chosenBy };
  const { snapshot: pinned, chosenBy } = unfinished;
  try {
    const snapshot = await chosenSnapshot(repository, { snapshot: pinned });
    output.note(`Carrying on with the unfinished restore of snapshot ${shortId(pinned)}.`);
    return { snapshot, chosenBy };
  } catch (error) {
    if (!(error instanceof FirnError) || error.code !== "no-snapshot") throw error;
    throw new FirnError(
      "no-snapshot",
      `The unfinished restore into ${target} is of snapshot ${shortId(pinned)}, which has been forgotten. ` +
        `Give another's id with --snapshot, or delete ${MARKER_NAME} there.`,
    );
  }
}
