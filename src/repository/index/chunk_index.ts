// Which chunks are where. The store's listing alone says which packs exist. What each pack holds comes from its table
// of contents, which table_loader.ts fetches and table_cache.ts keeps in SQLite. So a stale cache only costs time.
//
//   pack_list.ts     the packs that the store listed     chunk_rows.ts     sorts rows on their way into SQLite
//   table_slices.ts  a table in pieces, for look-ups     chunk_locator.ts  many look-ups in the order of a tree
//   damage_marks.ts  packs that no longer count
import { release } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import type { DiskSet, Scratch } from "../../base/scratch.ts";
import { byName, inBatches, pairByName, SortedList } from "../../base/sorting.ts";
import { MINUTE } from "../../base/time.ts";
import type { ChunkPlace } from "../../format/bundle.ts";
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId, PackKind, PackName } from "../../format/ids.ts";
import { decodeNotice, MAX_NOTICE_BYTES } from "../../format/records.ts";
import {
  decodeTable,
  type TableOfContents,
  type TableView,
  viewTable,
} from "../../format/table_of_contents.ts";
import type { BlobInfo, Store } from "../../store/store.ts";
import { type Folder, forEachBlob, listFolder, spareName } from "../layout.ts";
import type { SealedBlobs } from "../sealed_blobs.ts";
import { isOffline, isSpare, type Pack, type PackFault, PackList, PackListing } from "./pack_list.ts";
import type { CachedPack, TableCache } from "./table_cache.ts";
import type { TableLoader } from "./table_loader.ts";

export { isOffline, isSpare, type Pack };

/** A slow reload stands this many times as long as it took, so that reloads never make up most of a job. */
const RELOAD_STANDS_FACTOR = 20;
const PACKS_PER_STEP = 1000;
const META_SPARES = spareName("meta");

export interface ChunkCopy extends ChunkPlace {
  pack: Pack;
  frame: FramePlace;
}

/** A pack's blob or spare. Numbers compare several times as fast as names, so `order` has the start of the name. */
type ListedBlob = [order: number, blob: BlobInfo];

function packNameOf({ name }: BlobInfo): PackName {
  return name.slice(name.lastIndexOf("/") + 1) as PackName;
}

/** By the name of the pack. A spare's own name sorts before that of its pack. */
function byPack([aOrder, a]: ListedBlob, [bOrder, b]: ListedBlob): number {
  return aOrder - bOrder || byName({ name: packNameOf(a) }, { name: packNameOf(b) }) || byName(a, b);
}

/** Makes one pack of a blob and its spare. */
function* packsOf(sorted: Iterable<ListedBlob>): Generator<Pack> {
  let last: Pack | undefined;
  for (const [, blob] of sorted) {
    const name = packNameOf(blob);
    if (last && last.name !== name) yield last;
    const spare = blob.name.startsWith(META_SPARES) ? blob : last?.name === name ? last.spare : undefined;
    last = { name, kind: blob.name.startsWith("data") ? "data" : "meta", blob, spare };
  }
  if (last) yield last;
}

function preference({ pack }: ChunkCopy): number {
  return (pack.fault && pack.fault !== "noticed" ? 4 : 0) + (isOffline(pack) ? 2 : 0) + (pack.fault ? 1 : 0);
}

/** Which chunks are where: this process's listing of the store, joined to the cached tables of contents. */
export class ChunkIndex {
  readonly packs: PackList;
  notices: PruneNotice[] = [];
  #refreshing: Promise<void> = Promise.resolve();
  #reload?: { done: Promise<void>; standsUntil: number };
  #losses = 0;

  constructor(
    private readonly store: Store,
    private readonly blobs: SealedBlobs,
    readonly cache: TableCache,
    readonly loader: TableLoader,
    private readonly metaPacks: { remove(pack: PackName): void },
    private readonly newScratch: () => Scratch,
  ) {
    this.packs = new PackList(new PackListing(newScratch()));
  }

  /** Rises whenever a refresh finds that a good pack is no longer good. */
  get losses(): number {
    return this.#losses;
  }

