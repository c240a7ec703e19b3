// One restic snapshot as a source: walk its trees → download the blobs of new files → join them into files.
// A damaged blob costs the file or folder that needs it, as an unreadable file does in an archive.
import { type Bytes, KiB, MiB, release } from "../../../base/buffers.ts";
import { pauser } from "../../../base/concurrency.ts";
import { DamageError } from "../../../base/errors.ts";
import { mapEach } from "../../../base/stages.ts";
import { modeFromWindows } from "../../../files/file_system.ts";
import { ListedPaths } from "../../../files/listed_paths.ts";
import { childPath, type RelativePath, ROOT } from "../../../files/names.ts";
import { type Entry, isEntryName } from "../../../format/entry.ts";
import {
  type BlobPlace,
  entryOfNode,
  type ResticNode,
  type ResticSnapshot,
  sizeOfBlob,
} from "../../../format/restic.ts";
import { recordOf } from "../../../local/path_filter.ts";
import type { View } from "../../../repository/repository.ts";
import { checkDepth } from "../../../repository/tree/tree_reader.ts";
import type { SubtreeTotals } from "../../../format/subtree.ts";
import type { HardLinks } from "../../hashcache/backup_cache.ts";
import { type Item, ITEMS_PER_BATCH, type Known, type SourceBatch } from "../../items.ts";
import type { ArchiveCounts, Reporter } from "../../report.ts";
import type { Attempt, Source, SourceInfo } from "../../source.ts";
import { ItemBatches } from "../item_batches.ts";
import { OwnerList } from "../owner_list.ts";
import { readNodes, type ResticRoot } from "./find_root.ts";
import { contentKey, type KnownContent } from "./known_content.ts";
import { chunksOfLargeFile, LARGE_FILE_BYTES } from "./large_file.ts";
import { asDamage, type ResticBlobs } from "./restic_repository.ts";

/** How much content is downloaded together, and how many such windows are under way. */
const WINDOW_BYTES = 4 * MiB;
const WINDOWS_AHEAD = 4;
/** A smaller buffer may be part of a pool. */
const MIN_RELEASED_BYTES = 64 * KiB;

/** What all snapshots of one import share. */
export interface ResticImport {
  blobs: ResticBlobs;
  known: KnownContent;
  smallFileSize?: number;
}

/** A `read` is followed by a `blob` step for each of its places. Those with a `place` are downloaded ahead. */
type Step =
  | Item<Known>
  | { type: "read"; path: RelativePath; entry: Entry; places: BlobPlace[] }
  | { type: "blob"; place?: BlobPlace; bytes?: Uint8Array | DamageError };

interface FolderTally extends SubtreeTotals {
  /** A hard link's group is named after a path, so a folder that has one depends on what is around it. */
  hasLinks: boolean;
  owners: OwnerList;
}

function topEntry({ time, uid, gid }: ResticSnapshot, { folder }: ResticRoot): Entry {
  // As private as restic's own restore makes it. No system works with a private /.
  return {
    name: "",
    kind: "directory",
    mode: folder === "/" ? 0o755 : 0o700,
    uid,
    gid,
    mtime: time,
    size: 0,
  };
}

class ResticWalk {
  readonly #steps: Step[] = [];
  #bytes = 0;

  constructor(
    private readonly shared: ResticImport,
    private readonly root: ResticRoot,
    private readonly owners: OwnerList,
    private readonly hardLinks: HardLinks,
    private readonly report: Reporter,
    /** Where the content of known files is looked up, if it is not taken on trust. */
    private readonly view?: View,
  ) {}

  async *windows(snapshot: ResticSnapshot): AsyncGenerator<Step[]> {
    const { root } = this;
    const entry = root.node ? { ...this.#entryOf(root.node), name: "" } : topEntry(snapshot, root);
    const tally = yield* this.#folder(ROOT, entry, root.tree, 0);
    if (root.node) tally.owners.add(root.node);
    this.owners.addAll(tally.owners.names());
    yield this.#take();
  }

  get #isFull(): boolean {
    return this.#steps.length >= 2 * ITEMS_PER_BATCH || this.#bytes >= WINDOW_BYTES;
  }

