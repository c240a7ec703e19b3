import { EXIT, failureOf } from "../../api/outcome.ts";
import type { Report, Session } from "../command.ts";
import type { Output } from "../terminal/output.ts";
import { canAsk } from "../terminal/prompts.ts";
import { RunRecorder, type RunRequest } from "./run_recorder.ts";

const PHASE_INTERVAL_MS = 100;
const PROBLEM_LINES = 10;

/** A check that finds damage throws nothing, and its summary is the only account of it. */
function problemOf({ exitCode, problem, lines }: Report): string | null {
  return problem ?? (exitCode === EXIT.failed ? lines.slice(0, PROBLEM_LINES).join("\n") : null);
}

/** The same output, with its warnings and the phases of its progress copied to the recorder. */
function observed(output: Output, recorder: RunRecorder): Output {
  const overrides: Partial<Output> = {
    warn(text) {
      output.warn(text);
      recorder.warning(text);
    },
    async withProgress(read, work) {
      const look = (): void => recorder.phase(read()?.phase);
      const timer = setInterval(look, PHASE_INTERVAL_MS);
      try {
        look();
        return await output.withProgress(read, work);
      } finally {
        clearInterval(timer);
        look();
      }
    },
  };
  return new Proxy(output, {
    get(_, key: keyof Output): unknown {
      const member = overrides[key] ?? output[key];
      return typeof member === "function" ? member.bind(output) : member;
    },
  });
}

/**
 * Runs a job under its backup's lock, and records it in the history and the log. The job must use the session
 * that it is given. A dry run takes no lock and leaves no record.
 */
export async function recordedRun<Result extends Report>(
  session: Session,
  request: RunRequest,
  job: (session: Session, recorder: RunRecorder) => Promise<Result>,
): Promise<Result> {
  const recorder = new RunRecorder(session, request);
  try {
    recorder.start();
    const outcome = await job({ ...session, output: observed(session.output, recorder) }, recorder);
    recorder.summarize(outcome.json);
    recorder.finish(outcome.exitCode, problemOf(outcome));
    return outcome;
  } catch (thrown) {
    const { exitCode, error } = failureOf(session, thrown);
    recorder.summarize({ error });
    recorder.finish(exitCode, error.message);
    // A mistyped command line would stand as a failed backup that no later run could put right.
    const isMistake = exitCode === EXIT.usage || error.code === "source-missing";
    if (isMistake && canAsk() && !request.onFinished) recorder.withdraw();
    throw thrown;
  }
}
