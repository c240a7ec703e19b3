// What a caller agrees to, and what it is told.
import { OfflineError } from "../base/errors.ts";
import type { Priority } from "../store/store.ts";
import type { Estimate } from "./estimate.ts";
import type { PackState } from "./pack_states.ts";
import type { Prices } from "./prices.ts";

/** With none of these set, nothing is requested. */
export interface Terms {
  priority?: Priority;
  /** Agrees to any price. */
  yes?: boolean;
  /** Agrees up to this price, and refuses above it whatever else is set. */
  maxCost?: number;
  /** Poll until all has arrived. */
  wait?: boolean;
  keepRehydrated?: boolean;
  waveSize?: number;
  /** For prices, in place of the repository's. */
  region?: string;
  /** Asked when neither `yes` nor `maxCost` is set. */
  ask?(quote: Quote): Promise<boolean>;
  onEvent?(event: RetrievalEvent): void;
  signal?: AbortSignal;
}

/** The price and the wait for a set of blobs. */
export interface Quote {
  subject: "packs" | "metadata";
  prices: Prices;
  /** How many blobs are in each state, and their whole size. */
  states: Record<PackState, { count: number; size: number }>;
  /** What will be downloaded. */
  bytes: number;
  estimate: Estimate;
  /** Whether all are in a directory, or in Hot and cheap to download, so that there is nothing to tell. */
  plain: boolean;
}

export type Refusal = "no-consent" | "declined" | "over-cap";

/** What is not online yet. */
export interface Pending {
  /** For all that is left. */
  quote: Quote;
  priority: Priority;
  /** Why nothing more was requested. Absent if all is under way, or waits for its wave. */
  refusal?: Refusal;
  /** What this run has already incurred. */
  spent: number;
  /** When the blobs that are rehydrating should be online. Absent if none is. */
  readyAt?: number;
}

export type RetrievalEvent =
  /** Not sent for a plain quote. */
  | { kind: "priced"; quote: Quote }
  | { kind: "requested"; subject: Quote["subject"]; count: number; size: number; priority: Priority }
  | { kind: "raised"; count: number }
  | { kind: "waiting"; pending: Pending }
  | { kind: "copy-failed"; blob: string }
  /** A pack could not be read although it was listed as online. */
  | { kind: "went-offline"; blob: string }
  /** Sent once for each reason. */
  | { kind: "copy-kept"; reason: "cannot-delete" | "shared" };

export class PendingError extends OfflineError {
  constructor(readonly pending: Pending) {
    super(pending.refusal ?? "rehydrating", "Archived data is not online yet.");
  }
}
