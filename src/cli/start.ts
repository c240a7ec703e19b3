import { tuneAllocator } from "../base/allocator.ts";

/** Workers start from the same `entry` as the program, so that it stays one file when it is bundled. */
export async function start(entry: string): Promise<void> {
  if ("WorkerGlobalScope" in globalThis) {
    // Loading a `node:` module here asks for the working directory, which may not be UTF-8. Workers get full paths.
    if (Deno.build.os === "linux") Deno.cwd = (): string => "/";
    return void await import("./worker.ts");
  }
  tuneAllocator(navigator.hardwareConcurrency);
  const { exactArguments, useExactWorkingDirectory } = await import("./byte_names.ts");
  useExactWorkingDirectory();
  Deno.exit(await (await import("./program.ts")).runProgram(exactArguments(), entry));
}
