// `restic backup /etc docs`, run in /home/anna, stores etc and docs side by side. firn has each path at its real
// place, so here the folders above them are made anew.
import { hash } from "node:crypto";
import { ListedPaths } from "../../../files/listed_paths.ts";
import {
  childPath,
  compareNames,
  parentPath,
  type RelativePath,
  ROOT,
  splitPath,
} from "../../../files/names.ts";
import { nodesOf, type ResticNode } from "../../../format/restic.ts";
import type { ResticBlobs } from "./restic_repository.ts";

export interface Regrouped {
  tree: string;
  node?: ResticNode;
  /** The nodes of the trees that restic does not have, by their ids. */
  newTrees: Map<string, ResticNode[]>;
}

/**
 * `paths` and `root` are absolute, without the first slash. Returns undefined unless every path is found, and the
 * tree holds nothing else.
 */
export async function regroup(
  blobs: ResticBlobs,
  top: string,
  paths: readonly RelativePath[],
  root: RelativePath,
): Promise<Regrouped | undefined> {
  const folders = new Map<string, Map<string, ResticNode>>();
  async function follow(names: readonly string[]): Promise<ResticNode[] | undefined> {
    const nodes: ResticNode[] = [];
    for (const name of names) {
      const id = nodes.length === 0 ? top : nodes.at(-1)!.subtree;
      if (!id) return undefined;
      if (!folders.has(id)) {
        folders.set(id, new Map(nodesOf(await blobs.readTree(id)).map((node) => [node.name, node])));
      }
      const node = folders.get(id)!.get(name);
      if (!node) return undefined;
      nodes.push(node);
    }
    return nodes;
  }

  const listed = new ListedPaths(paths);
  const [inTree, byRealPath] = [new ListedPaths(), new Map<RelativePath, ResticNode>()];
  const ways = new Map([[ROOT, top]]);
  for (const path of new Set(paths)) {
    if (path === ROOT) return undefined;
    if (listed.covers(parentPath(path))) continue;
    const names = splitPath(path);
    let nodes: ResticNode[] | undefined;
    while (!(nodes = await follow(names))) names.shift();
    const typed = names.join("/") as RelativePath;
    if (typed === ROOT || inTree.leadsTo(typed) || inTree.covers(typed)) return undefined;
    inTree.add(typed);
    for (let [real, way] = [path, typed]; way !== ROOT; [real, way] = [parentPath(real), parentPath(way)]) {
      const node = nodes.pop()!;
      byRealPath.set(real, node);
      if (way !== typed) ways.set(way, node.subtree!);
    }
  }
  for (const [way, id] of ways) {
    if (!folders.get(id)!.keys().every((name) => inTree.leadsTo(childPath(way, name)))) return undefined;
  }

  const newTrees = new Map<string, ResticNode[]>();
  function nodeAt(path: RelativePath, name: string): ResticNode {
    if (listed.has(path)) return byRealPath.get(path)!;
    const nodes = [...listed.namesIn(path)!].sort(compareNames).map((inner) =>
      nodeAt(childPath(path, inner), inner)
    );
    const subtree = hash("sha256", JSON.stringify(nodes), "hex");
    newTrees.set(subtree, nodes);
    // A folder that restic did not record may have been what kept its content private.
    const { mtime, uid, gid } = nodes[0];
    return { ...byRealPath.get(path) ?? { name, type: "dir", mode: 0o700, mtime, uid, gid }, subtree };
  }
  const tree = nodeAt(root, "").subtree;
  return tree === undefined ? undefined : { tree, node: byRealPath.get(root), newTrees };
}
