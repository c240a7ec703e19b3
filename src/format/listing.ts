import { type Bytes, concat, KiB, MiB, totalLength, utf8 } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import { compareNames } from "../files/names.ts";
import { cutChunks, MAX_CHUNK_BYTES } from "./chunker.ts";
import { type Content, ContentBuilder, type Piece } from "./content.ts";
import { decodeEntry, encodeEntry, type Entry, isEntryName } from "./entry.ts";
import type { ChunkId } from "./ids.ts";

export const MAX_ENTRY_BYTES = 16 * MiB;
const LINE_END = 0x0a;

/** How deep folders may nest. A path of 4,096 bytes, the most that Linux takes, has at most 2,048 names. */
export const MAX_TREE_DEPTH = 2048;

/** Text that is built piece by piece takes several times the memory of its bytes. */
const MAX_TEXT_LENGTH = 64 * KiB;

export interface StoredListing {
  size: number;
  content?: Content;
}

/** Writes a directory's listing of any length, holding a few chunks of it at most. */
export class ListingBuilder {
  readonly #content: ContentBuilder;
  #lines = "";
  /** What the last cut left over, and then what has come since. */
  #uncut: Bytes[] = [new Uint8Array()];
  #storedBytes = 0;
  #lastName?: string;

  /** `store` stores a meta chunk and gives its id. */
  constructor(private readonly gear: Int32Array, private readonly store: (bytes: Bytes) => ChunkId) {
    this.#content = new ContentBuilder(store);
  }

  add(entry: Entry): void {
    // A reader would reject the whole listing, so a fault in the caller must stop the run here.
    if (!follows(this.#lastName, entry.name)) {
      throw new Error(`Cannot list ${JSON.stringify(entry.name)} here.`);
    }
    const line = encodeEntry(entry);
    if (line.length > MAX_ENTRY_BYTES) {
      throw new Error(`The entry of ${JSON.stringify(entry.name)} is too long.`);
    }
    this.#lastName = entry.name;
    this.#lines += `${line}\n`;
    if (this.#lines.length < MAX_TEXT_LENGTH) return;
    this.#uncut.push(utf8(this.#lines));
    this.#lines = "";
    if (totalLength(this.#uncut.slice(1)) < MAX_CHUNK_BYTES / 2) return;
    const bytes = concat(this.#uncut);
    const stored = this.#storeChunks(bytes, false, this.#content);
    this.#storedBytes += stored;
    this.#uncut = [bytes.slice(stored)];
  }

  /** The listing so far, with `last` after it if given. The builder can go on afterwards. */
  build(last?: Entry): StoredListing {
    return this.#end(last ? `${this.#lines}${encodeEntry(last)}\n` : this.#lines);
  }

  /** The listing so far, and then a chunk that is not stored. So a reader learns that the rest is lost. */
  buildCutShort(absent: ChunkId): StoredListing {
    return this.#end(this.#lines, { id: absent, length: 1 });
  }

  #end(lines: string, rest?: Piece): StoredListing {
    const bytes = concat([...this.#uncut, utf8(lines)]);
    const content = this.#content.copy();
    this.#storeChunks(bytes, true, content);
    if (rest) content.add(rest);
    return { size: this.#storedBytes + bytes.length + (rest?.length ?? 0), content: content.finish() };
  }

  #storeChunks(bytes: Bytes, last: boolean, content: ContentBuilder): number {
    let at = 0;
    for (const length of cutChunks(this.gear, bytes, last)) {
      content.add({ id: this.store(bytes.subarray(at, at + length)), length });
      at += length;
    }
    return at;
  }
}

function follows(previous: string | undefined, name: string): boolean {
  return isEntryName(name) && (previous === undefined || compareNames(previous, name) < 0);
}

/** Returns where the first line starts that lies wholly in a chunk from the middle of a listing, and its name. */
export function firstWholeLine(chunk: Uint8Array): { start: number; name: string } | undefined {
  const start = chunk.indexOf(LINE_END) + 1;
  const end = chunk.indexOf(LINE_END, start);
  return end < 0
    ? undefined
    : { start, name: decodeEntry(new TextDecoder().decode(chunk.subarray(start, end))).name };
}

/** Reads a listing chunk by chunk. */
export class ListingParser {
  readonly #decoder = new TextDecoder();
  #partLine = "";
  #lastName?: string;

  /** `decode` may stand in for `decodeEntry` where lines come again. */
  constructor(private readonly decode: (line: string) => Entry = decodeEntry) {}

  /** Returns the entries that this chunk completes. */
  parse(chunk: Uint8Array, last: boolean): Entry[] {
    const lines = (this.#partLine + this.#decoder.decode(chunk, { stream: !last })).split("\n");
    this.#partLine = lines.pop()!;
    if (this.#partLine.length > (last ? 0 : MAX_ENTRY_BYTES)) {
      throw new DamageError("A list of files has a line with no end.");
    }
    return lines.map((line) => {
      const entry = this.decode(line);
      if (!follows(this.#lastName, entry.name)) {
        throw new DamageError(
          `A list of files has a forbidden, repeated or misplaced name: ${entry.name.slice(0, 255)}`,
        );
      }
      this.#lastName = entry.name;
      return entry;
    });
  }
}
