// A backup's root is the folder that its paths have in common, so adding a path can move it up, and dropping one can
// move it down. The files stay where they are. This puts trees with such roots side by side.
import { isAbsolute, relative, sep } from "node:path";
import { type RelativePath, splitPath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { folderHolding } from "./tree_reader.ts";

type Rooted = Pick<Snapshot, "source" | "command" | "rules">;

/** The way from one folder to a path, with `/` between its names. It may start with `..`. */
export function wayBetween(folder: string, path: string): RelativePath {
  return relative(folder, path).replaceAll(sep, "/") as RelativePath;
}

export function leadsOut(way: string): boolean {
  return way === ".." || way.startsWith("../") || isAbsolute(way);
}

/** Whether one root is or holds the other, and the difference comes from listed paths. */
export function haveNestedRoots(a: Rooted, b: Rooted): boolean {
  return [a, b].every(({ command, source }) => !command && isAbsolute(source)) &&
    [a, b].some(({ rules }) => rules?.paths || rules?.omitted?.includes("paths")) &&
    !(leadsOut(wayBetween(a.source, b.source)) && leadsOut(wayBetween(b.source, a.source)));
}

/** Returns a root that has `entry` at `path`, and nothing else. */
export function rootAbove(entry: Entry, path: RelativePath): Entry {
  return splitPath(path).reduceRight((inner, name) => folderHolding({ ...inner, name }), entry);
}

/** Returns a snapshot's root as it is to be compared with another's: seen from the higher one, if the root has moved. */
export function rootBeside(snapshot: Snapshot, other: Snapshot): Entry {
  if (snapshot.name !== other.name || !haveNestedRoots(snapshot, other)) return snapshot.root;
  const way = wayBetween(other.source, snapshot.source);
  return leadsOut(way) ? snapshot.root : rootAbove(snapshot.root, way);
}
