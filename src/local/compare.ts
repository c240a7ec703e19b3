// Whether a local file is what an entry says. Chunk ids stand for the content, so no data pack is read.
import { Buffer } from "node:buffer";
import { MiB } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import type { DiskMap, Scratch } from "../base/scratch.ts";
import { mapEach } from "../base/stages.ts";
import type { TaskRunner, TaskSet, Workers } from "../base/workers.ts";
import {
  type FileStat,
  identityOf,
  isFileError,
  type ReadableFile,
  type Timestamp,
} from "../files/file_system.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Piece } from "../format/content.ts";
import type { Entry } from "../format/entry.ts";
import { MAX_FRAME_BYTES } from "../format/frame.ts";
import { Keyring } from "../format/keyring.ts";
import type { Secrets } from "../format/secrets.ts";
import type { TreeReader } from "../repository/tree/tree_reader.ts";

const STRETCH_BYTES = 16 * MiB;

/** Whether kind, size, device and link target agree, which is all that can be told without reading a file. */
export function hasShapeOf(location: string, stat: FileStat, { kind, size, target, device }: Entry): boolean {
  if (stat.kind !== kind) return false;
  if (kind === "symlink") return openFileSystem().readLink(location) === target;
  return kind === "file" ? stat.size === size : String(stat.device) === String(device);
}

/** As far as this system keeps times. */
export function holdsTime(actual: Timestamp, wanted: Timestamp): boolean {
  return actual[0] === wanted[0] && Math.abs(actual[1] - wanted[1]) < openFileSystem().timeStep;
}

/** Pieces that should lie end to end in a local file, from `at` on. */
interface Stretch {
  location: string;
  at: number;
  pieces: Piece[];
}

/** Whether each piece is there, or else why the file cannot be read. */
type Matches = boolean[] | { unreadable: string };

interface MatchTasks {
  match(stretches: Stretch[]): Matches[];
}

export const matchTasks: TaskSet<Secrets, MatchTasks> = {
  name: "match",
  create(secrets): MatchTasks {
    const keys = new Keyring(secrets);
    // The system gives these memory only as far as they are used.
    const buffer = new Uint8Array(MAX_FRAME_BYTES);
    const zeros = new Uint8Array(MiB);

    function isBlank(file: ReadableFile, start: number, end: number): boolean {
      for (let run, at = start; at < end && (run = file.nextData(at)) && run.start < end;) {
        const bytes = buffer.subarray(0, Math.min(MiB, Math.min(run.end, end) - run.start));
        if (file.read(bytes, run.start) !== bytes.length) return false;
        if (Buffer.compare(bytes, zeros.subarray(0, bytes.length)) !== 0) return false;
        at = run.start + Math.max(1, bytes.length);
      }
      return true;
    }

    function holds(file: ReadableFile, { id, length }: Piece, at: number): boolean {
      if (!id) return isBlank(file, at, at + length);
      const bytes = buffer.subarray(0, length);
      return file.read(bytes, at) === length && keys.chunkId("data", bytes) === id;
    }

    function match({ location, at, pieces }: Stretch): Matches {
      let file: ReadableFile | undefined;
      try {
        file = openFileSystem().open(location);
        return pieces.map((piece) => holds(file!, piece, (at += piece.length) - piece.length));
      } catch (error) {
        if (!isFileError(error)) throw error;
        return { unreadable: error.reason };
      } finally {
        file?.close();
      }
    }

    return { match: (stretches) => stretches.map(match) };
  },
};

/** A regular file of its entry's size. */
export interface LocalFile {
  location: string;
  stat: FileStat;
  entry: Entry;
}

/** "unknown" says that the entry's chunk list is lost. */
export type ContentVerdict = "same" | "differs" | "unknown" | { unreadable: string };

export interface CheckedPiece extends Piece {
  at: number;
  matches: boolean;
  /** Why the file cannot be read here. */
  unreadable?: string;
}

function verdictOf(matches: Matches): ContentVerdict {
  return Array.isArray(matches) ? matches.every(Boolean) ? "same" : "differs" : matches;
}

/** Stands for a file with several names, as it is now, together with the content that it should have. */
function linkKey({ stat, entry }: LocalFile): string | undefined {
  const identity = stat.links > 1 ? identityOf(stat) : undefined;
  return identity && `${identity} ${stat.mtime} ${stat.ctime} ${entry.size} ${entry.content?.id}`;
}

/** Hashes local files on the workers. A file with several names is read once. */
export class ContentComparer {
  readonly #tasks: TaskRunner<MatchTasks>;
  readonly #trees: TreeReader;
  readonly #underWay = new Map<string, PromiseWithResolvers<ContentVerdict>>();
  #linked?: DiskMap<ContentVerdict>;

