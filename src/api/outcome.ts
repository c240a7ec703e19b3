// How a job ends. The history stores each outcome with its exit code, so the table of codes is here.
import { FirnError, messageOf, OfflineError, SkippedError, UsageError } from "../base/errors.ts";
import type { Environment } from "../store/store_options.ts";

/** How a job ended that returned a result. With "failure" it found damage, or a late step failed. */
export type Outcome = "success" | "partial" | "skipped" | "offline" | "failure";

export const EXIT = { ok: 0, failed: 1, usage: 2, partial: 3, skipped: 4, offline: 5 } as const;

export const EXIT_CODES: Record<Outcome, number> = {
  success: EXIT.ok,
  failure: EXIT.failed,
  partial: EXIT.partial,
  skipped: EXIT.skipped,
  offline: EXIT.offline,
};

/** The reason of the signal that Ctrl-C, SIGTERM and a hang-up abort. */
export class Interrupted extends Error {
  constructor(readonly exitCode: 129 | 130 | 143 = 130) {
    super("Interrupted. Run the same command again to carry on.");
  }
}

export function exitCodeOf(error: unknown): number {
  if (error instanceof Interrupted) return error.exitCode;
  if (error instanceof UsageError) return EXIT.usage;
  if (error instanceof SkippedError) return EXIT.skipped;
  return error instanceof OfflineError ? EXIT.offline : EXIT.failed;
}

/** An interrupt comes first, and the others follow in their own order, with 0 last. */
export function worstExitCode(codes: readonly number[]): number {
  const bad = codes.filter((code) => code !== EXIT.ok);
  return bad.find((code) => code > EXIT.offline) ?? (bad.length > 0 ? Math.min(...bad) : EXIT.ok);
}

/** How a job ended that threw an error. */
export interface Failure {
  exitCode: number;
  status: "failed" | "skipped" | "offline" | "interrupted";
  error: { code: string; message: string };
}

/** Returns what an error means to the user. Once a job is cancelled, any error is only a consequence of that. */
export function failureOf(
  { signal, env }: { signal: AbortSignal; env: Environment },
  thrown: unknown,
): Failure {
  const error = !signal.aborted
    ? thrown
    : signal.reason instanceof Interrupted
    ? signal.reason
    : new Interrupted();
  const exitCode = exitCodeOf(error);
  if (error instanceof Interrupted) {
    return { exitCode, status: "interrupted", error: { code: "interrupted", message: error.message } };
  }
  const status = exitCode === EXIT.skipped ? "skipped" : exitCode === EXIT.offline ? "offline" : "failed";
  if (error instanceof FirnError) {
    return { exitCode, status, error: { code: error.code, message: error.message } };
  }
  const detail = env.FIRN_DEBUG
    ? (error as Error).stack
    : `${messageOf(error)}\nFIRN_DEBUG=1 shows where it happened.`;
  return {
    exitCode,
    status,
    error: { code: "unexpected", message: `Something unexpected went wrong: ${detail}` },
  };
}
