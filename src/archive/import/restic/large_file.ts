// A large file that differs a little from snapshot to snapshot, such as a disk image, is not read whole each time.
// A chunk depends only on its own bytes, so one that starts at the same place in the same blobs is the same chunk.
import { hash } from "node:crypto";
import type { TaskRunner } from "../../../base/workers.ts";
import { MAX_CHUNK_BYTES } from "../../../format/chunker.ts";
import type { Piece } from "../../../format/content.ts";
import { type BlobPlace, sizeOfBlob } from "../../../format/restic.ts";
import { DATA_LANE } from "../../../repository/write/chunk_stream.ts";
import { type HashedSegment, ITEMS_PER_BATCH } from "../../items.ts";
import type { ReadTasks } from "../../read/read_tasks.ts";
import { hashedSegment } from "../../read/segments.ts";
import type { ArchiveCounts } from "../../report.ts";

/** Up to this size, one changed blob has the whole file read anyway. */
export const LARGE_FILE_BYTES = MAX_CHUNK_BYTES;

/** A position in the blobs of one file. */
export class BlobCursor {
  index = 0;
  offset = 0;

  constructor(readonly places: readonly BlobPlace[]) {}

  get isAtEnd(): boolean {
    return this.index === this.places.length;
  }

  /** Names this position in any file. */
  get start(): string {
    return `${this.places[this.index].id} ${this.offset}`;
  }

  /** Returns the blobs that the next `length` bytes lie in, and a digest that stands for those bytes. */
  span(length: number): { blobs: string[]; digest: string } {
    const end = Object.assign(new BlobCursor(this.places), this);
    end.advance(length);
    const blobs = this.places.slice(this.index, end.index + Number(end.offset > 0)).map(({ id }) => id);
    // A file's last chunk was cut by the end of the file, and not by its content.
    return { blobs, digest: hash("sha256", `${blobs} ${end.isAtEnd} ${end.offset}`, "base64") };
  }

  advance(length: number): void {
    this.offset += length;
    while (!this.isAtEnd && this.offset >= sizeOfBlob(this.places[this.index])) {
      this.offset -= sizeOfBlob(this.places[this.index++]);
    }
  }
}

export interface KnownChunks {
  /** Returns the chunk that starts at the cursor, if the repository has it or is about to. */
  find(cursor: BlobCursor): Piece | undefined;
  note(cursor: BlobCursor, piece: Piece): void;
}

/** Yields a file's chunks. `read` is asked for blobs by their position in the file, in rising order. */
export async function* chunksOfLargeFile(
  tasks: TaskRunner<ReadTasks>,
  counts: Pick<ArchiveCounts, "bytesRead">,
  known: KnownChunks,
  places: readonly BlobPlace[],
  read: (index: number) => Promise<Uint8Array>,
): AsyncGenerator<HashedSegment> {
  const cursor = new BlobCursor(places);
  /** The bytes from the cursor up to the blob `next`. */
  let rest = new Uint8Array(), next = 0;
  for (let first = true; !cursor.isAtEnd; first = false) {
    const reused: Piece[] = [];
    for (let piece; reused.length < ITEMS_PER_BATCH && !cursor.isAtEnd && (piece = known.find(cursor));) {
      reused.push(piece);
      cursor.advance(piece.length);
      rest = rest.subarray(piece.length);
    }
    if (reused.length > 0) {
      yield { first, pieces: reused, chunks: [] };
      continue;
    }

    let skipped = 0;
    if (rest.length === 0) [next, skipped] = [cursor.index, cursor.offset];
    let end = next, size = rest.length - skipped;
    while (end < places.length && size < MAX_CHUNK_BYTES) size += sizeOfBlob(places[end++]);
    const room = new Uint8Array(size);
    room.set(rest);
    for (let used = rest.length; next < end; next++, skipped = 0) {
      const part = (await read(next)).subarray(skipped);
      room.set(part, used);
      used += part.length;
      counts.bytesRead += part.length;
    }
    const cut = await tasks.run("cut", { bytes: room, last: end === places.length }, [room.buffer]);
    const segment = { hole: 0, bytes: cut.bytes, lengths: cut.lengths };
    rest = cut.bytes.slice(cut.lengths.reduce((sum, length) => sum + length, 0));
    const hashed = hashedSegment(await tasks.run("hash", segment, [cut.bytes.buffer]), {
      segment,
      first,
      lane: DATA_LANE,
    });
    for (const piece of hashed.pieces) {
      known.note(cursor, piece);
      cursor.advance(piece.length);
    }
    yield hashed;
  }
}
