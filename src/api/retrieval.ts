// How a job gets data that may be in the Archive tier.
import { OfflineError } from "../base/errors.ts";
import { temporaryScratch } from "../base/scratch.ts";
import { findRepository } from "../repository/open.ts";
import type { View } from "../repository/repository.ts";
import { listArchivedMetadata, rehydrateMetadata } from "../retrieval/metadata.ts";
import { archivedMetadataText, costJson, pendingText } from "../retrieval/price_text.ts";
import { tariffOf } from "../store/open_store.ts";
import { Retrieval } from "../retrieval/retrieval.ts";
import { PendingError } from "../retrieval/options.ts";
import { isStoreError, type Store } from "../store/store.ts";
import type { JobTerms, Watcher } from "./job.ts";

/** What a job paid for, and what it still waits for. */
export type RetrievalState = Pick<Retrieval, "pending" | "packsOffline" | "quote">;

export function retrievalState({ pending, packsOffline, quote }: Retrieval): RetrievalState {
  return { pending, packsOffline, quote };
}

/** Returns the fields that a command's JSON has for what was paid and what is pending. */
export function retrievalJson(
  { pending, packsOffline, quote }: RetrievalState,
): object {
  return {
    packsOffline,
    cost: costJson(pending?.refusal ? pending.quote : quote),
    awaiting: pending && (pending.refusal ? "consent" : "rehydration"),
    readyAt: pending?.readyAt === undefined ? undefined : new Date(pending.readyAt).toISOString(),
  };
}

/** Has a `PendingError` say what is pending and what to do. */
export function explainPending(error: unknown): unknown {
  if (!(error instanceof PendingError)) return error;
  return new OfflineError(error.code, pendingText(error.pending), { cause: error });
}

/**
 * Runs `work` with a `Retrieval`. `purpose` says what the job is after, such as
 * `["export", snapshot.name, request.snapshot, path]`. It must be the same when the job is run again on another
 * machine, and differ for jobs that each need the packs.
 */
export async function retrieving<Result>(
  repository: View,
  terms: JobTerms,
  purpose: readonly (string | undefined)[],
  work: (retrieval: Retrieval) => Promise<Result>,
): Promise<Result> {
  const retrieval = await Retrieval.open(repository, terms, JSON.stringify(purpose));
  const result = await work(retrieval).catch(async (error) => {
    await retrieval.close(false);
    throw explainPending(error);
  });
  // A dry run may not have named all the packs that the real one waits for.
  await retrieval.close(!terms.dryRun);
  return result;
}

async function storedRegion(store: Store): Promise<string | undefined> {
  try {
    return (await findRepository(store))?.config.region;
  } catch (error) {
    if (isStoreError(error, "offline")) return undefined;
    throw error;
  }
}

/**
 * For a job that failed with the store error `offline`. If firn's metadata is in the Archive tier, this offers
 * to rehydrate it, and returns what is left of the cap once it is online. Otherwise it throws that error again.
 */
export async function bringMetadataOnline(
  context: Watcher,
  store: Store,
  { terms, error, takeBack }: { terms: JobTerms; error: unknown; takeBack(): boolean },
): Promise<number | undefined> {
  using scratch = temporaryScratch();
  const archived = await listArchivedMetadata(store, scratch);
  if (archived.length === 0) throw error;
  const canStartAgain = takeBack();
  context.emit({ kind: "warning", message: archivedMetadataText(store, archived.length) });
  const capLeft = await rehydrateMetadata(
    store,
    archived,
    tariffOf(store, terms.region ?? await storedRegion(store)),
    terms.dryRun ? { context } : terms,
  ).catch((failure) => Promise.reject(explainPending(failure)));
  if (canStartAgain) return capLeft;
  throw new OfflineError("rehydrated", "The metadata is readable again. Run the command again.");
}
