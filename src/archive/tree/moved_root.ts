// Where a backup's root has moved (see repository/tree/align_roots.ts), an archive sees the earlier snapshots as if
// they had the new one. So unreadable files are kept, and changes are counted, as in any other run.
import { resolve } from "node:path";
import { DamageError } from "../../base/errors.ts";
import { baseName, parentPath, type RelativePath, ROOT } from "../../files/names.ts";
import { formatScopeLine } from "../../files/scope.ts";
import type { RecordedRules } from "../../format/backup_rules.ts";
import type { Entry } from "../../format/entry.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { haveNestedRoots, leadsOut, rootAbove, wayBetween } from "../../repository/tree/align_roots.ts";
import { type Difference, diffTrees } from "../../repository/tree/tree_diff.ts";
import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import { Hashcache } from "../hashcache/hashcache.ts";
import type { BackupHistory, BackupIdentity } from "../history.ts";
import type { SourceInfo } from "../source.ts";

function sharesGround({ kind, path, rules }: SourceInfo, last: Snapshot): boolean {
  return kind === "folder" && haveNestedRoots({ source: path, command: false, rules }, last);
}

/** Whether the source still takes all of some path that the snapshot took. Then it is the same backup. */
export function keepsAPath(source: SourceInfo, last: Snapshot): boolean {
  if (!sharesGround(source, last)) return false;
  // A list that was too long to record cannot be compared.
  if (last.rules?.omitted?.includes("paths")) return true;
  return (last.rules?.paths ?? [ROOT]).some((path) => {
    const way = wayBetween(source.path, resolve(last.source, path));
    return !leadsOut(way) && (source.paths?.covers(way) ?? true);
  });
}

/**
 * Returns a rule whose path starts at the root, and that has stayed as it was though the root has moved. It would
 * now leave out other files. A rule that is written in full follows the root by itself.
 */
export function ruleLeftBehind(source: SourceInfo, last: Snapshot): string | undefined {
  if (source.path === last.source || !keepsAPath(source, last)) return undefined;
  const placesOf = ({ exclude = [], scope = [] }: Partial<RecordedRules> = {}): Set<string> =>
    new Set([
      ...exclude.map(({ pattern }) => pattern).filter((pattern) => /^(?!!?\*\*\/).*\/./s.test(pattern)),
      ...scope.filter(({ path }) => path !== ROOT).map(({ path, include }) =>
        formatScopeLine(path as RelativePath, include)
      ),
    ]);
  return placesOf(source.rules).intersection(placesOf(last.rules)).values().next().value;
}

async function folderAt(trees: TreeReader, root: Entry, path: RelativePath): Promise<Entry> {
  const found = await trees.find(root, path).catch((error) => {
    // The comparison of the two trees meets the same damage, and reports it.
    if (!(error instanceof DamageError)) throw error;
  });
  return found?.entry.kind === "directory"
    ? { ...found.entry, name: root.name, unreadableSince: found.unreadableSince }
    : { ...root, size: 0, content: undefined };
}

/** The mount points as a snapshot of `root` would name them. Of those that hold the root, the nearest is first. */
function mountsFrom(root: string, { source, mounts }: Snapshot): string[] {
  return mounts.map((mount) => wayBetween(root, resolve(source, mount)) || ".")
    .filter((way) => !leadsOut(way) || baseName(way) === "..")
    .sort((a, b) => a.length - b.length);
}

async function seenFrom(trees: TreeReader, root: string, snapshot: Snapshot): Promise<Snapshot> {
  const way = wayBetween(root, snapshot.source);
  return {
    ...snapshot,
    root: leadsOut(way)
      ? await folderAt(trees, snapshot.root, wayBetween(snapshot.source, root))
      : rootAbove(snapshot.root, way),
    mounts: mountsFrom(root, snapshot),
  };
}

/** Spares reading every file again. It happens once, even if the run is stopped and started again. */
function moveHashcache({ local }: View, name: string, last: Snapshot, root: string): void {
  const [key, move] = [`moved ${name}`, JSON.stringify([last.id, root])];
  if (local.recall(key) === move) return;
  const [up, down] = [wayBetween(root, last.source), wayBetween(last.source, root)];
  const cache = new Hashcache(local, name, false);
  if (leadsOut(up)) cache.move(down, ROOT);
  else cache.move(ROOT, up);
  local.remember(key, move, { backup: name });
}

/** Returns the history with each earlier tree at its place under the source's root. */
export async function followRoot(
  view: View,
  source: SourceInfo,
  history: BackupHistory,
  { name, force, dryRun }: BackupIdentity,
): Promise<BackupHistory> {
  const hasMoved = (snapshot: Snapshot): boolean =>
    snapshot.source !== source.path && (force ? sharesGround : keepsAPath)(source, snapshot);
  if (!history.earlier.some(hasMoved)) return history;
  const earlier = await Promise.all(
    history.earlier.map((one) => hasMoved(one) ? seenFrom(view.trees, source.path, one) : one),
  );
  const { parent } = history;
  if (!parent || !hasMoved(parent)) return { ...history, earlier };
  if (!dryRun && source.kind === "folder") moveHashcache(view, name, parent, source.path);
  const down = wayBetween(parent.source, source.path);
  const outside = leadsOut(down) ? undefined : { root: parent.root, down };
  return { ...history, earlier, parent: earlier.at(-1), outside };
}

/** How a new tree differs from the last snapshot. What is left outside a root that moved down counts as deleted. */
export async function* changesSince(
  trees: TreeReader,
  { parent, outside }: BackupHistory,
  root: Entry,
): AsyncGenerator<Difference[]> {
  yield* diffTrees(trees, parent?.root, root);
  if (!outside) return;
  const fromNewRoot = (path: RelativePath): RelativePath => {
    let [up, shared] = ["", outside.down];
    for (; shared !== ROOT && !path.startsWith(`${shared}/`); shared = parentPath(shared)) up += "../";
    return up + path.slice(shared === ROOT ? 0 : shared.length + 1) as RelativePath;
  };
  for await (const differences of diffTrees(trees, outside.root, rootAbove(parent!.root, outside.down))) {
    yield differences.filter(({ after }) => !after).map(({ change, before }) => {
      const path = fromNewRoot(before!.path);
      return { path, change, before: { ...before!, path } };
    });
  }
}
