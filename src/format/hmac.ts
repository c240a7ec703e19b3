// The HMAC that gives chunks their ids, with its own SHA-256 (FIPS 180-4) for short messages. Each call of
// `node:crypto` leaves a native object for the collector: with tiny files these cost more time than the hashing,
// and 50 MB.
import { createHash } from "node:crypto";
import { countHash } from "../base/allocator.ts";
import { viewOf } from "../base/buffers.ts";

const BLOCK_BYTES = 64;
const DIGEST_BYTES = 32;
/** Beyond this the processor's own instructions win. */
export const MAX_SHORT_BYTES = 768;

const PRIMES: number[] = [];
for (let n = 2; PRIMES.length < 64; n++) if (PRIMES.every((prime) => n % prime !== 0)) PRIMES.push(n);
const INITIAL_STATE = Int32Array.from(PRIMES.slice(0, 8), (prime) => Math.sqrt(prime) % 1 * 2 ** 32);
const ROUND_CONSTANTS = Int32Array.from(PRIMES, (prime) => Math.cbrt(prime) % 1 * 2 ** 32);

const padded = new Uint8Array(MAX_SHORT_BYTES + 2 * BLOCK_BYTES);
const view = viewOf(padded);
const words = new Int32Array(64);
const state = new Int32Array(8);

function rotate(word: number, bits: number): number {
  return word >>> bits | word << 32 - bits;
}

/** Mixes the block at `start` of `padded` into `state`. */
function absorb(start: number): void {
  for (let at = 0; at < 16; at++) words[at] = view.getInt32(start + at * 4);
  for (let at = 16; at < 64; at++) {
    const x = words[at - 15], y = words[at - 2];
    words[at] = words[at - 16] + (rotate(x, 7) ^ rotate(x, 18) ^ x >>> 3) +
      words[at - 7] + (rotate(y, 17) ^ rotate(y, 19) ^ y >>> 10);
  }
  let a = state[0], b = state[1], c = state[2], d = state[3];
  let e = state[4], f = state[5], g = state[6], h = state[7];
  for (let at = 0; at < 64; at++) {
    const choice = g ^ e & (f ^ g), majority = a & b | c & (a | b);
    const sum =
      h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice + ROUND_CONSTANTS[at] + words[at] | 0;
    const next = sum + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority | 0;
    h = g, g = f, f = e, e = d + sum | 0;
    d = c, c = b, b = a, a = next;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d;
  state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

/** Gives a function that writes the hash of `firstBlock` and a short message into `digest`. */
function shortHashAfter(firstBlock: Uint8Array): (message: Uint8Array, digest: DataView) => void {
  padded.set(firstBlock);
  state.set(INITIAL_STATE);
  absorb(0);
  const afterFirst = state.slice();
  return (message, digest) => {
    const end = Math.ceil((message.length + 9) / BLOCK_BYTES) * BLOCK_BYTES;
    padded.set(message);
    padded.fill(0, message.length, end);
    padded[message.length] = 0x80;
    view.setUint32(end - 4, (BLOCK_BYTES + message.length) * 8);
    state.set(afterFirst);
    for (let at = 0; at < end; at += BLOCK_BYTES) absorb(at);
    for (let at = 0; at < 8; at++) digest.setInt32(at * 4, state[at]);
  };
}

/**
 * HMAC-SHA-256 in hex under one key of up to 64 bytes. `createHmac` gives the same, but takes 10 µs to set up,
 * which is more than hashing most small files does.
 */
export function hmacWith(key: Uint8Array): (bytes: Uint8Array) => string {
  const padOf = (mask: number): Uint8Array =>
    new Uint8Array(BLOCK_BYTES).map((_, at) => (key[at] ?? 0) ^ mask);
  const innerPad = padOf(0x36);
  const [inner, outer] = [shortHashAfter(innerPad), shortHashAfter(padOf(0x5c))];
  const digest = new Uint8Array(DIGEST_BYTES);
  const view = viewOf(digest);
  return (bytes) => {
    countHash();
    if (bytes.length <= MAX_SHORT_BYTES) inner(bytes, view);
    else digest.setFromHex(createHash("sha256").update(innerPad).update(bytes).digest("hex"));
    outer(digest, view);
    return digest.toHex();
  };
}
