import type { Command } from "commander";
import { parseLongDuration, parsePercent } from "../../../settings/quantities.ts";
import { existingFolder } from "../../existing_folder.ts";
import { addWorkerOption, parsedBy, type RepositoryFlags, type WorkerFlags } from "../../options.ts";
import { addRetrievalOptions, type RetrievalFlags } from "../../retrieval/flags.ts";

export interface PruneFlags extends RepositoryFlags, WorkerFlags, RetrievalFlags {
  grace?: number;
  maxDead?: number;
  from?: string;
  rehydrate?: boolean;
  dryRun?: boolean;
}

export function addPruneOptions(command: Command): Command {
  command
    .option(
      "--grace <duration>",
      "leave packs younger than this alone (default: 7d)",
      parsedBy(parseLongDuration),
    )
    .option(
      "--max-dead <percent>",
      "compact a pack that is more dead than this (default: 30)",
      parsedBy(parsePercent),
    )
    .option("--from <dir>", "take the live chunks for compaction from these files")
    .option("--rehydrate", "rehydrate offline packs to compact them, at a price that is shown first");
  return addRetrievalOptions(addWorkerOption(command));
}

export function withCheckedFolder<Flags extends PruneFlags>(flags: Flags): Flags {
  return flags.from === undefined ? flags : { ...flags, from: existingFolder("--from", flags.from) };
}
