import { retrievalJson, type RetrievalState } from "../../api/retrieval.ts";
import type { Notice } from "../../base/context.ts";
import { OfflineError } from "../../base/errors.ts";
import { wrap } from "../../base/text.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Quote } from "../../retrieval/estimate.ts";
import { PendingError, type RetrievalNotice, type RetrievalOptions } from "../../retrieval/options.ts";
import { consentQuestion, pendingText, quoteLines, retrievalNotice } from "../../retrieval/price_text.ts";
import { Retrieval } from "../../retrieval/retrieval.ts";
import type { Session } from "../command.ts";
import { canAsk, confirm } from "../terminal/prompts.ts";
import type { RetrievalFlags } from "./flags.ts";

/** The terms that the flags give, with events printed on stderr and the question asked on a terminal. */
export function termsFrom(session: Session, flags: RetrievalFlags): RetrievalOptions {
  const { output, signal } = session;
  let shown = "";
  const show = (quote: Quote): void => {
    const table = `${quoteLines(quote).join("\n")}\n`;
    if (table !== shown) output.prompt(shown = table);
  };
  const ask = (quote: Quote): Promise<boolean> => {
    show(quote);
    return confirm(session, consentQuestion(quote));
  };
  const emit = (report: RetrievalNotice | Notice): void => {
    if (report.kind !== "retrieval") {
      return output[report.kind === "warning" ? "warn" : "note"](report.message);
    }
    if (report.event.kind !== "priced") emit(retrievalNotice(report.event));
    else if (!output.flags.quiet) show(report.event.quote);
  };
  const { priority, yes, maxCost, wait, keepRehydrated, waveSize, region } = flags;
  const terms = { priority, yes, maxCost, wait, keepRehydrated, waveSize, region };
  return { ...terms, ask: canAsk() ? ask : undefined, context: { emit, signal } };
}

/** Has a `PendingError` say what is pending and what to do. */
export function reworded(error: unknown): unknown {
  return error instanceof PendingError ? new OfflineError(error.code, pendingText(error.pending)) : error;
}

/**
 * Runs `work` with a `Retrieval` that prints its prices and asks its question. Call it after `index.refresh()`.
 * `job` says what the command is after, such as `["export", snapshot.name, flags.snapshot, path]`. It must be
 * the same when the command is run again on another machine, and differ for commands that each need the packs.
 */
export async function withRetrieval<Result>(
  session: Session,
  repository: Repository,
  flags: RetrievalFlags & { dryRun?: boolean },
  job: readonly (string | undefined)[],
  work: (retrieval: Retrieval) => Promise<Result>,
): Promise<Result> {
  const retrieval = await Retrieval.open(repository, termsFrom(session, flags), JSON.stringify(job));
  const result = await work(retrieval).catch(async (error) => {
    await retrieval.close(false);
    throw reworded(error);
  });
  // A dry run may not have named all the packs that the real one waits for.
  await retrieval.close(!flags.dryRun);
  return result;
}

/**
 * For a command's summary, once its work is done: JSON fields, and lines on what is pending and when to return.
 * If `offline` is set the status is "offline" and the exit code 5, unless something worse happened.
 */
export function retrievalSummary(
  retrieval: RetrievalState,
): { offline: boolean; json: object; lines: string[] } {
  const { pending } = retrieval;
  return {
    offline: pending !== undefined,
    json: retrievalJson(retrieval),
    lines: pending ? wrap(pendingText(pending)) : [],
  };
}
