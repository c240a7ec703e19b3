import type { Pack } from "../repository/index/chunk_index.ts";
import { Backlog, type Need, type PlannedPack } from "./backlog.ts";
import { Consent } from "./consent.ts";
import { type Item, readCost, WAVE_BYTES } from "./estimate.ts";
import type { PackStates } from "./pack_states.ts";
import type { Prices } from "./prices.ts";
import { quotePacks } from "./quote.ts";
import type { Pending, Quote, Terms } from "./terms.ts";

export interface RetrievalPlan {
  /** In the order of the needs, which is the order of the waves. */
  packs: PlannedPack[];
  quote: Quote;
}

/** The money side of a run: what is left to fetch, its price, and whether the user agrees to it. */
export class Bill {
  /** The quote of the first plan that had any packs. */
  firstQuote: Quote;
  readonly consent: Consent;
  readonly waveBytes: number;
  readonly left: Backlog;
  /** The offline packs whose price has been told. */
  readonly #priced = new Set<string>();

  constructor(readonly prices: Prices, states: PackStates, private readonly terms: Terms) {
    this.firstQuote = quotePacks(prices, []);
    this.consent = new Consent(terms);
    this.waveBytes = terms.waveSize ?? WAVE_BYTES;
    this.left = new Backlog(states);
  }

  /** Takes the needs on, and tells their price. */
  add(needs: readonly Need[]): RetrievalPlan {
    const packs = this.left.add(needs);
    const quote = this.#quote(packs);
    if (this.firstQuote.bytes === 0) this.firstQuote = quote;
    this.#tell(packs, quote);
    return { packs, quote };
  }

  /** Whether there is consent for these, asking if need be. The price is told again if more have gone offline. */
  async agreeTo(items: readonly Item[]): Promise<boolean> {
    const quote = this.#quote(items);
    if (items.some(({ state, name }) => state === "offline" && !this.#priced.has(name))) {
      this.#tell(items, quote);
    }
    return !await this.consent.seek(items, quote);
  }

  /** Those that can be read although the whole was refused. */
  freeOf(readable: PlannedPack[]): PlannedPack[] {
    const inHot = readable.filter(({ source }) => source.tier === "hot");
    return [readable, inHot].find((items) => !this.consent.objection(items, this.#quote(items))) ?? [];
  }

  /** Takes the pack off what is left, and counts its download as spent. */
  settle(pack: Pack): void {
    const item = this.left.remove(pack);
    if (item) this.consent.chargeDownload(item, readCost(this.prices, item));
  }

  pendingOf(items: readonly Item[]): Pending {
    return this.consent.pending(items, this.#quote(items));
  }

  #quote(items: readonly Item[]): Quote {
    return quotePacks(this.prices, items, this.waveBytes);
  }

  #tell(items: readonly Item[], quote: Quote): void {
    for (const { state, name } of items) if (state === "offline") this.#priced.add(name);
    if (!quote.plain) this.terms.onEvent?.({ kind: "priced", quote });
  }
}
