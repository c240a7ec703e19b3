import { ls, type LsRow } from "../../api/ls.ts";
import { formatMinute, formatTime, printablePath } from "../../base/text.ts";
import { type FileKind, toMilliseconds } from "../../files/file_system.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { type Described, entryJson, printJob, shownPath, sizeOf, withNotes } from "../terminal/entries.ts";

interface Columns {
  long: boolean;
  /** Whether to say what the local folder has. */
  local: boolean;
  /** Whether the store has tiers, so that every file's state is worth a column. */
  tiered: boolean;
}

const KIND_LETTERS: Record<FileKind, string> = {
  file: "-",
  directory: "d",
  symlink: "l",
  fifo: "p",
  block: "b",
  character: "c",
  socket: "s",
};

function modeText({ kind, mode }: Described): string {
  const triples = [6, 3, 0].map((shift, at) => {
    const bits = mode >> shift;
    const execute = mode & (0o4000 >> at) ? (at === 2 ? "Tt" : "Ss") : "-x";
    return (bits & 4 ? "r" : "-") + (bits & 2 ? "w" : "-") + execute[bits & 1];
  });
  return KIND_LETTERS[kind] + triples.join("");
}

function longColumns(entry: Described): string {
  const size = entry.device?.join(",") ?? String(sizeOf(entry));
  const time = formatMinute(toMilliseconds(entry.mtime));
  return `${modeText(entry)} ${`${entry.uid}:${entry.gid}`.padEnd(9)} ${size.padStart(11)} ${time}`;
}

function described({ stored, file, pointer }: LsRow): Described | undefined {
  return stored?.entry ?? file ?? pointer;
}

/** Null where the local folder could not be read. */
function presence({ file, pointer, stored, unknown }: LsRow): Record<string, boolean | null> {
  const absent = unknown ? null : false;
  return { fileHere: file ? true : absent, pointerHere: pointer ? true : absent, inRepository: !!stored };
}

function rowJson(row: LsRow, { local }: Columns): object {
  const { path, state, stored } = row;
  const entry = described(row);
  return {
    path,
    ...entry && entryJson(entry),
    state,
    hardLink: stored?.entry.hardLink,
    unreadableSince: stored?.unreadableSince,
    changingSince: stored?.entry.changingSince,
    cloudOnly: stored?.entry.cloudOnly,
    lost: stored?.entry.lost,
    ...local && { ...presence(row), differs: row.differs === true },
  };
}

function presenceColumns(row: LsRow): string[] {
  const words = ["file", "pointer", "repository"];
  return Object.values(presence(row)).map((has, at) =>
    (has ? words[at] : has === null ? "?" : "-").padEnd(words[at].length)
  );
}

function rowText(row: LsRow, { long, local, tiered }: Columns): string {
  const { path, state, stored } = row;
  const entry = described(row);
  let text = local ? `${presenceColumns(row).join("  ")}  ` : "";
  if (long && entry) text += `${longColumns(entry)}  `;
  if (tiered) text += `${(state ?? "-").padEnd("rehydrating".length)}  `;
  text += shownPath(path, entry?.kind);
  if (long && entry?.target) text += ` -> ${printablePath(entry.target)}`;
  return withNotes(text, [
    !tiered && state !== "online" && state,
    stored?.unreadableSince && `unreadable since ${formatTime(stored.unreadableSince)}`,
    stored?.entry.changingSince && `changing while read since ${formatTime(stored.entry.changingSince)}`,
    stored?.entry.cloudOnly && "cloud-only",
    stored?.entry.lost && "lost",
    row.differs && "differs here",
  ]);
}

function printRows(session: Session, flags: SettingsOf<"ls">, path?: string): Promise<number> {
  return printJob(session, flags, (...job) => ls(...job, { ...flags, path }), ({ rows, tiered }) => {
    const columns = { long: !!flags.long, local: flags.local !== undefined, tiered };
    for (const row of rows) session.output.row(() => rowJson(row, columns), () => rowText(row, columns));
  });
}

export const define: Define = (command, session) => {
  command
    .description("List every path in a snapshot, or in one of its folders. It reads no file content.")
    .argument("[path]", "a folder or file in the snapshot (default: all of it)");
  addFlags(command, "ls");
  setAction<SettingsOf<"ls">>(
    command,
    session,
    [
      "firn ls --depth 1",
      "firn ls -l docs/2026 --snapshot 2026-06",
      "# What is here, what is only a pointer, and what is not backed up yet",
      "firn ls --local ~/photos",
    ],
    (flags, [path]) => printRows(session, flags, path),
  );
};
