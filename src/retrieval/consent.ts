import type { Priority } from "../store/store.ts";
import { type Cost, type Item, needsRequest, readCost, totalOf, waitFor } from "./estimate.ts";
import { atMost } from "./prices.ts";
import type { Pending, Quote, Refusal, Terms } from "./terms.ts";

/** A run downloads unasked while that costs less than this, egress included. */
export const SMALL_COST = 1;
/** Sums of the same prices differ in their last digits. */
const ROUNDING = 1e-9;

/** Decides what one run may spend. */
export class Consent {
  readonly priority: Priority;
  /** Whether some request of this run was agreed to. */
  given = false;
  spent = 0;
  #spentUnasked = 0;
  #declined = false;
  /** What a yes to the question covers for each blob. A rehydration may be requested again if it fails. */
  readonly #agreed = new Map<string, "download" | "rehydration">();

  constructor(private readonly terms: Terms) {
    this.priority = terms.priority ?? "standard";
  }

  charge(cost: Cost): void {
    this.spent += totalOf(cost);
  }

  chargeDownload({ name }: Item, cost: Cost): void {
    this.charge(cost);
    if (!this.#agreed.has(name)) this.#spentUnasked += totalOf(cost);
  }

  /** For a blob whose download was part of the price that an earlier run of this job agreed to. */
  agreedEarlier(name: string): void {
    this.#agreed.getOrInsert(name, "download");
  }

  /** Why these may not be fetched, as far as that can be told without asking. */
  objection(items: readonly Item[], quote: Quote): Refusal | undefined {
    const { maxCost, yes } = this.terms;
    const { total } = quote.estimate[this.priority];
    if (maxCost !== undefined) {
      return total > 0 && atMost(quote.prices, this.spent + total) > maxCost + ROUNDING
        ? "over-cap"
        : undefined;
    }
    if (yes) return undefined;
    let fee = 0;
    for (const item of items) {
      const agreed = this.#agreed.get(item.name);
      if (needsRequest(item, this.priority) && agreed !== "rehydration") fee = Infinity;
      else if (!agreed) fee += totalOf(readCost(quote.prices, item));
    }
    if (fee === 0 || this.#spentUnasked + fee < SMALL_COST) return undefined;
    return this.#declined ? "declined" : "no-consent";
  }

  /** Asks if it must and can. Gives undefined for a yes. */
  async seek(items: readonly Item[], quote: Quote): Promise<Refusal | undefined> {
    if (this.objection(items, quote) === "no-consent" && this.terms.ask) {
      this.#declined = !await this.terms.ask(quote);
      for (const { name, state } of this.#declined ? [] : items) {
        this.#agreed.set(name, state === "online" ? "download" : "rehydration");
      }
    }
    const refusal = this.objection(items, quote);
    this.given ||= !refusal;
    return refusal;
  }

  /** How things stand for the items that are left. */
  pending(items: readonly Item[], quote: Quote): Pending {
    const underWay = items.filter(({ state }) => state === "rehydrating");
    return {
      quote,
      priority: this.priority,
      refusal: this.objection(items, quote),
      spent: this.spent,
      readyAt: underWay.length > 0 ? Date.now() + waitFor(underWay, "standard") : undefined,
    };
  }
}
