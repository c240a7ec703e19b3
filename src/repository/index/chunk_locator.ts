import { totalLength, viewOf } from "../../base/buffers.ts";
import { idAt, placeChunks, REF_BYTES } from "../../format/bundle.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { FrameView } from "../../format/table_of_contents.ts";
import type { ChunkCopy, ChunkIndex, Pack } from "./chunk_index.ts";

/** The small packs of later runs must not push out the large one that most of a folder lies in. */
const OPEN_TABLES = { least: 2, most: 12, chunks: 50_000 };
const FIRST_LOOK_UPS = 64;
const MOST_COUNTDOWNS = 10_000;
/** Reading a table costs as much as looking up about one in ten of its chunks. */
const CHUNKS_PER_LOOK_UP = 10;

/** A small integer makes a much quicker key than a whole id. */
const KEY_DIGITS = 7;

/** Returns whether no other pack could offer a better copy. */
function isBest({ fault, blob }: Pack): boolean {
  return !fault && (blob.tier ?? "hot") === "hot";
}

/** One pack's table in memory. Of the rare chunks that share a key it finds only one. */
class OpenTable {
  readonly #starts = new Map<number, number>();
  /** For each chunk: its frame's number, where its id is, its offset and its length. */
  readonly #places: Int32Array;

  constructor(readonly pack: Pack, private readonly frames: readonly FrameView[]) {
    const places = this.#places = new Int32Array(4 * totalLength(frames.map(({ refs }) => refs)) / REF_BYTES);
    let at = 0;
    frames.forEach((frame, number) => {
      const view = viewOf(frame.refs);
      placeChunks(frame, (idStart, offset, length) => {
        this.#starts.set(view.getUint32(idStart) >>> (32 - 4 * KEY_DIGITS), at);
        places[at++] = number;
        places[at++] = idStart;
        places[at++] = offset;
        places[at++] = length;
      });
    });
  }

  get size(): number {
    return this.#starts.size;
  }

  find(key: number, id: ChunkId): ChunkCopy | undefined {
    const at = this.#starts.get(key);
    if (at === undefined) return undefined;
    const places = this.#places;
    const frame = this.frames[places[at]];
    if (idAt(frame, places[at + 1]) !== id) return undefined;
    return { id, offset: places[at + 2], length: places[at + 3], pack: this.pack, frame };
  }
}

/**
 * Finds the best copy of each chunk. Neighbours in a tree are neighbours in a pack, so a pack that is asked
 * for often has its table read once, which is much quicker than a query a chunk.
 */
export class ChunkLocator {
  /** The last used first. */
  readonly #tables: OpenTable[] = [];
  /** How many more look-ups make each pack's table worth reading. */
  readonly #countdowns = new Map<PackName, number>();

  /** `copiesOf` gives the best copy first. */
  constructor(private readonly index: ChunkIndex, private readonly copiesOf: (id: ChunkId) => ChunkCopy[]) {}

  locate(id: ChunkId): ChunkCopy | undefined {
    const tables = this.#tables;
    const key = parseInt(id.slice(0, KEY_DIGITS), 16);
    for (let at = 0; at < tables.length; at++) {
      const copy = tables[at].find(key, id);
      // A refresh may have found the pack gone, or changed.
      const pack = copy && this.index.packs.get(copy.pack.name);
      if (!pack || !isBest(pack)) continue;
      if (at > 0) tables.unshift(...tables.splice(at, 1));
      copy.pack = pack;
      return copy;
    }
    const copy = this.copiesOf(id).at(0);
    if (copy && isBest(copy.pack)) this.#count(copy);
    return copy;
  }

  #count({ pack, frame, length }: ChunkCopy): void {
    // The table of a pack of large chunks is short, and pays after a few look-ups.
    const likelyChunks = pack.blob.size / frame.length * frame.plainLength / length;
    const first = Math.min(FIRST_LOOK_UPS, 1 + likelyChunks / CHUNKS_PER_LOOK_UP);
    if (this.#countdowns.size > MOST_COUNTDOWNS) this.#countdowns.clear();
    const left = (this.#countdowns.get(pack.name) ?? first) - 1;
    this.#countdowns.set(pack.name, left);
    if (left > 0) return;
    const table = new OpenTable(pack, this.index.tableView(pack.name)?.frames ?? []);
    this.#countdowns.set(pack.name, FIRST_LOOK_UPS + table.size / CHUNKS_PER_LOOK_UP);
    const tables = this.#tables;
    const chunks = (): number => tables.reduce((sum, { size }) => sum + size, 0);
    if (tables.unshift(table) > OPEN_TABLES.most) tables.pop();
    while (tables.length > OPEN_TABLES.least && chunks() > OPEN_TABLES.chunks) tables.pop();
  }
}
