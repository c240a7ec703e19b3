import { OfflineError, SkippedError, UsageError } from "../base/errors.ts";

export const EXIT = { ok: 0, failed: 1, usage: 2, partial: 3, skipped: 4, offline: 5 } as const;

/** The reason of the signal that Ctrl-C, SIGTERM and a hang-up abort. */
export class Interrupted extends Error {
  constructor(readonly exitCode: 129 | 130 | 143) {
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
