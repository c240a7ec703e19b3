import type { PackName } from "../format/ids.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import type { Item } from "./estimate.ts";
import type { PackStates } from "./pack_states.ts";

/** How much of a pack a job will download, in about how many requests. One for each pack. */
export interface Need {
  pack: Pack;
  bytes: number;
  reads: number;
}

export type PlannedPack = Need & Item;

/** The packs that are planned and not yet delivered. Each is given in its state of that moment. */
export class Backlog {
  readonly #needs = new Map<PackName, Need>();

  constructor(private readonly states: PackStates) {}

  add(needs: readonly Need[]): PlannedPack[] {
    for (const need of needs) this.#needs.set(need.pack.name, need);
    return this.among(needs);
  }

  has({ pack, bytes }: Need): boolean {
    return this.#needs.get(pack.name)?.bytes === bytes;
  }

  /** Undefined if it had been removed before. */
  remove({ name }: Pack): PlannedPack | undefined {
    const need = this.#needs.get(name);
    this.#needs.delete(name);
    return need && this.#locate(need);
  }

  all(): PlannedPack[] {
    return Array.from(this.#needs.values(), (need) => this.#locate(need));
  }

  /** Those of these that are left, in their order. */
  among(needs: readonly Need[]): PlannedPack[] {
    return needs.filter(({ pack }) => this.#needs.has(pack.name)).map((need) => this.#locate(need));
  }

  #locate({ pack, bytes, reads }: Need): PlannedPack {
    return { pack, bytes, reads, ...this.states.locate(pack), name: pack.blob.name, size: pack.blob.size };
  }
}
