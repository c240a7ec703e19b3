// What a store charges and how long it makes one wait, in terms that fit every cloud.
import { GiB } from "../base/buffers.ts";
import { DAY } from "../base/time.ts";

export const TIERS = ["hot", "cool", "cold", "archive"] as const;
export type Tier = typeof TIERS[number];

/** One of `Tariff.priorities`. */
export type Priority = string;

/** Where a blob lies, as far as its price goes. */
export interface StorageClass {
  /** Absent in a store without tiers. */
  tier?: Tier;
  /** The store's own name for the class, where one tier has several. */
  storageClass?: string;
}

export interface Currency {
  /** Such as `EUR`. */
  code: string;
  symbol: string;
  /** In the singular, such as `euro`. */
  name: string;
}

export interface Fee {
  perRequest: number;
  perGiB: number;
}

export interface StorageRates {
  /** For keeping a GiB. */
  month: number;
  /** A blob is billed for this long, even if it is deleted or moved sooner. */
  minimumStayDays: number;
  read: Fee;
}

export interface RehydrationRates extends Fee {
  /** The one that was asked for, or the nearest that the blob's class has. */
  priority: Priority;
  /** In milliseconds. */
  wait: number;
  /** Set if the store limits how much it rehydrates at this priority. */
  bytesAnHour?: number;
}

export interface Tariff {
  /** The cloud's name, for messages. */
  provider: string;
  currency: Currency;
  region: string;
  /**
   * Set when `region` is only assumed: none was named, or there are no prices for the one that was. No region
   * is known to charge more than `margin` times these prices.
   */
  assumed?: { named?: string; margin: number };
  /** The year and month of the prices. */
  date: string;
  /** What the prices are for, such as `before tax`. */
  basis: string;
  /** From the slowest to the fastest. */
  priorities: readonly Priority[];
  defaultPriority: Priority;
  /** For a GiB that leaves the cloud. */
  egress: number;
  storage(blob: StorageClass): StorageRates;
  rehydration(blob: StorageClass, priority: Priority): RehydrationRates;
}

/** Returns the most that an estimate at these prices may really cost. A cap is held against this. */
export function atMost({ assumed }: Tariff, estimate: number): number {
  return estimate * (assumed?.margin ?? 1);
}

/** Returns what keeping `bytes` in the blob's class costs a month: nothing in a store without tiers. */
export function monthlyCost(tariff: Tariff, blob: StorageClass, bytes: number): number {
  return blob.tier ? tariff.storage(blob).month * bytes / GiB : 0;
}

/** Returns until when the blob is billed even if it is deleted sooner, or 0 if its class has no minimum stay. */
export function minimumStayEnds(
  tariff: Tariff,
  blob: StorageClass & { created: number; tierChanged?: number },
): number {
  const days = blob.tier ? tariff.storage(blob).minimumStayDays : 0;
  return days > 0 ? (blob.tierChanged ?? blob.created) + days * DAY : 0;
}
