import { formatMinute, formatTime, printablePath } from "../../../base/text.ts";
import type { FileState } from "../../../browse/file_state.ts";
import { type FileKind, toMilliseconds } from "../../../files/file_system.ts";
import type { Place } from "../../../local/local.ts";
import { type Described, entryJson, shownPath, sizeOf, withNotes } from "../../terminal/entries.ts";

/** One path of a listing. */
export interface Row extends Place {
  /** Whether a stored file's content can be read now. */
  state?: FileState;
  /** Whether the local folder has something else here. */
  differs?: boolean;
}

export interface Layout {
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

function described({ stored, file, pointer }: Row): Described | undefined {
  return stored?.entry ?? file ?? pointer;
}

/** Null where the local folder could not be read. */
function presence({ file, pointer, stored, unknown }: Row): Record<string, boolean | null> {
  const absent = unknown ? null : false;
  return { fileHere: file ? true : absent, pointerHere: pointer ? true : absent, inRepository: !!stored };
}

export function rowJson(row: Row, { local }: Layout): object {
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

function presenceColumns(row: Row): string[] {
  const words = ["file", "pointer", "repository"];
  return Object.values(presence(row)).map((has, at) =>
    (has ? words[at] : has === null ? "?" : "-").padEnd(words[at].length)
  );
}

export function rowText(row: Row, { long, local, tiered }: Layout): string {
  const { path, state, stored } = row;
  const entry = described(row);
  const columns = [
    ...local ? presenceColumns(row) : [],
    ...long && entry ? [longColumns(entry)] : [],
    ...tiered ? [(state ?? "").padEnd("rehydrating".length)] : [],
    shownPath(path, entry?.kind) + (long && entry?.target ? ` -> ${printablePath(entry.target)}` : ""),
  ];
  return withNotes(columns.join("  "), [
    !tiered && state !== "online" && state,
    stored?.unreadableSince && `unreadable since ${formatTime(stored.unreadableSince)}`,
    stored?.entry.changingSince && `changing while read since ${formatTime(stored.entry.changingSince)}`,
    stored?.entry.cloudOnly && "cloud-only",
    stored?.entry.lost && "lost",
    row.differs && "differs here",
  ]);
}
