import type { Session } from "./session.ts";

/** How a job ended, yet to be printed: `run` and `forget --prune` join several into one. */
export interface Report {
  exitCode: number;
  json: object;
  lines: readonly string[];
  /** What went wrong, where the job has told of a failure instead of throwing it. */
  problem?: string;
}

/** Gives the exit code. */
export function printReport({ output }: Session, { exitCode, json, lines }: Report): number {
  output.summary(json, lines);
  return exitCode;
}
