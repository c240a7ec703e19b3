import type { Command } from "commander";
import { parseLongDuration } from "../../../jobs/quantities.ts";
import { prune } from "../../../maintain/prune/prune.ts";
import { parseMaxDead } from "../../../maintain/prune/prune_options.ts";
import type { Repository } from "../../../repository/repository.ts";
import { withRepository } from "../../access/repository_access.ts";
import { type Define, setAction } from "../../define.ts";
import { existingFolder } from "../../existing_folder.ts";
import { EXIT } from "../../exit_codes.ts";
import {
  addRepositoryOptions,
  addWorkerOption,
  parsedBy,
  type RepositoryFlags,
  type WorkerFlags,
} from "../../options.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import { addRetrievalOptions, type RetrievalFlags } from "../../retrieval/flags.ts";
import { retrievalSummary, withRetrieval } from "../../retrieval/retrieval.ts";
import { type Session, withWorkers } from "../../session.ts";
import type { Report } from "../check/damage.ts";
import { pruneJson, pruneLines } from "./report.ts";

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

/** Prunes an open repository. A dry run takes the snapshots in `without` as forgotten. */
export async function pruneIn(
  session: Session,
  repository: Repository,
  flags: PruneFlags,
  without: readonly string[] = [],
): Promise<Report> {
  const { output, signal } = session;
  const { grace, maxDead, from, rehydrate, dryRun = false } = flags;
  let phase = "Listing";
  // A prune that does not rehydrate must not give up the copies that another has paid for.
  const job = ["prune", rehydrate ? "rehydrate" : undefined];
  return await withRetrieval(session, repository, flags, job, async (retrieval) => {
    const result = await withWorkers(
      session,
      flags.workers,
      (workers) =>
        output.withProgress(() => ({ phase }), () =>
          prune(repository, {
            workers,
            retrieval,
            grace,
            maxDead,
            from,
            rehydrate,
            dryRun: dryRun ? { without } : undefined,
            signal,
            onPhase: (next) => phase = next,
            onWarning: (message) => output.warn(message),
          })),
    );
    const pending = retrievalSummary(retrieval);
    const prices = repository.store.hasTiers ? retrieval.prices : undefined;
    return {
      exitCode: pending.offline ? EXIT.offline : EXIT.ok,
      json: {
        ...pruneJson(result, prices),
        ...pending.json,
        dryRun,
        ...pending.offline && { status: "offline" },
      },
      lines: [...pruneLines(result, prices, dryRun), ...pending.lines],
    };
  });
}

/** The summary is left to the caller. */
export async function pruneAndReport(session: Session, flags: PruneFlags): Promise<Report> {
  const checked = withCheckedFolder(flags);
  return await withRepository(session, flags, (repository) => pruneIn(session, repository, checked));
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
      parsedBy(parseMaxDead),
    )
    .option("--from <dir>", "take the live chunks for compaction from these files")
    .option("--rehydrate", "rehydrate offline packs to compact them, at a price that is shown first");
  return addRetrievalOptions(addWorkerOption(command));
}

export const define: Define = (command, session) => {
  command
    .description(
      "Delete the data that no snapshot and no running archive needs, and compact packs that are partly dead. " +
        "It needs no lock, and may be stopped at any moment.",
    )
    .option("--dry-run", "show what would happen, and change nothing");
  addRepositoryOptions(addPruneOptions(command));
  setAction<PruneFlags>(command, session, [
    "firn prune --dry-run",
    "# Compact packs in the Archive tier without rehydrating them",
    "firn prune --from /srv/photos",
  ], async (flags) => {
    const { exitCode, json, lines } = await recordedRun(
      session,
      { command: "prune", flags },
      (session) => pruneAndReport(session, flags),
    );
    session.output.summary(json, lines);
    return exitCode;
  });
};
