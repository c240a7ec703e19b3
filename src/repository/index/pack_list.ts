// The packs that the store has listed. A repository of 100 TB has over a million, so a long list lives on disk.
import { hash } from "node:crypto";
import type { Scratch } from "../../base/scratch.ts";
import { byName, inBatches } from "../../base/sorting.ts";
import type { Database } from "../../base/sqlite.ts";
import type { PackKind, PackName } from "../../format/ids.ts";
import { type BlobInfo, isArchived } from "../../store/store.ts";

const MOST_IN_MEMORY = 10_000;
const PACKS_PER_QUERY = 1000;
const SCHEMA = "CREATE TABLE packs (name TEXT PRIMARY KEY, pack TEXT) WITHOUT ROWID";

/** Why a listed pack does not count for deduplication, the gravest reason first. */
export type PackFault = "unknown" | "wrong-size" | "only-spare" | "damaged" | "noticed";

/** Plain data. Two values stand for the same pack if they have the same name. */
export interface Pack {
  name: PackName;
  kind: PackKind;
  /** For a meta pack that is gone, its spare. */
  blob: BlobInfo;
  /** The copy of a meta pack that readers fall back on. It never counts as a good copy. */
  spare?: BlobInfo;
  /** The pack's number in the local cache. Absent if no table of contents was found. */
  number?: number;
  /** Absent for a good pack. */
  fault?: PackFault;
}

/** Returns whether the pack is read through retrieval. That holds too while it is online for some days only. */
export function isOffline(pack: Pack): boolean {
  return isArchived(pack.blob);
}

/** Returns whether the pack's spare stands in for it. */
export function isSpare({ blob, spare }: Pack): boolean {
  return blob.name === spare?.name;
}

/** The cache's numbers for the packs that have no fault, at four bytes each. */
class GoodPacks {
  #numbers = new Uint32Array(64);
  #count = 0;

  add(number: number): void {
    if (this.#count === this.#numbers.length) {
      this.#numbers = new Uint32Array(this.#numbers.buffer.transfer(this.#count * 8));
    }
    this.#numbers[this.#count++] = number;
  }

  sorted(): Uint32Array<ArrayBuffer> {
    return this.#numbers.subarray(0, this.#count).sort();
  }
}

/** One listing of the store, and the packs written since. */
export class PackListing implements Disposable {
  size = 0;
  hasOffline = false;
  readonly good = new GoodPacks();
  /** All of a short list. Of a long one, those that are not on disk yet. */
  readonly #unsaved = new Map<PackName, Pack>();
  /** Neighbouring chunks ask for the same packs. */
  readonly #recent = new Map<PackName, Pack>();
  #database?: Database;

  constructor(private readonly scratch: Scratch, private readonly mostInMemory = MOST_IN_MEMORY) {}

  get(name: PackName): Pack | undefined {
    const known = this.#unsaved.get(name) ?? this.#recent.get(name);
    if (known || !this.#database) return known;
    const row = this.#database.get<{ pack: string }>("SELECT pack FROM packs WHERE name = ?", name);
    if (this.#recent.size === PACKS_PER_QUERY) this.#recent.clear();
    return row && this.#recent.getOrInsert(name, JSON.parse(row.pack));
  }

  /** `replaced` is what the listing has under that name, if anything. It is quickest in the order of the names. */
  add(pack: Pack, replaced?: Pack): void {
    if (!replaced) this.size++;
    else this.#recent.delete(pack.name);
    if (!pack.fault && (!replaced || replaced.fault)) this.good.add(pack.number!);
    this.hasOffline ||= isOffline(pack);
    if (this.#unsaved.set(pack.name, pack).size > this.mostInMemory) this.#save();
  }

  /** Returns some of the packs that follow a name, in order. */
  after(name: string): Pack[] {
    if (!this.#database) return [...this.#unsaved.values()].filter((pack) => pack.name > name).sort(byName);
    this.#save();
    // One JSON text is several times as fast as rows.
    const { page } = this.#database.get<{ page: string | null }>(
      `SELECT group_concat(pack) AS page
       FROM (SELECT pack FROM packs WHERE name > ? ORDER BY name LIMIT ${PACKS_PER_QUERY})`,
      name,
    )!;
    return JSON.parse(`[${page ?? ""}]`);
  }

  [Symbol.dispose](): void {
    this.scratch[Symbol.dispose]();
  }

  #save(): void {
    if (this.#unsaved.size === 0) return;
    const database = this.#database ??= this.scratch.sql(SCHEMA);
    for (const page of inBatches(this.#unsaved.values(), PACKS_PER_QUERY)) {
      database.run(
        "INSERT OR REPLACE INTO packs SELECT value ->> 'name', value FROM json_each(?)",
        JSON.stringify(page),
      );
    }
    this.#unsaved.clear();
  }
}

/** The packs that the store listed at the last refresh, and those written since. */
export class PackList {
  constructor(private listing: PackListing) {}

  get size(): number {
    return this.listing.size;
  }

  get hasOffline(): boolean {
    return this.listing.hasOffline;
  }

  get(name: PackName): Pack | undefined {
    return this.listing.get(name);
  }

  has(name: PackName): boolean {
    return this.get(name) !== undefined;
  }

  /** By name. After a refresh it goes on in the new listing. There may be millions, so do not collect them all. */
  *values(): Generator<Pack> {
    for (let page = this.listing.after(""); page.length > 0; page = this.listing.after(page.at(-1)!.name)) {
      yield* page;
    }
  }

  add(pack: Pack): void {
    this.listing.add(pack, this.get(pack.name));
  }

  /** Takes a new listing over. Returns whether a pack that was good no longer is. */
  replace(listing: PackListing): boolean {
    using old = this.listing;
    this.listing = listing;
    const good = listing.good.sorted();
    let at = 0;
    return old.good.sorted().some((number) => {
      while (good[at] < number) at++;
      return good[at++] !== number;
    });
  }

  /** Stands for the set of good packs whose numbers go up to `upTo`. It starts with the highest of them. */
  digest(upTo: number): string {
    const all = this.listing.good.sorted();
    const good = all.subarray(0, all.findLastIndex((number) => number <= upTo) + 1);
    return `${good.at(-1) ?? 0} ${hash("sha256", good, "hex")}`;
  }
}