  /** Lists notices, then packs, and loads the tables that are new. The index is empty until then. */
  refresh(): Promise<void> {
    return this.#refreshing = this.#refreshing.catch(() => {}).then(() => this.#look(false));
  }

  /** For a reader whose pack has vanished: a prune may have moved its chunks. */
  async refreshWithout(pack: Pack): Promise<void> {
    await this.#refreshing.catch(() => {});
    if (this.packs.has(pack.name)) await this.refresh();
  }

  /**
   * Refreshes without trusting the cache, for a caller that is about to blame the store. A reload that succeeded
   * stands for a while, as a damaged repository asks for one at each lost chunk. One that failed is forgotten.
   */
  reloadOnce(): Promise<void> {
    if (this.#reload && performance.now() < this.#reload.standsUntil) return this.#reload.done;
    const done = this.#refreshing = this.#refreshing.catch(() => {}).then(async () => {
      const start = performance.now();
      reload.standsUntil = await this.#look(true).then(
        () => performance.now() + Math.max(MINUTE, RELOAD_STANDS_FACTOR * (performance.now() - start)),
        (error) => {
          reload.standsUntil = 0;
          throw error;
        },
      );
    });
    const reload = this.#reload = { done, standsUntil: Infinity };
    return done;
  }

  hasGoodCopy(id: ChunkId): boolean {
    return this.cache.copies(id).some(({ pack }) => this.#isGood(pack));
  }

  /** `hasGoodCopy` for each, in a third of the time. */
  haveGoodCopies(ids: readonly ChunkId[]): boolean[] {
    const good = ids.map(() => false);
    if (ids.length === 0 || this.packs.size === 0) return good;
    for (const [at, { pack }] of this.cache.copiesOfEach(ids)) good[at] ||= this.#isGood(pack);
    return good;
  }

  /** The packs of `copies` for each, in no order, and in a third of the time. */
  packsHoldingEach(ids: readonly ChunkId[]): Pack[][] {
    const holders = ids.map((): Pack[] => []);
    for (const [at, copy] of this.cache.copiesOfEach(ids)) {
      const pack = this.packs.get(copy.pack);
      if (pack && pack.fault !== "unknown") holders[at].push(pack);
    }
    return holders;
  }

  /** Every copy in a listed pack, the most promising first: sound before damaged, online before offline. */
  copies(id: ChunkId, kind?: PackKind): ChunkCopy[] {
    const copies: ChunkCopy[] = [];
    for (const { pack: name, frame, offset, length } of this.cache.copies(id, kind)) {
      const pack = this.packs.get(name);
      if (pack && pack.fault !== "unknown") copies.push({ id, pack, frame, offset, length });
    }
    return copies.sort((a, b) => preference(a) - preference(b));
  }

  table(pack: PackName): TableOfContents | undefined {
    const bytes = this.cache.encoded(pack);
    const table = bytes && decodeTable(bytes);
    if (bytes) release(bytes);
    return table;
  }

  /** Much quicker and smaller than `table`. The caller may release its bytes. */
  tableView(pack: PackName): TableView | undefined {
    const bytes = this.cache.encoded(pack);
    return bytes && viewTable(bytes);
  }

  /** Takes in a pack that this process has just written. */
  add(table: TableView, blob: BlobInfo, spare?: BlobInfo): void {
    const [number] = this.cache.add([table], false);
    this.packs.add({ name: table.pack, kind: table.kind, blob, spare, number });
  }

  /**
   * Drops what the cache still has of packs that were not in the last listing, and that it knew to be gone.
   * With `names`, it drops only those.
   */
  forgetGone(names?: DiskSet<PackName>): void {
    const gone = this.cache.packs().filter(({ name, goneSince }) =>
      goneSince !== null && (names?.has(name) ?? true) && !this.packs.has(name)
    );
    for (const some of inBatches(gone, PACKS_PER_STEP)) {
      for (const name of this.cache.trackAbsence(some, [], 0)) this.metaPacks.remove(name);
    }
  }

  /** Stands for the set of good packs, so that a later run can tell cheaply that none has gone. */
  goodPacksDigest(upTo = Infinity): string {
    return this.packs.digest(upTo);
  }

  /** Whether all the packs that were good at that digest still are. */
  holds(digest: string): boolean {
    return this.goodPacksDigest(parseInt(digest)) === digest;
  }

  #isGood(name: PackName): boolean {
    const pack = this.packs.get(name);
    return pack !== undefined && pack.fault === undefined;
  }

  async #look(distrustCache: boolean): Promise<void> {
    const notices = await readNotices(this.store, this.blobs);
    using scratch = this.newScratch();
    const listed = new SortedList(scratch, byPack);
    const list = (folder: Folder): Promise<void> =>
      forEachBlob(this.store, folder, (id, blob) => listed.add([parseInt(id.slice(0, 7), 16), blob]));
    const [, , damaged] = await Promise.all([
      list("data"),
      // Spares first: each is written after its pack, so one with no pack in a later listing has outlived it.
      list(META_SPARES).then(() => list("meta")),
      listFolder(this.store, "damaged"),
    ]);
    const noticed = new Set(notices.flatMap(({ packs }) => packs ?? []));
    const faultOf = (pack: Pack, cached?: CachedPack): PackFault | undefined => {
      if (!cached) return "unknown";
      if (cached.size !== pack.blob.size) return "wrong-size";
      if (isSpare(pack)) return "only-spare";
      return damaged.has(pack.name) ? "damaged" : noticed.has(pack.name) ? "noticed" : undefined;
    };
    let listing = distrustCache ? undefined : await this.#joinCache(listed, faultOf, "stop");
    if (!listing) {
      if (distrustCache) await this.loader.reload(packsOf(listed), scratch);
      else await this.loader.load(this.#notCached(listed));
      listing = (await this.#joinCache(listed, faultOf, "go on"))!;
    }
    if (this.packs.replace(listing)) this.#losses++;
    this.notices = notices;
  }

  *#notCached(listed: Iterable<ListedBlob>): Generator<Pack> {
    for (const [pack, cached] of pairByName(packsOf(listed), this.cache.packs())) {
      if (pack && !cached) yield pack;
    }
  }

  /** Returns undefined if it stops at a pack whose table the cache lacks. */
  async #joinCache(
    listed: Iterable<ListedBlob>,
    faultOf: (pack: Pack, cached?: CachedPack) => PackFault | undefined,
    atUnknown: "stop" | "go on",
  ): Promise<PackListing | undefined> {
    using unlessReturned = new DisposableStack();
    const listing = unlessReturned.use(new PackListing(this.newScratch()));
    const gone: CachedPack[] = [];
    const returned: CachedPack[] = [];
    const trackAbsence = (): void => {
      for (const name of this.cache.trackAbsence(gone.splice(0), returned.splice(0))) {
        this.metaPacks.remove(name);
      }
    };
    const pause = pauser();
    let count = 0;
    for (const [pack, cached] of pairByName(packsOf(listed), this.cache.packs())) {
      if (!cached && atUnknown === "stop") return undefined;
      if (!pack) gone.push(cached!);
      else {
        const { name, kind, blob, spare } = pack;
        listing.add({ name, kind, blob, spare, number: cached?.number, fault: faultOf(pack, cached) });
        if (cached && cached.goneSince !== null) returned.push(cached);
      }
      if (++count % PACKS_PER_STEP > 0) continue;
      trackAbsence();
      await pause();
    }
    trackAbsence();
    unlessReturned.move();
    return listing;
  }
}

export interface PruneNotice {
  id: string;
  blob: BlobInfo;
  /** Undefined if the notice is damaged, and so might name any pack. */
  packs?: PackName[];
}

/** The notices in force. List packs only afterwards: a notice goes once its packs are deleted. */
export async function readNotices(store: Store, blobs: SealedBlobs): Promise<PruneNotice[]> {
  const notices: PruneNotice[] = [];
  for (const [id, blob] of await listFolder(store, "notices")) {
    const packs = await blobs.decode(blob.name, MAX_NOTICE_BYTES, decodeNotice);
    if (packs) notices.push(packs === "damaged" ? { id, blob } : { id, blob, packs });
  }
  return notices;
}
