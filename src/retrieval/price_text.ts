// How prices and waits appear in output.
import {
  formatBytes,
  formatCount,
  formatDuration,
  formatMinute,
  formatTable,
  plural,
  wrap,
} from "../base/text.ts";
import { HOUR } from "../base/time.ts";
import { COPY_DAYS, type Offer } from "./estimate.ts";
import { PACK_STATES } from "./pack_states.ts";
import { ASSUMED_MARGIN, atMost, type Prices } from "./prices.ts";
import type { Pending, Quote } from "./terms.ts";
import { parseLocation } from "../store/location.ts";

function roundUp(value: number, decimals: number): number {
  return Math.max(0, Math.ceil(value * 10 ** decimals - 1e-7)) / 10 ** decimals;
}

export function formatMoney(euros: number): string {
  if (euros > 0 && euros < 0.005) return "<€0.01";
  const [whole, cents] = euros.toFixed(2).split(".");
  return `€${formatCount(Number(whole))}.${cents}`;
}

/** Rounded up, so that the figure shown is never too low for `--max-cost`. */
export function formatTotal(euros: number): string {
  return formatMoney(roundUp(euros, 2));
}

/** Names the region and the date, and says if the region is assumed. */
export function pricesNote({ region, date, assumed }: Prices): string {
  const note = `Prices for ${region} as of ${date} (LRS, before tax).`;
  if (!assumed) return note;
  return assumed.named === undefined
    ? `${note} The region is assumed; name yours with --region.`
    : `${note} The region is assumed: this version has no prices for ${assumed.named}.`;
}

export function pricesJson({ currency, region, date, assumed }: Prices): object {
  return { currency, region, regionAssumed: assumed !== undefined, pricesDate: date };
}

export function costJson({ prices, estimate: { standard, high } }: Quote): object {
  return {
    ...pricesJson(prices),
    standard: roundUp(standard.total, 6),
    high: roundUp(high.total, 6),
    atMost: {
      standard: roundUp(atMost(prices, standard.total), 6),
      high: roundUp(atMost(prices, high.total), 6),
    },
    waitHours: { standard: roundUp(standard.wait / HOUR, 2), high: roundUp(high.wait / HOUR, 2) },
  };
}

function formatWait(wait: number): string {
  return wait === 0 ? "none" : formatDuration(Math.ceil(wait / HOUR) * HOUR);
}

export function countOf(subject: Quote["subject"], count: number): string {
  return plural(count, subject === "packs" ? "pack" : "metadata blob");
}

/** The price by its parts, with a column for each priority where they differ. */
export function priceTable({ subject, prices, estimate: { standard, high } }: Quote): string[] {
  const offers = standard.wait > 0 ? [standard, high] : [standard];
  const row = (
    label: string,
    part: keyof Offer,
  ): string[] => [label, ...offers.map((offer) => formatMoney(offer[part]))];
  const storage = subject === "packs" ? `Temporary copy, ${COPY_DAYS} days` : "Leaving Archive early";
  return formatTable([
    ...offers.length > 1 ? [["", "Standard", "High"]] : [],
    row("Retrieval", "retrieval"),
    row("Operations", "operations"),
    ...standard.storage > 0 ? [row(storage, "storage")] : [],
    ...subject === "packs" ? [row("Egress, at most", "egress")] : [],
    ["Total", ...offers.map(({ total }) => formatTotal(total))],
    ...prices.assumed
      ? [["In any region, at most", ...offers.map(({ total }) => formatTotal(atMost(prices, total)))]]
      : [],
    ...offers.length > 1 ? [["Wait, about", ...offers.map(({ wait }) => formatWait(wait))]] : [],
  ], "lrr");
}

