// The content of a snapshot's files, as a stream. browser.ts reads any part of a file.
import { MiB } from "../base/buffers.ts";
import { formatTime, printablePath } from "../base/text.ts";
import { type ByteStream, readFile } from "../browse/read_content.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { View } from "../repository/repository.ts";
import { locatePath } from "../repository/tree/locate_path.ts";
import type { Visit } from "../repository/tree/tree_reader.ts";
import { Retrieval } from "../retrieval/retrieval.ts";
import type { RetrievalSettings } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { explainPending } from "./retrieval.ts";
import { changingWarning, type SnapshotRequest, viewSnapshot } from "./snapshots.ts";

export type ContentRequest = SnapshotRequest & RetrievalSettings & { path?: string };

/** Gathers small parts into large ones. What came before a failure is still passed on. */
async function* inLargeParts(parts: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const buffer = new Uint8Array(MiB);
  let used = 0;
  try {
    for await (let part of parts) {
      while (used + part.length >= buffer.length) {
        const room = buffer.length - used;
        buffer.set(part.subarray(0, room), used);
        [used, part] = [0, part.subarray(room)];
        yield buffer;
      }
      buffer.set(part, used);
      used += part.length;
    }
  } finally {
    if (used > 0) yield buffer.subarray(0, used);
  }
}

/**
 * Yields the bytes that `open` makes of the request's path. Rehydrated copies go only once the last part has been
 * taken, as a rerun would pay for them again.
 */
export function streamPath(
  context: JobContext,
  connection: Connection,
  request: ContentRequest & { command: "cat" | "export" },
  open: (view: View, retrieval: Retrieval, start: Visit, snapshot: Snapshot) => Promise<ByteStream>,
): AsyncGenerator<Uint8Array> {
  return connection.stream(context, { retrieval: request }, async function* (repository, terms) {
    const { snapshot, view } = await viewSnapshot(connection, repository, request);
    const start = await locatePath(view.trees, snapshot, request.path);
    const purpose = [request.command, snapshot.name, request.snapshot, start.path];
    const retrieval = await Retrieval.open(view, terms, JSON.stringify(purpose));
    let ranToEnd = false;
    try {
      const { bytes, finish } = await open(view, retrieval, start, snapshot);
      yield* inLargeParts(bytes);
      await finish();
      ranToEnd = true;
    } catch (error) {
      throw explainPending(error);
    } finally {
      await retrieval.close(ranToEnd);
    }
  });
}

/** Yields one file's bytes. Each part lasts until the next is asked for. Damage fails it before any wrong byte. */
export function cat(
  context: JobContext,
  connection: Connection,
  request: ContentRequest,
): AsyncGenerator<Uint8Array> {
  const warn = (message: string): void => context.emit({ kind: "warning", message });
  return streamPath(context, connection, { ...request, command: "cat" }, async (view, retrieval, file) => {
    const stream = await readFile(view, retrieval, file, context.signal);
    const path = printablePath(file.path);
    if (file.unreadableSince) {
      warn(
        `${path} has been unreadable since ${
          formatTime(file.unreadableSince)
        }. This is its content from before.`,
      );
    }
    if (file.entry.changingSince) warn(changingWarning(path));
    return stream;
  });
}
