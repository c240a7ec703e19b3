// What the commands that list entries share.
import type { FileKind, Timestamp } from "../../files/file_system.ts";
import type { Entry } from "../../format/entry.ts";
import type { Change } from "../../repository/tree/tree_diff.ts";
import { yieldToEvents } from "../../base/stages.ts";
import type { Session } from "../session.ts";
import { printablePath } from "../../base/text.ts";

/** An entry, or what `stat` says of a local file. */
export type Described =
  & { kind: FileKind }
  & Pick<Entry, "mode" | "uid" | "gid" | "size" | "mtime" | "target" | "device">;

/** The warning for whoever reads a file that was stored while it changed. `path` is fit to print. */
export function changingWarning(path: string): string {
  return `${path} changed while it was archived, so it may be inconsistent. \`firn find\` lists its other versions.`;
}

/** Calls `print` for each item as it arrives, and gives their number. */
export async function printEach<Item>(
  { output, signal }: Session,
  batches: AsyncIterable<Item[]>,
  print: (item: Item) => void | Promise<void>,
): Promise<number> {
  let count = 0;
  for await (const batch of batches) {
    for (const item of batch) await print(item);
    count += batch.length;
    output.flush();
    await yieldToEvents();
    signal.throwIfAborted();
  }
  return count;
}

/** A folder's entry holds the size of its listing, which means nothing to a user. */
export function sizeOf({ kind, size }: Described): number {
  return kind === "file" ? size : 0;
}

/** To the nanosecond. Null beyond the years that a date can have. */
function isoTime([seconds, nanoseconds]: Timestamp): string | null {
  return new Date(seconds * 1000).toJSON()?.replace(/000Z$/, `${String(nanoseconds).padStart(9, "0")}Z`) ??
    null;
}

export function entryJson(entry: Described): object {
  const { kind, mode, uid, gid, target, device } = entry;
  return { kind, size: sizeOf(entry), mtime: isoTime(entry.mtime), mode, uid, gid, target, device };
}

/** A folder ends in a slash. */
export function shownPath(path: string, kind: FileKind | undefined): string {
  return printablePath(path) + (kind === "directory" ? "/" : "");
}

export function withNotes(text: string, notes: readonly (string | false | undefined)[]): string {
  const said = notes.filter(Boolean).join(", ");
  return said ? `${text}  (${said})` : text;
}

export const CHANGE_WORDS: Record<Change, string> = {
  added: "added",
  modified: "modified",
  metadataOnly: "metadata",
  deleted: "deleted",
};