export function quoteLines(quote: Quote): string[] {
  const { subject, states, bytes, prices, estimate: { standard, high } } = quote;
  const present = PACK_STATES.filter((state) => states[state].count > 0);
  const count = present.reduce((sum, state) => sum + states[state].count, 0);
  const parts = present.map((state) =>
    `${formatCount(states[state].count)} ${state} (${formatBytes(states[state].size)})`
  );
  const amount = subject === "packs" ? `${formatBytes(bytes)} from ` : "";
  return [
    ...wrap(`This needs ${amount}${countOf(subject, count)}: ${parts.join(", ")}.`),
    ...priceTable(quote),
    ...high.wait > standard.wait && states.offline.count > 0
      ? ["High is no faster for this much: Azure caps it at 10 GiB an hour."]
      : [],
    ...wrap(pricesNote(prices)),
  ];
}

/** For a summary, as the table goes to stderr. */
export function offerLines({ plain, estimate }: Quote): string[] {
  if (plain) return [];
  if (estimate.standard.wait === 0) return [`It would cost about ${formatTotal(estimate.standard.total)}.`];
  const offer = ({ total, wait }: Offer): string => `${formatTotal(total)} and ${formatWait(wait)}`;
  return wrap(
    `About ${offer(estimate.standard)} at standard priority, or ${offer(estimate.high)} at high.`,
  );
}

function refusalText({ quote: { subject, estimate, prices }, priority, refusal, spent }: Pending): string {
  const { total, wait } = estimate[priority];
  const price = `${formatTotal(total)}${wait > 0 ? ` at ${priority} priority` : ""}`;
  const cap = (amount: number): string => `--max-cost ${roundUp(atMost(prices, amount), 2).toFixed(2)}`;
  const margin = prices.assumed
    ? ` firn does not know your region's prices, so the cap must cover ${ASSUMED_MARGIN} times the estimate.`
    : "";
  if (refusal === "declined") return `Nothing more was requested. What is left costs ${price}.`;
  if (refusal === "over-cap") {
    const sofar = spent >= 0.005 ? `, and ${formatMoney(spent)} is spent` : "";
    return `What is left costs ${price}${sofar}. ` +
      `It was not requested, because --max-cost is too low.${margin} To agree, give ${cap(spent + total)}.`;
  }
  const flags = `--yes or ${cap(total)}`;
  const where = subject === "packs" ? "" : " to a command that takes them, such as `firn check`";
  return `What is left costs ${price}, and was not requested. To agree, add ${flags}${where}.${margin}`;
}

/** What is under way, and until when. */
export function underWayText(
  { quote: { subject, states, estimate }, priority, readyAt, refusal }: Pending,
): string {
  if (readyAt === undefined) return "";
  const { rehydrating: { count, size }, offline } = states;
  const later = offline.count > 0 && !refusal
    ? ` ${formatCount(offline.count)} more (${
      formatBytes(offline.size)
    }) will follow in waves, which takes about ${formatWait(estimate[priority].wait)} in all.`
    : "";
  return `Rehydration of ${countOf(subject, count)} (${
    formatBytes(size)
  }) is pending, and should be done by ${formatMinute(readyAt)}.${later}`;
}

/** Why the command exits 5, and what to do next. */
export function pendingText(pending: Pending): string {
  const again = `Run the same command again then${
    pending.quote.subject === "packs" ? ", or add --wait" : ""
  }.`;
  const next = pending.refusal ? refusalText(pending) : again;
  return `${underWayText(pending)} ${next}`.trim();
}

/** Says what happened, and how to keep it from happening again. */
export function archivedMetadataText(location: string, count: number): string {
  const where = parseLocation(location);
  const prefix = where.kind === "azure" ? `${where.container}/${where.prefix}` : "";
  return `The Archive tier holds ${
    countOf("metadata", count)
  } of ${location}, probably because of a lifecycle ` +
    "rule. Nothing is lost, but firn needs its metadata online. First limit the rule to file content, with " +
    `"prefixMatch": ["${prefix}data/"], or it will archive the metadata again.`;
}
