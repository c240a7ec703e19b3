import { du, type DuRow } from "../../api/du.ts";
import { formatBytes, plural } from "../../base/text.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { printJob, shownPath } from "../terminal/entries.ts";

function printSizes(session: Session, flags: SettingsOf<"du">, path?: string): Promise<number> {
  // The first row is the total, so no count is wider than its count.
  let width: number | undefined;
  const toText = ({ path, kind, files, bytes }: DuRow): string => {
    const count = kind === "directory" ? plural(files, "file ", "files") : "";
    width ??= count.length;
    return `${formatBytes(bytes).padStart(9)}  ${count.padStart(width)}  ${shownPath(path, kind)}`;
  };
  return printJob(session, flags, (...job) => du(...job, { ...flags, path }), (rows) => {
    for (const row of rows) session.output.row(() => ({ ...row, path: row.path || "." }), () => toText(row));
  });
}

export const define: Define = (command, session) => {
  command
    .description(
      "Show what takes the space in a snapshot, largest first. The first line is the total. Sizes are those " +
        "of the files, before deduplication and compression.",
    )
    .argument("[path]", "a folder in the snapshot (default: all of it)");
  addFlags(command, "du");
  setAction<SettingsOf<"du">>(
    command,
    session,
    ["firn du --name photos", "firn du home/anna --depth 3 | head -20"],
    (flags, [path]) => printSizes(session, flags, path),
  );
};
