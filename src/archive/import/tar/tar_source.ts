// A tar file as a source. Content is stored in the order in which it comes, and the names are sorted at the end.
// Nothing is unpacked, so no name in the file can reach this machine's disks.
import { KiB } from "../../../base/buffers.ts";
import { pauser } from "../../../base/concurrency.ts";
import { DamageError, UsageError } from "../../../base/errors.ts";
import { lockstepStage, type Stage } from "../../../base/stages.ts";
import { formatBytes, formatCount } from "../../../base/text.ts";
import { accountId } from "../../../files/accounts.ts";
import { isWithin, type RelativePath, ROOT } from "../../../files/names.ts";
import { encodeEntry, type Entry, type EntryKind, toEntry } from "../../../format/entry.ts";
import { MAX_ENTRY_BYTES, MAX_TREE_DEPTH } from "../../../format/listing.ts";
import { type ContentBatch, type Item, ITEMS_PER_BATCH, type Known, type SourceBatch } from "../../items.ts";
import type { Reporter } from "../../report.ts";
import type { Source } from "../../source.ts";
import { ItemBatches } from "../item_batches.ts";
import { OwnerList } from "../owner_list.ts";
import { attributesOf } from "./attributes.ts";
import { MemberTable } from "./member_table.ts";
import { readMembers, type TarMember } from "./read_members.ts";
import { TarInput } from "./tar_input.ts";

export interface TarOptions {
  /** The absolute path of the folder in the tar file that becomes the snapshot's root. */
  root?: string;
  smallFileSize?: number;
}

/** What a snapshot names as its source if no root is given. */
const TAR_SOURCE = "a tar file";
const MAX_PATH_LENGTH = 64 * KiB;
const SHOWN_PATH_LENGTH = 256;

/** Any other type is a file, as POSIX asks. D is a folder of an incremental GNU archive. */
const KINDS: Record<string, EntryKind> = {
  2: "symlink",
  3: "character",
  4: "block",
  5: "directory",
  6: "fifo",
  D: "directory",
};

/** Drops a leading slash, as tar does. Fails with a `DamageError` for a name that a snapshot must not hold. */
function safePath(text: string): RelativePath {
  if (text.length > MAX_PATH_LENGTH) {
    throw new DamageError(`Its path is over ${formatBytes(MAX_PATH_LENGTH)} long.`);
  }
  const names = text.split("/").filter((name) => name !== "" && name !== ".");
  if (names.includes("..")) throw new DamageError('Its path has "..", which could lead out of the folder.');
  if (text.includes("\0")) throw new DamageError("Its path has a NUL byte.");
  if (names.length > MAX_TREE_DEPTH) {
    throw new DamageError(`It is over ${formatCount(MAX_TREE_DEPTH)} folders deep.`);
  }
  return names.join("/") as RelativePath;
}

class TarReading {
  constructor(
    private readonly root: RelativePath,
    private readonly table: MemberTable,
    private readonly owners: OwnerList,
    private readonly report: Reporter,
    private readonly signal: AbortSignal,
  ) {}

  /** Yields the files that have content, in the order of the tar file. */
  async *files(input: TarInput, batches: ItemBatches): AsyncGenerator<SourceBatch> {
    const { report, signal } = this;
    const pause = pauser(signal);
    const onTrailingData = (): void =>
      report.problem(
        ROOT,
        "other data follows the end of the tar file, and is left out. The file may be damaged",
      );
    try {
      for await (const member of readMembers(input, onTrailingData)) {
        const file = this.#add(member);
        if (file) yield* batches.addFile({ ...file, parts: member.parts, hasHoles: member.hasHoles });
        if (batches.isFull) yield batches.take();
        await pause();
      }
    } finally {
      await input.close();
    }
    yield batches.take();
  }

  /** Passes the chunks on as they come, and then the whole tree. */
  sort(): Stage<ContentBatch, ContentBatch> {
    const { table, signal } = this;
    return lockstepStage(async function* (batches) {
      let files = 0, bytes = 0;
      for await (const { items, unfinishedBytes = 0, ...batch } of batches) {
        for (const { entry } of items as Extract<Item, { type: "entry" }>[]) {
          table.complete(entry);
          files++;
          bytes += entry.size;
        }
        yield { ...batch, items: [], unfinishedFiles: files, unfinishedBytes: bytes + unfinishedBytes };
      }
      const pause = pauser(signal);
      const items: Item<Known>[] = [];
      for (const item of table.items(madeUpFolder)) {
        if (items.push(item) < ITEMS_PER_BATCH) continue;
        yield { items: items.splice(0), chunks: [] };
        await pause();
      }
      yield { items, chunks: [] };
    });
  }

