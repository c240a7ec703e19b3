import { contentIsStored } from "../../repository/tree/needed_chunks.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Stage } from "../../base/stages.ts";
import type { Batch, FileItem } from "../items.ts";
import type { Pass } from "../pass.ts";
import { adopt, type CacheRecord, sameCtimeAndInode, sameSizeAndMtime } from "./cache_record.ts";

function recall({ options, counts }: Pass, item: FileItem, record: CacheRecord | undefined): void {
  // What is about to be deleted is always read in full.
  if (!record || item.remove || item.unreliable || !sameSizeAndMtime(record, item)) return;
  const untouched = sameCtimeAndInode(record, item);
  // exFAT and sshfs give the mtime as the ctime, so a new inode cannot be excused by an unchanged ctime.
  if (!untouched && options.trust !== "fingerprint") return void counts.reread++;
  item.state = untouched && !item.remote ? "reused" : "unconfirmed";
  adopt(record, item);
}

/** The hashcache says what a file's content is. Only the index says whether it is stored. */
async function forgetUnstored(repository: Repository, { items }: Batch): Promise<void> {
  const known = items.filter((item): item is FileItem =>
    item.type === "file" && item.entry.content !== undefined
  );
  const good = repository.index.haveGoodCopies(known.map(({ entry }) => entry.content!.id));
  for (const [at, item] of known.entries()) {
    const isStored = good[at] &&
      (item.entry.content!.depth === 0 || await contentIsStored(repository, item.entry));
    if (!isStored) item.state = "unread";
  }
}

/** Fills in the content of the files that need not be read. */
export function compareWithHashcache(pass: Pass): Stage<Batch, Batch> {
  const { hashcache, options, careful, repository } = pass;
  const readers: ((name: string) => CacheRecord | undefined)[] = [];
  return new TransformStream({
    async transform(batch, output): Promise<void> {
      for (const item of options.trust === "nothing" ? [] : batch.items) {
        if (item.type === "enter") readers.push(hashcache.reader(item.path));
        else if (item.type === "leave") readers.pop();
        else if (item.type === "file") {
          recall(pass, item, readers[readers.length - 1](item.entry.name));
        }
      }
      if (careful) await forgetUnstored(repository, batch);
      output.enqueue(batch);
    },
  });
}
