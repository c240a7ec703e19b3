import type { Retrieval } from "../../retrieval/retrieval.ts";
import type { Workers } from "../../base/workers.ts";
import { DAY } from "../../base/time.ts";

export const DEFAULT_GRACE = 7 * DAY;
export const DEFAULT_MAX_DEAD = 30;

export interface PruneOptions {
  workers: Workers;
  retrieval: Retrieval;
  /** Milliseconds for which a new pack is left alone. */
  grace?: number;
  /** The percentage of a pack that may be dead before it is compacted. */
  maxDead?: number;
  /** An absolute folder whose files may hold the live chunks of packs to compact. */
  from?: string;
  /** Lets offline packs be rehydrated for compaction, on the terms of `retrieval`. */
  rehydrate?: boolean;
  /** `without` are snapshots that a dry run takes as forgotten. */
  dryRun?: { without: readonly string[] };
  now?: number;
  signal?: AbortSignal;
  onPhase?(phase: string): void;
  onWarning?(message: string): void;
}