  constructor(
    { trees, keys }: { trees: TreeReader; keys: Keyring },
    workers: Workers,
    private readonly scratch: Scratch,
  ) {
    this.#trees = trees;
    this.#tasks = workers.use(matchTasks, keys.secrets);
  }

  get threads(): number {
    return this.#tasks.size;
  }

  /** Returns a verdict for each file. Give it many at once, because small ones share a task. */
  async compare(files: readonly LocalFile[]): Promise<ContentVerdict[]> {
    const verdicts = new Map<LocalFile, ContentVerdict>();
    const due: LocalFile[] = [];
    const firstNames: { file: LocalFile; key: string; result: PromiseWithResolvers<ContentVerdict> }[] = [];
    const awaited: Promise<unknown>[] = [];
    for (const file of files) {
      const key = linkKey(file);
      const known = key && (this.#underWay.get(key)?.promise ?? this.#linked?.get(key));
      if (!file.entry.content) verdicts.set(file, "same");
      // To read a placeholder would download it.
      else if (file.stat.placeholder) verdicts.set(file, { unreadable: "Its content is only in the cloud" });
      else if (known) awaited.push(Promise.resolve(known).then((verdict) => verdicts.set(file, verdict)));
      else {
        due.push(file);
        if (!key) continue;
        const result = Promise.withResolvers<ContentVerdict>();
        this.#underWay.set(key, result);
        firstNames.push({ file, key, result });
        awaited.push(result.promise);
      }
    }
    const reading = this.#read(due, verdicts).then(() => {
      for (const { file, key, result } of firstNames) {
        (this.#linked ??= this.scratch.map()).set(key, verdicts.get(file)!);
        result.resolve(verdicts.get(file)!);
      }
    }).catch((error) => {
      for (const { result } of firstNames) result.reject(error);
      throw error;
    }).finally(() => firstNames.forEach(({ key }) => this.#underWay.delete(key)));
    await Promise.all([reading, ...awaited]);
    return files.map((file) => verdicts.get(file)!);
  }

  /** Each piece of the entry, and whether the file holds it. One file uses all the workers. */
  async *pieces(location: string, entry: Entry): AsyncGenerator<CheckedPiece> {
    const check = async (stretch: Stretch): Promise<Stretch & { found: Matches }> => (
      { ...stretch, found: (await this.#tasks.run("match", [stretch]))[0] }
    );
    for await (
      let { at, pieces, found } of mapEach(this.#stretches(location, entry), this.#tasks.size * 2, check)
    ) {
      for (const [index, piece] of pieces.entries()) {
        yield {
          ...piece,
          at,
          ...Array.isArray(found) ? { matches: found[index] } : { matches: false, ...found },
        };
        at += piece.length;
      }
    }
  }

  async #read(files: readonly LocalFile[], verdicts: Map<LocalFile, ContentVerdict>): Promise<void> {
    const { small = [], large = [] } = Object.groupBy(
      files,
      ({ entry }) => entry.content!.depth ? "large" : "small",
    );
    const stretches = small.map(({ location, entry: { content, size } }) => (
      { location, at: 0, pieces: [{ id: content!.id, length: size }] }
    ));
    const matches = small.length > 0 ? await this.#tasks.run("match", stretches) : [];
    small.forEach((file, at) => verdicts.set(file, verdictOf(matches[at])));
    const readLarge = async (file: LocalFile): Promise<void> =>
      void verdicts.set(file, await this.#readLarge(file));
    if (large.length > 0) await mapEach(large, this.#tasks.size, readLarge).pipeTo(new WritableStream());
  }

  async #readLarge({ location, entry }: LocalFile): Promise<ContentVerdict> {
    try {
      for await (const { matches, unreadable } of this.pieces(location, entry)) {
        if (!matches) return unreadable === undefined ? "differs" : { unreadable };
      }
      return "same";
    } catch (error) {
      if (error instanceof DamageError) return "unknown";
      throw error;
    }
  }

  async *#stretches(location: string, entry: Entry): AsyncGenerator<Stretch> {
    let stretch: Stretch = { location, at: 0, pieces: [] };
    let end = 0;
    for await (const pieces of this.#trees.pieces(entry)) {
      for (const piece of pieces) {
        stretch.pieces.push(piece);
        if ((end += piece.length) - stretch.at < STRETCH_BYTES && end < entry.size) continue;
        yield stretch;
        stretch = { location, at: end, pieces: [] };
      }
    }
  }
}
