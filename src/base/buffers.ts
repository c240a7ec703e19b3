export type Bytes = Uint8Array<ArrayBuffer>;

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

/** Frees a spent buffer now. Left to the collector, large ones pile up to hundreds of megabytes. */
export function release(spent: Bytes): void {
  spent.buffer.transfer(0);
}

/** Unlike `Buffer.concat`, never hands out part of a shared pool, so the result can be released or moved. */
export function concat(parts: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(totalLength(parts));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function randomBytes(length: number): Bytes {
  const bytes = new Uint8Array(length);
  for (let at = 0; at < length; at += 64 * KiB) crypto.getRandomValues(bytes.subarray(at, at + 64 * KiB));
  return bytes;
}

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export function utf8(text: string): Bytes {
  return encoder.encode(text);
}

export function fromUtf8(bytes: Uint8Array): string {
  return decoder.decode(bytes);
}

/** Of blobs, and of whatever stands for one. */
export function totalSize(blobs: readonly { size: number }[]): number {
  return blobs.reduce((sum, { size }) => sum + size, 0);
}

/** Of frames, chunks or buffers. */
export function totalLength(parts: readonly { length: number }[]): number {
  return parts.reduce((sum, { length }) => sum + length, 0);
}
