import type { Bytes } from "../base/buffers.ts";
import type { DiskMap, Scratch } from "../base/scratch.ts";
import type { ChunkId, PackName } from "../format/ids.ts";
import type { ChunkCopy, ChunkIndex, Pack } from "../repository/index/chunk_index.ts";
import { blobName, forEachBlob } from "../repository/layout.ts";
import { digestOf, type LocalState } from "../repository/local_state.ts";
import type { View } from "../repository/repository.ts";
import { deleteAll, deleteIfAllowed } from "../repository/sealed_blobs.ts";
import { type BlobInfo, type ByteRange, isStoreError, type Store, StoreError } from "../store/store.ts";
import { type Priority, TIERS } from "../store/tariff.ts";

/** From the nearest at hand to the farthest. */
export const PACK_STATES = ["online", "rehydrated", "rehydrating", "offline"] as const;
export type PackState = typeof PACK_STATES[number];

export interface PackLocation {
  state: PackState;
  /** The blob to read or to wait for: the pack or its copy. */
  source: BlobInfo;
  /** Set for a pack that is online now, but would go offline before the job can read it. */
  expiresTooSoon?: boolean;
}

export function isReadable(state: PackState): boolean {
  return state === "online" || state === "rehydrated";
}

/** Where each pack can be read, from listings alone. */
export class PackStates {
  /** Until when the job needs its packs to stay online. */
  neededUntil = 0;
  /** The blobs in `rehydrated/`, by id. Each listing has a scratch of its own. */
  #copies?: { byId: DiskMap<BlobInfo>; scratch: Scratch };
  /** The priority at which this run has asked for each blob, which not every listing shows. */
  #requested?: DiskMap<Priority>;

  private constructor(
    private readonly store: Store,
    private readonly index: ChunkIndex,
    private readonly local: LocalState,
  ) {}

  /** Takes one listing, or none if no pack is archived. */
  static async list({ store, index, local }: Pick<View, "store" | "index" | "local">): Promise<PackStates> {
    const states = new PackStates(store, index, local);
    await states.refresh();
    return states;
  }

  /** Whether the store rehydrates a pack as a copy in `rehydrated/`, and not in place. */
  get makesCopies(): boolean {
    return this.store.tiers?.rehydrateAsCopy !== undefined;
  }

  get hasArchived(): boolean {
    return this.index.packs.hasOffline;
  }

  /** Failed ones count. */
  get hasAnyCopies(): boolean {
    return (this.#copies?.byId.size ?? 0) > 0;
  }

  async refresh(): Promise<void> {
    if (this.makesCopies && this.hasArchived) await this.#listCopies();
  }

  of(pack: Pack): PackState {
    return this.locate(pack).state;
  }

  /** A pack that has left the index counts as online, so that its reader finds it gone and looks elsewhere. */
  locate({ name, blob }: Pack): PackLocation {
    const listed = this.index.packs.get(name)?.blob;
    if (listed?.access === "online") {
      if (listed.onlineUntil === undefined) return { state: "online", source: listed };
      const expiresTooSoon = listed.onlineUntil < this.neededUntil && !this.#requested?.has(listed.name);
      return { state: "rehydrated", source: listed, expiresTooSoon };
    }
    const copy = this.#attempts(name).findLast((attempt) => !hasFailed(attempt, blob));
    const source = copy ?? listed;
    if (!source) return { state: "online", source: blob };
    if (source.access !== "rehydrating") return { state: copy ? "rehydrated" : "offline", source };
    const rehydrating = this.#requested?.get(source.name) ?? source.rehydrating;
    return { state: "rehydrating", source: { ...source, rehydrating } };
  }

  /** Reads from the pack or its copy. A copy that someone has deleted leaves its pack offline, not lost. */
  async read(pack: Pack, blob: string, range: ByteRange): Promise<Bytes> {
    try {
      return await this.store.readRange(blob, range);
    } catch (error) {
      if (blob === pack.blob.name || !isStoreError(error, "not-found")) throw error;
      throw new StoreError("offline", `Cannot read ${pack.blob.name}: its rehydrated copy has been deleted.`);
    }
  }

  noteRequest(blob: string, priority: Priority): void {
    (this.#requested ??= this.local.newScratch().map()).set(blob, priority);
  }

  /** Lower for a pack that is better to read from: sound, then near at hand or paid for, then cheap. */
  rank(pack: Pack): number {
    const { state, source } = this.locate(pack);
    const unsound = pack.fault !== undefined && pack.fault !== "noticed";
    return (unsound ? 100 : 0) + PACK_STATES.indexOf(state) * 10 + TIERS.indexOf(source.tier ?? "hot");
  }

  /** As `index.copies`, but by `rank`. */
  copiesOf(id: ChunkId): ChunkCopy[] {
    return this.index.copies(id).sort((a, b) => this.rank(a.pack) - this.rank(b.pack));
  }

  /** Failed ones count. */
  hasCopies(pack: PackName): boolean {
    return this.#attempts(pack).length > 0;
  }

  nameForCopy(pack: PackName): string {
    return blobName("rehydrated", copyId(pack, this.#attempts(pack).length));
  }

  /** Returns false if that is not allowed. */
  async deleteCopies(pack: PackName): Promise<boolean> {
    for (const [attempt, { name }] of [...this.#attempts(pack).entries()].reverse()) {
      if (!await deleteIfAllowed(this.store, name)) return false;
      this.#copies!.byId.delete(copyId(pack, attempt));
    }
    return true;
  }

  /** Deletes the copies of packs that have gone. */
  async deleteOrphanCopies(): Promise<void> {
    if (!this.makesCopies) return;
    await this.#listCopies();
    if (!this.hasAnyCopies) return;
    using scratch = this.local.newScratch();
    const inUse = scratch.set();
    for (const pack of this.index.packs.values()) {
      for (const { name } of this.#attempts(pack.name)) inUse.add(name);
    }
    const orphans = this.#copies!.byId.values().map(({ name }) => name).filter((name) => !inUse.has(name));
    await deleteAll(this.store, scratch.list<string>().addAll(orphans));
  }

  async #listCopies(): Promise<void> {
    using unlessListed = new DisposableStack();
    const scratch = unlessListed.use(this.local.newScratch());
    const byId = scratch.map<BlobInfo>();
    await forEachBlob(this.store, "rehydrated", (id, blob) => byId.set(id, blob));
    unlessListed.move();
    this.#copies?.scratch[Symbol.dispose]();
    this.#copies = { byId, scratch };
  }

  #attempts(pack: string): BlobInfo[] {
    const found: BlobInfo[] = [];
    for (let copy; (copy = this.#copies?.byId.get(copyId(pack, found.length)));) found.push(copy);
    return found;
  }
}

/** A failed copy that may not be deleted blocks its name, so each machine derives the same next one. */
function copyId(pack: string, attempt: number): string {
  return attempt === 0 ? pack : digestOf(`${pack} ${attempt}`);
}

/** A copy that failed is empty. One that a lifecycle rule archived is of no more use. */
function hasFailed(copy: BlobInfo, pack: BlobInfo): boolean {
  return copy.access === "offline" || (copy.access === "online" && copy.size !== pack.size);
}
