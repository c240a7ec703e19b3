import type { PackName } from "../format/ids.ts";
import { decodeNotice, MAX_NOTICE_BYTES } from "../format/notice.ts";
import type { BlobInfo, Store } from "../store/store.ts";
import { listFolder } from "./layout.ts";
import type { SealedBlobs } from "./sealed_blobs.ts";

export interface Notice {
  id: string;
  blob: BlobInfo;
  /** Undefined if the notice is damaged, and so might name any pack. */
  packs?: PackName[];
}

/** The notices in force. List packs only afterwards: a notice goes once its packs are deleted. */
export async function readNotices(store: Store, blobs: SealedBlobs): Promise<Notice[]> {
  const notices: Notice[] = [];
  for (const [id, blob] of await listFolder(store, "notices")) {
    const packs = await blobs.decode(blob.name, MAX_NOTICE_BYTES, decodeNotice);
    if (packs) notices.push(packs === "damaged" ? { id, blob } : { id, blob, packs });
  }
  return notices;
}
