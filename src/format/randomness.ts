/** Of 256 random bytes, about 162 differ. Text has under 100. */
const SAMPLE = { bytes: 256, distinct: 140 };
const seen = new Uint8Array(256);

/** Whether the bytes look encrypted or compressed in the middle of each of so many equal `parts`. */
export function looksRandom(bytes: Uint8Array, parts: number): boolean {
  const partLength = Math.floor(bytes.length / parts);
  if (partLength < SAMPLE.bytes) return false;
  for (let part = 0; part < parts; part++) {
    const start = part * partLength + ((partLength - SAMPLE.bytes) >> 1);
    let distinct = 0;
    seen.fill(0);
    for (let at = start; at < start + SAMPLE.bytes; at++) {
      distinct += 1 - seen[bytes[at]];
      seen[bytes[at]] = 1;
    }
    if (distinct < SAMPLE.distinct) return false;
  }
  return true;
}
