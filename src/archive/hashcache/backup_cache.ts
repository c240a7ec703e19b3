// What spares an archive from reading a file again, and the two stages that read and write it. The hashcache knows
// files, the subtree cache knows whole folders, and the hard links are those that this attempt has met.
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import { mapStage, type Stage } from "../../base/stages.ts";
import type { FileStat } from "../../files/file_system.ts";
import { nameToBytes, type RelativePath } from "../../files/names.ts";
import { digestOf, type LocalState } from "../../repository/local_state.ts";
import type { View } from "../../repository/repository.ts";
import { contentIsStored } from "../../repository/tree/needed_chunks.ts";
import type { Batch, CompleteBatch, FileItem, Item } from "../items.ts";
import type { ArchiveCounts } from "../report.ts";
import {
  adopt,
  type CacheRecord,
  FolderRecords,
  Hashcache,
  recordOf,
  sameCtimeAndInode,
  sameSizeAndMtime,
} from "./hashcache.ts";
import { isDueForRead, readTimeOf } from "./no_ctime.ts";
import { SubtreeCache, SubtreeRecorder } from "./subtree_cache.ts";

/** What makes a file count as unchanged without a read: all its metadata, a fingerprint, or nothing. */
export type Trust = "metadata" | "fingerprint" | "nothing";

export class HardLinks {
  /** By volume and inode. */
  #groups?: DiskMap<string>;
  /** By group. */
  #records?: DiskMap<CacheRecord>;

  constructor(private readonly scratch: Scratch) {}

  /** A group is named after its first path, so that equal trees have equal ids. */
  groupOf(path: RelativePath, { volume, inode }: Pick<FileStat, "volume" | "inode">): string {
    const [file, name] = [`${volume} ${inode}`, digestOf(nameToBytes(path).toHex())];
    return (this.#groups ??= this.scratch.map()).add(file, name) ? name : this.#groups.get(file)!;
  }

  /** Notes a read of one member, which spares reading the others. */
  remember(group: string, record: CacheRecord): void {
    (this.#records ??= this.scratch.map()).set(group, record);
  }

  recall(group: string): CacheRecord | undefined {
    return this.#records?.get(group);
  }
}

export class BackupCache {
  readonly files: Hashcache;
  readonly subtrees: SubtreeCache;
  readonly hardLinks: HardLinks;
  /** The folders that have been entered and not yet left. */
  readonly #open: { records: FolderRecords; recorder: SubtreeRecorder }[] = [];

  constructor(local: LocalState, backup: string, readOnly: boolean, scratch: Scratch) {
    this.files = new Hashcache(local, backup, readOnly);
    this.subtrees = new SubtreeCache(local.database, backup, readOnly);
    this.hardLinks = new HardLinks(scratch);
  }

  /** Takes the next item of the walk, once its listing is built. */
  record(item: CompleteBatch["items"][number]): void {
    const folder = this.#open.at(-1);
    if (item.type === "file") {
      if (item.state === "read") {
        // Stats that prove nothing are not worth saving in the repository every night.
        item.record = recordOf(
          item,
          item.fingerprint!,
          item.unreliable ? 0 : this.files.round,
          readTimeOf(item),
        );
        if (item.entry.hardLink) this.hardLinks.remember(item.entry.hardLink, item.record);
      }
      folder!.records.add(item, item.state !== "reused");
      folder!.recorder.addFile(item);
    } else if (item.type === "entry") folder!.recorder.addEntry(item.entry);
    else if (item.type === "subtree") {
      if (item.record) folder?.recorder.addSubtree(item.record);
    } else if (item.type === "enter") {
      const records = new FolderRecords(this.files, item.path);
      this.#open.push({ records, recorder: new SubtreeRecorder(this.subtrees, item.path) });
    } else {
      const { records, recorder } = this.#open.pop()!;
      records.finish();
      const subtree = item.listed &&
        recorder.finish(item.listed, item.evidence, item.items, this.files.round);
      if (subtree) this.#open.at(-1)?.recorder.addSubtree(subtree);
    }
  }

  forget(folder: RelativePath): void {
    this.files.forget(folder);
    this.subtrees.forget(folder);
  }

  /** Saves what is known so far, also of the folders that are still open. */
  save(): void {
    for (const { records } of this.#open) records.checkpoint();
    this.subtrees.save();
    this.files.save();
  }
}

/** Records each file that was read, and each folder that may be taken whole next time. Then `others` get the items. */
export function writeHashcache(
  cache: BackupCache,
  ...others: (((items: CompleteBatch["items"]) => void) | undefined)[]
): Stage<CompleteBatch, CompleteBatch> {
  return mapStage((batch) => {
    for (const item of batch.items) cache.record(item);
    for (const other of others) other?.(batch.items);
    // The items are old to the collector. Until it frees them, they would keep their new records alive.
    for (const item of batch.items) if (item.type === "file") item.record = undefined;
    return batch;
  });
}

function recall(
  trust: Trust,
  backupBytes: number,
  counts: ArchiveCounts,
  item: FileItem,
  record: CacheRecord | undefined,
): void {
  // What is about to be deleted is always read in full.
  if (!record || item.remove || item.unreliable || !sameSizeAndMtime(record, item)) return;
  item.earlier = record;
  const untouched = sameCtimeAndInode(record, item);
  // exFAT and sshfs give the mtime as the ctime, so a new inode cannot be excused by an unchanged ctime.
  const isDoubtful = !untouched || isDueForRead(item, record, backupBytes);
  if (isDoubtful && trust !== "fingerprint") return void counts.reread++;
  item.state = untouched && !item.remote ? "reused" : "unconfirmed";
  adopt(record, item);
}

/** The hashcache says what a file's content is. Only the index says whether it is stored. */
async function forgetUnstored(view: View, { items }: Batch<Item>): Promise<void> {
  const known = items.filter((item): item is FileItem =>
    item.type === "file" && item.entry.content !== undefined
  );
  const good = view.index.haveGoodCopies(known.map(({ entry }) => entry.content!.id));
  for (const [at, item] of known.entries()) {
    const isStored = good[at] &&
      (item.entry.content!.depth === 0 || await contentIsStored(view, item.entry));
    if (!isStored) item.state = "unread";
  }
}

/** Fills in the content of the files that need not be read. With `view`, only content that it has stored. */
export function compareWithHashcache(
  hashcache: Hashcache,
  trust: Trust,
  backupBytes: number,
  counts: ArchiveCounts,
  view?: View,
): Stage<Batch<Item>, Batch<Item>> {
  const readers: ((name: string) => CacheRecord | undefined)[] = [];
  return new TransformStream({
    async transform(batch, output): Promise<void> {
      for (const item of trust === "nothing" ? [] : batch.items) {
        if (item.type === "enter") readers.push(hashcache.reader(item.path));
        else if (item.type === "leave") readers.pop();
        else if (item.type === "file") {
          recall(trust, backupBytes, counts, item, readers[readers.length - 1](item.entry.name));
        }
      }
      if (view) await forgetUnstored(view, batch);
      output.enqueue(batch);
    },
  });
}
