import type { Terms } from "../../retrieval/terms.ts";

export type RetrievalFlags = Omit<Terms, "ask" | "onEvent" | "signal"> & {
  /** Told when the command waits for the Archive tier. */
  onWait?(): void;
};
