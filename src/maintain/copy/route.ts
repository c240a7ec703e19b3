// What the steps of a copy share.
import type { Context } from "../../base/context.ts";
import type { Scratch } from "../../base/scratch.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { View } from "../../repository/repository.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import type { CopyWriter } from "./output.ts";
import type { Translation } from "./translation.ts";

export interface CopyContext extends Context {
  source: View;
  destination: View;
  /** The source's. */
  retrieval: Retrieval;
  translation: Translation;
  output: CopyWriter;
  scratch: Scratch;
  /** A folder that may hold what the source has only in the Archive tier, or has lost. */
  from?: string;
  dryRun?: boolean;
}

/** A chunk that the source cannot give. */
export interface LostChunk {
  id: ChunkId;
  reason: string;
}

export const NOT_STORED = "No pack holds its content.";
