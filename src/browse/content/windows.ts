// Cuts a sequence of files into windows: as much content as is fetched at once.
import type { Piece } from "../../format/content.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Repository } from "../../repository/repository.ts";
import type { PackStates } from "../../retrieval/pack_states.ts";
import { MiB } from "../../base/buffers.ts";
import { fileState } from "../file_state.ts";

const WINDOW_BYTES = 32 * MiB;
const WINDOW_PIECES = 8192;

export type Wanted = Pick<Entry, "content" | "size">;

/** The part of one file that falls into one window. */
export interface Stretch<File> {
  file: File;
  first: boolean;
  pieces: Piece[];
  /** Set, with no pieces, where some of the file is known to be gone. */
  missing?: true;
}

interface Window<File> {
  stretches: Stretch<File>[];
  /** The length of each distinct chunk. */
  chunks: Map<ChunkId, number>;
}

/** A file is split only if it is larger than a window, so damage to any other is known before its first byte. */
export async function* contentWindows<File extends Wanted>(
  repository: Repository,
  states: PackStates,
  batches: AsyncIterable<File[]> | Iterable<File[]>,
): AsyncGenerator<Window<File>> {
  let window: Window<File> = { stretches: [], chunks: new Map() };
  let bytes = 0;
  let count = 0;
  const isFullBefore = (more: number): boolean =>
    count >= WINDOW_PIECES || (bytes > 0 && bytes + more > WINDOW_BYTES);
  const close = (): Window<File> => {
    const full = window;
    window = { stretches: [], chunks: new Map() };
    bytes = count = 0;
    return full;
  };
  for await (const files of batches) {
    for (const file of files) {
      if (isFullBefore(file.size)) yield close();
      let stretch: Stretch<File> = { file, first: true, pieces: [] };
      window.stretches.push(stretch);
      count++;
      if (file.content?.depth && await fileState(repository, states, file) === "missing") {
        stretch.missing = true;
        continue;
      }
      for await (const pieces of repository.trees.pieces(file)) {
        for (const piece of pieces) {
          if (file.size > WINDOW_BYTES && isFullBefore(piece.id ? piece.length : 0)) {
            yield close();
            window.stretches.push(stretch = { file, first: false, pieces: [] });
          }
          stretch.pieces.push(piece);
          count++;
          if (!piece.id) continue;
          window.chunks.set(piece.id, piece.length);
          bytes += piece.length;
        }
      }
    }
  }
  yield window;
}
