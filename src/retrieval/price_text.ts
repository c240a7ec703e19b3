// How prices and waits appear in output.
import {
  capitalized,
  formatBytes,
  formatCount,
  formatDuration,
  formatMinute,
  formatTable,
  plural,
  wrap,
} from "../base/text.ts";
import { GiB } from "../base/buffers.ts";
import type { Notice } from "../base/context.ts";
import { HOUR, MINUTE } from "../base/time.ts";
import type { Store } from "../store/store.ts";
import { atMost, type Tariff } from "../store/tariff.ts";
import { COPY_DAYS, type Offer, type Quote } from "./estimate.ts";
import type { Pending, RetrievalEvent } from "./options.ts";
import { PACK_STATES, type PackState } from "./pack_states.ts";

const STATE_WORDS: Record<PackState, string> = {
  online: "readable now",
  rehydrated: "already rehydrated",
  rehydrating: "being rehydrated",
  offline: "in the Archive tier",
};

function roundUp(value: number, decimals: number): number {
  return Math.max(0, Math.ceil(value * 10 ** decimals - 1e-7)) / 10 ** decimals;
}

export function formatMoney(amount: number, { currency: { symbol } }: Tariff): string {
  if (amount > 0 && amount < 0.005) return `<${symbol}0.01`;
  const [whole, cents] = amount.toFixed(2).split(".");
  return `${symbol}${formatCount(Number(whole))}.${cents}`;
}

/** Rounded up, so that the figure shown is never too low for `--max-cost`. */
export function formatTotal(amount: number, prices: Tariff): string {
  return formatMoney(roundUp(amount, 2), prices);
}

/** Names the region and the date, and says if the region is assumed. */
export function pricesNote({ region, date, basis, assumed }: Tariff): string {
  const note = `Prices for ${region} as of ${date} (${basis}).`;
  if (!assumed) return note;
  return assumed.named === undefined
    ? `${note} firn does not know your region. Give it with --region.`
    : `${note} This version of firn has no prices for ${assumed.named}.`;
}

export function pricesJson({ currency, region, date, assumed }: Tariff): object {
  return { currency: currency.code, region, regionAssumed: assumed !== undefined, pricesDate: date };
}

/** Has a field for each of the tariff's priorities. */
export function costJson({ prices, estimate }: Quote): object {
  const byPriority = (value: (offer: Offer) => number): object =>
    Object.fromEntries(prices.priorities.map((priority) => [priority, value(estimate[priority])]));
  return {
    ...pricesJson(prices),
    ...byPriority(({ total }) => roundUp(total, 6)),
    atMost: byPriority(({ total }) => roundUp(atMost(prices, total), 6)),
    waitHours: byPriority(({ wait }) => roundUp(wait / HOUR, 2)),
  };
}

/** In whole hours, unless the tariff has a priority that takes minutes. */
export function formatWait(wait: number): string {
  const unit = wait < HOUR ? MINUTE : HOUR;
  return wait === 0 ? "none" : formatDuration(Math.ceil(wait / unit) * unit);
}

function countOf(subject: Quote["subject"], count: number): string {
  return plural(count, subject === "packs" ? "pack" : "metadata file");
}

/** The price by its parts, with a column for each priority where they differ. */
export function priceTable({ subject, prices, priority, choices, estimate }: Quote): string[] {
  const offers = (choices.length > 0 ? choices : [priority]).map((each) => estimate[each]);
  const row = (label: string, cell: (offer: Offer) => string): string[] => [label, ...offers.map(cell)];
  const part = (label: string, name: keyof Offer): string[] =>
    row(label, (offer) => formatMoney(offer[name], prices));
  const storage = subject === "packs"
    ? `Temporary copy, ${COPY_DAYS} days`
    : "Leaving the Archive tier early";
  return formatTable([
    ...choices.length > 0 ? [["", ...choices.map(capitalized)]] : [],
    part("Retrieval", "retrieval"),
    part("Operations", "operations"),
    ...offers[0].storage > 0 ? [part(storage, "storage")] : [],
    ...subject === "packs" ? [part("Download, at most", "egress")] : [],
    row("Total", ({ total }) => formatTotal(total, prices)),
    ...prices.assumed
      ? [row("In any region, at most", ({ total }) => formatTotal(atMost(prices, total), prices))]
      : [],
    ...choices.length > 0 ? [row("Wait, about", ({ wait }) => formatWait(wait))] : [],
  ], "l".padEnd(offers.length + 1, "r"));
}

/** Names the priorities that cost more and gain nothing, because the store limits them. */
function limitLines({ prices, choices, estimate, states }: Quote): string[] {
  return choices.slice(1).flatMap((priority, at) => {
    const { bytesAnHour } = prices.rehydration({ tier: "archive" }, priority);
    if (!bytesAnHour || states.offline.count === 0 || estimate[priority].wait <= estimate[choices[at]].wait) {
      return [];
    }
    const limit = `${prices.provider} caps it at ${formatCount(bytesAnHour / GiB)} GiB an hour`;
    return `${capitalized(priority)} is no faster for this much: ${limit}.`;
  });
}

export function quoteLines(quote: Quote): string[] {
  const { subject, states, bytes, prices } = quote;
  const present = PACK_STATES.filter((state) => states[state].count > 0);
  const count = present.reduce((sum, state) => sum + states[state].count, 0);
  const parts = present.map((state) =>
    `${formatCount(states[state].count)} ${STATE_WORDS[state]} (${formatBytes(states[state].size)})`
  );
  const amount = subject === "packs" ? `${formatBytes(bytes)} from ` : "";
  return [
    ...wrap(`This needs ${amount}${countOf(subject, count)}: ${parts.join(", ")}.`),
    ...priceTable(quote),
    ...limitLines(quote),
    ...wrap(pricesNote(prices)),
  ];
}

