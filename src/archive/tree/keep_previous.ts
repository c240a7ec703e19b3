import { plural } from "../../base/text.ts";
import { DamageError } from "../../base/errors.ts";
import { sameTime } from "../../files/file_system.ts";
import { childPath, compareNames, isWithin, type RelativePath, splitPath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { checkDepth, type ListingCursor } from "../../repository/tree/tree_reader.ts";
import { generatorStage, type Stage } from "../../base/stages.ts";
import { type Batch, type FileItem, type Item, ITEMS_PER_BATCH } from "../items.ts";
import type { Pass } from "../pass.ts";

type Finder = (path: RelativePath) => Promise<Entry | undefined>;

/** Finds entries of a snapshot, with any mark of a folder above. Asked in walk order, it reads no listing twice. */
function finderIn(pass: Pass, { root }: Snapshot): Finder {
  const open: { folder: Entry; cursor: ListingCursor }[] = [];
  const find: Finder = async (path) => {
    let entry: Entry | undefined = root;
    let since = entry.unreadableSince;
    for (const [depth, name] of splitPath(path).entries()) {
      if (entry?.kind !== "directory") return undefined;
      if (open[depth]?.folder !== entry) {
        open[depth] = { folder: entry, cursor: pass.repository.trees.cursor(entry) };
      }
      entry = await open[depth].cursor.seek(name);
      since = entry?.unreadableSince ?? since;
    }
    return entry && { ...entry, unreadableSince: since };
  };
  return (path) =>
    find(path).catch((error) => {
      if (!(error instanceof DamageError)) throw error;
      pass.problem(path, `its earlier entry cannot be read: ${error.message}`);
      return undefined;
    });
}

/** Yields the versions of each name in these versions of a folder, in the order of both. */
async function* mergeListings(
  pass: Pass,
  path: RelativePath,
  folders: Entry[],
  depth: number,
): AsyncGenerator<Entry[]> {
  const cursors = new Set(folders.map((folder) => pass.repository.trees.cursor(folder)));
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
        pass.problem(
          path,
          `its earlier listing cannot be read either, so it could not be kept: ${error.message}`,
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
async function* replay(pass: Pass, path: RelativePath, versions: Entry[], depth = 0): AsyncGenerator<Item> {
  const entry = { ...versions[0] };
  if (entry.kind !== "directory") {
    yield { type: "entry", path, entry };
    return;
  }
  yield { type: "enter", path, entry };
  const folders = versions.filter(({ kind }) => kind === "directory");
  for await (const child of mergeListings(pass, path, folders, depth)) {
    yield* replay(pass, childPath(path, child[0].name), child, depth + 1);
  }
  yield { type: "leave" };
}

function isChanging(item: Item): item is FileItem & { state: "changing" } {
  return item.type === "file" && item.state === "changing";
}

/** Marks a file that was stored while it changed, and notes which snapshot has its last whole version. */
function markChanging({ run }: Pass, entry: Entry, previous: Entry | undefined): void {
  entry.changingSince = previous?.changingSince ?? run.started;
  if (previous?.kind !== "file") return;
  entry.lastWhole = previous.changingSince ? previous.lastWhole : run.parent!.sequence;
}

function consequence(entry: Entry | undefined, files: number): string {
  if (!entry) return "It is left out";
  const kept = entry.kind === "directory"
    ? `Its ${plural(files, "earlier file is", "earlier files are")} kept`
    : "Its earlier version is kept";
  return `${kept} (unreadable since ${entry.unreadableSince!.slice(0, 10)})`;
}

function lacksAttributes(item: Item): item is Extract<Item, { type: "file" | "enter" | "entry" }> {
  return "attributeFault" in item && item.attributeFault !== undefined;
}

/** Fills in the extended attributes that could not be read from the earlier entry. */
function keepAttributes(entry: Entry, previous: Entry | undefined): string {
  const earlier = previous?.kind === entry.kind ? previous.attributes ?? [] : [];
  entry.attributes = [...new Map([...earlier, ...entry.attributes ?? []])].sort(([a], [b]) =>
    compareNames(a, b)
  );
  return earlier.length > 0 ? "It is archived with its earlier ones" : "It is archived without them";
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

/** Unreadable is not deleted: what could not be read keeps its entry from the last snapshot, or a partial one since. */
export function keepPrevious(pass: Pass): Stage<Batch, Batch> {
  const { counts, mounts, run } = pass;
  const finders = new Map(run.earlier.map((snapshot) => [snapshot, finderIn(pass, snapshot)]));
  let placeholders: { count: number; example: RelativePath } | undefined;
  return generatorStage(async function* (batches) {
    for await (const batch of batches) {
      if (
        !batch.items.some((item) => item.type === "unreadable" || isChanging(item) || lacksAttributes(item))
      ) {
        yield batch;
        continue;
      }
      const items: Item[] = [];
      for (const item of batch.items) {
        if (isChanging(item)) {
          markChanging(pass, item.entry, run.parent && await finders.get(run.parent)!(item.path));
        }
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
        if (previous) previous.unreadableSince ??= run.started;
        if (item.type !== "unreadable") {
          const outcome = keepAttributes(item.entry, previous);
          pass.problem(
            item.path,
            `its extended attributes cannot be read: ${item.attributeFault}. ${outcome}`,
          );
          items.push(item);
          continue;
        }
        let files = 0;
        for await (const kept of previous ? replay(pass, item.path, versions) : []) {
          if (kept.type === "entry") files++;
          if (items.push(kept) >= ITEMS_PER_BATCH) yield { items: items.splice(0) };
        }
        counts.kept += files;
        counts.unreadable += Math.max(1, files);
        for (const mount of run.earlier.flatMap((snapshot) => snapshot.mounts) as RelativePath[]) {
          if (isWithin(mount, item.path) && !mounts.has(mount)) mounts.set(mount, undefined);
        }
        if (item.placeholder) {
          (placeholders ??= { count: 0, example: item.path }).count++;
          if (pass.options.listPaths) {
            pass.options.onEvent?.({ kind: "excluded", path: item.path, reason: item.reason });
          }
        } else pass.problem(item.path, `cannot be read: ${item.reason}. ${consequence(previous, files)}`);
      }
      yield { items, spent: batch.spent };
    }
    if (placeholders) run.warn(placeholderWarning(placeholders.count, placeholders.example));
  });
}
