// A run is a job that takes locks and is recorded: an archive, restore, copy, check or prune. `recorded` is the
// one way to make one. It listens to the job's context, and writes a row of the history (history.ts) and lines
// of the log (dated_log.ts). locks.ts says which run gives way to which.
import type { Notice } from "../../base/context.ts";
import { SkippedError } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";
import { systemReason } from "../../files/file_system.ts";
import { pendingBehind } from "../../retrieval/options.ts";
import { stateDirectory } from "../../settings/directories.ts";
import type { Watcher } from "../job.ts";
import type { Connection } from "../open.ts";
import { EXIT, EXIT_CODES, failureOf, type Outcome } from "../outcome.ts";
import { DatedLog, removeExpiredLogs } from "./dated_log.ts";
import {
  deleteRun,
  type Run,
  type RunCommand,
  type RunResult,
  saveRun,
  withStateDatabase,
} from "./history.ts";
import { lockForArchive, lockForCopy, lockForRestore, Locks, lockTarget } from "./locks.ts";

/** What the history keeps of a job's result. */
export interface RunAccount {
  outcome: Outcome;
  /** Its strings, numbers and booleans are kept, under the names that the command's JSON has. */
  summary: object;
  /** What went wrong, for the outcome "failure". */
  problem?: string;
  /** It stopped at a price, and did nothing that its next run would not tell. */
  onlyPriced?: boolean;
}

export interface RunPlan<Result> {
  command: RunCommand;
  name?: string;
  /** The absolute path of an archive's source, or of a restore's target. */
  folder?: string;
  /** A dry run takes no lock and leaves no record. */
  dryRun?: boolean;
  /** Nobody has just typed this run, so it stays in the history even if its settings are wrong. */
  isConfigured?: boolean;
  account(result: Result): RunAccount;
  /** Called once the run is recorded, however it ended. */
  onFinished?(record: RunRecord): void;
}

/** Beyond these, warnings are only counted: a folder of a million bad files must not fill the disk. */
const WARNINGS_IN_HISTORY = 20;
const WARNINGS_IN_LOG = 1000;
const PHASE_INTERVAL_MS = 100;

export function runResultOf(exitCode: number): RunResult {
  if (exitCode === EXIT.usage) return "failure";
  return (Object.keys(EXIT_CODES) as Outcome[]).find((outcome) => EXIT_CODES[outcome] === exitCode) ??
    "interrupted";
}

/** One run's locks, history row and log. Trouble with any of them is a warning, and never fails the run. */
export class RunRecord {
  readonly run: Run;
  /** What a step of this run has found wrong. */
  problem?: string;
  readonly #directory: string;
  readonly #locks: Locks;
  readonly #log: DatedLog;
  readonly #fileLog: DatedLog;
  #phase = "";
  #hasWarned = false;

  constructor(
    connection: Connection,
    private readonly plan: Omit<RunPlan<never>, "account">,
    private readonly warn: (message: string) => void,
  ) {
    this.run = {
      id: crypto.randomUUID(),
      command: plan.command,
      name: plan.name ?? null,
      repository: connection.canonicalLocation,
      started: Date.now(),
      finished: null,
      result: "running",
      exitCode: null,
      error: null,
      committed: false,
      summary: {},
      warnings: [],
      warningCount: 0,
    };
    this.#directory = stateDirectory(connection.caller.env);
    this.#locks = new Locks(this.#directory);
    this.#log = new DatedLog(this.#directory, ".log");
    this.#fileLog = new DatedLog(this.#directory, ".files.log");
  }

