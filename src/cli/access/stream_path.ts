// What `cat` and `export` share: both put the bytes of one path of a snapshot on stdout.
import type { Command } from "commander";
import type { ByteStream } from "../../browse/read_content.ts";
import { UsageError } from "../../errors.ts";
import { locatePath } from "../../repository/locate_path.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Visit } from "../../repository/tree_reader.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { MiB } from "../../streams/buffers.ts";
import {
  addRepositoryOptions,
  addSelectionOptions,
  type RepositoryFlags,
  type SelectionFlags,
} from "../options.ts";
import { addRetrievalOptions, type RetrievalFlags } from "../retrieval/flags.ts";
import { withRetrieval } from "../retrieval/retrieval.ts";
import type { Session } from "../session.ts";
import { chosenSnapshot, withRepository } from "./repository_access.ts";

export type StreamFlags = RepositoryFlags & SelectionFlags & RetrievalFlags;

export function addStreamOptions(command: Command): void {
  addRepositoryOptions(addRetrievalOptions(addSelectionOptions(command)));
}

export async function withPath(
  session: Session,
  flags: StreamFlags,
  [command, path]: [command: string, path: string],
  work: (repository: Repository, retrieval: Retrieval, start: Visit) => Promise<number>,
): Promise<number> {
  if (session.output.flags.json) {
    throw new UsageError("usage", `firn ${command} writes content to stdout, so it has no --json.`);
  }
  return await withRepository(session, flags, async (repository) => {
    const snapshot = await chosenSnapshot(repository, flags);
    const start = await locatePath(repository.trees, snapshot, path);
    const job = [command, snapshot.name, flags.snapshot, start.path];
    return await withRetrieval(
      session,
      repository,
      flags,
      job,
      (retrieval) => work(repository, retrieval, start),
    );
  });
}

/** Waits for a slow reader without blocking the thread, so that downloads go on and an interrupt is heard. */
async function writeOut({ output, signal }: Session, bytes: Uint8Array): Promise<void> {
  signal.throwIfAborted();
  output.bytes(new Uint8Array());
  const interrupt = Promise.withResolvers<never>();
  const stop = (): void => interrupt.reject(signal.reason);
  signal.addEventListener("abort", stop);
  try {
    while (bytes.length > 0) {
      bytes = bytes.subarray(await Promise.race([Deno.stdout.write(bytes), interrupt.promise]));
    }
  } catch {
    signal.throwIfAborted();
    // This meets the same trouble, and knows what to make of it.
    output.bytes(bytes);
  } finally {
    signal.removeEventListener("abort", stop);
  }
}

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

export async function writeStream(
  session: Session,
  { bytes, finish }: ByteStream,
  written = { bytes: 0 },
): Promise<void> {
  for await (const part of inLargeParts(bytes)) {
    await writeOut(session, part);
    written.bytes += part.length;
  }
  await finish();
}
