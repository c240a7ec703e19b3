import type { Store } from "../store/store.ts";
import { MiB } from "../base/buffers.ts";

const BYTES_AT_ONCE = 8 * MiB;

/** How many of these blobs to read whole at one time. */
export function readsAtOnce({ connections }: Store, blobs: readonly { size: number }[]): number {
  const largest = blobs.reduce((most, { size }) => Math.max(most, size), 1);
  return Math.min(connections, Math.max(2, Math.floor(BYTES_AT_ONCE / largest)));
}
