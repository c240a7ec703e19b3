// A listed symlink stands for its target. If the link goes missing, the last snapshot says where it led, so that
// the target stays in the backup.
import { dirname, resolve } from "node:path";
import { DamageError } from "../base/errors.ts";
import { ListedPaths } from "../files/listed_paths.ts";
import { localPath, ROOT } from "../files/names.ts";
import { realPath } from "../files/real_path.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { leadsOut, wayBetween } from "../repository/tree/align_roots.ts";
import type { TreeReader } from "../repository/tree/tree_reader.ts";

interface Listed {
  folder: string;
  paths?: ListedPaths;
  /** The places of the listed paths that are not there. */
  missing: readonly string[];
}

/** Returns the paths that `last` took for these links. */
async function formerTargets(
  trees: TreeReader,
  last: Snapshot,
  links: readonly string[],
): Promise<string[]> {
  const targets: string[] = [];
  for (const link of links.filter((link) => !leadsOut(wayBetween(last.source, link)))) {
    const found = await trees.find(last.root, wayBetween(last.source, link)).catch((error) => {
      // The archive meets the same damage, and reports it.
      if (!(error instanceof DamageError)) throw error;
    });
    if (found?.entry.target === undefined) continue;
    const target = realPath(resolve(dirname(link), found.entry.target));
    if (last.rules?.paths?.includes(wayBetween(last.source, target))) targets.push(target);
  }
  return targets;
}

/** Returns the source with those targets, if there are any. The root stays as high as it was, unless it `isFixed`. */
export async function withLostLinks(
  trees: TreeReader,
  last: Snapshot,
  { folder, paths, missing }: Listed,
  isFixed: boolean,
): Promise<Pick<Listed, "folder" | "paths"> | undefined> {
  const root = isFixed || leadsOut(wayBetween(last.source, folder)) ? folder : last.source;
  const added = (await formerTargets(trees, last, missing))
    .map((target) => wayBetween(root, target)).filter((way) => !leadsOut(way));
  if (added.length === 0) return undefined;
  const listed = new ListedPaths(added);
  for (const path of paths?.values() ?? [ROOT]) listed.add(wayBetween(root, localPath(folder, path)));
  return { folder: root, paths: listed };
}
