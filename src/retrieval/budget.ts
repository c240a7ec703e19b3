// The money side of a run: what is left to fetch, its price, and whether the user agrees to it.
import { UsageError } from "../base/errors.ts";
import type { DiskList, DiskMap, DiskSet, Scratch } from "../base/scratch.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import type { PackNeed, PackNeeds } from "../repository/read/frame_runs.ts";
import type { BlobInfo } from "../store/store.ts";
import { atMost, type Priority, type Tariff } from "../store/tariff.ts";
import {
  type Cost,
  needsRequest,
  type PricedBlob,
  type Quote,
  quotePacks,
  readCost,
  SMALL_COST,
  sumAlike,
  totalOf,
  waitFor,
  WAVE_BYTES,
} from "./estimate.ts";
import { type CostRefusal, type Pending, reportRetrieval, type RetrievalOptions } from "./options.ts";
import type { PackStates } from "./pack_states.ts";

/** Sums of the same prices differ in their last digits. */
const ROUNDING = 1e-9;

export type PlannedPack = PackNeed & PricedBlob;

export function capIn(
  { currency, provider }: Tariff,
  maxCost: RetrievalOptions["maxCost"],
): number | undefined {
  if (typeof maxCost !== "string") return maxCost;
  const [amount, code] = maxCost.split(" ");
  if (code === currency.code && Number(amount) >= 0) return Number(amount);
  throw new UsageError(
    "bad-value",
    `--max-cost is ${maxCost}, but the prices of ${provider} are in ${currency.code}. Give it in ${currency.name}s.`,
  );
}

/** What a yes to the question covers for a blob. A rehydration may be requested again if it fails. */
type Agreement = "download" | "rehydration";

/** Decides what one run may spend. It goes through the lists that it is given more than once. */
export class Consent {
  priority: Priority;
  /** Whether some request of this run was agreed to. */
  given = false;
  #spent = 0;
  #spentUnasked = 0;
  #declined = false;
  readonly #cap?: number;
  /** What counts against the cap, which has a margin where the region is assumed. */
  readonly #purse: { spent: number };

  /** Fails if the options name a priority or a currency that the tariff lacks. */
  constructor(
    private readonly prices: Tariff,
    private readonly options: RetrievalOptions,
    private readonly agreed: DiskMap<Agreement>,
  ) {
    this.priority = options.priority ?? prices.defaultPriority;
    this.#cap = capIn(prices, options.maxCost);
    this.#purse = options.purse ?? { spent: 0 };
    if (prices.priorities.includes(this.priority)) return;
    throw new UsageError(
      "bad-value",
      `${prices.provider} has no priority "${this.priority}". Use one of: ${prices.priorities.join(", ")}.`,
    );
  }

  /** What may still be spent, if there is a cap. */
  get capLeft(): number | undefined {
    return this.#cap === undefined ? undefined : this.#cap - this.#purse.spent;
  }

  /** Has a run that names no priority keep to a slower one that is under way, and not pay to raise it. */
  followPending(blobs: Iterable<BlobInfo>): void {
    if (this.options.priority !== undefined || this.given) return;
    const underWay = new Set(Iterator.from(blobs).map(({ rehydrating }) => rehydrating));
    this.priority = this.prices.priorities.find((priority) =>
      priority === this.priority || underWay.has(priority)
    )!;
  }

