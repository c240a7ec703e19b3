import type { RetrievalState } from "../../api/damage.ts";
import { retrievalJson } from "../../api/retrieval.ts";
import { OfflineError } from "../../base/errors.ts";
import { formatBytes, formatCount, wrap } from "../../base/text.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Quote } from "../../retrieval/estimate.ts";
import { PendingError, type RetrievalEvent, type Terms } from "../../retrieval/options.ts";
import { countOf, formatTotal, pendingText, quoteLines, underWayText } from "../../retrieval/price_text.ts";
import { Retrieval } from "../../retrieval/retrieval.ts";
import type { Session } from "../command.ts";
import { canAsk, confirm } from "../terminal/prompts.ts";
import type { RetrievalFlags } from "./flags.ts";

/** The terms that the flags give, with events printed on stderr and the question asked on a terminal. */
export function termsFrom(session: Session, flags: RetrievalFlags): Terms {
  const { output, signal } = session;
  let shown = "";
  const show = (quote: Quote): void => {
    const table = `${quoteLines(quote).join("\n")}\n`;
    if (table !== shown) output.prompt(shown = table);
  };
  const ask = (quote: Quote): Promise<boolean> => {
    const { priority = "standard" } = flags;
    const { total, wait } = quote.estimate[priority];
    show(quote);
    return confirm(
      session,
      `${wait > 0 ? `Rehydrate at ${priority} priority` : "Download"} for about ${formatTotal(total)}?`,
    );
  };
  const onEvent = (event: RetrievalEvent): void => {
    switch (event.kind) {
      case "priced":
        return output.flags.quiet ? undefined : show(event.quote);
      case "requested":
        return output.note(
          `Requested ${countOf(event.subject, event.count)} (${
            formatBytes(event.size)
          }) from the Archive tier, at ${event.priority} priority.`,
        );
      case "raised":
        return output.note(`Raised ${formatCount(event.count)} of the pending requests to high priority.`);
      case "waiting":
        flags.onWait?.();
        return output.note(`${underWayText(event.pending)} Waiting; it is safe to stop and run this again.`);
      case "copy-failed":
        return output.warn(`The rehydrated copy of ${event.blob} failed. Requesting it again.`);
      case "went-offline":
        return output.note(`${event.blob} has gone offline since it was listed, and joins the plan.`);
      case "copy-kept":
        return event.reason === "shared"
          ? output.note("Some rehydrated copies stay, because another command still needs them.")
          : output.warn(
            "The rehydrated copies may not be deleted, and are billed as Hot while they stay. " +
              "Delete rehydrated/ with credentials that may, or let `firn prune` do so after 14 days.",
          );
    }
  };
  const { priority, yes, maxCost, wait, keepRehydrated, waveSize, region } = flags;
  const terms = { priority, yes, maxCost, wait, keepRehydrated, waveSize, region };
  return { ...terms, ask: canAsk() ? ask : undefined, onEvent, signal };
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
