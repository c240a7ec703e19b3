import { adopt, fingerprintIn, sameCtimeAndInode, sameSizeAndMtime } from "../hashcache/cache_record.ts";
import type { FileItem } from "../items.ts";
import type { Pass } from "../pass.ts";

/** Takes a file's content from another of its names, if this pass has already read that. Gives whether it did. */
export function reuseHardLink({ hardLinks, counts }: Pass, item: FileItem): boolean {
  const record = !item.unreliable && item.entry.hardLink && hardLinks.recall(item.entry.hardLink);
  if (!record || !sameSizeAndMtime(record, item) || !sameCtimeAndInode(record, item)) return false;
  adopt(record, item);
  item.state = "read";
  item.fingerprint = fingerprintIn(record);
  counts.rehashed++;
  return true;
}