  #take(): Step[] {
    this.#bytes = 0;
    return this.#steps.splice(0);
  }

  #entryOf(node: ResticNode): Entry {
    const entry = entryOfNode(node);
    if (this.root.isFromWindows) entry.mode = modeFromWindows(entry.kind, entry.mode);
    if (node.generic_attributes) {
      this.report.warn("firn does not keep Windows access rights, or flags such as hidden.");
    }
    return entry;
  }

  /** Fails with a `DamageError` before it adds any step, or not at all. */
  async *#folder(
    path: RelativePath,
    entry: Entry,
    id: string,
    depth: number,
  ): AsyncGenerator<Step[], FolderTally> {
    const { shared: { blobs, known }, report } = this;
    checkDepth(depth);
    const stored = known.tree(id);
    const owners = new OwnerList();
    if (stored) {
      const { size, content, totals } = stored;
      this.#steps.push({ type: "subtree", entry: { ...entry, size, content }, totals });
      owners.addAll(totals.owners);
      return { ...totals, hasLinks: false, owners };
    }
    const nodes = await readNodes(blobs, this.root, id);
    const tally: FolderTally = { files: 0, directories: 0, bytes: 0, hasLinks: false, owners };
    this.#steps.push({ type: "enter", path, entry });
    for (const node of nodesIn(nodes, path)) {
      const child = childPath(path, node.name);
      if (node.type === "socket") report.counts.excluded++;
      else if (!isEntryName(node.name)) {
        report.counts.unreadable++;
        report.problem(path, `it holds the forbidden name ${JSON.stringify(node.name)}, which is left out`);
      } else {
        try {
          yield* this.#visit(child, node, tally, depth);
        } catch (error) {
          this.#steps.push({
            type: "unreadable",
            path: child,
            reason: asDamage(error).message.replace(/\.$/, ""),
          });
        }
      }
      if (this.#isFull) yield this.#take();
    }
    const { hasLinks, ...totals } = tally;
    if (!hasLinks) known.expect(entry, id, { ...totals, owners: owners.names() });
    this.#steps.push({ type: "leave" });
    return tally;
  }

  async *#visit(
    path: RelativePath,
    node: ResticNode,
    tally: FolderTally,
    depth: number,
  ): AsyncGenerator<Step[]> {
    const entry = this.#entryOf(node);
    tally.owners.add(node);
    if (entry.kind === "directory") {
      const inner = yield* this.#folder(path, entry, node.subtree ?? "", depth + 1);
      tally.files += inner.files;
      tally.directories += inner.directories + 1;
      tally.bytes += inner.bytes;
      tally.hasLinks ||= inner.hasLinks;
      tally.owners.addAll(inner.owners.names());
      return;
    }
    const key = contentKey(node);
    if (node.links! > 1 && node.inode) {
      // Names that restic read with different content cannot be one file.
      const inode = `${node.device_id} ${node.inode} ${key}`;
      entry.hardLink = this.hardLinks.groupOf(path, { volume: 0, inode });
      tally.hasLinks = true;
    }
    if (entry.kind === "file" && node.content?.length) yield* this.#file(path, entry, node.content, key);
    else this.#steps.push({ type: "entry", path, entry });
    tally.files++;
    tally.bytes += entry.size;
  }

  async *#file(path: RelativePath, entry: Entry, ids: string[], key: string): AsyncGenerator<Step[]> {
    const { blobs, known } = this.shared;
    const stored = await known.file(key, this.view);
    if (stored) {
      Object.assign(entry, { size: stored.size, content: stored.content });
      this.report.counts.reused++;
      return void this.#steps.push({ type: "entry", path, entry, trusted: true });
    }
    const places = ids.map((id) => blobs.locate(id)[0]);
    // The node's own size is from before the file was read, and the file may have grown meanwhile.
    entry.size = places.reduce((sum, place) => sum + sizeOfBlob(place), 0);
    known.expect(entry, key);
    this.#steps.push({ type: "read", path, entry, places });
    for (const place of places) {
      const isNeeded = entry.size < LARGE_FILE_BYTES || !known.hasChunked(place.id);
      this.#steps.push({ type: "blob", place: isNeeded ? place : undefined });
      if (isNeeded) this.#bytes += sizeOfBlob(place);
      if (this.#isFull) yield this.#take();
    }
  }
}

/** A tree that matches its id and is malformed all the same. It ends the snapshot, as part of it is listed by then. */
export class MalformedTree extends Error {}

function* nodesIn(nodes: Iterable<ResticNode>, path: RelativePath): Generator<ResticNode> {
  try {
    yield* nodes;
  } catch (error) {
    throw new MalformedTree(`${path || "its top folder"}: ${asDamage(error).message}`);
  }
}

