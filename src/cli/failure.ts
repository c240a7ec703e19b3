import { FirnError, messageOf } from "../base/errors.ts";
import { EXIT, exitCodeOf, Interrupted } from "./exit_codes.ts";
import type { Session } from "./session.ts";

export interface Failure {
  exitCode: number;
  status: "failed" | "skipped" | "offline" | "interrupted";
  error: { code: string; message: string };
}

/** What an error means to the user. After an interrupt, any error is only its consequence. */
export function failureOf({ signal, env }: Session, thrown: unknown): Failure {
  const error = signal.aborted ? signal.reason : thrown;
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
