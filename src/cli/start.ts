import { tuneAllocator } from "../base/allocator.ts";

/** From source, workers start from the same `entry` as the program. The bundle gives them `worker.ts` alone. */
export async function start(entry: string): Promise<void> {
  if ("WorkerGlobalScope" in globalThis) return void await import("./worker.ts");
  tuneAllocator(navigator.hardwareConcurrency);
  const { exactArguments, useExactWorkingDirectory } = await import("./byte_names.ts");
  useExactWorkingDirectory();
  Deno.exit(await (await import("./program.ts")).runProgram(exactArguments(), entry));
}
