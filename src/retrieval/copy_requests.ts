import { FirnError } from "../base/errors.ts";
import type { Repository } from "../repository/repository.ts";
import { isStoreError } from "../store/store.ts";
import { runForEach } from "../base/concurrency.ts";
import { totalSize } from "../base/buffers.ts";
import type { PlannedPack } from "./backlog.ts";
import type { Consent } from "./consent.ts";
import { type Item, needsRequest, requestCost } from "./estimate.ts";
import type { PackStates } from "./pack_states.ts";
import type { Prices } from "./prices.ts";
import type { Terms } from "./terms.ts";

export const MOST_TRIES = 3;

/** Asks the store for copies of archived packs. A copy's name follows from its pack, so none is made twice. */
export class CopyRequests {
  readonly #tries = new Map<string, number>();

  constructor(
    private readonly repository: Repository,
    private readonly states: PackStates,
    private readonly consent: Consent,
    private readonly prices: Prices,
    private readonly terms: Terms,
  ) {}

  failIfHopeless(items: readonly Item[]): void {
    const failed = items.find((item) => this.#isHopeless(item));
    if (!failed) return;
    throw new FirnError(
      "rehydration-failed",
      `Azure failed ${MOST_TRIES} times to rehydrate ${failed.name}. Run the same command to try again.`,
    );
  }

  /** Requests, in order, as many as fit into the wave, and raises those under way. Gives whether it did any. */
  async send(items: readonly PlannedPack[], waveBytes: number): Promise<boolean> {
    const { priority } = this.consent;
    const raised = items.filter((item) => item.state === "rehydrating" && needsRequest(item, priority));
    const wave: PlannedPack[] = [];
    let filled = totalSize(items.filter(({ state }) => state === "rehydrating" || state === "rehydrated"));
    for (const item of items.filter((item) => item.state === "offline" && !this.#isHopeless(item))) {
      if (filled > 0 && filled + item.size > waveBytes) break;
      filled += item.size;
      wave.push(item);
    }
    const { connections } = this.repository.store;
    await runForEach(raised, connections, (item) => this.#raise(item));
    await runForEach(wave, connections, (item) => this.#request(item));
    if (raised.length > 0) this.terms.onEvent?.({ kind: "raised", count: raised.length });
    if (wave.length > 0) {
      this.terms.onEvent?.({
        kind: "requested",
        subject: "packs",
        count: wave.length,
        size: totalSize(wave),
        priority,
      });
    }
    return raised.length + wave.length > 0;
  }

  #isHopeless({ state, name }: Item): boolean {
    return state === "offline" && (this.#tries.get(name) ?? 0) >= MOST_TRIES;
  }

  async #raise(item: PlannedPack): Promise<void> {
    this.states.hurried.add(item.source.name);
    try {
      await this.repository.store.tiers!.rehydrateInPlace(item.source.name, "high", "for-good");
      this.consent.charge(requestCost(this.prices, item, "high"));
    } catch (error) {
      // The next listing shows what became of it.
      if (!isStoreError(error, "not-found", "offline")) throw error;
    }
  }

  async #request(item: PlannedPack): Promise<void> {
    const { store, index } = this.repository;
    const { priority } = this.consent;
    this.#tries.set(item.name, (this.#tries.get(item.name) ?? 0) + 1);
    if (this.states.hasCopies(item.pack.name)) {
      this.terms.onEvent?.({ kind: "copy-failed", blob: item.name });
      await this.states.deleteCopies(item.pack.name);
    }
    const copy = this.states.nameForCopy(item.pack.name);
    try {
      if (await store.tiers!.rehydrateAsCopy!(item.name, copy, priority) === "exists") return;
      this.consent.charge(requestCost(this.prices, item, priority));
      if (priority === "high") this.states.hurried.add(copy);
    } catch (error) {
      if (!isStoreError(error, "not-found")) throw error;
      await index.refreshWithout(item.pack);
    }
  }
}
