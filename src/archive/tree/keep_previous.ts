// Unreadable is not deleted. These stages fill the gaps in a tree from earlier snapshots, and then mark what the
// repository no longer has of it.
import { DamageError } from "../../base/errors.ts";
import { lockstepStage, mapStage, type Stage } from "../../base/stages.ts";
import { plural } from "../../base/text.ts";
import { sameTime } from "../../files/file_system.ts";
import { childPath, compareNames, isWithin, type RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { contentIsStored, treeIsStored } from "../../repository/tree/needed_chunks.ts";
import {
  checkDepth,
  type Finder,
  finderIn,
  type ListingCursor,
  type TreeReader,
} from "../../repository/tree/tree_reader.ts";
import type { MountVolumes } from "../folder/source_files.ts";
import type { BackupHistory } from "../history.ts";
import {
  type CompleteBatch,
  type ContentBatch,
  type FileItem,
  type Item,
  ITEMS_PER_BATCH,
} from "../items.ts";
import type { Reporter } from "../report.ts";

type Complete = CompleteBatch["items"][number];

function reportingFinder(trees: TreeReader, report: Reporter, { root }: Snapshot): Finder {
  const find = finderIn(trees, root);
  return (path) =>
    find(path).catch((error) => {
      if (!(error instanceof DamageError)) throw error;
      report.problem(path, `its earlier entry cannot be read: ${error.message}`);
      return undefined;
    });
}

/** Yields the versions of each name in these versions of a folder, in the order of both. */
async function* mergeListings(
  trees: TreeReader,
  report: Reporter,
  path: RelativePath,
  folders: Entry[],
  depth: number,
): AsyncGenerator<Entry[]> {
  const cursors = new Set(folders.map((folder) => trees.cursor(folder)));
  while (true) {
    let first: { cursor: ListingCursor; entry: Entry }[] = [];
    for (const cursor of cursors) {
      try {
        checkDepth(depth);
        const entry = await cursor.peek();
        if (!entry) continue;
        const order = first.length === 0 ? -1 : compareNames(entry.name, first[0].entry.name);
        if (order < 0) first = [];
        if (order <= 0) first.push({ cursor, entry });
      } catch (error) {
        if (!(error instanceof DamageError)) throw error;
        cursors.delete(cursor);
        report.problem(
          path,
          `its earlier list of files cannot be read either, so it could not be kept: ${error.message}`,
        );
      }
    }
    if (first.length === 0) return;
    for (const { cursor } of first) cursor.skip();
    yield first.map(({ entry }) => entry);
  }
}

/**
 * Yields an earlier entry and all below it, as if the walk had found them. `versions` are newest first.
 * A partial snapshot may have only the start of a folder, so the older versions supply the names that it lacks.
 */
async function* replay(
  trees: TreeReader,
  report: Reporter,
  path: RelativePath,
  versions: Entry[],
  depth = 0,
): AsyncGenerator<Complete> {
  const entry = { ...versions[0] };
  if (entry.kind !== "directory") {
    yield { type: "entry", path, entry };
    return;
  }
  yield { type: "enter", path, entry };
  const folders = versions.filter(({ kind }) => kind === "directory");
  for await (const child of mergeListings(trees, report, path, folders, depth)) {
    yield* replay(trees, report, childPath(path, child[0].name), child, depth + 1);
  }
  yield { type: "leave" };
}

function isChanging(item: Item): item is FileItem<"changing"> {
  return item.type === "file" && item.state === "changing";
}

function isOnTheWay(item: Item): item is Extract<Item, { type: "enter" }> & { onTheWay: true } {
  return item.type === "enter" && item.onTheWay === true;
}

/** Marks a file that was stored while it changed, and notes which snapshot has its last whole version. */
function markChanging(history: BackupHistory, entry: Entry, previous: Entry | undefined): void {
  entry.changingSince = previous?.changingSince ?? history.started;
  if (previous?.kind !== "file") return;
  entry.lastWhole = previous.changingSince ? previous.lastWhole : history.parent!.sequence;
}

function consequence(entry: Entry | undefined, files: number): string {
  if (!entry) return "It is left out";
  const kept = entry.kind === "directory"
    ? `Its ${plural(files, "earlier file is", "earlier files are")} kept`
    : "Its earlier version is kept";
  return `${kept} (unreadable since ${entry.unreadableSince!.slice(0, 10)})`;
}

function lacksAttributes(
  item: Item,
): item is Extract<Complete, { type: "file" | "enter" | "entry" }> & { attributeFault: string } {
  return "attributeFault" in item && item.attributeFault !== undefined;
}

/** Fills in the extended attributes that could not be read from the earlier entry. */
function keepAttributes(entry: Entry, previous: Entry | undefined): string {
  const earlier = previous?.kind === entry.kind ? previous.attributes ?? [] : [];
  entry.attributes = [...new Map([...earlier, ...entry.attributes ?? []])].sort(([a], [b]) =>
    compareNames(a, b)
  );
  return earlier.length > 0 ? "It is archived with its earlier attributes" : "It is archived without them";
}

/** Whether an earlier entry has the content of a placeholder, as far as can be told without downloading it. */
function holdsPlaceholder(previous: Entry, { size, mtime }: Entry): boolean {
  return previous.kind === "file" && previous.size === size && sameTime(previous.mtime, mtime) &&
    !previous.changingSince;
}

function placeholderWarning(count: number, example: RelativePath): string {
  return `firn did not download ${
    plural(count, "file that is", "files that are")
  } only in the cloud, such as ` +
    `${
      JSON.stringify(example)
    }. The snapshot keeps an earlier version where there is one, and lacks the rest. ` +
    "Add --download-placeholders to archive them.";
}

/** What could not be read keeps its entry from the last snapshot, or a partial one since. */
export function keepPrevious(
  trees: TreeReader,
  history: BackupHistory,
  mounts: MountVolumes,
  report: Reporter,
): Stage<ContentBatch, CompleteBatch> {
  const { counts } = report;
  const finders = new Map(
    history.earlier.map((snapshot) => [snapshot, reportingFinder(trees, report, snapshot)]),
  );
  let placeholders: { count: number; example: RelativePath } | undefined;
  return lockstepStage(async function* (batches) {
    for await (const batch of batches) {
      if (
        !batch.items.some((item) =>
          item.type === "unreadable" || isChanging(item) || lacksAttributes(item) || isOnTheWay(item)
        )
      ) {
        yield batch as CompleteBatch;
        continue;
      }
      const items: Complete[] = [];
      for (const item of batch.items) {
        if (isChanging(item)) {
          markChanging(history, item.entry, history.parent && await finders.get(history.parent)!(item.path));
        }
        // Such a folder's mtime moves with names that are no part of the backup, which is no reason for a snapshot.
        if (isOnTheWay(item) && history.parent) item.earlier = await finders.get(history.parent)!(item.path);
        if (item.type !== "unreadable" && !lacksAttributes(item)) {
          items.push(item);
          continue;
        }
        const versions: Entry[] = [];
        for (const find of finders.values()) {
          const version = await find(item.path);
          if (version) versions.push(version);
        }
        const previous = versions.at(0);
        if (
          item.type === "unreadable" && item.placeholder && previous &&
          holdsPlaceholder(previous, item.placeholder)
        ) {
          items.push({
            type: "entry",
            path: item.path,
            entry: { ...item.placeholder, content: previous.content },
          });
          continue;
        }
        // After a copy to new secrets, the pointers in the source are still those of the old repository.
        if (item.type === "unreadable" && item.claim && previous && holdsPlaceholder(previous, item.claim)) {
          const entry: Entry = { ...previous, unreadableSince: undefined, cloudOnly: true };
          items.push({ type: "entry", path: item.path, entry });
          continue;
        }
        if (previous) previous.unreadableSince ??= history.started;
        if (item.type !== "unreadable") {
          const outcome = keepAttributes(item.entry, previous);
          report.problem(
            item.path,
            `its extended attributes cannot be read: ${item.attributeFault}. ${outcome}`,
          );
          items.push(item);
          continue;
        }
        let files = 0;
        for await (const kept of previous ? replay(trees, report, item.path, versions) : []) {
          if (kept.type === "entry") files++;
          if (items.push(kept) >= ITEMS_PER_BATCH) {
            yield { items: items.splice(0), chunks: batch.chunks.splice(0) };
          }
        }
        counts.kept += files;
        counts.unreadable += Math.max(1, files);
        for (const mount of history.earlier.flatMap((snapshot) => snapshot.mounts) as RelativePath[]) {
          if (isWithin(mount, item.path) && !mounts.has(mount)) mounts.set(mount, undefined);
        }
        if (item.placeholder) {
          (placeholders ??= { count: 0, example: item.path }).count++;
          report.list({ kind: "excluded", path: item.path, reason: item.reason });
        } else report.problem(item.path, `cannot be read: ${item.reason}. ${consequence(previous, files)}`);
      }
      yield { ...batch, items };
    }
    if (placeholders) report.warn(placeholderWarning(placeholders.count, placeholders.example));
  });
}

/**
 * Marks the entries whose content the repository lacks and the source cannot give again. With `checksSubtrees`, it
 * fails if a subtree lacks anything.
 */
export function markLost(
  view: View,
  checksSubtrees: boolean,
  report: Reporter,
): Stage<CompleteBatch, CompleteBatch> {
  const isStored = async (entry: Entry): Promise<boolean> =>
    await contentIsStored(view, entry) ||
    await view.index.reloadOnce().then(() => contentIsStored(view, entry));
  return mapStage(async (batch) => {
    for (const item of batch.items) {
      if (item.type === "subtree" && checksSubtrees && !await treeIsStored(view, item.entry)) {
        throw new DamageError(
          `The repository lacks part of the folder ${
            JSON.stringify(item.entry.name)
          }, so no snapshot was made. ` +
            "Run `firn check`.",
        );
      }
      if (item.type !== "entry" || item.streamed || item.trusted || !item.entry.content) continue;
      item.entry.lost = await isStored(item.entry) ? undefined : true;
      if (!item.entry.lost) continue;
      const only = item.entry.cloudOnly ? "only its pointer is here" : "it cannot be read here";
      report.problem(
        item.path,
        `the repository has no good copy of its content, and ${only}. Run \`firn check\``,
      );
    }
    return batch;
  });
}
