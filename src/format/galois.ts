// Arithmetic in GF(256) with the polynomial 0x11d, for Reed-Solomon parity. Adding is XOR. Whole blocks are
// multiplied by a WebAssembly loop, which is assembled below and is about five times as fast as JavaScript.
import { type Bytes, KiB, utf8 } from "../base/buffers.ts";

export const PARITY_BLOCK = 4 * KiB;
/** How many different powers of 2 the field has. */
export const FIELD_ORDER = 255;

const POWERS = new Uint8Array(FIELD_ORDER);
const LOGARITHMS = new Uint8Array(256);
for (let exponent = 0, value = 1; exponent < FIELD_ORDER; exponent++) {
  POWERS[exponent] = value;
  LOGARITHMS[value] = exponent;
  value = value << 1 ^ (value & 0x80 ? 0x11d : 0);
}

export function powerOfTwo(exponent: number): number {
  return POWERS[exponent % FIELD_ORDER];
}

export function fieldProduct(a: number, b: number): number {
  return a && b && powerOfTwo(LOGARITHMS[a] + LOGARITHMS[b]);
}

/** `b` must not be 0. */
export function fieldQuotient(a: number, b: number): number {
  return a && powerOfTwo(LOGARITHMS[a] + FIELD_ORDER - LOGARITHMS[b]);
}

// The loop's memory holds the block to add. Then each factor has its products with the 16 low halves of a byte and
// with the 16 high halves. The sums follow.
const VECTOR = 16;
const [INPUT, PRODUCTS, SUMS] = [0, PARITY_BLOCK, PARITY_BLOCK + 256 * 2 * VECTOR];
const PAGE = 64 * KiB;

type Code = number[];

/** LEB128, in a form that reads the same as a signed and as an unsigned number. */
function leb(value: number): Code {
  return value < 0x40 ? [value] : [value & 0x7f | 0x80, ...leb(value >> 7)];
}

/** The instructions that the loop uses, with their operands first, as in WebAssembly's text format. */
const op = {
  get: (local: number): Code => [0x20, local],
  set: (local: number, value: Code): Code => [...value, 0x21, local],
  int: (value: number): Code => [0x41, ...leb(value)],
  add: (a: Code, b: Code): Code => [...a, ...b, 0x6a],
  less: (a: Code, b: Code): Code => [...a, ...b, 0x49],
  doWhile: (body: Code[], condition: Code): Code => [0x03, 0x40, ...body.flat(), ...condition, 0x0d, 0, 0x0b],
  load: (base: number, at: Code): Code => [...at, 0xfd, 0x00, 4, ...leb(base)],
  store: (base: number, at: Code, value: Code): Code => [...at, ...value, 0xfd, 0x0b, 4, ...leb(base)],
  swizzle: (table: Code, indexes: Code): Code => [...table, ...indexes, 0xfd, 0x0e],
  splat: (byte: Code): Code => [...byte, 0xfd, 0x0f],
  and: (a: Code, b: Code): Code => [...a, ...b, 0xfd, 0x4e],
  xor: (a: Code, b: Code): Code => [...a, ...b, 0xfd, 0x51],
  shiftRight: (bytes: Code, bits: Code): Code => [...bytes, ...bits, 0xfd, 0x6d],
};

