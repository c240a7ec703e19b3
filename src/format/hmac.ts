import { createHash } from "node:crypto";
import { viewOf } from "../base/buffers.ts";
import { BLOCK_BYTES, DIGEST_BYTES, MAX_SHORT_BYTES, shortHashAfter } from "./sha256.ts";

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
    if (bytes.length <= MAX_SHORT_BYTES) inner(bytes, view);
    else digest.setFromHex(createHash("sha256").update(innerPad).update(bytes).digest("hex"));
    outer(digest, view);
    return digest.toHex();
  };
}
