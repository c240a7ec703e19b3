// A listing can only be read from its start, but the kernel asks for any name or place in it. So each listing
// that is visited goes to disk in pages, once, however many snapshots share it.
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import { compareNames } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import { contentKey, type TreeReader } from "../../repository/tree/tree_reader.ts";
import { Recent } from "./recent.ts";

const ENTRIES_PER_PAGE = 128;
const PAGES_IN_MEMORY = 128;
const INDEXES_IN_MEMORY = 256;

export class VisitedListings {
  /** For each listing, the first name of each page. */
  readonly #indexes: DiskMap<string[]>;
  readonly #pages: DiskMap<Entry[]>;
  readonly #recentIndexes = new Recent<string, string[]>(INDEXES_IN_MEMORY);
  readonly #recentPages = new Recent<string, Entry[]>(PAGES_IN_MEMORY);
  readonly #loading = new Map<string, Promise<void>>();

  constructor(private readonly trees: TreeReader, scratch: Scratch) {
    this.#indexes = scratch.map();
    this.#pages = scratch.map();
  }

  /** The other methods take only folders that have been loaded. */
  async load(folder: Entry): Promise<void> {
    const key = contentKey(folder);
    if (this.#indexes.has(key)) return;
    await this.#loading.getOrInsertComputed(
      key,
      () => this.#copy(folder, key).finally(() => this.#loading.delete(key)),
    );
  }

  /** Undefined past the end. */
  at(folder: Entry, place: number): Entry | undefined {
    return this.#page(contentKey(folder), Math.floor(place / ENTRIES_PER_PAGE))[place % ENTRIES_PER_PAGE];
  }

  placeOf(folder: Entry, name: string): number | undefined {
    const key = contentKey(folder);
    const firstNames = this.#recentIndexes.get(key, () => this.#indexes.get(key)!);
    let page = 0;
    for (let end = firstNames.length; end - page > 1;) {
      const middle = (page + end) >> 1;
      if (compareNames(firstNames[middle], name) <= 0) page = middle;
      else end = middle;
    }
    const at = this.#page(key, page).findIndex((entry) => entry.name === name);
    return at < 0 ? undefined : page * ENTRIES_PER_PAGE + at;
  }

  #page(listing: string, number: number): Entry[] {
    const key = `${listing} ${number}`;
    return this.#recentPages.get(key, () => this.#pages.get(key) ?? []);
  }

  async #copy(folder: Entry, listing: string): Promise<void> {
    const firstNames: string[] = [];
    const entries: Entry[] = [];
    const writePage = (): void => {
      const [key, page] = [`${listing} ${firstNames.length}`, entries.splice(0)];
      firstNames.push(page[0].name);
      this.#pages.add(key, page);
      this.#recentPages.get(key, () => page);
    };
    for await (const batch of this.trees.listing(folder)) {
      for (const entry of batch) if (entries.push(entry) === ENTRIES_PER_PAGE) writePage();
    }
    if (entries.length > 0) writePage();
    this.#indexes.add(listing, firstNames);
  }
}