/** For a summary, as the table goes to stderr. */
export function offerLines({ plain, prices, priority, choices, estimate }: Quote): string[] {
  if (plain) return [];
  if (choices.length === 0) return [`It would cost about ${formatTotal(estimate[priority].total, prices)}.`];
  const offers = choices.map((each, at) => {
    const { total, wait } = estimate[each];
    return `${formatTotal(total, prices)} and ${formatWait(wait)} at ${each}${at === 0 ? " priority" : ""}`;
  });
  return wrap(`About ${offers.join(", or ")}.`);
}

export function consentQuestion({ prices, priority, estimate }: Quote): string {
  const { total, wait } = estimate[priority];
  return `${wait > 0 ? `Rehydrate at ${priority} priority` : "Download"} for about ${
    formatTotal(total, prices)
  }?`;
}

function refusalText(pending: Pending, takesYes: boolean): string {
  const { quote: { subject, estimate, prices, priority }, refusal, spent } = pending;
  const { total, wait } = estimate[priority];
  const price = `${formatTotal(total, prices)}${wait > 0 ? ` at ${priority} priority` : ""}`;
  const cap = (amount: number): string => `--max-cost ${roundUp(atMost(prices, amount), 2).toFixed(2)}`;
  const margin = prices.assumed
    ? ` firn does not know your region's prices, so --max-cost must cover ${prices.assumed.margin} times the estimate.`
    : "";
  if (refusal === "declined") return `Nothing more was requested. Getting the remaining data costs ${price}.`;
  if (refusal === "over-cap") {
    const sofar = spent >= 0.005 ? `, and ${formatMoney(spent, prices)} is spent` : "";
    return `Getting the remaining data costs ${price}${sofar}. ` +
      `firn did not request it, because --max-cost is too low.${margin} To agree, give ${
        cap(spent + total)
      }.`;
  }
  const flags = takesYes ? `--yes or ${cap(total)}` : cap(total);
  const where = subject === "packs" ? "" : " to a command that takes them, such as `firn check`";
  return `Getting the remaining data costs ${price}, so firn did not request it. To agree, add ${flags}${where}.${margin}`;
}

/** What is under way, and until when. */
function underWayText(
  { quote: { subject, states, estimate, priority }, readyAt, refusal }: Pending,
): string {
  if (readyAt === undefined) return "";
  const { rehydrating: { count, size }, offline } = states;
  const later = offline.count > 0 && !refusal
    ? ` ${formatCount(offline.count)} more (${
      formatBytes(offline.size)
    }) will be requested later. That takes about ${formatWait(estimate[priority].wait)} in all.`
    : "";
  return `Rehydration of ${countOf(subject, count)} (${
    formatBytes(size)
  }) is pending, and should be done by ${formatMinute(readyAt)}.${later}`;
}

/** Why the command exits 5, and what to do next. */
export function pendingText(pending: Pending, takesYes = true): string {
  const again = `Run the same command again then${
    pending.quote.subject === "packs" ? ", or add --wait" : ""
  }.`;
  const next = pending.refusal ? refusalText(pending, takesYes) : again;
  return `${underWayText(pending)} ${next}`.trim();
}

/** The end of a command's summary: what it still waits for, if anything. `takesYes` is whether --yes would agree. */
export function pendingLines(pending: Pending | undefined, takesYes = true): string[] {
  return pending ? wrap(pendingText(pending, takesYes)) : [];
}

/** Says what happened, and how to keep it from happening again. */
export function archivedMetadataText({ location, tiers }: Store, count: number): string {
  return `The Archive tier holds ${
    countOf("metadata", count)
  } of ${location}, probably because of a lifecycle ` +
    "rule. Nothing is lost, but firn must be able to read its metadata. First limit the rule to file content, with " +
    `${tiers?.lifecycleFilter("data/")}. Otherwise the rule moves the metadata there again.`;
}

/** Returns what the user is told of an event. A price is a table instead: see `quoteLines`. */
export function retrievalNotice(event: Exclude<RetrievalEvent, { kind: "priced" }>): Notice {
  const note = (message: string): Notice => ({ kind: "note", message });
  const warning = (message: string): Notice => ({ kind: "warning", message });
  switch (event.kind) {
    case "requested":
      return note(
        `Requested ${countOf(event.subject, event.count)} (${formatBytes(event.size)}) ` +
          `from the Archive tier, at ${event.priority} priority.`,
      );
    case "raised":
      return note(
        `Raised ${formatCount(event.count)} of the pending requests to ${event.priority} priority.`,
      );
    case "extended":
      return note(
        `Keeping ${
          countOf("packs", event.count)
        } readable for ${COPY_DAYS} more days, until the rest arrives.`,
      );
    case "waiting":
      return note(
        `${underWayText(event.pending)} firn is waiting. You can stop it, and run the same command later.`,
      );
    case "copy-failed":
      return warning(`The rehydrated copy of ${event.blob} failed. Requesting it again.`);
    case "went-offline":
      return note(`${event.blob} has just moved to the Archive tier, so it must be rehydrated too.`);
    case "copy-kept":
      return event.reason === "shared"
        ? note("Some rehydrated copies stay, because another command still needs them.")
        : warning(
          "These credentials may not delete the rehydrated copies, so you keep paying for them at the Hot price. " +
            "Delete rehydrated/ with other credentials, or let `firn prune` delete it after 14 days.",
        );
  }
}
