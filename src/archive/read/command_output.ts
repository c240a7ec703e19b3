import { ChildFailure, streamChild } from "../../base/child_process.ts";
import { DamageError, FirnError } from "../../base/errors.ts";
import type { Timestamp } from "../../files/file_system.ts";
import { type RelativePath, ROOT } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { Source } from "../archive_options.ts";
import type { Batch, FileItem } from "../items.ts";
import type { Pass } from "../pass.ts";
import { FolderRules } from "../walk/folder_rules.ts";
import { SEGMENT_BYTES } from "./file_segments.ts";
import type { FileSegment } from "./hash_segments.ts";

type Command = Extract<Source, { kind: "command" }>;

async function* outputOf({ args, child }: Command, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
  try {
    yield* streamChild(args, { ...child, signal, stdin: "inherit", keepsTerminal: true });
  } catch (error) {
    if (!(error instanceof ChildFailure)) throw error;
    if (error.kind === "start") {
      throw new FirnError("command-failed", `Cannot run ${args[0]}: it ${error.message}.`);
    }
    const problem = `${args[0]} ${error.message}, so its output was not kept as a snapshot.`;
    if (error.kind !== "timeout") throw new FirnError("command-failed", problem);
    throw new FirnError("command-timeout", `${problem} If it needs longer, raise hook-timeout.`);
  }
}

/** Yields the output in segments, and gives its length. */
async function* segmentsOf(
  pass: Pass,
  output: AsyncIterable<Uint8Array>,
  { lane }: FileItem,
): AsyncGenerator<FileSegment, number> {
  let room = new Uint8Array(SEGMENT_BYTES), used = 0, size = 0;
  async function cut(last: boolean): Promise<FileSegment> {
    const request = { bytes: room.subarray(0, used), last };
    const { bytes, lengths } = await pass.tasks.run("cut", request, [room.buffer]);
    const taken = lengths.reduce((sum, length) => sum + length, 0);
    const first = size === 0;
    room = new Uint8Array(SEGMENT_BYTES);
    room.set(bytes.subarray(taken));
    used = bytes.length - taken;
    size += taken;
    return { segment: { hole: 0, bytes, lengths }, first, lane };
  }
  for await (const part of output) {
    if (used + part.length > SEGMENT_BYTES) yield await cut(false);
    room.set(part, used);
    used += part.length;
  }
  yield await cut(true);
  return size;
}

async function earlierEntry(
  { repository }: Pass,
  root: Entry,
  path: RelativePath,
): Promise<Entry | undefined> {
  try {
    return (await repository.trees.find(root, path))?.entry;
  } catch (error) {
    if (error instanceof DamageError) return undefined;
    throw error;
  }
}

async function* items(pass: Pass, command: Command): AsyncGenerator<Batch | FileSegment> {
  const { fileName: name } = command;
  const path = name as RelativePath;
  const mtime: Timestamp = [Math.floor(Date.parse(pass.run.started) / 1000), 0];
  const last = pass.run.parent?.command ? pass.run.parent.root : undefined;
  const root: Entry = {
    name: "",
    kind: "directory",
    mode: 0o700,
    uid: Deno.uid() ?? 0,
    gid: Deno.gid() ?? 0,
    mtime: last?.mtime ?? mtime,
    size: 0,
  };
  const file: FileItem = {
    type: "file",
    path,
    entry: { ...root, name, kind: "file", mode: 0o600, mtime },
    state: "unsettled",
    ctime: mtime,
    inode: "",
    lane: FolderRules.aboveRoot(pass).laneOf(path, false),
    remote: false,
    inPieces: true,
    earlier: last && await earlierEntry(pass, last, path),
  };
  yield { items: [{ type: "enter", path: ROOT, entry: root }] };
  pass.progress.phase = "Archiving";
  file.entry.size = yield* segmentsOf(pass, outputOf(command, pass.options.signal), file);
  pass.counts.rehashed++;
  yield { items: [file, { type: "leave" }] };
}

/** A folder that holds one file, the output of a command. It fails unless the command succeeds. */
export function commandOutput(pass: Pass, command: Command): ReadableStream<Batch | FileSegment> {
  return ReadableStream.from(items(pass, command));
}
