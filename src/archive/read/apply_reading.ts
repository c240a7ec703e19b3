import type { FileItem, Item } from "../items.ts";
import type { Pass } from "../pass.ts";
import { readPointer, standIn } from "../pointers/read_pointer.ts";
import { LISTED_BUT_MISSING } from "../walk/missing_names.ts";
import { type FileReading, type ReadFailure, REREADS } from "./source_file.ts";

/** What a file has turned out to be, as items. Its entry describes the bytes that were read. */
export function applyReading(
  pass: Pass,
  item: FileItem,
  reading: FileReading | ReadFailure,
): Item | undefined {
  const { path, entry } = item;
  if (reading.outcome === "gone") {
    pass.sawVanishing = true;
    if (pass.missingNames.isStillListed(path)) {
      return { type: "unreadable", path, reason: LISTED_BUT_MISSING };
    }
    // Another run may have swapped it for a pointer since the walk.
    return standIn(path, readPointer(pass, path));
  }
  if (reading.outcome === "failed") return { type: "unreadable", path, reason: reading.reason };
  if (reading.outcome === "changing") {
    pass.problem(
      path,
      `it changed during each of ${REREADS + 1} reads. The last one is kept, and may be inconsistent`,
    );
  }
  if (reading.inode !== item.inode) entry.hardLink = undefined;
  entry.mode = reading.mode;
  entry.uid = reading.uid;
  entry.gid = reading.gid;
  entry.mtime = reading.mtime;
  entry.size = reading.size;
  entry.attributes = reading.attributes;
  item.state = reading.outcome;
  item.attributeFault = reading.attributeFault;
  if (item.attributeFault) {
    item.remove = undefined;
    // The hashcache must not pass these attributes on as whole. Those of a remote file are read on every run.
    if (item.state === "read" && (!item.remote || entry.hardLink)) item.state = "unsettled";
  }
  item.ctime = reading.ctime;
  item.inode = reading.inode;
  item.fingerprint = reading.fingerprint;
  item.record = undefined;
  pass.counts.rehashed++;
  return item;
}
