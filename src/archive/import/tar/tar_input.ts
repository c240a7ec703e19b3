// The bytes of a tar file, decompressed if need be, read a block or a stretch at a time.
import { pipeline, Readable, type Transform } from "node:stream";
import { createGunzip, createZstdDecompress } from "node:zlib";
import { concat, KiB, viewOf } from "../../../base/buffers.ts";
import { FirnError, messageOf } from "../../../base/errors.ts";
import { isTarHeader, isZero, TAR_BLOCK, TarError } from "../../../format/tar.ts";

const ZLIB_OPTIONS = { chunkSize: 256 * KiB };

const ZSTD_FRAME = 0xfd2fb528;
const ZSTD_SKIPPABLE = 0x184d2a5;
const ZSTD_REPEAT_BLOCK = 1;

/** An error on either side comes out of the result. */
function through(bytes: AsyncIterable<Uint8Array>, decoder: Transform): AsyncIterable<Uint8Array> {
  return pipeline(Readable.from(bytes, { highWaterMark: 2 }), decoder, () => {});
}

/** Yields one frame (RFC 8878) as it is, a block at a time. */
async function* zstdFrame(raw: TarInput, magic: Uint8Array): AsyncGenerator<Uint8Array> {
  const descriptor = await raw.read(1), [flags] = descriptor;
  const isOneSegment = flags >> 5 & 1;
  const headerBytes = 1 - isOneSegment + [0, 1, 2, 4][flags & 3] + [isOneSegment, 2, 4, 8][flags >> 6];
  yield concat([magic, descriptor, await raw.read(headerBytes)]);
  for (let isLast = 0; !isLast;) {
    const header = await raw.read(3);
    const fields = header[0] | header[1] << 8 | header[2] << 16;
    isLast = fields & 1;
    const checksumBytes = isLast && flags & 4;
    yield concat([
      header,
      await raw.read(((fields >> 1 & 3) === ZSTD_REPEAT_BLOCK ? 1 : fields >> 3) + checksumBytes),
    ]);
  }
}

/** Deno's decoder stops after one frame, and takes a frame that is cut off for a whole one. pzstd writes many. */
async function* zstdFrames(raw: TarInput): AsyncGenerator<Uint8Array> {
  for (let magic; (magic = await raw.readUpTo(4)).length > 0;) {
    const kind = magic.length === 4 ? viewOf(magic).getUint32(0, true) : 0;
    if (kind === ZSTD_FRAME) yield* through(zstdFrame(raw, magic), createZstdDecompress(ZLIB_OPTIONS));
    else if (kind >>> 4 === ZSTD_SKIPPABLE) {
      const length = viewOf(await raw.read(4)).getUint32(0, true);
      await raw.skipTo(raw.position + length);
    } else if (!isZero(magic)) throw new Error("other data follows a frame");
  }
}

/** By the hex digits that they start with. Those that firn cannot read name the program that can. */
const COMPRESSIONS = [
  {
    name: "gzip",
    magic: /^1f8b/,
    open: (raw: TarInput) => through(raw.remainder(), createGunzip(ZLIB_OPTIONS)),
  },
  { name: "zstd", magic: /^(28b52ffd|5.2a4d18)/, open: zstdFrames },
  { name: "xz", magic: /^fd377a585a00/ },
  { name: "bzip2", magic: /^425a68/ },
  { name: "lz4", magic: /^04224d18/ },
  { name: "lzip", magic: /^4c5a4950/ },
];

export function cutOff(): TarError {
  return new TarError("it is cut off. Check that the program that wrote or sent it has finished");
}

export class TarInput {
  /** How many bytes have been taken. */
  position = 0;
  #rest: Uint8Array = new Uint8Array();

  private constructor(private readonly parts: AsyncIterator<Uint8Array>) {}

  /** Fails unless the stream starts as a tar file does. */
  static async open(stream: AsyncIterable<Uint8Array>): Promise<TarInput> {
    const input = await TarInput.#decompressed(stream);
    const start = await input.#peek(TAR_BLOCK);
    if (isTarHeader(start) || (start.length > 0 && isZero(start))) return input;
    await input.close();
    throw new TarError(start.length === 0 ? "it is empty" : "it is not a tar file");
  }

  static async #decompressed(stream: AsyncIterable<Uint8Array>): Promise<TarInput> {
    const raw = new TarInput(stream[Symbol.asyncIterator]());
    const start = await raw.#peek(TAR_BLOCK);
    // A member's name may start like a compressed file.
    const digits = isTarHeader(start) ? "" : start.subarray(0, 6).toHex();
    const compression = COMPRESSIONS.find(({ magic }) => magic.test(digits));
    if (!compression) return raw;
    const { name, open } = compression;
    if (!open) {
      throw new TarError(
        `it is compressed with ${name}. Pipe it in, as in \`${name} -dc FILE | firn import tar - --name NAME\``,
      );
    }
    async function* plain(): AsyncGenerator<Uint8Array> {
      try {
        yield* open!(raw);
      } catch (error) {
        if (error instanceof FirnError) throw error;
        throw new TarError(
          `its ${name} data cannot be read: ${messageOf(error)}. It may be damaged or cut off`,
        );
      } finally {
        await raw.close();
      }
    }
    return new TarInput(plain());
  }

  /** Returns fewer bytes only at the end. */
  async readUpTo(length: number): Promise<Uint8Array> {
    if (this.#rest.length < length) await this.#peek(length);
    return this.#take(length);
  }

  async read(length: number): Promise<Uint8Array> {
    const bytes = await this.readUpTo(length);
    if (bytes.length < length) throw cutOff();
    return bytes;
  }

  /** Yields the next `length` bytes as they come. */
  async *stream(length: number): AsyncGenerator<Uint8Array> {
    for (const end = this.position + length; this.position < end;) {
      if (this.#rest.length === 0 && !await this.#fill()) throw cutOff();
      yield this.#take(end - this.position);
    }
  }

  async skipTo(position: number): Promise<void> {
    if (position - this.position <= this.#rest.length) this.#take(position - this.position);
    else for await (const _ of this.stream(position - this.position));
  }

  async *remainder(): AsyncGenerator<Uint8Array> {
    while (this.#rest.length > 0 || await this.#fill()) yield this.#take(Infinity);
  }

  async close(): Promise<void> {
    await this.parts.return?.();
  }

  #take(length: number): Uint8Array {
    const bytes = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(bytes.length);
    this.position += bytes.length;
    return bytes;
  }

  async #fill(): Promise<boolean> {
    const { done, value } = await this.parts.next();
    this.#rest = done ? new Uint8Array() : value;
    return !done;
  }

  async #peek(length: number): Promise<Uint8Array> {
    const parts = this.#rest.length > 0 ? [this.#rest] : [];
    for (let have = this.#rest.length; have < length && await this.#fill(); have += this.#rest.length) {
      parts.push(this.#rest);
    }
    this.#rest = parts.length === 1 ? parts[0] : concat(parts);
    return this.#rest.subarray(0, length);
  }
}
