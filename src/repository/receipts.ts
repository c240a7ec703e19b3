// A receipt tells a forgotten snapshot from a lost one. It is written before the snapshot goes, and stays.
import { decodeReceipt, encodeReceipt, MAX_RECEIPT_BYTES, type Receipt } from "../format/records.ts";
import { blobName, listFolder, spareName } from "./layout.ts";
import type { Repository } from "./repository.ts";

const FOLDERS = ["forgotten", spareName("forgotten")] as const;
/** The newest receipt would do, but several may bear the same time. */
const NEWEST_READ = 8;

/** `kept` names a snapshot that stays, so that the loss of all snapshots does not pass for their forgetting. */
export async function writeReceipt({ blobs }: Repository, id: string, kept?: string): Promise<void> {
  await blobs.createWithSpare(blobName("forgotten", id), encodeReceipt({ kept }));
}

/** Undefined unless the receipt or its spare can be read. */
export async function readReceipt({ blobs }: Repository, id: string): Promise<Receipt | undefined> {
  for (const folder of FOLDERS) {
    const receipt = await blobs.decode(
      blobName(folder, id),
      MAX_RECEIPT_BYTES,
      decodeReceipt,
    );
    if (typeof receipt === "object") return receipt;
  }
  return undefined;
}

/** Returns those of `ids` that `forgotten/` lists. One listing serves any number of them. */
export async function listReceipts({ store }: Repository, ids: ReadonlySet<string>): Promise<Set<string>> {
  return new Set(ids.size === 0 ? [] : (await listFolder(store, "forgotten", (id) => ids.has(id))).keys());
}

/** The snapshots that the latest receipts say were kept. Undefined if nothing was ever forgotten. */
export async function lastKept(repository: Repository): Promise<string[] | undefined> {
  for (const folder of FOLDERS) {
    const listed = [...await listFolder(repository.store, folder)];
    if (listed.length === 0) continue;
    const newest = listed.sort(([, a], [, b]) => b.created - a.created).slice(0, NEWEST_READ);
    const receipts = await Promise.all(newest.map(([id]) => readReceipt(repository, id)));
    return receipts.flatMap((receipt) => receipt?.kept ?? []);
  }
  return undefined;
}
