// Finds the folder in a restic snapshot that firn would have taken as the root.
//
// restic records absolute paths, but its tree has them as they were typed. So /srv/data may be at srv/data, at
// data, or at the very top. On Windows, C:\Users is at C/Users.
import type { RelativePath } from "../../../files/names.ts";
import { nodesOf, type ResticNode, type ResticSnapshot } from "../../../format/restic.ts";
import { regroup, type Regrouped } from "./regroup.ts";
import type { ResticBlobs } from "./restic_repository.ts";

export interface ResticRoot extends Partial<Regrouped> {
  /** The folder's absolute path, as firn spells it. */
  folder: string;
  /** What was backed up, relative to the folder. "" stands for all of it. */
  paths: RelativePath[];
  tree: string;
  /** Absent for the top of the tree, whose metadata restic does not keep. */
  node?: ResticNode;
  /** Set for `restic backup --stdin`: the one file's name. */
  stdin?: string;
  isFromWindows: boolean;
  /** Set where the tree fits the paths in no way, and is kept as restic shows it. */
  isUnplaced?: true;
}

const WINDOWS_VOLUME = /^(?:\\\\\?\\)?(?:([a-z]):|(\\\\[^\\]+\\[^\\]+))(?:\\|$)/i;

function namesOf(path: string): string[] {
  const volume = WINDOWS_VOLUME.exec(path);
  const names = volume
    ? [volume[1] ?? volume[2], ...path.slice(volume[0].length).split("\\")]
    : path.split("/");
  return names.filter((name) => name !== "");
}

function pathOf([first, ...rest]: readonly string[], isFromWindows: boolean): string {
  if (first === undefined) return "/";
  if (!isFromWindows) return ["", first, ...rest].join("/");
  return first.length === 1
    ? `${first}:/${rest.join("/")}`
    : [first.replaceAll("\\", "/"), ...rest].join("/");
}

function sharedStart([first = [], ...others]: readonly string[][]): string[] {
  const end = first.findIndex((name, at) => others.some((other) => other[at] !== name));
  return end < 0 ? first : first.slice(0, end);
}

/** Follows `names` down from a tree. Returns undefined unless each is the only name in its folder. */
async function follow(blobs: ResticBlobs, top: string, names: string[]): Promise<ResticNode[] | undefined> {
  const nodes: ResticNode[] = [];
  for (const name of names) {
    const tree = nodes.length === 0 ? top : nodes.at(-1)!.subtree;
    const [node, other] = tree ? nodesOf(await blobs.readTree(tree)) : [];
    // A snapshot's paths have lost their bytes that are not UTF-8. Its tree has not.
    if (other || node?.name.toWellFormed() !== name) return undefined;
    nodes.push(node);
  }
  return nodes;
}

export async function findRoot(blobs: ResticBlobs, snapshot: ResticSnapshot): Promise<ResticRoot> {
  const isFromWindows = snapshot.paths.some((path) => WINDOWS_VOLUME.test(path));
  const paths = snapshot.paths.map(namesOf);
  const shared = sharedStart(paths);
  const isWhole = paths.some(({ length }) => length === shared.length);
  const below = paths.map((names) => names.slice(shared.length).join("/") as RelativePath);
  const expected = new Set(paths.map((names) => names[shared.length]));

  for (let skipped = 0; skipped <= shared.length; skipped++) {
    const nodes = await follow(blobs, snapshot.tree, shared.slice(skipped));
    if (!nodes) continue;
    const file = nodes.at(-1)?.subtree ? undefined : nodes.pop();
    const node = nodes.at(-1);
    const tree = node?.subtree ?? snapshot.tree;
    if (
      !isWhole && !nodesOf(await blobs.readTree(tree)).every(({ name }) => expected.has(name.toWellFormed()))
    ) {
      continue;
    }
    return {
      ...{ tree, node, isFromWindows },
      folder: pathOf([...shared.slice(0, skipped), ...nodes.map(({ name }) => name)], isFromWindows),
      paths: file ? [file.name as RelativePath] : below,
      stdin: file?.type === "file" && !file.inode && !isFromWindows ? file.name : undefined,
    };
  }
  const joined = (names: string[]): RelativePath => names.join("/") as RelativePath;
  return {
    ...{ folder: pathOf(shared, isFromWindows), paths: below, isFromWindows },
    ...await regroup(blobs, snapshot.tree, paths.map(joined), joined(shared)) ??
      { tree: snapshot.tree, isUnplaced: true },
  };
}

/** Returns the nodes of the root's tree, or of one below it. */
export async function readNodes(
  blobs: ResticBlobs,
  { newTrees }: ResticRoot,
  id: string,
): Promise<Iterable<ResticNode>> {
  return newTrees?.get(id) ?? nodesOf(await blobs.readTree(id));
}
