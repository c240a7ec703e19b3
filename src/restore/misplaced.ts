// `--delete` one level too high or too low would wipe the very folder that was backed up. That slip is easy, because
// restic puts a snapshot's full path below the target, and because a backup's root can move.
import { isAbsolute } from "node:path";
import { UsageError } from "../base/errors.ts";
import { printablePath } from "../base/text.ts";
import { unlessFileError } from "../files/file_system.ts";
import { localPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { leadsOut, wayBetween } from "../repository/tree/align_roots.ts";
import type { TreeReader } from "../repository/tree/tree_reader.ts";
import type { Selection } from "./selection.ts";

function exists(path: string): boolean {
  return unlessFileError(() => openFileSystem().find(path)) !== undefined;
}

/** Whether the target has a file of the snapshot's folder at `way`, which the snapshot's top lacks. */
async function holdsPart(
  trees: TreeReader,
  { top }: Selection,
  way: RelativePath,
  target: string,
): Promise<boolean> {
  const part = (await trees.find(top.entry, way))?.entry;
  const atTop = trees.cursor(top.entry);
  for await (const entries of part?.kind === "directory" ? trees.listing(part) : []) {
    for (const { name } of entries) {
      if (exists(localPath(target, name as RelativePath)) && !await atTop.seek(name)) return true;
    }
  }
  return false;
}

/** Fails if the target has files of the backup, and the snapshot would go above or below their place. */
export async function refuseMisplaced(
  trees: TreeReader,
  selection: Selection,
  target: string,
): Promise<void> {
  const { snapshot: { source }, base } = selection;
  if (!isAbsolute(source)) return;
  const origin = localPath(source, base);
  const [up, down] = [wayBetween(target, origin), wayBetween(origin, target)];
  if (up === ROOT) return;
  const [from, into] = [origin, target].map(printablePath);
  const refuse = (advice: string): never => {
    throw new UsageError(
      "cannot-delete",
      `Nothing was changed. This would put the contents of ${from} directly into ${into}, and delete what is ` +
        `there now. ${advice}`,
    );
  };
  if (!leadsOut(up) && exists(origin)) refuse(`To put the files back in their place, restore into ${from}.`);
  if (!leadsOut(down) && await holdsPart(trees, selection, down, target)) {
    refuse(`To restore only that folder, add --subfolder ${printablePath(selection.inSnapshot(down))}.`);
  }
}
