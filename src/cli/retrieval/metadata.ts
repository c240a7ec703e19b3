import { OfflineError } from "../../base/errors.ts";
import { findRepository } from "../../repository/open.ts";
import { listArchivedMetadata, rehydrateMetadata } from "../../retrieval/metadata.ts";
import { tariffOf } from "../../store/open_store.ts";
import { isStoreError, type Store } from "../../store/store.ts";
import type { Session } from "../command.ts";
import type { RetrievalFlags } from "./flags.ts";
import { reworded, termsFrom } from "./retrieval.ts";
import { archivedMetadataText } from "../../retrieval/price_text.ts";

async function storedRegion(store: Store): Promise<string | undefined> {
  try {
    return (await findRepository(store))?.config.region;
  } catch (error) {
    if (isStoreError(error, "offline")) return undefined;
    throw error;
  }
}

/**
 * For a job that failed with the store error `offline`. If firn's metadata is archived, it says so, offers to
 * rehydrate it, and runs the job again once it is online. Otherwise it throws that error again.
 */
export async function afterMetadataReturns<Result>(
  session: Session,
  store: Store,
  flags: RetrievalFlags & { dryRun?: boolean },
  error: unknown,
  job: () => Promise<Result>,
): Promise<Result> {
  const { output } = session;
  const archived = await listArchivedMetadata(store);
  if (archived.length === 0) throw error;
  output.retract();
  output.warn(archivedMetadataText(store, archived.length));
  const terms = termsFrom(session, flags);
  const capLeft = await rehydrateMetadata(
    store,
    archived,
    tariffOf(store, flags.region ?? await storedRegion(store)),
    flags.dryRun ? { context: terms.context } : terms,
  ).catch((failure) => Promise.reject(reworded(failure)));
  if (output.hasPrinted) {
    throw new OfflineError("rehydrated", "The metadata is online again. Run the command again.");
  }
  const { maxCost } = flags;
  try {
    // One cap holds for the metadata and the packs together.
    flags.maxCost = capLeft;
    return await job();
  } finally {
    flags.maxCost = maxCost;
  }
}
