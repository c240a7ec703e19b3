// The marker of an unfinished restore. An archive refuses a folder that has one, and a rerun carries on from it.
import { DamageError, FirnError } from "../base/errors.ts";
import { readWholeFile } from "../files/file_operations.ts";
import { ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import {
  decodeMarker,
  type Marker,
  MAX_MARKER_BYTES,
  type UnfinishedRestore,
} from "../format/restore_marker.ts";

/** The file that a running, interrupted or waiting restore keeps in its target. */
export const MARKER_NAME = ".firn-restore";

export function readMarker(target: string): Marker | undefined {
  const files = openFileSystem();
  const path = `${target}/${MARKER_NAME}`;
  const stat = files.find(path);
  // An empty one is from a restore that was killed before it had written anything.
  if (!stat || (stat.kind === "file" && stat.size === 0)) return undefined;
  if (stat.kind === "file" && stat.size <= MAX_MARKER_BYTES) {
    try {
      return decodeMarker(readWholeFile(files, path, MAX_MARKER_BYTES), path);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
  }
  throw new FirnError(
    "bad-marker",
    `${path} is not a marker that firn wrote, and a restore needs that name. Move it away, and try again.`,
  );
}

/**
 * The unfinished restore whose snapshot this command keeps to: one that chose it in the same way or, for a
 * command that names no snapshot and no path, one of a whole snapshot.
 */
export function pinningRestore(
  target: string,
  repository: string,
  { name, chosenBy, isWhole }: { name?: string; chosenBy?: string; isWhole: boolean },
): UnfinishedRestore | undefined {
  return readMarker(target)?.restores.findLast((restore) =>
    restore.repository === repository && restore.name === (name ?? restore.name) &&
    (restore.chosenBy === chosenBy ||
      (chosenBy === undefined && isWhole && restore.paths.includes(ROOT) && !restore.narrowedBy))
  );
}
