import { MiB } from "./buffers.ts";

const M_TRIM_THRESHOLD = -1, M_MMAP_THRESHOLD = -3, M_ARENA_MAX = -8;
const THREADS_PER_ARENA = 4;

/**
 * Buffers of megabytes are made on one thread and freed on another. Left alone, glibc hoards them in an arena
 * for each thread, or maps them afresh and faults in every page. Call it before any thread starts.
 */
export function tuneAllocator(threads: number): void {
  if (Deno.build.os !== "linux") return;
  const { mallopt } = Deno.dlopen("libc.so.6", {
    mallopt: { parameters: ["i32", "i32"], result: "i32", optional: true },
  }).symbols;
  mallopt?.(M_ARENA_MAX, Math.ceil(threads / THREADS_PER_ARENA));
  mallopt?.(M_MMAP_THRESHOLD, 32 * MiB);
  mallopt?.(M_TRIM_THRESHOLD, 32 * MiB);
}
