import type { Bytes } from "../base/buffers.ts";
import type { ChunkId, PackName } from "../format/ids.ts";
import type { ChunkCopy, ChunkIndex, Pack } from "../repository/index/chunk_index.ts";
import { blobName, listFolder } from "../repository/layout.ts";
import { digestOf } from "../repository/local_state.ts";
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
  /** The blobs in `rehydrated/`, by id. */
  copies = new Map<string, BlobInfo>();
  /** Until when the job needs its packs to stay online. */
  neededUntil = 0;
  /** The priority at which this run has asked for each blob, which not every listing shows. */
  readonly #requested = new Map<string, Priority>();

  private constructor(private readonly store: Store, private readonly index: ChunkIndex) {}

  /** Takes one listing, or none if no pack is archived. */
  static async list({ store, index }: Pick<View, "store" | "index">): Promise<PackStates> {
    const states = new PackStates(store, index);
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

  async refresh(): Promise<void> {
    if (this.makesCopies && this.hasArchived) this.copies = await listFolder(this.store, "rehydrated");
  }

  of(pack: Pack): PackState {
    return this.locate(pack).state;
  }

  /** A pack that has left the index counts as online, so that its reader finds it gone and looks elsewhere. */
  locate({ name, blob }: Pack): PackLocation {
    const listed = this.index.packs.get(name)?.blob;
    if (listed?.access === "online") {
      if (listed.onlineUntil === undefined) return { state: "online", source: listed };
      const expiresTooSoon = listed.onlineUntil < this.neededUntil && !this.#requested.has(listed.name);
      return { state: "rehydrated", source: listed, expiresTooSoon };
    }
    const copy = this.#attempts(name).findLast((attempt) => !hasFailed(attempt, blob));
    const source = copy ?? listed;
    if (!source) return { state: "online", source: blob };
    if (source.access !== "rehydrating") return { state: copy ? "rehydrated" : "offline", source };
    const rehydrating = this.#requested.get(source.name) ?? source.rehydrating;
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
    this.#requested.set(blob, priority);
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
    return this.copies.has(pack);
  }

  nameForCopy(pack: PackName): string {
    return blobName("rehydrated", copyId(pack, this.#attempts(pack).length));
  }

  /** Gives false if that is not allowed. */
  async deleteCopies(pack: PackName): Promise<boolean> {
    for (const [attempt, { name }] of [...this.#attempts(pack).entries()].reverse()) {
      if (!await deleteIfAllowed(this.store, name)) return false;
      this.copies.delete(copyId(pack, attempt));
    }
    return true;
  }

  /** Deletes the copies of packs that have gone. */
  async deleteOrphanCopies(): Promise<void> {
    if (!this.makesCopies) return;
    this.copies = await listFolder(this.store, "rehydrated");
    if (this.copies.size === 0) return;
    const inUse = new Set(this.index.packs.values().flatMap(({ name }) => this.#attempts(name)));
    await deleteAll(
      this.store,
      this.copies.values().filter((copy) => !inUse.has(copy)).map(({ name }) => name),
    );
  }

  #attempts(pack: string): BlobInfo[] {
    const found: BlobInfo[] = [];
    for (let copy; (copy = this.copies.get(copyId(pack, found.length)));) found.push(copy);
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
