// Refusals that keep a missing or half-there source from becoming the latest snapshot.
import { FirnError, SkippedError, UsageError } from "../base/errors.ts";
import { formatCount } from "../base/text.ts";
import { type FileSystem, isFileError, unlessFileError } from "../files/file_system.ts";
import { foldersUpFrom, localPath, type RelativePath } from "../files/names.ts";
import { pointerPath } from "../format/pointer.ts";
import { MARKER_NAME } from "../local/restore_marker.ts";
import { rootVisit } from "../repository/tree/tree_reader.ts";
import type { Pass } from "./pass.ts";
import { sourceWasUnmounted } from "./walk/mounts.ts";

export const FORCE_ADVICE = "If that is right, pass --force.";

function exists(files: FileSystem, path: string): boolean {
  return unlessFileError(() => files.find(path)) !== undefined;
}

/** The folder's real path. */
export function findSource(files: FileSystem, given: string): string {
  try {
    const path = files.realPath(given);
    if (files.stat(path).kind === "directory") return path;
  } catch (error) {
    if (!isFileError(error)) throw error;
    throw new SkippedError(
      "source-missing",
      `Cannot archive ${given}: ${error.reason}. Check the path, and that its disk is mounted.`,
    );
  }
  throw new UsageError(
    "bad-source",
    `Cannot archive ${given}: it is not a folder. Give the folder that holds it.`,
  );
}

/** The guards that need no repository. */
export function checkSource(files: FileSystem, root: string, sentinels: readonly RelativePath[]): void {
  const missing = sentinels.find((sentinel) => !exists(files, localPath(root, sentinel)));
  if (missing !== undefined) {
    throw new SkippedError(
      "sentinel-missing",
      `The sentinel ${missing} is not in ${root}, so its disk may not be mounted. To archive it anyway, pass --force.`,
    );
  }
  for (const folder of foldersUpFrom(root)) {
    const marker = localPath(folder, MARKER_NAME as RelativePath);
    if (!exists(files, marker)) continue;
    throw new SkippedError(
      "unfinished-restore",
      `A restore into ${folder} has not finished, so the tree may be half there. Finish the restore, or delete ` +
        `${marker}, or pass --force.`,
    );
  }
}

/** A disk that is unmounted mid-run makes its files vanish, which must not pass for their deletion. */
function checkStillMounted(pass: Pass): void {
  for (const [path, volume] of pass.mounts) {
    const location = pass.locate(path);
    if (volume === undefined || unlessFileError(() => pass.files.stat(location))?.volume === volume) continue;
    throw new FirnError(
      "source-vanished",
      `${location} was unmounted or removed during the run, so no snapshot was made. Run the archive again.`,
    );
  }
}

/** Tells an emptied source that holds only the likes of `lost+found` from one that the rules have emptied. */
async function hasLostItsFiles(pass: Pass): Promise<boolean> {
  const { files, repository: { trees }, run: { earlier: [last] } } = pass;
  if (!last) return false;
  for await (const visits of trees.walk(rootVisit(last.root), { onDamage() {} })) {
    const earlier = visits.filter(({ entry }) => entry.kind !== "directory");
    if (earlier.length === 0) continue;
    const paths = earlier.map(({ path }) => pass.locate(path));
    return !paths.some((path) => exists(files, path) || exists(files, pointerPath(path)));
  }
  return false;
}

/** Programs go on writing to a mount point whose disk has gone. What they leave there is not the source. */
async function checkNotStrayFiles(pass: Pass, root: string): Promise<void> {
  const { counts, options, run: { parent } } = pass;
  if (options.force || !parent || !sourceWasUnmounted(pass)) return;
  if (counts.files * 2 > parent.counts.files && !await hasLostItsFiles(pass)) return;
  throw new SkippedError(
    "source-unmounted",
    `The disk that held ${root} is not mounted, and the files of the last snapshot are missing. ` +
      `Mount it. If the files are gone for good, pass --force.`,
  );
}

/** The guards that need the whole walk. */
export async function checkWalkedTree(pass: Pass): Promise<void> {
  const { counts, options: { source, force }, run: { parent, earlier: [last] } } = pass;
  if (pass.sawVanishing) checkStillMounted(pass);
  if (source.kind === "command") {
    if (force || counts.bytes > 0 || !parent?.counts.bytes) return;
    throw new SkippedError(
      "empty-source",
      `The command printed nothing, though it did last time. ${FORCE_ADVICE}`,
    );
  }
  if (counts.files > 0) return await checkNotStrayFiles(pass, source.path);
  if (pass.excludedByRules > 0 && !await hasLostItsFiles(pass)) {
    throw new FirnError(
      "nothing-selected",
      `The rules leave no file of ${source.path}. --dry-run -v shows which rule drops each path.`,
    );
  }
  if (force || !last?.counts.files) return;
  throw new SkippedError(
    "empty-source",
    `${source.path} has no files, and its last snapshot had ${formatCount(last.counts.files)}. ` +
      `Its disk may not be mounted. ${FORCE_ADVICE}`,
  );
}
