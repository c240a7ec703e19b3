// Which chunks are where. The store's listing alone says which packs exist. What each pack holds comes from its table
// of contents, which table_loader.ts fetches and table_cache.ts keeps in SQLite. So a stale cache only costs time.
import { hash } from "node:crypto";
import { release } from "../../base/buffers.ts";
import { MINUTE } from "../../base/time.ts";
import type { ChunkPlace } from "../../format/bundle.ts";
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId, PackKind, PackName } from "../../format/ids.ts";
import { decodeNotice, MAX_NOTICE_BYTES } from "../../format/records.ts";
import {
  decodeTable,
  outlineTable,
  type TableOfContents,
  type TableOutline,
} from "../../format/table_of_contents.ts";
import { type BlobInfo, isArchived, type Store } from "../../store/store.ts";
import { listFolder, parseBlobName, spareName } from "../layout.ts";
import type { SealedBlobs } from "../sealed_blobs.ts";
import type { CachedPack, TableCache } from "./table_cache.ts";
import type { TableLoader } from "./table_loader.ts";

/** A slow reload stands this many times as long as it took, so that reloads never make up most of a job. */
const RELOAD_STANDS_FACTOR = 20;

/** Why a listed pack does not count for deduplication, the gravest reason first. */
export type PackFault = "unknown" | "wrong-size" | "only-spare" | "damaged" | "noticed";

export interface Pack {
  name: PackName;
  kind: PackKind;
  /** For a meta pack that is gone, its spare. */
  blob: BlobInfo;
  /** The copy of a meta pack that readers fall back on. It never counts as a good copy. */
  spare?: BlobInfo;
  /** Its number in the local cache. Absent if no table of contents was found. */
  number?: number;
  /** Absent for a good pack. */
  fault?: PackFault;
}

export interface ChunkCopy extends ChunkPlace {
  pack: Pack;
  frame: FramePlace;
}

/** Returns whether the pack is read through retrieval. That holds too while it is online for some days only. */
export function isOffline(pack: Pack): boolean {
  return isArchived(pack.blob);
}

function isSameBlob(a: BlobInfo, b: BlobInfo): boolean {
  return a.name === b.name && a.size === b.size && a.created === b.created && a.tier === b.tier &&
    a.tierChanged === b.tierChanged && a.rehydrating === b.rehydrating && a.access === b.access &&
    a.onlineUntil === b.onlineUntil;
}

function preference({ pack }: ChunkCopy): number {
  return (pack.fault && pack.fault !== "noticed" ? 4 : 0) + (isOffline(pack) ? 2 : 0) + (pack.fault ? 1 : 0);
}

/** Which chunks are where: this process's listing of the store, joined to the cached tables of contents. */
export class ChunkIndex {
  /** The packs that the store listed at the last refresh, and those written since. */
  packs = new Map<PackName, Pack>();
  notices: PruneNotice[] = [];
  /** With holes. */
  #byNumber: Pack[] = [];
  #refreshing: Promise<void> = Promise.resolve();
  #reload?: { done: Promise<void>; standsUntil: number };
  #losses = 0;

  constructor(
    private readonly store: Store,
    private readonly blobs: SealedBlobs,
    readonly cache: TableCache,
    readonly loader: TableLoader,
    private readonly metaPacks: { remove(pack: PackName): void },
  ) {}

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
    return this.cache.packsHolding(id).some(({ pack }) => this.#isGood(pack));
  }

  /** `hasGoodCopy` for each, in a third of the time. */
  haveGoodCopies(ids: readonly ChunkId[]): boolean[] {
    const good = ids.map(() => false);
    if (ids.length === 0) return good;
    for (const [at, pack] of this.cache.packsHoldingEach(ids)) good[at] ||= this.#isGood(pack);
    return good;
  }