  /** Notes a member. Returns it if its content is still to be read. */
  #add(member: TarMember): { path: RelativePath; entry: Entry } | undefined {
    const { report } = this;
    try {
      const path = this.#inRoot(safePath(member.path));
      if (path === undefined) return undefined;
      if (member.type === "1") {
        if (this.table.link(path, this.#inRoot(safePath(member.link)) ?? ROOT)) return undefined;
        throw new DamageError(
          `It is a hard link to ${JSON.stringify(member.link)}, which no earlier member has.`,
        );
      }
      const entry = this.#entryOf(path, member);
      this.table.add(path, entry);
      if (entry.size > 0) return { path, entry };
      this.table.complete(entry);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      report.counts.unreadable++;
      report.problem(
        member.path.slice(0, SHOWN_PATH_LENGTH) as RelativePath,
        `it is left out. ${error.message}`,
      );
    }
  }

  /** Returns undefined for a folder above the root. */
  #inRoot(path: RelativePath): RelativePath | undefined {
    const { root } = this;
    if (isWithin(path, root)) return path.slice(root && root.length + 1 || 0) as RelativePath;
    if (isWithin(root, path)) return undefined;
    throw new UsageError(
      "bad-root",
      `The tar file holds ${JSON.stringify(path)}, which is not in /${root}. No snapshot was made. ` +
        "Give a --root that holds every member, or none.",
    );
  }

  #entryOf(path: RelativePath, member: TarMember): Entry {
    const { type, mode, uid, gid, user, group, mtime, size, device, link, records } = member;
    // The oldest tar files mark a folder only by its slash.
    const kind = KINDS[type] ?? (member.path.endsWith("/") && size === 0 ? "directory" : "file");
    const entry: Entry = { name: "", kind, mode: mode & 0o7777, uid, gid, mtime, size: 0, device };
    if (kind === "symlink") entry.target = link;
    this.owners.add({ uid, gid, user, group });
    entry.attributes = attributesOf(
      records,
      (kind, name) => this.owners.idOf(kind, name) ?? accountId(kind, name),
      (reason) => this.report.problem(path, `it is imported without its ACL, because ${reason}`),
    );
    if (entry.attributes.length > 0 && encodeEntry(entry).length > MAX_ENTRY_BYTES - 16 * MAX_PATH_LENGTH) {
      throw new DamageError("Its extended attributes are too large.");
    }
    if (link.length > MAX_PATH_LENGTH) throw new DamageError("Its target is too long.");
    return Object.assign(toEntry(entry), { size: kind === "file" ? size : 0 });
  }
}

/** It takes after its content and not after the clock, so that one tar file always gives one tree. */
function madeUpFolder({ uid = 0, gid = 0, mtime = [0, 0] }: Partial<Entry> = {}): Entry {
  return { name: "", kind: "directory", mode: 0o755, uid, gid, mtime, size: 0 };
}

/** This, or reading the source later, fails with a `TarError` if the file is damaged or cut off. */
export async function tarSource(
  stream: AsyncIterable<Uint8Array>,
  options: TarOptions,
): Promise<Source<"view" | "cache" | "tasks" | "scratch" | "report" | "signal" | "progress">> {
  const input = await TarInput.open(stream);
  const owners = new OwnerList();
  return {
    describe: () => ({ path: options.root ?? TAR_SOURCE, readsOnce: true, owners: () => owners.names() }),
    read({ view, cache, tasks, scratch, report, signal, progress }) {
      progress.phase = "Importing";
      const root = (options.root?.slice(1) ?? "") as RelativePath;
      const table = new MemberTable(scratch, cache.hardLinks, report);
      const reading = new TarReading(root, table, owners, report, signal);
      const batches = new ItemBatches(view.keys, tasks, report.counts, options.smallFileSize);
      return { items: ReadableStream.from(reading.files(input, batches)), sort: reading.sort() };
    },
  };
}