  charge(cost: Cost): void {
    this.#spent += totalOf(cost);
    this.#purse.spent += atMost(this.prices, totalOf(cost));
    if (this.#cap !== undefined) this.options.onSpent?.(this.capLeft!);
  }

  chargeDownload({ name }: PricedBlob, cost: Cost): void {
    this.charge(cost);
    if (!this.agreed.has(name)) this.#spentUnasked += totalOf(cost);
  }

  /** For a blob whose download was part of the price that an earlier run of this job agreed to. */
  agreedEarlier(name: string): void {
    this.agreed.add(name, "download");
  }

  /** For a blob whose rehydration has been used up: another one needs another yes. */
  expired(name: string): void {
    if (this.agreed.has(name)) this.agreed.set(name, "download");
  }

  /** Returns why these may not be fetched, as far as that can be told without asking. */
  objection(items: Iterable<PricedBlob>, quote: Quote): CostRefusal | undefined {
    const { total } = quote.estimate[this.priority];
    if (this.#cap !== undefined) {
      const isOver = total > 0 && this.#purse.spent + atMost(this.prices, total) > this.#cap + ROUNDING;
      return isOver ? "over-cap" : undefined;
    }
    if (this.options.yes) return undefined;
    let fee = 0;
    for (const item of items) {
      const agreed = this.agreed.get(item.name);
      if (needsRequest(this.prices, item, this.priority) && agreed !== "rehydration") fee = Infinity;
      else if (!agreed) fee += totalOf(readCost(this.prices, item));
    }
    if (fee === 0 || this.#spentUnasked + fee < SMALL_COST) return undefined;
    return this.#declined ? "declined" : "no-consent";
  }

  /** Asks if it must and can. Returns undefined for a yes. */
  async seek(items: Iterable<PricedBlob>, quote: Quote): Promise<CostRefusal | undefined> {
    if (this.objection(items, quote) === "no-consent" && this.options.ask) {
      this.#declined = !await this.options.ask(quote);
      for (const { name, state } of this.#declined ? [] : items) {
        this.agreed.set(name, state === "online" ? "download" : "rehydration");
      }
    }
    const refusal = this.objection(items, quote);
    this.given ||= !refusal;
    return refusal;
  }

  /** Returns how things stand for the items that are left. */
  pending(items: Iterable<PricedBlob>, quote: Quote): Pending {
    const { prices } = this;
    const underWay = sumAlike(items).filter(({ state }) => state === "rehydrating");
    // At the slowest priority nothing is raised, so each keeps its own.
    const readyAt = underWay.length > 0
      ? Date.now() + waitFor(prices, underWay, prices.priorities[0])
      : undefined;
    return { quote, refusal: this.objection(items, quote), spent: this.#spent, readyAt };
  }
}

/** The packs that are planned and not yet delivered, each in its state of the moment, and their price. */
export class Budget {
  readonly consent: Consent;
  readonly waveBytes: number;
  readonly #left: DiskMap<PackNeed>;
  /** The blobs for which the price of a request has been told. */
  readonly #priced: DiskSet;
  /** The blobs that were seen online for a limited time. */
  readonly #expiring: DiskSet;

  constructor(
    readonly prices: Tariff,
    private readonly states: PackStates,
    private readonly options: RetrievalOptions,
    scratch: Scratch,
  ) {
    this.consent = new Consent(prices, options, scratch.map());
    this.waveBytes = options.waveSize ?? WAVE_BYTES;
    this.#left = scratch.map();
    this.#priced = scratch.set();
    this.#expiring = scratch.set();
  }

  /** Takes the needs on, and tells their price. */
  add(needs: PackNeeds): Quote {
    for (const need of needs) this.#left.set(need.pack.name, need);
    const quote = this.estimate(needs);
    this.#tell(quote.states.online.count < needs.length ? this.left(needs) : [], quote);
    return quote;
  }

  /** Returns the price of the needs, and does not take them on. */
  estimate(needs: Iterable<PackNeed>): Quote {
    const packs = sumAlike(Iterator.from(needs).map((need) => this.#locate(need)));
    this.consent.followPending(packs.map(({ source }) => source));
    return quotePacks(this.prices, packs, this.consent.priority, this.waveBytes);
  }

  has({ pack, bytes }: PackNeed): boolean {
    return this.#left.get(pack.name)?.bytes === bytes;
  }

  /** Yields those of the needs that are left, in their order. Without `needs`, it yields all that are left. */
  left(needs?: PackNeeds): IteratorObject<PlannedPack> {
    const left = needs?.values().filter(({ pack }) => this.#left.has(pack.name)) ?? this.#left.values();
    return left.map((need) => this.#locate(need));
  }

  /** Returns whether there is consent for these, asking if need be. The price is told again if it has grown. */
  async agreeTo(items: DiskList<PlannedPack>): Promise<boolean> {
    let hasGrown = false;
    for (const item of items) {
      const { name, state, source } = item;
      if (source.onlineUntil !== undefined) this.#expiring.add(name);
      else if (state === "offline" && this.#expiring.delete(name)) {
        this.#priced.delete(name);
        this.consent.expired(name);
      }
      hasGrown ||= isUnpaid(item) && !this.#priced.has(name);
    }
    const quote = this.#quote(items);
    if (hasGrown) this.#tell(items, quote);
    return !await this.consent.seek(items, quote);
  }

  /** Returns those that can be read although the whole was refused. */
  freeOf(readable: DiskList<PlannedPack>, scratch: Scratch): DiskList<PlannedPack> {
    const inHot = scratch.list<PlannedPack>()
      .addAll(
        readable.values().filter(({ state, source }) => state === "rehydrated" || source.tier === "hot"),
      );
    return [readable, inHot].find((items) => !this.consent.objection(items, this.#quote(items))) ??
      scratch.list();
  }

  /** Takes the pack off what is left, and counts its download as spent. */
  settle({ name }: Pack): void {
    const need = this.#left.get(name);
    if (!need) return;
    this.#left.delete(name);
    const item = this.#locate(need);
    this.consent.chargeDownload(item, readCost(this.prices, item));
  }

  /** Returns how things stand for those of the needs that are left, or for all that are. */
  pending(needs?: PackNeeds): Pending {
    return this.pendingOf({ [Symbol.iterator]: () => this.left(needs) });
  }

  pendingOf(items: Iterable<PricedBlob>): Pending {
    return this.consent.pending(items, this.#quote(items));
  }

  #locate({ pack, bytes, reads }: PackNeed): PlannedPack {
    return { pack, bytes, reads, ...this.states.locate(pack), name: pack.blob.name, size: pack.blob.size };
  }

  #quote(items: Iterable<PricedBlob>): Quote {
    return quotePacks(this.prices, sumAlike(items), this.consent.priority, this.waveBytes);
  }

  #tell(items: Iterable<PricedBlob>, quote: Quote): void {
    for (const item of items) if (isUnpaid(item)) this.#priced.add(item.name);
    if (!quote.plain) reportRetrieval(this.options, { kind: "priced", quote });
  }
}

function isUnpaid({ state, expiresTooSoon = false }: PricedBlob): boolean {
  return state === "offline" || expiresTooSoon;
}