  /** Every copy in a listed pack, the most promising first: sound before damaged, online before offline. */
  copies(id: ChunkId, kind?: PackKind): ChunkCopy[] {
    const copies: ChunkCopy[] = [];
    for (const { pack: number, frame, offset, length } of this.cache.copies(id, kind)) {
      const pack = this.#byNumber[number];
      if (pack) copies.push({ id, pack, frame, offset, length });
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
  outline(pack: PackName): TableOutline | undefined {
    const bytes = this.cache.encoded(pack);
    return bytes && outlineTable(bytes);
  }

  /** Takes in a pack that this process has just written. */
  add(table: TableOutline, blob: BlobInfo, spare?: BlobInfo): void {
    const [number] = this.cache.add([table], false);
    const pack = { name: table.pack, kind: table.kind, blob, spare, number };
    this.packs.set(pack.name, pack);
    this.#byNumber[number] = pack;
  }

  /** Drops what the cache still has of packs that were not in the last listing, and that it knew to be gone. */
  forgetGone(): void {
    const gone = [
      ...this.cache.packs().filter(({ name, goneSince }) => goneSince !== null && !this.packs.has(name)),
    ];
    for (const name of this.cache.trackAbsence(gone, [], 0)) this.metaPacks.remove(name);
  }

  /** Stands for the set of good packs, so that a later run can tell cheaply that none has gone. */
  stamp(upTo = Infinity): string {
    const good: number[] = [];
    this.#byNumber.forEach((pack, number) => number <= upTo && !pack.fault && good.push(number));
    return `${good.at(-1) ?? 0} ${hash("sha256", Uint32Array.from(good), "hex")}`;
  }

  /** Whether all the packs that were good at that stamp still are. */
  holds(stamp: string): boolean {
    return this.stamp(parseInt(stamp)) === stamp;
  }

  #isGood(number: number): boolean {
    const pack = this.#byNumber[number];
    return pack !== undefined && pack.fault === undefined;
  }

  async #look(distrustCache: boolean): Promise<void> {
    const notices = await readNotices(this.store, this.blobs);
    const packs = new Map<PackName, Pack>();
    const [, , damaged] = await Promise.all([
      this.#listPacks("data", packs),
      this.#listMetaPacks(packs),
      listFolder(this.store, "damaged"),
    ]);
    if (distrustCache) this.loader.forgetSeen();
    else this.#joinCache(packs);
    const unknown = new Map<PackName, BlobInfo>();
    for (const { name, blob, number } of packs.values()) if (number === undefined) unknown.set(name, blob);
    if (unknown.size > 0) {
      await this.loader.load(unknown);
      this.#joinCache(packs);
    }
    const mark = (fault: PackFault) => (name: string): void => {
      const pack = packs.get(name as PackName);
      if (pack) pack.fault ??= fault;
    };
    for (const { name, blob, spare } of packs.values()) if (blob === spare) mark("only-spare")(name);
    damaged.keys().forEach(mark("damaged"));
    for (const notice of notices) notice.packs?.forEach(mark("noticed"));
    this.#adopt(packs, notices);
  }

  /** Spares first: each is written after its pack, so one with no pack in a later listing has outlived it. */
  async #listMetaPacks(packs: Map<PackName, Pack>): Promise<void> {
    const spares = await listFolder(this.store, spareName("meta")) as Map<PackName, BlobInfo>;
    await this.#listPacks("meta", packs);
    for (const [name, spare] of spares) {
      packs.getOrInsert(name, { name, kind: "meta", blob: spare, number: undefined, fault: "unknown" })
        .spare = spare;
    }
  }

  /** Shares what has not changed with the last listing, as two whole ones of 160,000 packs take 100 MB. */
  async #listPacks(kind: PackKind, packs: Map<PackName, Pack>): Promise<void> {
    for await (const page of this.store.list(`${kind}/`)) {
      for (const listed of page) {
        const id = parseBlobName(listed.name)?.id as PackName | undefined;
        if (!id) continue;
        const old = this.packs.get(id);
        const { name, blob } = old && isSameBlob(old.blob, listed) ? old : { name: id, blob: listed };
        packs.set(name, { name, kind, blob, number: undefined, fault: "unknown" });
      }
    }
  }

  #joinCache(packs: Map<PackName, Pack>): void {
    const gone: CachedPack[] = [];
    const returned: CachedPack[] = [];
    for (const cached of this.cache.packs()) {
      const pack = packs.get(cached.name);
      if (!pack) gone.push(cached);
      else {
        pack.number = cached.number;
        pack.fault = cached.size === pack.blob.size ? undefined : "wrong-size";
        if (cached.goneSince !== null) returned.push(cached);
      }
    }
    for (const name of this.cache.trackAbsence(gone, returned)) this.metaPacks.remove(name);
  }

  #adopt(packs: Map<PackName, Pack>, notices: PruneNotice[]): void {
    const isLost = (old: Pack): boolean =>
      !old.fault && (packs.get(old.name) ?? { fault: true }).fault !== undefined;
    if (this.packs.values().some(isLost)) this.#losses++;
    this.packs = packs;
    this.notices = notices;
    this.#byNumber = [];
    for (const pack of packs.values()) if (pack.number !== undefined) this.#byNumber[pack.number] = pack;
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
