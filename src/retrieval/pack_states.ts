import type { ChunkId, PackName } from "../format/ids.ts";
import { type ChunkCopy, type ChunkIndex, isOffline, type Pack } from "../repository/index/chunk_index.ts";
import { blobName, listFolder } from "../repository/layout.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { deleteIfAllowed } from "../repository/sealed_blobs.ts";
import { type BlobInfo, type Store, TIERS } from "../store/store.ts";

/** From the nearest at hand to the farthest. */
export const PACK_STATES = ["online", "rehydrated", "rehydrating", "offline"] as const;
export type PackState = typeof PACK_STATES[number];

export interface Whereabouts {
  state: PackState;
  /** The blob to read or to wait for: the pack or its copy. */
  source: BlobInfo;
}

export function isReadable(state: PackState): boolean {
  return state === "online" || state === "rehydrated";
}

/** Where each pack can be read, from listings alone. */
export class PackStates {
  /** The blobs in `rehydrated/`, by id. */
  copies = new Map<string, BlobInfo>();
  /** The blobs that this run has asked for at high priority, which not every listing shows. */
  readonly hurried = new Set<string>();

  private constructor(private readonly store: Store, private readonly index: ChunkIndex) {}

  /** Call it after `index.refresh()`. It takes one listing, or none if no pack is archived. */
  static async list({ store, index }: Pick<Repository, "store" | "index">): Promise<PackStates> {
    const states = new PackStates(store, index);
    await states.refresh();
    return states;
  }

  get hasArchived(): boolean {
    return this.index.packs.values().some(isOffline);
  }

  async refresh(): Promise<void> {
    if (this.hasArchived) this.copies = await listFolder(this.store, "rehydrated");
  }

  of(pack: Pack): PackState {
    return this.locate(pack).state;
  }

  /** A pack that has left the index counts as online, so that its reader finds it gone and looks elsewhere. */
  locate({ name, blob }: Pack): Whereabouts {
    const listed = this.index.packs.get(name)?.blob;
    if (listed && listed.tier !== "archive") return { state: "online", source: listed };
    const copy = this.#attempts(name).findLast((attempt) => !hasFailed(attempt, blob));
    const source = copy ?? listed;
    if (!source) return { state: "online", source: blob };
    if (!source.rehydrating) return { state: copy ? "rehydrated" : "offline", source };
    return {
      state: "rehydrating",
      source: this.hurried.has(source.name) ? { ...source, rehydrating: "high" } : source,
    };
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
  return !copy.rehydrating && (copy.tier === "archive" || copy.size !== pack.size);
}
