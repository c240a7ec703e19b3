import { EXIT } from "../../api/outcome.ts";
import { DatedLog, removeExpiredLogs } from "../../api/runs/dated_log.ts";
import {
  deleteRun,
  type Run,
  type RunCommand,
  type RunResult,
  saveRun,
  withStateDatabase,
} from "../../api/runs/history.ts";
import { lockForArchive, lockForRestore, Locks, lockTarget } from "../../api/runs/locks.ts";
import { SkippedError } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";
import { systemReason } from "../../files/file_system.ts";
import { canonicalLocation, stateDirectory } from "../../settings/directories.ts";
import type { Session } from "../command.ts";

export interface RunRequest {
  command: RunCommand;
  flags: { repo?: string; dryRun?: boolean; logFiles?: boolean };
  name?: string;
  /** The absolute path of an archive's source, or of a restore's target. */
  folder?: string;
  /** Called once the run is recorded, however it ended. */
  onFinished?(recorder: RunRecorder): void;
}

/** Beyond these, warnings are only counted: a folder of a million bad files must not fill the disk. */
const WARNINGS_IN_HISTORY = 20;
const WARNINGS_IN_LOG = 1000;

const RESULTS: Record<number, RunResult> = {
  [EXIT.ok]: "success",
  [EXIT.failed]: "failure",
  [EXIT.usage]: "failure",
  [EXIT.partial]: "partial",
  [EXIT.skipped]: "skipped",
  [EXIT.offline]: "offline",
};

export function resultOf(exitCode: number): RunResult {
  return RESULTS[exitCode] ?? "interrupted";
}

/** Empty where there is no usable location. The job itself complains of that, and so it is recorded. */
function repositoryOf({ flags }: RunRequest, { env }: Session): string {
  try {
    return canonicalLocation(flags.repo ?? env.FIRN_REPO ?? "", env);
  } catch {
    return "";
  }
}

/** One run's locks, history row and log. Trouble with any of them is a warning, and never fails the run. */
export class RunRecorder {
  readonly run: Run;
  readonly #directory: string;
  readonly #locks: Locks;
  readonly #log: DatedLog;
  readonly #fileLog: DatedLog;
  #phase = "";
  #hasWarned = false;

  constructor(private readonly session: Session, private readonly request: RunRequest) {
    this.run = {
      id: crypto.randomUUID(),
      command: request.command,
      name: request.name ?? null,
      repository: repositoryOf(request, session),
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
    this.#directory = stateDirectory(session.env);
    this.#locks = new Locks(this.#directory);
    this.#log = new DatedLog(this.#directory, ".log");
    this.#fileLog = new DatedLog(this.#directory, ".files.log");
  }

  /** Throws a `SkippedError` if the backup is busy. */
  start(): void {
    const { id, command, name, repository } = this.run;
    const { folder } = this.request;
    this.#attempt(() => this.#locks.share(["run", id]));
    this.#save();
    this.#write(`started on ${repository}`);
    this.#attempt(() => {
      if (command === "archive") lockForArchive(this.#locks, repository, name ?? "", folder);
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

  readonly onArchiveEvent = (text: string): void => this.#attempt(() => this.#fileLog.add(this.#line(text)));

  /** Keeps the plain fields of a command's JSON, and its error's code. */
  summarize(json: object): void {
    const errorCode = (json as { error?: { code: string } }).error?.code;
    const plain = Object.entries({ ...json, errorCode }).filter(([, value]) =>
      value !== undefined && typeof value !== "object"
    );
    const summary = Object.assign(this.run.summary, Object.fromEntries(plain));
    this.run.committed ||= this.run.command === "archive" &&
      (summary.status === "created" || summary.status === "unchanged");
  }

  finish(exitCode: number, error: string | null): void {
    const { run } = this;
    Object.assign(run, { finished: Date.now(), result: resultOf(exitCode), exitCode, error });
    this.#write(`finished: ${run.result}, exit ${exitCode}: ${error ?? JSON.stringify(run.summary)}`);
    this.#save();
    this.#attempt(() => this.#fileLog.flush());
    this.#attempt(() => removeExpiredLogs(this.#directory));
    this.#attempt(() => this.#locks.remove(["run", run.id]));
    this.#locks[Symbol.dispose]();
    this.request.onFinished?.(this);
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
    const warn = (text: string): void => this.session.output.warn(text);
    this.#attempt(() => withStateDatabase(this.#directory, warn, (database) => change(database, this.run)));
  }

  #attempt(work: () => void): void {
    if (this.request.flags.dryRun) return;
    try {
      work();
    } catch (error) {
      if (error instanceof SkippedError) throw error;
      if (this.#hasWarned) return;
      this.#hasWarned = true;
      this.session.output.warn(
        `Cannot keep history, logs or locks in ${this.#directory}: ${systemReason(error)}. ` +
          "This run goes on without. FIRN_STATE_DIR chooses another folder.",
      );
    }
  }
}
