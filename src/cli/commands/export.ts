import { exportSnapshot } from "../../api/export.ts";
import { UsageError } from "../../base/errors.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { printJob, refuseJson, writeOut } from "../terminal/entries.ts";

function exportPath(session: Session, flags: SettingsOf<"export">, path?: string): Promise<number> {
  if (Deno.stdout.isTerminal()) {
    throw new UsageError(
      "usage",
      "firn does not write a tar stream to a terminal. Add > FILE.tar, or pipe it to tar.",
    );
  }
  refuseJson(session, "export");
  return printJob(
    session,
    flags,
    (...job) => exportSnapshot(...job, { ...flags, path }),
    (part) => writeOut(session, part),
  );
}

export const define: Define = (command, session) => {
  command
    .description("Write a snapshot, or one of its folders, to stdout as a tar stream.")
    .argument("[path]", "a folder or file in the snapshot (default: all of it)");
  addFlags(command, "export");
  setAction<SettingsOf<"export">>(command, session, [
    "firn export docs --snapshot 2026-06 > docs.tar",
    "# With extended attributes and ACLs",
    "firn export | tar -xp --xattrs --xattrs-include='*' -C /srv",
  ], (flags, [path]) => exportPath(session, flags, path));
};
