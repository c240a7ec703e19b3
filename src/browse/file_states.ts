// Whether a file's content can be read now, is in the Archive tier, or is missing. The index tells, so no data is read.
import { DamageError } from "../base/errors.ts";
import type { Entry } from "../format/entry.ts";
import type { ChunkId } from "../format/ids.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import { ChunkLocator } from "../repository/index/chunk_locator.ts";
import type { View } from "../repository/repository.ts";
import { PACK_STATES, type PackState, type PackStates } from "../retrieval/pack_states.ts";
import { type Tier, TIERS } from "../store/tariff.ts";

export type ContentState = PackState | "missing";

export interface FilePlace {
  state: ContentState;
  /** Absent for an empty file, and in a store without tiers. */
  tier?: Tier;
}

/** Returns the state of the file's farthest chunk and the tier of its coldest, from listings alone. */
export async function filePlace(
  { trees, index }: View,
  states: PackStates,
  entry: Pick<Entry, "content" | "size">,
): Promise<FilePlace> {
  let [farthest, coldest] = [0, -1];
  try {
    for await (const pieces of trees.pieces(entry)) {
      for (const { id } of pieces) {
        if (!id) continue;
        const copy = states.copiesOf(id).at(0) ??
          await index.reloadOnce().then(() => states.copiesOf(id).at(0));
        if (!copy) return { state: "missing" };
        farthest = Math.max(farthest, PACK_STATES.indexOf(states.of(copy.pack)));
        const { tier } = copy.pack.blob;
        if (tier) coldest = Math.max(coldest, TIERS.indexOf(tier));
      }
    }
  } catch (error) {
    if (error instanceof DamageError) return { state: "missing" };
    throw error;
  }
  return { state: PACK_STATES[farthest], tier: TIERS[coldest] };
}

/** Finds the states of a walk's files. Most are one chunk, and take no query of their own. */
export class FileStates {
  readonly #locator: ChunkLocator;

  constructor(private readonly view: View, private readonly states: PackStates) {
    this.#locator = new ChunkLocator(view.index, (id) => states.copiesOf(id));
  }

  async of(files: readonly Entry[]): Promise<ContentState[]> {
    const { view, states } = this;
    const ids = files.map(({ content }) => content?.depth === 0 ? content.id : undefined);
    const packs = this.#bestPacks(ids.filter((id) => id !== undefined)).values();
    const found: ContentState[] = [];
    for (let at = 0; at < files.length; at++) {
      const pack = ids[at] && packs.next().value;
      found.push(pack ? states.of(pack) : (await filePlace(view, states, files[at])).state);
    }
    return found;
  }

  #bestPacks(ids: readonly ChunkId[]): (Pack | undefined)[] {
    const { view: { index, store }, states } = this;
    if (!store.tiers) return ids.map((id) => this.#locator.locate(id)?.pack);
    // Any other copy may be nearer at hand, so all are looked up.
    return index.packsHoldingEach(ids).map((packs) =>
      packs.sort((a, b) => states.rank(a) - states.rank(b))[0]
    );
  }
}
