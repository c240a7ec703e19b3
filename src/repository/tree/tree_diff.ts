// Two trees side by side: what differs between them, and which entries have the same path.
import { DamageError } from "../../base/errors.ts";
import type { DiskSet } from "../../base/scratch.ts";
import { compareNames, type RelativePath } from "../../files/names.ts";
import { encodeEntry, type Entry, sameContent } from "../../format/entry.ts";
import {
  checkDepth,
  childVisit,
  contentKey,
  isMadeUp,
  type ListingCursor,
  rootVisit,
  SharedLines,
  type TreeReader,
  type Visit,
} from "./tree_reader.ts";

export type Change = "added" | "modified" | "metadataOnly" | "deleted";

export interface Difference {
  path: RelativePath;
  change: Change;
  before?: Visit;
  after?: Visit;
}

interface OpenSide {
  directory: Visit;
  cursor: ListingCursor;
}

const DIFFERENCES_PER_BATCH = 512;

function isDirectory(visit: Visit | undefined): boolean {
  return visit?.entry.kind === "directory";
}

function changeOf(before: Entry | undefined, after: Entry | undefined): Change | undefined {
  if (!before || !after) return before ? "deleted" : "added";
  if (isMadeUp(before) || isMadeUp(after)) return undefined;
  // A directory has not changed itself just because something in it has.
  if (after.kind === "directory") before = { ...before, size: after.size, content: after.content };
  if (!sameContent(before, after)) return "modified";
  return encodeEntry(before) === encodeEntry(after) ? undefined : "metadataOnly";
}

/**
 * The paths that differ between two roots, in walk order, reading no listing that they share. Everything
 * in an added or deleted folder is named. A folder that became a file, or the reverse, is deleted and added.
 */
export async function* diffTrees(
  trees: TreeReader,
  beforeRoot: Entry | undefined,
  afterRoot: Entry,
): AsyncGenerator<Difference[]> {
  const open: [OpenSide | undefined, OpenSide | undefined][] = [];
  let batch: Difference[] = [];
  const sideOf = (directory: Visit | undefined, lines?: SharedLines): OpenSide | undefined =>
    directory && { directory, cursor: trees.cursor(directory.entry, lines?.decoder()) };
  const take = (side: OpenSide, entry: Entry): Visit => {
    side.cursor.skip();
    return childVisit(side.directory, entry);
  };
  const compare = (before?: Visit, after?: Visit): void => {
    if (before && after && isDirectory(before) !== isDirectory(after)) {
      compare(before, undefined);
      return compare(undefined, after);
    }
    const either = (before ?? after)!;
    const change = changeOf(before?.entry, after?.entry);
    if (change) batch.push({ path: either.path, change, before, after });
    if (!isDirectory(either) || (before && after && sameContent(before.entry, after.entry))) return;
    const lines = before && after && new SharedLines();
    checkDepth(open.push([sideOf(before, lines), sideOf(after, lines)]) - 1);
  };

  compare(beforeRoot && rootVisit(beforeRoot), rootVisit(afterRoot));
  for (let top; (top = open.at(-1));) {
    const [left, right] = top;
    const before = left && (left.cursor.peekReady() ?? await left.cursor.peek());
    const after = right && (right.cursor.peekReady() ?? await right.cursor.peek());
    if (before && before === after) {
      left.cursor.skip();
      right!.cursor.skip();
      continue;
    }
    const order = before && after ? compareNames(before.name, after.name) : before ? -1 : 1;
    if (!before && !after) open.pop();
    else if (order === 0) compare(take(left!, before!), take(right!, after!));
    else if (order < 0) compare(take(left!, before!), undefined);
    else compare(undefined, take(right!, after!));
    if (batch.length < DIFFERENCES_PER_BATCH) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

/**
 * Shows `take` the entries of a tree, folder by folder, each with the entry at its path in a tree of another
 * repository. Over all calls with one `seen`, each pair of listings is read once. It passes over damage.
 */
export async function pairEntries(
  readers: readonly [TreeReader, TreeReader],
  [folder, otherFolder]: readonly [Entry, Entry],
  seen: DiskSet,
  take: (pairs: [entry: Entry, other?: Entry][], folder: Entry) => void | Promise<void>,
  depth = 0,
): Promise<void> {
  if (!seen.add(`${contentKey(folder)} ${contentKey(otherFolder)}`)) return;
  const cursor = readers[1].cursor(otherFolder);
  const pairs: [Entry, Entry?][] = [];
  try {
    checkDepth(depth);
    for await (const entries of readers[0].listing(folder)) {
      for (const entry of entries) {
        const other = await cursor.seek(entry.name);
        pairs.push([entry, other]);
        if (entry.kind !== "directory" || other?.kind !== "directory") continue;
        await pairEntries(readers, [entry, other], seen, take, depth + 1);
      }
      await take(pairs.splice(0), folder);
    }
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    await take(pairs, folder);
  }
}
