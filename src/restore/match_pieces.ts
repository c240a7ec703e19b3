import { Buffer } from "node:buffer";
import { isFileError, type ReadableFile } from "../files/file_system.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Piece } from "../format/content.ts";
import { MAX_FRAME_BYTES } from "../format/frame.ts";
import type { Keyring } from "../format/keyring.ts";
import { MiB } from "../base/buffers.ts";

/** Pieces that should lie end to end in a local file, from `at` on. */
export interface Stretch {
  path: string;
  at: number;
  pieces: Piece[];
}

/** Hashes local files along stored chunk lists. */
export class PieceMatcher {
  // The system gives these memory only as far as they are used.
  readonly #buffer = new Uint8Array(MAX_FRAME_BYTES);
  readonly #zeros = new Uint8Array(MiB);

  constructor(private readonly keys: Keyring) {}

  /** Whether each piece is there. In a file that cannot be read, none is. */
  match({ path, at, pieces }: Stretch): boolean[] {
    let file: ReadableFile | undefined;
    try {
      file = openFileSystem().open(path);
      return pieces.map((piece) => this.#holds(file!, piece, (at += piece.length) - piece.length));
    } catch (error) {
      if (!isFileError(error)) throw error;
      return pieces.map(() => false);
    } finally {
      file?.close();
    }
  }

  #holds(file: ReadableFile, { id, length }: Piece, at: number): boolean {
    if (!id) return this.#isZero(file, at, at + length);
    const bytes = this.#buffer.subarray(0, length);
    return file.read(bytes, at) === length && this.keys.chunkId("data", bytes) === id;
  }

  #isZero(file: ReadableFile, start: number, end: number): boolean {
    for (let run, at = start; at < end && (run = file.nextData(at)) && run.start < end;) {
      const bytes = this.#buffer.subarray(0, Math.min(MiB, Math.min(run.end, end) - run.start));
      if (file.read(bytes, run.start) !== bytes.length) return false;
      if (Buffer.compare(bytes, this.#zeros.subarray(0, bytes.length)) !== 0) return false;
      at = run.start + Math.max(1, bytes.length);
    }
    return true;
  }
}