  /** Throws a `SkippedError` if the backup is busy. */
  start(): void {
    const { id, command, name, repository } = this.run;
    const { folder } = this.plan;
    this.#attempt(() => this.#locks.share(["run", id]));
    this.#save();
    this.#write(`started on ${repository}`);
    this.#attempt(() => {
      if (command === "archive") lockForArchive(this.#locks, repository, name ?? "", folder);
      if (command === "copy") lockForCopy(this.#locks, repository, name ?? "");
      if (command === "restore" && folder !== undefined) lockTarget(this.#locks, folder);
    });
  }

  /** A restore learns its backup's name only from the snapshot. */
  restoring(name: string): void {
    this.run.name = name;
    this.#attempt(() => lockForRestore(this.#locks, this.run.repository, name));
    this.#save();
  }

  phase(phase: string | undefined): void {
    if (phase && phase !== this.#phase) this.#write(`phase: ${this.#phase = phase}`);
  }

  warning(text: string): void {
    const count = ++this.run.warningCount;
    if (count <= WARNINGS_IN_HISTORY) this.run.warnings.push(text);
    if (count <= WARNINGS_IN_LOG) this.#write(`warning: ${text}`);
    // A webhook may fail after its run has ended.
    if (this.run.finished !== null) this.#save();
  }

  /** Adds a line to the log of files, which `--log-files` asks for. */
  logFile(text: string): void {
    this.#attempt(() => this.#fileLog.add(this.#line(text)));
  }

  /** Keeps the plain fields of a command's JSON, and its error's code. */
  summarize(json: object): void {
    const errorCode = (json as { error?: { code: string } }).error?.code;
    const plain = Object.entries({ ...json, errorCode }).filter(([, value]) =>
      value !== undefined && typeof value !== "object"
    );
    const summary = Object.assign(this.run.summary, Object.fromEntries(plain));
    this.run.committed ||= ["archive", "copy"].includes(this.run.command) &&
      ["created", "copied", "unchanged"].includes(String(summary.status));
  }

  finish(exitCode: number, error: string | null): void {
    const { run } = this;
    Object.assign(run, { finished: Date.now(), result: runResultOf(exitCode), exitCode, error });
    this.#write(`finished: ${run.result}, exit ${exitCode}: ${error ?? JSON.stringify(run.summary)}`);
    this.#save();
    this.#attempt(() => this.#fileLog.flush());
    this.#attempt(() => removeExpiredLogs(this.#directory));
    this.#attempt(() => this.#locks.remove(["run", run.id]));
    this.#locks[Symbol.dispose]();
    this.plan.onFinished?.(this);
  }

  /** Takes the run out of the history. The log keeps it. */
  withdraw(): void {
    this.#save(deleteRun);
  }

  #line(text: string): string {
    const { id, command, name } = this.run;
    return printable(`[${id.slice(0, 8)} ${command}${name === null ? "" : ` ${name}`}] ${text}`);
  }

  #write(text: string): void {
    this.#attempt(() => {
      this.#log.add(this.#line(text));
      this.#log.flush();
    });
  }

  #save(change = saveRun): void {
    this.#attempt(() =>
      withStateDatabase(this.#directory, this.warn, (database) => change(database, this.run))
    );
  }

  #attempt(work: () => void): void {
    if (this.plan.dryRun) return;
    try {
      work();
    } catch (error) {
      if (error instanceof SkippedError) throw error;
      if (this.#hasWarned) return;
      this.#hasWarned = true;
      this.warn(
        `Cannot keep history, logs or locks in ${this.#directory}: ${systemReason(error)}. ` +
          "This run continues without them. To use another folder, set FIRN_STATE_DIR.",
      );
    }
  }
}

/**
 * Runs a job under its locks, and records it in the history and the log. The job must use the context that it is
 * given. A job that is a step of another run, as the archive of `firn run` is, adds to that run's record.
 */
export async function recorded<Given extends Watcher, Result>(
  context: Given & { record?: RunRecord },
  connection: Connection,
  plan: RunPlan<Result>,
  job: (context: Given, record: RunRecord) => Promise<Result>,
): Promise<Result> {
  if (context.record) {
    const result = await job(context, context.record);
    const { summary, problem } = plan.account(result);
    context.record.summarize(summary);
    context.record.problem ??= problem;
    return result;
  }
  const { signal, progress } = context;
  const record = new RunRecord(connection, plan, (message) => context.emit({ kind: "warning", message }));
  const emit = (event: Notice): void => {
    context.emit(event);
    if (event.kind !== "warning") return;
    record.phase(progress.phase);
    record.warning(event.message);
  };
  const timer = setInterval(() => record.phase(progress.phase), PHASE_INTERVAL_MS);
  try {
    record.start();
    const result = await job({ ...context, emit, record }, record);
    const { outcome, summary, onlyPriced, problem = record.problem ?? null } = plan.account(result);
    record.phase(progress.phase);
    record.summarize(summary);
    record.finish(
      signal.aborted && outcome === "failure"
        ? failureOf({ signal, env: {} }, null).exitCode
        : EXIT_CODES[outcome],
      problem,
    );
    if (onlyPriced && connection.caller.asksAfterwards) record.withdraw();
    return result;
  } catch (thrown) {
    const { exitCode, error } = failureOf({ signal, env: connection.caller.env }, thrown);
    record.phase(progress.phase);
    record.summarize({ error });
    record.finish(exitCode, error.message);
    // A mistyped command line would stand as a failed backup that no later run could put right.
    const isMistake = exitCode === EXIT.usage || error.code === "source-missing";
    if (isMistake && connection.caller.ask && !plan.isConfigured) record.withdraw();
    const isQuestion = pendingBehind(thrown)?.refusal || error.code === "owners-differ";
    if (isQuestion && connection.caller.asksAfterwards) record.withdraw();
    throw thrown;
  } finally {
    clearInterval(timer);
  }
}
