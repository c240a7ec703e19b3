// Asking the store to rehydrate, and waiting for it.
import { totalSize } from "../base/buffers.ts";
import { runForEach, sleep } from "../base/concurrency.ts";
import { FirnError } from "../base/errors.ts";
import type { DiskList, DiskMap, Scratch } from "../base/scratch.ts";
import { HOUR, MINUTE } from "../base/time.ts";
import type { View } from "../repository/repository.ts";
import { isStoreError, type Tiers } from "../store/store.ts";
import type { Priority, Tariff } from "../store/tariff.ts";
import type { Budget, PlannedPack } from "./budget.ts";
import {
  COPY_DAYS,
  countBlobs,
  needsRequest,
  type PricedBlob,
  type Quote,
  requestCost,
  sumAlike,
} from "./estimate.ts";
import { type Pending, reportRetrieval, type RetrievalOptions } from "./options.ts";
import type { PackStates } from "./pack_states.ts";

export const MOST_TRIES = 3;
const FIRST_PAUSE = 250;
export const LONGEST_PAUSE = 5 * MINUTE;

/** Tells what was requested, at the priority that each blob's class really gives. */
export function reportRequested(
  options: RetrievalOptions,
  { subject, prices, priority }: { subject: Quote["subject"]; prices: Tariff; priority: Priority },
  items: Iterable<PricedBlob>,
): void {
  const groups = Map.groupBy(sumAlike(items), ({ source }) => prices.rehydration(source, priority).priority);
  for (const [priority, group] of groups) {
    const [count, size] = [countBlobs(group), totalSize(group)];
    reportRetrieval(options, { kind: "requested", subject, count, size, priority });
  }
}

/**
 * Asks the store for archived packs: as copies where it makes those, and else in place for some days. No pack
 * is paid for twice, because a copy's name follows from its pack, and a listing shows what is under way.
 */
export class PackRequests {
  readonly #tries: DiskMap<number>;

  constructor(
    private readonly repository: View,
    private readonly tiers: Tiers,
    private readonly states: PackStates,
    private readonly budget: Budget,
    private readonly options: RetrievalOptions,
    scratch: Scratch,
  ) {
    this.#tries = scratch.map();
  }

  failIfHopeless(items: DiskList<PlannedPack>): void {
    const failed = items.values().find((item) => this.#isHopeless(item));
    if (!failed) return;
    throw new FirnError(
      "rehydration-failed",
      `${this.budget.prices.provider} failed ${MOST_TRIES} times to rehydrate ${failed.name}. ` +
        "Run the same command to try again.",
    );
  }

  /**
   * Requests, in order, as many as fit into the wave. Raises those under way, and extends those that would
   * expire too soon. Returns whether it did any of that.
   */
  async send(items: DiskList<PlannedPack>, waveBytes: number): Promise<boolean> {
    const { prices, consent: { priority } } = this.budget;
    using scratch = this.repository.local.newScratch();
    const [raised, extended, wave] = Array.from({ length: 3 }, () => scratch.list<PlannedPack>());
    let filled = 0;
    for (const item of items) {
      const { state, size, expiresTooSoon } = item;
      if (state === "rehydrating" && needsRequest(prices, item, priority)) raised.add(item);
      if (expiresTooSoon) extended.add(item);
      if (state === "rehydrating" || state === "rehydrated") filled += size;
    }
    for (const item of items.values().filter((item) => item.state === "offline" && !this.#isHopeless(item))) {
      if (filled > 0 && filled + item.size > waveBytes) break;
      filled += item.size;
      wave.add(item);
    }
    const { connections } = this.repository.store;
    for (const some of [extended, raised]) await runForEach(some, connections, (item) => this.#renew(item));
    await runForEach(wave, connections, (item) => this.#request(item));
    const { options } = this;
    if (extended.length > 0) reportRetrieval(options, { kind: "extended", count: extended.length });
    if (raised.length > 0) reportRetrieval(options, { kind: "raised", count: raised.length, priority });
    reportRequested(options, { subject: "packs", prices, priority }, wave);
    return extended.length + raised.length + wave.length > 0;
  }

  #isHopeless({ state, name }: PricedBlob): boolean {
    return state === "offline" && (this.#tries.get(name) ?? 0) >= MOST_TRIES;
  }

  #priorityFor({ source }: PricedBlob): Priority {
    return this.budget.prices.rehydration(source, this.budget.consent.priority).priority;
  }

  #charge(item: PricedBlob): void {
    const { prices, consent } = this.budget;
    consent.charge(requestCost(prices, item, consent.priority));
  }

  async #inPlace(item: PricedBlob): Promise<void> {
    const { name } = item.source;
    const priority = this.#priorityFor(item);
    this.states.noteRequest(name, priority);
    // A copy has its own name, and stays until it is deleted.
    await this.tiers.rehydrateInPlace(
      name,
      priority,
      this.tiers.rehydrateAsCopy ? "for-good" : { days: COPY_DAYS },
    );
    this.#charge(item);
  }

  async #renew(item: PlannedPack): Promise<void> {
    try {
      await this.#inPlace(item);
    } catch (error) {
      // The next listing shows what became of it.
      if (!isStoreError(error, "not-found", "offline")) throw error;
    }
  }

  async #request(item: PlannedPack): Promise<void> {
    const { pack, name } = item;
    const { states, tiers } = this;
    this.#tries.set(name, (this.#tries.get(name) ?? 0) + 1);
    if (states.hasCopies(pack.name)) {
      reportRetrieval(this.options, { kind: "copy-failed", blob: name });
      await states.deleteCopies(pack.name);
    }
    try {
      if (!tiers.rehydrateAsCopy) return await this.#inPlace(item);
      const [copy, priority] = [states.nameForCopy(pack.name), this.#priorityFor(item)];
      if (await tiers.rehydrateAsCopy(name, copy, priority) === "exists") return;
      this.#charge(item);
      states.noteRequest(copy, priority);
    } catch (error) {
      if (!isStoreError(error, "not-found")) throw error;
      await this.repository.index.refreshWithout(pack);
    }
  }
}

/** Pauses between looks at the store, longer each time, and says once an hour what it waits for. */
export class Poller {
  #pause = FIRST_PAUSE;
  #toldAt = -Infinity;

  constructor(private readonly options: RetrievalOptions) {}

  async pause(pending: Pending): Promise<void> {
    if (performance.now() - this.#toldAt >= HOUR) {
      this.#toldAt = performance.now();
      reportRetrieval(this.options, { kind: "waiting", pending });
    }
    await sleep(this.#pause, this.options.context?.signal);
    this.#pause = Math.min(LONGEST_PAUSE, this.#pause * 1.5);
  }
}
