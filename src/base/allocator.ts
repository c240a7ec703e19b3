import { MiB } from "./buffers.ts";

const M_TRIM_THRESHOLD = -1, M_MMAP_THRESHOLD = -3, M_ARENA_MAX = -8;
const THREADS_PER_ARENA = 4;
const WATCH_MS = 40;
/** A job that needs more than its budget pays for a trim only when it has grown by this much. */
const REGROWTH_BYTES = 16 * MiB;

const GLIBC = {
  mallopt: { parameters: ["i32", "i32"], result: "i32", optional: true },
  malloc_trim: { parameters: ["usize"], result: "i32", optional: true },
} as const;

const glibc = Deno.build.os === "linux" ? Deno.dlopen("libc.so.6", GLIBC).symbols : undefined;

/**
 * What firn's launcher sets `MALLOC_ARENA_MAX` to. Deno's first threads make their arenas before `tuneAllocator`
 * can run, and those hoard 30 MiB between them. The zero tells this value from a user's own.
 */
export const ONE_ARENA = "01";

/**
 * Buffers of megabytes are made on one thread and freed on another. Left alone, glibc hoards them in an arena
 * for each thread, or maps them afresh and faults in every page. Call it before any thread starts.
 */
export function tuneAllocator(threads: number): void {
  // The commands that firn runs must not inherit it.
  if (Deno.env.get("MALLOC_ARENA_MAX") === ONE_ARENA) Deno.env.delete("MALLOC_ARENA_MAX");
  glibc?.mallopt?.(M_ARENA_MAX, Math.ceil(threads / THREADS_PER_ARENA));
  glibc?.mallopt?.(M_MMAP_THRESHOLD, 32 * MiB);
  glibc?.mallopt?.(M_TRIM_THRESHOLD, 32 * MiB);
}

/** Holes between buffers can add up to 80 MiB. This hands them back whenever the process is over budget. */
export function trimAbove(budgetBytes: number): Disposable {
  let limit = budgetBytes;
  const timer = setInterval(() => {
    if (Deno.memoryUsage().rss <= limit) return;
    glibc?.malloc_trim?.(0n);
    limit = Math.max(budgetBytes, Deno.memoryUsage().rss + REGROWTH_BYTES);
  }, WATCH_MS);
  Deno.unrefTimer(timer);
  return { [Symbol.dispose]: () => clearInterval(timer) };
}

/** It comes with firn's V8 flags. */
const { gc } = globalThis as { gc?(options?: { type: "minor" }): void };

const SPENT_BYTES_PER_COLLECTION = 4 * MiB;
let [hashes, hashesPerCollection, spentBytes] = [0, 20_000, 0];

/**
 * A worker takes a hash for each file, which leaves garbage that only a full collection frees: a native object, and
 * what has aged on the heap. Its small heap hardly ever asks for one, and would first grow by 20 MiB.
 */
export function countHash(): void {
  if (++hashes % hashesPerCollection === 0 && "WorkerGlobalScope" in globalThis) gc?.();
}

/** For the workers of a job that has memory to spare. Each collection throws away some of their compiled code. */
export function collectRarely(): void {
  hashesPerCollection = 60_000;
}

/** Counts a new buffer that is spent, but not ours to `release`. V8 would let 60 MiB of these pile up. */
export function countSpentBytes(length: number): void {
  if ((spentBytes += length) < SPENT_BYTES_PER_COLLECTION) return;
  spentBytes = 0;
  gc?.({ type: "minor" });
}
