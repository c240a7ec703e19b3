// What the commands that show a snapshot's entries or content share.
import type { JobContext } from "../../api/job.ts";
import type { Connection, ConnectionSettings } from "../../api/open.ts";
import { EXIT } from "../../api/outcome.ts";
import type { LeftOut } from "../../api/snapshots.ts";
import { interruptible } from "../../base/concurrency.ts";
import { UsageError } from "../../base/errors.ts";
import { yieldToEvents } from "../../base/stages.ts";
import { printablePath } from "../../base/text.ts";
import type { FileKind, Timestamp } from "../../files/file_system.ts";
import type { Entry } from "../../format/entry.ts";
import type { Change } from "../../repository/tree/tree_diff.ts";
import { runJob } from "../job.ts";
import type { Session } from "../command.ts";

/** An entry, or what `stat` says of a local file. */
export type Described =
  & { kind: FileKind }
  & Pick<Entry, "mode" | "uid" | "gid" | "size" | "mtime" | "target" | "device">;

/** Runs a job that yields, and has `print` show each batch. Returns the exit code. */
export async function printJob<Batch>(
  session: Session,
  flags: ConnectionSettings,
  job: (context: JobContext<LeftOut>, connection: Connection) => AsyncIterable<Batch>,
  print: (batch: Batch) => void | Promise<void>,
): Promise<number> {
  const { output, signal } = session;
  let exitCode: number = EXIT.ok;
  const onEvent = ({ message }: LeftOut): void => {
    exitCode = EXIT.partial;
    output.warn(message);
  };
  await runJob<void, LeftOut>(session, flags, async (context, connection) => {
    for await (const batch of job(context, connection)) {
      await print(batch);
      output.flush();
      await yieldToEvents();
      signal.throwIfAborted();
    }
  }, { onEvent });
  return exitCode;
}

/** A folder's entry holds the size of its listing, which means nothing to a user. */
export function sizeOf({ kind, size }: Described): number {
  return kind === "file" ? size : 0;
}

/** To the nanosecond. Null beyond the years that a date can have. */
function exactTime([seconds, nanoseconds]: Timestamp): string | null {
  return new Date(seconds * 1000).toJSON()?.replace(/000Z$/, `${String(nanoseconds).padStart(9, "0")}Z`) ??
    null;
}

export function entryJson(entry: Described): object {
  const { kind, mode, uid, gid, target, device } = entry;
  return { kind, size: sizeOf(entry), mtime: exactTime(entry.mtime), mode, uid, gid, target, device };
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

/** Waits for a slow reader without blocking the thread, so that downloads go on and an interrupt is heard. */
export async function writeOut({ output, signal }: Session, bytes: Uint8Array): Promise<void> {
  signal.throwIfAborted();
  output.bytes(new Uint8Array());
  try {
    while (bytes.length > 0) {
      bytes = bytes.subarray(await interruptible(() => Deno.stdout.write(bytes), signal));
    }
  } catch {
    signal.throwIfAborted();
    // This meets the same trouble, and knows what to make of it.
    output.bytes(bytes);
  }
}

export function refuseJson({ output }: Session, command: string): void {
  if (output.flags.json) {
    throw new UsageError("usage", `firn ${command} writes content to stdout, so it has no --json.`);
  }
}
