// What each node of a mount is. The kernel may remember millions, so a node's id says where it stands: the
// number of its folder, and its place in that folder's listing. Only folders are recorded, and on disk.
import type { Bytes } from "../../base/buffers.ts";
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import { yieldToEvents } from "../../base/stages.ts";
import { childPath, type RelativePath } from "../../files/names.ts";
import { type Entry, linkedFileKey } from "../../format/entry.ts";
import { withUsableMode } from "../../format/snapshot.ts";
import { rootVisit, type TreeReader, type Visit } from "../../repository/tree/tree_reader.ts";
import type { RandomAccessReader, SnapshotFile } from "../snapshot_files.ts";
import type { Catalog } from "./catalog.ts";
import { VisitedListings } from "./listings.ts";
import { type FolderItem, type FuseNode, ROOT_NODE } from "./protocol.ts";
import { Recent } from "./recent.ts";

/** Above the most names that a folder can have. Folder 0 stands for the catalog. */
const PLACES = 2 ** 24;
/** The inodes of files with several names start here. */
const LINKED_INODES = 2 ** 52;
const FOLDERS_IN_MEMORY = 1024;
const OPEN_FILES = 64;
/** `.` and `..` come first in a listing. */
const DOTS = 2;

/** A folder of a snapshot that has been looked into. Its path starts at the mount point. */
interface VisitedFolder extends Visit {
  number: number;
  /** The catalog's node for its snapshot. */
  top: number;
}

export class MountedTree {
  readonly #listings: VisitedListings;
  readonly #folders: DiskMap<VisitedFolder>;
  /** By node. */
  readonly #folderNumbers: DiskMap<number>;
  readonly #recentFolders = new Recent<number, VisitedFolder>(FOLDERS_IN_MEMORY);
  readonly #links: DiskMap<Pick<FuseNode, "inode" | "links">>;
  /** By snapshot. */
  readonly #linkCounts = new Map<number, Promise<void>>();
  readonly #open = new Recent<number, SnapshotFile>(OPEN_FILES);

  /** `onRead` hears of a file when a program starts to read it. */
  constructor(
    private readonly trees: TreeReader,
    private readonly files: RandomAccessReader,
    private readonly catalog: Catalog,
    private readonly scratch: Scratch,
    private readonly onRead: (file: Visit) => void,
  ) {
    this.#listings = new VisitedListings(trees, scratch);
    this.#folders = scratch.map();
    this.#folderNumbers = scratch.map();
    this.#links = scratch.map();
  }

  entry(id: number): Entry {
    return id < PLACES ? this.catalog.node(id).entry : this.#entryIn(this.#parentOf(id), id % PLACES)!;
  }

  /** From the mount point. */
  pathOf(id: number): RelativePath {
    if (id < PLACES) return this.catalog.node(id).path as RelativePath;
    return childPath(this.#parentOf(id).path, this.entry(id).name);
  }

  /** Whether a folder's names never change. */
  isFixed(id: number): boolean {
    return id >= PLACES || !this.catalog.node(id).children;
  }

  async node(id: number, entry = this.entry(id)): Promise<FuseNode> {
    const node = { id, inode: id, links: 1, entry, isPassing: id < PLACES };
    return entry.hardLink ? { ...node, ...await this.#linksOf(this.#parentOf(id).top, entry) } : node;
  }

  async lookUp(parent: number, name: string): Promise<FuseNode | undefined> {
    if (!this.isFixed(parent)) {
      const child = (await this.catalog.childrenOf(parent)).get(name);
      return child && await this.node(child.id);
    }
    const folder = await this.#visit(parent);
    const place = this.#listings.placeOf(folder.entry, name);
    return place === undefined ? undefined : await this.node(folder.number * PLACES + place);
  }

  /** Up to `most` items of a folder, from its start or from the `next` of an earlier one. */
  async list(id: number, from: number, most: number): Promise<FolderItem[]> {
    const inodes = [id, id < PLACES ? ROOT_NODE : this.#parentOf(id).top];
    const items: FolderItem[] = [".", ".."].map((name, at) => (
      { node: { id: 0, inode: inodes[at], links: 1, entry: { ...this.entry(id), name } }, next: at + 1 }
    )).slice(from);
    if (!this.isFixed(id)) {
      // Ids keep their order when snapshots come and go between two requests.
      const ids = [...(await this.catalog.childrenOf(id)).values()].map((child) => child.id);
      for (const child of ids.filter((child) => child + DOTS > from).sort((a, b) => a - b).slice(0, most)) {
        items.push({ node: await this.node(child), next: child + DOTS });
      }
      return items;
    }
    const folder = await this.#visit(id);
    for (let place = Math.max(0, from - DOTS); items.length < most; place++) {
      const entry = this.#entryIn(folder, place);
      if (!entry) break;
      items.push({ node: await this.node(folder.number * PLACES + place, entry), next: place + 1 + DOTS });
    }
    return items;
  }

  read(id: number, offset: number, length: number): Promise<Bytes> {
    const file = this.#open.get(id, () => {
      const visit = { path: this.pathOf(id), entry: this.entry(id) };
      this.onRead(visit);
      return this.files.openEntry(visit);
    });
    return file.readAt(offset, length);
  }

  #folder(number: number): VisitedFolder {
    return this.#recentFolders.get(number, () => this.#folders.get(String(number))!);
  }

  #parentOf(id: number): VisitedFolder {
    return this.#folder(Math.floor(id / PLACES));
  }

  #entryIn({ entry: folder, top }: VisitedFolder, place: number): Entry | undefined {
    const entry = this.#listings.at(folder, place);
    return entry && withUsableMode(this.catalog.node(top).snapshot!, entry);
  }

  async #visit(id: number): Promise<VisitedFolder> {
    const known = this.#folderNumbers.get(String(id));
    if (known !== undefined) return this.#folder(known);
    const entry = this.entry(id);
    await this.#listings.load(entry);
    const number = this.#folders.size + 1;
    // Another request may have been here meanwhile.
    if (!this.#folderNumbers.add(String(id), number)) return await this.#visit(id);
    const folder = { number, entry, path: this.pathOf(id), top: id < PLACES ? id : this.#parentOf(id).top };
    this.#folders.add(String(number), folder);
    return this.#recentFolders.get(number, () => folder);
  }

  /** `cp -a` and `tar` keep hard links only if the count is right, and that takes one walk of the snapshot. */
  async #linksOf(top: number, entry: Entry): Promise<Pick<FuseNode, "inode" | "links"> | undefined> {
    await this.#linkCounts.getOrInsertComputed(top, () =>
      this.#countLinks(top).catch((error) => {
        this.#linkCounts.delete(top);
        throw error;
      }));
    return this.#links.get(this.#linkKey(top, entry));
  }

  #linkKey(top: number, entry: Entry): string {
    return `${top} ${linkedFileKey(withUsableMode(this.catalog.node(top).snapshot!, entry))}`;
  }

  async #countLinks(top: number): Promise<void> {
    // A walk that an outage cuts short must leave no count behind.
    const keys = this.scratch.list<string>();
    for await (const visits of this.trees.walk(rootVisit(this.entry(top)), { onDamage: () => {} })) {
      for (const { entry } of visits) if (entry.hardLink) keys.add(this.#linkKey(top, entry));
      await yieldToEvents();
    }
    for (const batch of keys.drain()) {
      for (const key of batch) {
        const { inode, links } = this.#links.get(key) ??
          { inode: LINKED_INODES + this.#links.size, links: 0 };
        this.#links.set(key, { inode, links: links + 1 });
      }
    }
  }
}
