import { ChildFailure, type ChildOptions, runChild } from "../base/child_process.ts";
import { FirnError } from "../base/errors.ts";
import { HOUR } from "../base/time.ts";
import type { Settings } from "../settings/table.ts";

/** Long enough for a large dump, and short enough that the next night's backups still run. */
const DEFAULT_TIMEOUT_MS = 4 * HOUR;

/** In milliseconds. A `hook-timeout` of 0 means no limit. */
export function hookTimeout(settings: Settings): number {
  return (settings["hook-timeout"] ?? DEFAULT_TIMEOUT_MS) || Infinity;
}

/** Runs a `before` or `after` command. Its arguments may hold secrets, so a failure names only the program. */
export async function runHook(
  kind: "before" | "after",
  command: readonly string[],
  options: ChildOptions,
): Promise<void> {
  try {
    await runChild(command, options);
  } catch (error) {
    if (!(error instanceof ChildFailure)) throw error;
    const consequence = kind === "before" ? ", so nothing was archived" : "";
    const problem = `The ${kind} command, ${command[0]}, ${error.message}${consequence}.`;
    if (error.kind !== "timeout") throw new FirnError(`${kind}-failed`, problem);
    throw new FirnError(
      `${kind}-timeout`,
      `${problem} It was stopped. If it needs longer, raise hook-timeout.`,
    );
  }
}
