import { spawn } from "node:child_process";
import { FirnError } from "../../errors.ts";
import type { Environment } from "../../store/store_options.ts";

interface HookOptions {
  directory: string;
  env: Environment;
  /** Ends the command with SIGTERM. */
  signal?: AbortSignal;
}

const STDERR = 2;

/** Runs a `before` or `after` command. Its arguments may hold secrets, so a failure names only the program. */
export async function runHook(
  kind: "before" | "after",
  [program, ...args]: readonly string[],
  { directory, env, signal }: HookOptions,
): Promise<void> {
  signal?.throwIfAborted();
  const problem = await new Promise<string | undefined>((resolve) => {
    // Its output joins ours on stderr, with no pipe between that a daemon it starts could hold open.
    const child = spawn(program, args, { cwd: directory, env, signal, stdio: ["ignore", STDERR, STDERR] });
    child.on("error", ({ code }: Error & { code?: string }) => {
      resolve(`could not be started (${code === "ENOENT" ? "no such program" : code})`);
    });
    child.on("exit", (code, ending) => {
      resolve(code === 0 ? undefined : ending ? `was ended by ${ending}` : `exited with ${code}`);
    });
  });
  if (problem === undefined) return;
  const consequence = kind === "before" ? ", so nothing was archived" : "";
  throw new FirnError(`${kind}-failed`, `The ${kind} command, ${program}, ${problem}${consequence}.`);
}
