import { mapInOrder, type Stage } from "../../base/stages.ts";
import type { Batch, FileItem } from "../items.ts";
import type { Pass } from "../pass.ts";
import { fingerprintIn } from "./cache_record.ts";

/**
 * Samples the files whose metadata proves too little. Their records stay as they are, so a run that
 * trusts no fingerprint still reads a file whose ctime has moved.
 */
export function confirmFingerprints(pass: Pass): Stage<Batch, Batch> {
  return mapInOrder(pass.tasks.size + 1, async (batch: Batch) => {
    const doubtful = batch.items.filter((item): item is FileItem =>
      item.type === "file" && item.state === "unconfirmed"
    );
    if (doubtful.length === 0) return batch;
    const results = await pass.tasks.run(
      "confirm",
      doubtful.map(({ path, entry, record }) => ({
        path: pass.locate(path),
        size: entry.size,
        id: entry.content?.id,
        fingerprint: fingerprintIn(record!),
      })),
    );
    doubtful.forEach((item, at) => {
      item.state = results[at] ? "reused" : "unread";
      item.entry.attributes = results[at]?.attributes;
      item.attributeFault = results[at]?.attributeFault;
    });
    return batch;
  });
}
