import { DamageError } from "../base/errors.ts";
import type { Piece } from "../format/content.ts";
import type { Entry } from "../format/entry.ts";
import { MiB } from "../base/buffers.ts";
import { mapEach } from "../base/stages.ts";
import type { Job } from "./job.ts";
import type { Stretch } from "./match_pieces.ts";

const STRETCH_BYTES = 16 * MiB;

export interface CheckedPiece extends Piece {
  at: number;
  matches: boolean;
}

async function* stretchesOf({ repository }: Job, path: string, entry: Entry): AsyncGenerator<Stretch> {
  let stretch: Stretch = { path, at: 0, pieces: [] };
  let end = 0;
  for await (const pieces of repository.trees.pieces(entry)) {
    for (const piece of pieces) {
      stretch.pieces.push(piece);
      if ((end += piece.length) - stretch.at < STRETCH_BYTES && end < entry.size) continue;
      yield stretch;
      stretch = { path, at: end, pieces: [] };
    }
  }
}

/** Each piece of the entry, and whether the local file at `path` holds it. One file uses all the workers. */
export async function* checkPieces(job: Job, path: string, entry: Entry): AsyncGenerator<CheckedPiece> {
  const check = async (stretch: Stretch): Promise<Stretch & { matches: boolean[] }> => ({
    ...stretch,
    matches: (await job.tasks.run("match", [stretch]))[0],
  });
  const checked = mapEach(stretchesOf(job, path, entry), job.tasks.size * 2, check);
  for await (let { at, pieces, matches } of checked) {
    for (const [index, piece] of pieces.entries()) {
      yield { ...piece, at, matches: matches[index] };
      at += piece.length;
    }
  }
}

async function holdsAllPieces(job: Job, path: string, entry: Entry): Promise<boolean> {
  try {
    for await (const { matches } of checkPieces(job, path, entry)) if (!matches) return false;
    return true;
  } catch (error) {
    if (error instanceof DamageError) return false;
    throw error;
  }
}

/** Those of the local files, each of the right size, that hold their entry's content. */
export async function withRightContent<File extends { local: string; entry: Entry }>(
  job: Job,
  files: readonly File[],
): Promise<File[]> {
  const { empty = [], small = [], large = [] } = Object.groupBy(
    files,
    ({ entry: { content } }) => !content ? "empty" : content.depth === 0 ? "small" : "large",
  );
  const stretches = small.map(({ local, entry }) => ({
    path: local,
    at: 0,
    pieces: [{ id: entry.content!.id, length: entry.size }],
  }));
  const matches = small.length > 0 ? await job.tasks.run("match", stretches) : [];
  const right = [...empty, ...small.filter((_, index) => matches[index][0])];
  const check = async (file: File): Promise<File[]> =>
    await holdsAllPieces(job, file.local, file.entry) ? [file] : [];
  if (large.length > 0) {
    for await (const checked of mapEach(large, job.tasks.size, check)) right.push(...checked);
  }
  return right;
}