/** Yields the steps one by one, each blob with its bytes. They are good until the next step is asked for. */
async function* download(blobs: ResticBlobs, windows: AsyncIterable<Step[]>): AsyncGenerator<Step, void> {
  const filled = mapEach(windows, WINDOWS_AHEAD, async (steps) => {
    const places = steps.flatMap((step) => step.type === "blob" && step.place ? [step.place] : []);
    return { steps, content: await blobs.readAll(places) };
  });
  for await (const { steps, content } of filled) {
    for (const step of steps) {
      yield step.type === "blob" && step.place ? { ...step, bytes: content.get(step.place.id) } : step;
    }
    // Left to the collector, spent downloads add 50 MiB to the peak.
    for (const bytes of content.values()) {
      if (bytes instanceof Uint8Array && bytes.length >= MIN_RELEASED_BYTES) release(bytes as Bytes);
    }
  }
}

/** Returns a reader of one file's blobs. Those that were not downloaded ahead are read when they are asked for. */
function blobReader(
  blobs: ResticBlobs,
  steps: AsyncIterator<Step, void>,
  places: readonly BlobPlace[],
): (index: number) => Promise<Uint8Array> {
  let taken = 0;
  return async (index) => {
    let step;
    for (; taken <= index; taken++) step = (await steps.next()).value as Extract<Step, { type: "blob" }>;
    const bytes = step?.bytes ?? await blobs.read(places[index].id);
    if (bytes instanceof DamageError) throw bytes;
    return bytes;
  };
}

async function* joinFiles(
  { view, tasks, report: { counts }, signal }: Pick<Attempt, "view" | "tasks" | "report" | "signal">,
  { blobs, known, smallFileSize }: ResticImport,
  steps: AsyncGenerator<Step, void>,
): AsyncGenerator<SourceBatch> {
  const batches = new ItemBatches(view.keys, tasks, counts, smallFileSize);
  const pause = pauser(signal);
  function addFile({ path, entry, places }: Extract<Step, { type: "read" }>): AsyncGenerator<SourceBatch> {
    const read = blobReader(blobs, steps, places);
    if (entry.size >= LARGE_FILE_BYTES) {
      return batches.addSegments(
        path,
        entry,
        chunksOfLargeFile(tasks, counts, known.chunksIn(view), places, read),
      );
    }
    async function* parts(): AsyncGenerator<Uint8Array> {
      for (const index of places.keys()) yield await read(index);
    }
    return batches.addFile({ path, entry, parts: parts() });
  }
  for await (const step of steps) {
    // The blobs that come here were not needed, or are the rest of a damaged file.
    if (step.type === "blob") continue;
    if (step.type !== "read") batches.add(step);
    else {
      try {
        yield* addFile(step);
      } catch (error) {
        batches.add({ type: "unreadable", path: step.path, reason: asDamage(error).message });
      }
    }
    if (!batches.isFull) continue;
    yield batches.take();
    await pause();
  }
  yield batches.take();
}

function describe({ stdin, folder, paths }: ResticRoot): SourceInfo {
  if (stdin) return { kind: "command", path: stdin };
  if (paths.length === 0 || paths.includes(ROOT)) return { path: folder };
  const listed = new ListedPaths(paths);
  const rules = recordOf({ paths: listed, defaults: [] });
  // restic does not record all that it left out. Saying so keeps `restore --delete` off what lies beside the paths.
  return { path: folder, paths: listed, rules: { ...rules, omitted: [...rules.omitted ?? [], "exclude"] } };
}

/** `checkTree` may throw to keep the tree from becoming a snapshot. */
export function resticSource(
  shared: ResticImport,
  snapshot: ResticSnapshot,
  root: ResticRoot,
  { phase, checkTree }: { phase: string; checkTree(counts: ArchiveCounts): void },
): Source<"view" | "checksIndex" | "cache" | "tasks" | "report" | "signal" | "progress"> {
  const { blobs, known } = shared;
  const info = describe(root);
  let attempts = 0, owners = new OwnerList();
  return {
    describe: () => ({ ...info, owners: () => owners.names() }),
    read({ view, checksIndex, cache, tasks, report, report: { counts }, signal, progress }) {
      progress.phase = phase;
      owners = new OwnerList();
      if (root.isUnplaced) {
        report.warn(
          "firn cannot tell which of its folders is which path, so they stay as `restic ls` shows them",
        );
      }
      if (attempts++ > 0) known.forgetTrees();
      known.startRound();
      const walk = new ResticWalk(
        shared,
        root,
        owners,
        cache.hardLinks,
        report,
        checksIndex ? view : undefined,
      );
      const steps = download(blobs, walk.windows(snapshot));
      return {
        items: ReadableStream.from(joinFiles({ view, tasks, report, signal }, shared, steps)),
        onListed: (items) => known.record(items, counts.unreadable + counts.lost === 0),
        checkTree: (counts) => Promise.try(checkTree, counts),
      };
    },
  };
}