/** `mix(products, p, q)`: P ^= INPUT and Q ^= factor × INPUT, 16 bytes at a time. */
function assembleMix(): Uint8Array<ArrayBuffer> {
  const { get, set, int, add, less, doWhile, load, store, swizzle, splat, and, xor, shiftRight } = op;
  const [products, p, q, at, low, high, input] = [0, 1, 2, 3, 4, 5, 6];
  const addTo = (sum: number, value: Code): Code => {
    const place = add(get(sum), get(at));
    return store(SUMS, place, xor(load(SUMS, place), value));
  };
  const product = xor(
    swizzle(get(low), and(get(input), splat(int(15)))),
    swizzle(get(high), shiftRight(get(input), int(4))),
  );
  const body = [
    set(low, load(PRODUCTS, get(products))),
    set(high, load(PRODUCTS + VECTOR, get(products))),
    doWhile([
      set(input, load(INPUT, get(at))),
      addTo(p, get(input)),
      addTo(q, product),
      set(at, add(get(at), int(VECTOR))),
    ], less(get(at), int(PARITY_BLOCK))),
  ].flat();

  const [I32, V128, FUNCTION_TYPE, END] = [0x7f, 0x7b, 0x60, 0x0b];
  const sized = (code: Code): Code => [...leb(code.length), ...code];
  const list = (...items: Code[]): Code => [items.length, ...items.flat()];
  const section = (id: number, ...items: Code[]): Code => [id, ...sized(list(...items))];
  const exported = (name: string, kind: number): Code => [...sized([...utf8(name)]), kind, 0];
  return Uint8Array.from([
    [...utf8("\0asm"), 1, 0, 0, 0],
    section(1, [FUNCTION_TYPE, ...list([I32], [I32], [I32]), ...list()]), // Types: (i32, i32, i32) → nothing.
    section(3, [0]), // Functions: one, of that type.
    section(5, [0, 1]), // Memory: one page to start with.
    section(7, exported("mix", 0), exported("memory", 2)),
    section(10, sized([...list([1, I32], [3, V128]), ...body, END])), // Code: the locals, then the body.
  ].flat());
}

interface Loop {
  mix(products: number, p: number, q: number): void;
  memory: WebAssembly.Memory;
  bytes: Uint8Array;
  /** The sums that are in its memory now. They stay there until others need the room. */
  loaded?: Bytes;
}

function startLoop(): Loop {
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(assembleMix()));
  const { mix, memory } = exports as unknown as Loop;
  const bytes = new Uint8Array(memory.buffer);
  for (let factor = 0, at = PRODUCTS; factor < 256; factor++) {
    for (const shift of [0, 4]) {
      for (let half = 0; half < VECTOR; half++) bytes[at++] = fieldProduct(factor, half << shift);
    }
  }
  return { mix, memory, bytes };
}

/** All jobs of a thread share it. */
let loop: Loop | undefined;

function unload(loop: Loop): void {
  loop.loaded?.set(loop.bytes.subarray(SUMS, SUMS + loop.loaded.length));
  loop.loaded = undefined;
}

function loopWith(sums: Bytes): Loop {
  loop ??= startLoop();
  if (loop.loaded === sums) return loop;
  unload(loop);
  const lacking = SUMS + sums.length - loop.bytes.length;
  if (lacking > 0) {
    loop.memory.grow(Math.ceil(lacking / PAGE));
    loop.bytes = new Uint8Array(loop.memory.buffer);
  }
  loop.bytes.set(sums, SUMS);
  loop.loaded = sums;
  return loop;
}

/** Two blocks for each column: P is the sum of the blocks that were added, and Q that of their products. */
export class ColumnSums {
  /** Each P, each Q, and a block that takes what no P wants. */
  readonly #sums: Bytes;

  constructor(readonly columns: number) {
    this.#sums = new Uint8Array((2 * columns + 1) * PARITY_BLOCK);
  }

  /** Adds `factor` times `block` to the column's Q and, `withP`, the block itself to its P. */
  add(column: number, block: Uint8Array, factor: number, withP = true): void {
    const { bytes, mix } = loopWith(this.#sums);
    bytes.set(block, INPUT);
    const [p, q] = [withP ? column : 2 * this.columns, this.columns + column];
    mix(factor * 2 * VECTOR, p * PARITY_BLOCK, q * PARITY_BLOCK);
  }

  /** Returns all P and all Q, which lie in one buffer. They hold until the next `add`. */
  read(): [p: Bytes, q: Bytes] {
    if (loop?.loaded === this.#sums) unload(loop);
    const length = this.columns * PARITY_BLOCK;
    return [this.#sums.subarray(0, length), this.#sums.subarray(length, 2 * length)];
  }
}
