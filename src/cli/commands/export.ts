import { EXIT } from "../../api/outcome.ts";
import { UsageError } from "../../base/errors.ts";
import { formatTime, printablePath } from "../../base/text.ts";
import { exportTar } from "../../browse/tar/export_tar.ts";
import { type StreamFlags, withPath } from "../access/stream_path.ts";
import { type Define, setAction } from "../define.ts";
import { addFlags } from "../flags.ts";
import type { Session } from "../session.ts";
import { changingWarning } from "../terminal/entries.ts";
import { writeStream } from "../terminal/write_stream.ts";

function exportPath(session: Session, flags: StreamFlags, path: string): Promise<number> {
  const { output, signal } = session;
  if (Deno.stdout.isTerminal()) {
    throw new UsageError("usage", "A tar stream is no use on a terminal. Add > FILE.tar, or pipe it to tar.");
  }
  return withPath(session, flags, ["export", path], async (repository, retrieval, start, snapshot) => {
    const progress = { phase: "Exporting", files: 0, bytes: 0 };
    let exitCode: number = EXIT.ok;
    const stream = await exportTar(repository, retrieval, start, {
      signal,
      snapshot,
      onMember({ path, entry, unreadableSince }): void {
        if (entry.kind !== "directory") progress.files++;
        output.detail(printablePath(path));
        if (entry.changingSince) output.warn(changingWarning(printablePath(path)));
        const since = path === start.path ? unreadableSince : entry.unreadableSince;
        if (!since) return;
        output.warn(
          `${printablePath(path)} has been unreadable since ${
            formatTime(since)
          }. It is exported as it was before.`,
        );
      },
      onLeftOut(path, reason): void {
        exitCode = EXIT.partial;
        output.warn(`Cannot export ${printablePath(path)}: ${reason}`);
      },
    });
    await output.withProgress(() => progress, () => writeStream(session, stream, progress));
    return exitCode;
  });
}

export const define: Define = (command, session) => {
  command
    .description("Write a snapshot, or one of its folders, to stdout as a tar stream.")
    .argument("[path]", "a folder or file in the snapshot (default: all of it)");
  addFlags(command, "export");
  setAction<StreamFlags>(command, session, [
    "firn export docs --snapshot 2026-06 > docs.tar",
    "# With extended attributes and ACLs",
    "firn export | tar -xp --xattrs --xattrs-include='*' -C /srv",
  ], (flags, [path = ""]) => exportPath(session, flags, path));
};
