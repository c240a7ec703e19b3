// What is restored: the entries of the snapshot, in walk order, as the target is to have them.
import { yieldToEvents } from "../base/stages.ts";
import { compareNames, isWithin, type RelativePath, splitPath } from "../files/names.ts";
import { type Snapshot, withUsableMode } from "../format/snapshot.ts";
import { locatePath } from "../repository/tree/locate_path.ts";
import { childVisit, rootVisit, type TreeReader, type Visit } from "../repository/tree/tree_reader.ts";
import type { RestoreReport } from "./report.ts";

export interface SelectedEntry extends Visit {
  /** A folder that is only on the way to a chosen path. */
  passing?: true;
}

/** Returns the typed paths in walk order, without those that lie within another. */
export async function chosenPaths(
  trees: TreeReader,
  snapshot: Snapshot,
  typed: readonly string[] = [],
): Promise<Visit[]> {
  const visits: Visit[] = [];
  for (const text of typed.length > 0 ? typed : [""]) visits.push(await locatePath(trees, snapshot, text));
  const key = ({ path }: Visit): string => path.replaceAll("/", "\0");
  const chosen: Visit[] = [];
  for (const visit of visits.sort((a, b) => compareNames(key(a), key(b)))) {
    if (chosen.length === 0 || !isWithin(visit.path, chosen.at(-1)!.path)) chosen.push(visit);
  }
  return chosen;
}

/** Streams the chosen paths with all below them, and the folders that lead to them, each once. */
export function walkSelection(
  trees: TreeReader,
  snapshot: Snapshot,
  chosen: readonly Visit[],
  report: RestoreReport,
): ReadableStream<SelectedEntry[]> {
  const onDamage = ({ path }: Visit, { message }: Error): void =>
    report.leftOut("failed", path, `The folder's listing cannot be read: ${message}`);
  const usable = (visit: Visit): Visit => ({ ...visit, entry: withUsableMode(snapshot, visit.entry) });

  async function* walk(): AsyncGenerator<SelectedEntry[]> {
    let previous: RelativePath | undefined;
    for (const start of chosen) {
      let folder = rootVisit(snapshot.root);
      for (const name of splitPath(start.path)) {
        if (previous === undefined || !isWithin(previous, folder.path)) {
          yield [{ ...usable(folder), passing: true }];
        }
        folder = childVisit(folder, (await trees.cursor(folder.entry).seek(name))!);
      }
      for await (const visits of trees.walk(start, { onDamage })) {
        yield visits.map(usable);
        await yieldToEvents();
      }
      previous = start.path;
    }
  }

  return ReadableStream.from(walk());
}
