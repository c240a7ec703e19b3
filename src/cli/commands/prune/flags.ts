import { existingFolder } from "../../existing_folder.ts";
import type { RepositoryFlags, WorkerFlags } from "../../options.ts";
import type { RetrievalFlags } from "../../retrieval/flags.ts";

export interface PruneFlags extends RepositoryFlags, WorkerFlags, RetrievalFlags {
  grace?: number;
  maxDead?: number;
  from?: string;
  rehydrate?: boolean;
  dryRun?: boolean;
}

export function withCheckedFolder<Flags extends PruneFlags>(flags: Flags): Flags {
  return flags.from === undefined ? flags : { ...flags, from: existingFolder("--from", flags.from) };
}
