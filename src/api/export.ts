// A snapshot, or one of its folders, as a tar stream.
import { startPhase } from "../base/context.ts";
import { formatTime, printablePath } from "../base/text.ts";
import { exportTar } from "../browse/tar/export_tar.ts";
import type { Visit } from "../repository/tree/tree_reader.ts";
import { type ContentRequest, streamPath } from "./cat.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { changingWarning, type LeftOut } from "./snapshots.ts";

/** Folders below an unreadable one share its mark, so only the first is worth a warning. */
function reportMember({ emit }: JobContext, { path, entry, unreadableSince }: Visit, start: Visit): void {
  const shown = printablePath(path);
  emit({ kind: "detail", message: shown });
  if (entry.changingSince) emit({ kind: "warning", message: changingWarning(shown) });
  const since = path === start.path ? unreadableSince : entry.unreadableSince;
  if (!since) return;
  emit({
    kind: "warning",
    message: `${shown} has been unreadable since ${formatTime(since)}. It is exported as it was before.`,
  });
}

/** Yields the tar stream. Each part lasts until the next is asked for. A file that is lost is left out. */
export async function* exportSnapshot(
  context: JobContext<LeftOut>,
  connection: Connection,
  request: ContentRequest,
): AsyncGenerator<Uint8Array> {
  const { signal, progress } = context;
  const parts = streamPath(
    context,
    connection,
    { ...request, command: "export" },
    async (view, retrieval, start, snapshot) => {
      const stream = await exportTar(view, retrieval, start, {
        signal,
        snapshot,
        onMember(member): void {
          if (member.entry.kind !== "directory") progress.files!++;
          reportMember(context, member, start);
        },
        onLeftOut: (path, reason) =>
          context.emit({ kind: "left-out", message: `Cannot export ${printablePath(path)}: ${reason}` }),
      });
      startPhase(context, "Exporting", { files: 0, bytes: 0 });
      return stream;
    },
  );
  for await (const part of parts) {
    yield part;
    progress.bytes! += part.length;
  }
}
