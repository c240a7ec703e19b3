// What a job agrees to, and what it is told.
import type { Context } from "../base/context.ts";
import { OfflineError } from "../base/errors.ts";
import type { PackSource } from "../repository/read/read_frames.ts";
import type { Priority } from "../store/tariff.ts";
import type { Quote } from "./estimate.ts";

/** With none of these set, nothing is requested. */
export interface RetrievalOptions {
  /** One of the tariff's. */
  priority?: Priority;
  /** Agrees to any price. */
  yes?: boolean;
  /**
   * Agrees up to this price, and refuses above it whatever else is set. A number is in the store's currency.
   * Text names a currency, as in `2.5 EUR`, which must be the store's.
   */
  maxCost?: number | string;
  /** Counts what is spent against `maxCost`, for a job that reads from two repositories. */
  purse?: { spent: number };
  /** Poll until all has arrived. */
  wait?: boolean;
  keepRehydrated?: boolean;
  waveSize?: number;
  /** For prices, in place of the repository's. */
  region?: string;
  /** Asked when neither `yes` nor `maxCost` is set. */
  ask?(quote: Quote): Promise<boolean>;
  /** Told what is left of `maxCost` after each charge, for a job that carries on after a restart. */
  onSpent?(capLeft: number): void;
  /** The job that hears of prices and waits, and whose signal ends a wait. */
  context?: Pick<Context<RetrievalNotice>, "signal" | "emit">;
}

/** A pack that can be read now. Let an `offline` error of `read` through: the pack is then delivered again. */
export interface Delivery extends PackSource {
  /** The name of the pack, or of its rehydrated copy. */
  blob: string;
}

export type CostRefusal = "no-consent" | "declined" | "over-cap";

/** What is not online yet. */
export interface Pending {
  /** For all that is left. */
  quote: Quote;
  /** Why nothing more was requested. Absent if all is under way, or waits for its wave. */
  refusal?: CostRefusal;
  /** What this run has already incurred. */
  spent: number;
  /** When the blobs that are rehydrating should be online. Absent if none is. */
  readyAt?: number;
}

export type RetrievalEvent =
  /** Not sent for a plain quote. */
  | { kind: "priced"; quote: Quote }
  | { kind: "requested"; subject: Quote["subject"]; count: number; size: number; priority: Priority }
  | { kind: "raised"; count: number; priority: Priority }
  /** Packs that would have gone offline before the others arrive now stay longer. */
  | { kind: "extended"; count: number }
  | { kind: "waiting"; pending: Pending }
  | { kind: "copy-failed"; blob: string }
  /** A pack could not be read although it was listed as online. */
  | { kind: "went-offline"; blob: string }
  /** Sent once for each reason. */
  | { kind: "copy-kept"; reason: "cannot-delete" | "shared" };

export interface RetrievalNotice {
  kind: "retrieval";
  event: RetrievalEvent;
}

export function reportRetrieval({ context }: RetrievalOptions, event: RetrievalEvent): void {
  context?.emit({ kind: "retrieval", event });
}

export class PendingError extends OfflineError {
  constructor(readonly pending: Pending) {
    super(pending.refusal ?? "rehydrating", "The data is in the Archive tier, and cannot be read yet.");
  }
}

/** Returns what a job still waited for when it threw this error, if that is why it did. */
export function pendingBehind(error: unknown): Pending | undefined {
  return error instanceof OfflineError && error.cause instanceof PendingError
    ? error.cause.pending
    : undefined;
}
