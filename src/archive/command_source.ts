// A command's output as a source: a folder that holds one file. It fails unless the command succeeds.
import { ChildFailure, type ChildOptions, streamChild } from "../base/child_process.ts";
import { DamageError, FirnError } from "../base/errors.ts";
import type { Timestamp } from "../files/file_system.ts";
import { type RelativePath, ROOT } from "../files/names.ts";
import type { Entry } from "../format/entry.ts";
import type { TreeReader } from "../repository/tree/tree_reader.ts";
import { FolderRules, type Treatments } from "./folder/folder_rules.ts";
import type { SourceBatch, StreamItem } from "./items.ts";
import type { Attempt, Source } from "./source.ts";

export interface SourceCommand {
  args: readonly string[];
  /** The name under which the output is stored. */
  fileName: string;
  child: ChildOptions;
}

type CommandUses = "view" | "history" | "signal" | "progress";

async function* outputOf({ args, child }: SourceCommand, signal: AbortSignal): AsyncGenerator<Uint8Array> {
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

async function earlierEntry(
  trees: TreeReader,
  root: Entry,
  path: RelativePath,
): Promise<Entry | undefined> {
  try {
    return (await trees.find(root, path))?.entry;
  } catch (error) {
    if (error instanceof DamageError) return undefined;
    throw error;
  }
}

async function* commandItems(
  { view, history: { parent, started }, signal, progress }: Pick<Attempt, CommandUses>,
  command: SourceCommand,
  treatments: Treatments,
): AsyncGenerator<SourceBatch> {
  const { fileName: name } = command;
  const path = name as RelativePath;
  const mtime: Timestamp = [Math.floor(Date.parse(started) / 1000), 0];
  const last = parent?.command ? parent.root : undefined;
  const root: Entry = {
    name: "",
    kind: "directory",
    mode: 0o700,
    uid: Deno.uid() ?? 0,
    gid: Deno.gid() ?? 0,
    mtime: last?.mtime ?? mtime,
    size: 0,
  };
  const file: StreamItem = {
    type: "stream",
    path,
    entry: { ...root, name, kind: "file", mode: 0o600, mtime },
    content: outputOf(command, signal),
    lane: FolderRules.aboveRoot(treatments).laneOf(path, false),
    earlier: last && await earlierEntry(view.trees, last, path),
  };
  progress.phase = "Archiving";
  yield { items: [{ type: "enter", path: ROOT, entry: root }, file, { type: "leave" }] };
}

export function commandSource(command: SourceCommand, treatments: Treatments): Source<CommandUses> {
  return {
    describe: () => ({ kind: "command", path: command.fileName, readsOnce: true }),
    read: (attempt) => ({ items: ReadableStream.from(commandItems(attempt, command, treatments)) }),
  };
}
