import { ContentBuilder } from "../../format/content.ts";
import { type Entry, sameContent } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import { ListingBuilder } from "../../format/listing.ts";
import { META_LANE, type NewChunk } from "../../repository/write/chunk_stream.ts";
import type { Bytes } from "../../base/buffers.ts";
import { recordOf } from "../hashcache/cache_record.ts";
import { FolderRecords } from "../hashcache/folder_records.ts";
import type { Subtree } from "../hashcache/subtree_cache.ts";
import { SubtreeRecorder } from "../hashcache/subtree_recorder.ts";
import type { FileItem, Item } from "../items.ts";
import type { Pass } from "../pass.ts";

type ItemOf<Type> = Extract<Item, { type: Type }>;

interface OpenFolder {
  entry: Entry;
  listing: ListingBuilder;
  records: FolderRecords;
  recorder: SubtreeRecorder;
  /** Whether it is recorded even if nothing more comes. */
  wanted: boolean;
}

/** Turns items into listings, from the bottom up, and gathers the chunks that are to be stored. */
export class TreeBuilder {
  /** The caller takes them away. */
  readonly chunks: NewChunk[] = [];
  readonly #open: OpenFolder[] = [];
  readonly #gear: Int32Array;
  #largeFile?: ContentBuilder;

  constructor(private readonly pass: Pass) {
    this.#gear = pass.repository.keys.gearTable();
  }

  add(item: Item): void {
    switch (item.type) {
      case "file":
        return this.#addFile(item);
      case "pieces":
        return this.#addPieces(item);
      case "entry":
        this.#open.at(-1)!.recorder.addEntry(item.entry);
        return this.#addEntry(item.entry);
      case "subtree":
        return this.#addSubtree(item.subtree);
      case "enter":
        return this.#enter(item);
      case "leave":
        return this.#leave(item);
    }
  }

  /** The root of what is finished so far. The builder can go on afterwards. */
  rootSoFar(): Entry | undefined {
    return this.#open.reduceRight<Entry | undefined>(
      (inner, { entry, listing }) => ({ ...entry, ...listing.build(inner) }),
      undefined,
    );
  }

  /** Saves what is known of the files so far, so that a rerun need not read them again. */
  saveHashcache(): void {
    for (const { records } of this.#open) records.checkpoint();
    this.pass.subtrees.save();
    this.pass.hashcache.save();
  }

  readonly #store = (bytes: Bytes): ChunkId => {
    const id = this.pass.repository.keys.chunkId("meta", bytes);
    this.chunks.push({ id, bytes, lane: META_LANE, small: true });
    return id;
  };

  #addFile(item: FileItem): void {
    const { counts, hardLinks, pointers, options } = this.pass;
    const { entry } = item;
    if (item.chunk) this.chunks.push(item.chunk);
    if (item.inPieces) entry.content = this.#largeFile!.finish();
    if (item.earlier && sameContent(item.earlier, entry)) entry.mtime = item.earlier.mtime;
    if (item.state === "reused") counts.reused++;
    if (item.state === "read") {
      item.record = recordOf(item, item.fingerprint!);
      if (entry.hardLink) hardLinks.remember(entry.hardLink, item.record);
      if (item.remove) entry.cloudOnly = true;
    }
    // A pointer that is out of date would bring back an old version once its file is gone.
    if (options.writePointers || (item.pointer && item.pointer !== "taken")) pointers.add(item);
    const { records, recorder } = this.#open.at(-1)!;
    records.add(item);
    recorder.addFile(item);
    this.#addEntry(entry);
  }

  #addPieces({ first, pieces, chunks }: ItemOf<"pieces">): void {
    const { progress, counts } = this.pass;
    if (first) {
      this.#largeFile = new ContentBuilder(this.#store);
      progress.bytes = counts.bytes;
    }
    for (const piece of pieces) {
      this.#largeFile!.add(piece);
      progress.bytes += piece.length;
    }
    this.chunks.push(...chunks);
  }

  #addEntry(entry: Entry): void {
    const { counts, progress } = this.pass;
    const folder = this.#open[this.#open.length - 1];
    folder.listing.add(entry);
    folder.wanted = true;
    if (entry.kind === "directory") {
      counts.directories++;
      return;
    }
    progress.files = ++counts.files;
    progress.bytes = counts.bytes += entry.size;
    if (entry.cloudOnly) counts.cloudOnly++;
    if (entry.lost) counts.lost++;
    if (!entry.changingSince) return;
    counts.changing++;
    if (entry.lastWhole !== undefined) this.pass.wholeVersions.set(entry.lastWhole, entry.changingSince);
  }

  #addSubtree(subtree: Subtree): void {
    const { counts, progress } = this.pass;
    progress.files = counts.files += subtree.files;
    progress.bytes = counts.bytes += subtree.bytes;
    counts.directories += subtree.directories;
    counts.reused += subtree.regularFiles;
    this.#addFolder(subtree.entry, subtree);
  }

  #enter({ path, entry, passedThrough }: ItemOf<"enter">): void {
    this.#open.push({
      entry,
      listing: new ListingBuilder(this.#gear, this.#store),
      records: new FolderRecords(this.pass.hashcache, path),
      recorder: new SubtreeRecorder(this.pass.subtrees, path),
      wanted: !passedThrough,
    });
  }

  #leave({ evidence, items }: ItemOf<"leave">): void {
    const { entry, listing, records, recorder, wanted } = this.#open.pop()!;
    records.finish();
    Object.assign(entry, listing.build());
    if (wanted || this.#open.length === 0) this.#addFolder(entry, recorder.finish(entry, evidence, items));
  }

  #addFolder(entry: Entry, subtree: Subtree | undefined): void {
    if (this.#open.length === 0) {
      this.pass.root = entry;
      return;
    }
    if (subtree) this.#open.at(-1)!.recorder.addSubtree(subtree);
    this.#addEntry(entry);
  }
}
