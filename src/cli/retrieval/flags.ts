import type { Terms } from "../../retrieval/options.ts";

export type RetrievalFlags = Omit<Terms, "ask" | "onEvent" | "signal"> & {
  /** Told when the command waits for the Archive tier. */
  onWait?(): void;
};
