/** Of blobs, and of whatever stands for one. */
export function totalSize(blobs: readonly { size: number }[]): number {
  return blobs.reduce((sum, { size }) => sum + size, 0);
}

/** Of frames, chunks or buffers. */
export function totalLength(parts: readonly { length: number }[]): number {
  return parts.reduce((sum, { length }) => sum + length, 0);
}
