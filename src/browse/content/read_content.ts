// Reads files in a given order, for a stream that cannot seek.
import type { Repository } from "../../repository/repository.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { type Bytes, MiB, release } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import { ChunkFetcher, type Fetched } from "./chunk_fetcher.ts";
import { contentWindows, type Stretch, type Wanted } from "./windows.ts";

/** Some of one file. */
export interface Portion<File> {
  file: File;
  first: boolean;
  /** Verified bytes, which last until the next portion is asked for, and the lengths of holes. */
  parts: (Bytes | number)[];
  /** Why it could not be read. There are no parts then. */
  damage?: string;
}

interface Reading<File> {
  portions: AsyncIterable<Portion<File>>;
  /** Lets rehydrated copies go. Call it once all is written, as a rerun would pay for them again. */
  finish(): Promise<void>;
}

/** Each part lasts until the next is asked for. */
export interface ByteStream extends Pick<Reading<never>, "finish"> {
  bytes: AsyncIterable<Uint8Array>;
}

const NOT_STORED = "No pack holds all of its content.";

export function* zeros(length: number): Generator<Uint8Array> {
  const block = new Uint8Array(Math.min(length, MiB));
  for (let left = length; left > 0; left -= block.length) yield block.subarray(0, left);
}

function portionOf<File>(
  { file, first, pieces, missing }: Stretch<File>,
  { chunks, failures }: Fetched,
): Portion<File> {
  const lacking = pieces.find(({ id, length }) => id && chunks.get(id)?.length !== length);
  if (missing || lacking) {
    return { file, first, parts: [], damage: (lacking && failures.get(lacking.id!)) ?? NOT_STORED };
  }
  return { file, first, parts: pieces.map(({ id, length }) => id ? chunks.get(id)! : length) };
}

/**
 * Resolves once all that the files need is online, and before any of it is read. `files` is called twice,
 * first for the price, and must give the same each time.
 */
export async function readContent<File extends Wanted>(
  repository: Repository,
  retrieval: Retrieval,
  files: () => AsyncIterable<File[]> | Iterable<File[]>,
  signal: AbortSignal,
): Promise<Reading<File>> {
  repository.keys.requireFullKey("read file content");
  const fetcher = new ChunkFetcher(repository, retrieval);
  const pause = pauser(signal);
  let foreseen = 0;
  for await (const { chunks } of contentWindows(repository, retrieval.states, files())) {
    fetcher.foresee(chunks.keys(), foreseen++);
    await pause();
  }
  await fetcher.bringOnline();

  function* handOver([stretches, fetched]: [Stretch<File>[], Fetched]): Generator<Portion<File>> {
    for (const stretch of stretches) yield portionOf(stretch, fetched);
    release(fetched.buffer);
  }
  async function* portions(): AsyncGenerator<Portion<File>> {
    let ahead: Promise<[Stretch<File>[], Fetched]> | undefined;
    let window = 0;
    for await (const { stretches, chunks } of contentWindows(repository, retrieval.states, files())) {
      const ready = await ahead;
      ahead = fetcher.fetch(chunks, window++).then((fetched) => [stretches, fetched]);
      // It is awaited in its turn, or never if the reader has had enough by then.
      ahead.catch(() => {});
      if (ready) yield* handOver(ready);
    }
    yield* handOver(await ahead!);
  }
  return { portions: portions(), finish: () => fetcher.finish() };
}
