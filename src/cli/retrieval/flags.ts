import type { RetrievalOptions } from "../../retrieval/options.ts";

export type RetrievalFlags = Omit<RetrievalOptions, "ask" | "context"> & {
  /** Told when the command waits for the Archive tier. */
  onWait?(): void;
};
