// What a purge's patterns mean in each snapshot. A backup's root can move, and with it the paths in its snapshots.
// A file that matches as seen from any of its backup's roots goes from all of its snapshots.
import { childPath, parentPath, type RelativePath, ROOT } from "../../files/names.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { haveNestedRoots, leadsOut, wayBetween } from "../../repository/tree/align_roots.ts";
import type { PathTest } from "./removal.ts";

/** Tests the paths of a snapshot of `source`, where `test` is for those below `root`. */
function seenFrom(root: string, source: string, test: PathTest): PathTest {
  const up = wayBetween(root, source);
  if (leadsOut(up)) {
    const down = `${wayBetween(source, root)}/`;
    return (path, isFolder) =>
      path.startsWith(down) && test(path.slice(down.length) as RelativePath, isFolder);
  }
  for (let folder = up; folder !== ROOT; folder = parentPath(folder)) {
    if (test(folder, true)) return () => true;
  }
  return (path, isFolder) => test(childPath(up, path), isFolder);
}

/** `testBelow` gives the test of the paths below a root. The result is the same for one name and source. */
export function testsAcrossRoots(
  all: readonly Snapshot[],
  testBelow: (root: string) => PathTest,
): (snapshot: Snapshot) => PathTest {
  const byName = Map.groupBy(all, ({ name }) => name);
  const tests = new Map<string, PathTest>();
  return ({ name, source, command, rules }) =>
    tests.getOrInsertComputed(JSON.stringify([name, source]), () => {
      const moved = byName.get(name)?.filter((other) =>
        other.source !== source && haveNestedRoots(other, { source, command, rules })
      );
      const roots = new Set(moved?.map((other) => other.source));
      const each = [testBelow(source), ...[...roots].map((root) => seenFrom(root, source, testBelow(root)))];
      return (path, isFolder) => each.some((test) => test(path, isFolder));
    });
}
