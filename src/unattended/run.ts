// What firn does by itself, from the config file. This file runs one job of a backup with all that the file puts
// around it: the before and after commands, copies, retention and the webhooks (notify/). schedule/ decides when, and
// update/ replaces the program.
import { archiveBackup, type ArchivedBackup } from "../api/archive.ts";
import type { ArchiveRequest } from "../api/archive_request.ts";
import type { CheckRequest, CheckResult } from "../api/check.ts";
import type { ForgetResult } from "../api/forget.ts";
import { ARCHIVE_MEMORY, type JobContext, UPKEEP_MEMORY, type Watcher, withContext } from "../api/job.ts";
import { type Caller, Connection } from "../api/open.ts";
import { EXIT_CODES, type Failure, failureOf, Interrupted, type Outcome } from "../api/outcome.ts";
import type { PruneResult } from "../api/prune.ts";
import type { Run } from "../api/runs/history.ts";
import { recorded, type RunAccount, type RunRecord, runResultOf } from "../api/runs/runs.ts";
import type { PathEvent } from "../archive/report.ts";
import { ChildFailure, runChild } from "../base/child_process.ts";
import { startPhase } from "../base/context.ts";
import { FirnError } from "../base/errors.ts";
import { HOUR } from "../base/time.ts";
import { machineOf } from "../format/snapshot.ts";
import { hasRules } from "../maintain/forget/policy.ts";
import type { SettingsOf } from "../settings/commands.ts";
import type { Backup, Config } from "../settings/config/config.ts";
import { environmentOf } from "../settings/config/env_file.ts";
import type { Action } from "../settings/config/schedule.ts";
import { createFromEnvironment } from "../settings/environment.ts";
import { settingsToRecord } from "../settings/config/recorded.ts";
import { type MergedValues, mergeSettings } from "../settings/merge.ts";
import { pathsOf } from "../settings/source_paths.ts";
import type { CopyStep } from "./copy_to.ts";
import { messageFor } from "./notify/message.ts";
import { Notifier } from "./notify/notifier.ts";

/** The program that the runs belong to. */
export interface Runner extends Caller {
  /** The module that threads start from. */
  entry?: string;
  /** Times an archive, in milliseconds. A terminal's clock stands still while the user answers a question. */
  clock?(): number;
  /** How much of its work a job should report. */
  detail?: Pick<ArchiveRequest, "listPaths" | "totalsAfter"> & Pick<CheckRequest, "listLimit">;
}

export interface BackupRequest {
  config: Config;
  backup: Backup;
  action: Action;
  /** Settings that win over the backup's own. */
  given?: SettingsOf<"run">;
  /** The last try could not reach the store, and the webhooks have been told so. */
  isRetry?: boolean;
}

/** The results of the steps that came to an end. */
interface Steps {
  archive?: { request: ArchiveRequest; result: ArchivedBackup; milliseconds: number };
  copies?: CopyStep[];
  retention?: ForgetResult;
  check?: CheckResult;
  prune?: PruneResult;
}

export interface BackupRun extends Steps {
  /** As the history has it. A dry run has one too, which is not stored. */
  run: Run;
  exitCode: number;
  dryRun: boolean;
  /** The last step that failed. The steps before it stand all the same. */
  failure?: Failure;
}

export type BackupEvent =
  | PathEvent
  /** `cancel` stops this run only. */
  | { kind: "run-started"; action: Action; name: string; backup: Backup; cancel(): void }
  | { kind: "step-failed"; failure: Failure }
  | { kind: "run-finished"; result: BackupRun };

/** Long enough for a large dump, and short enough that the next night's backups still run. */
const DEFAULT_HOOK_TIMEOUT_MS = 4 * HOUR;

const WORST_FIRST: Outcome[] = ["failure", "partial", "skipped", "offline"];

/** The codes of errors that pass. The last two are how a disk that is not mounted looks. */
export const STORE_IS_AWAY = ["unreachable", "no-repository", "repository-changed"];

/** Whether the run failed because it could not reach its store. */
export function missedStore({ summary }: Run): boolean {
  return STORE_IS_AWAY.includes(String(summary.errorCode));
}

/** The steps of one run, inside its record. */
class StepRunner {
  readonly steps: Steps = {};
  /** Of the steps that failed without ending the run. */
  readonly failures: Failure[] = [];

  constructor(
    private readonly watcher: Watcher<BackupEvent>,
    private readonly runner: Runner,
    private readonly connection: Connection,
    private readonly request: BackupRequest,
    private readonly values: MergedValues,
    private readonly record: RunRecord,
  ) {}

  get account(): RunAccount {
    const { archive, copies = [], retention, check, prune } = this.steps;
    const error = this.failures.at(-1)?.error;
    if (error) {
      const problem = this.failures.map(({ error }) => error.message).join("\n");
      return { outcome: "failure", summary: { status: "failed", error }, problem };
    }
    const outcomes = [
      archive?.result,
      ...copies.flatMap((step) => [step.copy, step.retention]),
      retention,
      check,
      prune,
    ].map((result) => result?.outcome);
    return { outcome: WORST_FIRST.find((outcome) => outcomes.includes(outcome)) ?? "success", summary: {} };
  }

  async perform(): Promise<void> {
    const { request: { action, backup: { settings } }, values, connection, steps } = this;
    if (action === "archive") return await this.#archiveBetweenHooks();
    if (action === "prune") {
      const { prune } = await import("../api/prune.ts");
      steps.prune = await this.#job((context) => prune(context, connection, values), UPKEEP_MEMORY);
    } else if (!values.dryRun) {
      // A dry run leaves out the check, which writes to the repository.
      const { check } = await import("../api/check.ts");
      const { "read-data": readData, "max-cost": maxCost } = settings;
      const request = { ...values, ...this.runner.detail, readData, maxCost };
      steps.check = await this.#job((context) => check(context, connection, request), UPKEEP_MEMORY);
    }
  }

  /** `after` runs however the archive and retention went, because it undoes what `before` did. */
  async #archiveBetweenHooks(): Promise<void> {
    await this.#hook("before");
    try {
      await this.#archive();
    } catch (thrown) {
      const failure = this.#failureOf(thrown);
      await this.#hook("after", failure.exitCode).catch((alsoThrown) => {
        this.#fail(failure);
        this.#fail(this.#failureOf(alsoThrown));
      });
      if (this.failures.length === 0) throw thrown;
      return;
    }
    // A step that fails once the snapshot is safe fails the run, but must not hide that snapshot.
    const failLate = (thrown: unknown): void => this.#fail(this.#failureOf(thrown));
    // Before retention, so that the destinations get the snapshots that this repository is about to forget.
    await this.#copy().catch(failLate);
    if (!this.#interrupt) await this.#retain().catch(failLate);
    await this.#hook("after", this.#interrupt?.exitCode ?? EXIT_CODES[this.account.outcome]).catch(failLate);
  }

  async #archive(): Promise<void> {
    const { request: { config, backup: { name, settings } }, values, connection } = this;
    const { clock = () => performance.now(), detail } = this.runner;
    this.record.phase("Archiving");
    const request: ArchiveRequest = {
      ...{ ...values, ...detail, name, as: settings.as },
      filesFrom: settings["files-from"],
      root: settings.root,
      operands: settings.command ?? pathsOf(settings)!.paths,
      recordedSettings: settingsToRecord(config, this.request.backup),
      create: values.create ?? createFromEnvironment(connection.caller.env) ?? false,
      commandDirectory: config.directory,
      commandTimeout: this.#hookTimeout,
    };
    const started = clock();
    const result = await this.#job((context) => archiveBackup(context, connection, request), ARCHIVE_MEMORY);
    this.steps.archive = { request, result, milliseconds: clock() - started };
  }

  async #copy(): Promise<void> {
    const { request: { config: { directory }, backup }, values, connection, steps } = this;
    const { snapshot, machine } = steps.archive!.result;
    const subject = { backup, values, directory, machine: snapshot ? machineOf(snapshot) : machine };
    for (const destination of backup.settings["copy-to"] ?? []) {
      const { copyTo } = await import("./copy_to.ts");
      const step = await this.#job(
        (context) => copyTo(context, connection, destination, subject),
        UPKEEP_MEMORY,
      );
      (steps.copies ??= []).push(step);
      if (step.failure) this.#fail(step.failure);
      if (this.watcher.signal.aborted) return;
    }
  }

  async #retain(): Promise<void> {
    const { request: { config, backup, backup: { name } }, connection } = this;
    const { status, snapshot, machine, counts, massChange, wholeVersions } = this.steps.archive!.result;
    // To forget, a tag would be a filter, and `force` would let go of the last copy of a file.
    const { tag: _tag, force: _force, ...given } = this.request.given ?? {};
    // Another machine's history is left to that machine's own rules.
    const host = snapshot ? machineOf(snapshot) : machine;
    const { values } = mergeSettings("forget", { ...given, name, host }, {
      env: connection.caller.env,
      config,
      section: backup,
    });
    if (!hasRules(values) || status !== "created") return;
    this.record.phase("Applying retention");
    const next = { name, host, tags: this.values.tag, counts, massChange, wholeVersions };
    try {
      const { forget } = await import("../api/forget.ts");
      const { failure } = this.steps.retention = await this.#job(
        (context) => forget(context, connection, { ...values, next }),
        UPKEEP_MEMORY,
      );
      if (failure) this.#fail(failure);
    } catch (thrown) {
      // A dry run has not created the repository, and a first snapshot leaves nothing to forget.
      if (!(values.dryRun && thrown instanceof FirnError && thrown.code === "no-repository")) throw thrown;
    }
  }

  /** A command's arguments may hold secrets, so a failure names only the program. */
  async #hook(kind: "before" | "after", exitCode?: number): Promise<void> {
    const { request: { config, backup }, values, record, connection: { caller } } = this;
    const command = backup.settings[kind];
    if (!command || values.dryRun) return;
    record.phase(`Running the ${kind} command`);
    try {
      await runChild(command, {
        cwd: config.directory,
        env: {
          ...caller.env,
          FIRN_BACKUP: backup.name,
          FIRN_RESULT: exitCode === undefined ? undefined : runResultOf(exitCode),
          FIRN_SNAPSHOT: record.run.summary.snapshot?.toString(),
        },
        signal: kind === "before" ? this.watcher.signal : undefined,
        passEnv: values.passEnv,
        timeout: this.#hookTimeout,
        // sudo and ssh ask for a password on the terminal.
        keepsTerminal: caller.ask !== undefined,
      });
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

  /** The step that was cut off, if the run was cancelled. */
  get #interrupt(): Failure | undefined {
    return this.watcher.signal.aborted ? this.failures.at(-1) : undefined;
  }

  /** In milliseconds. A `hook-timeout` of 0 means no limit. */
  get #hookTimeout(): number {
    return (this.request.backup.settings["hook-timeout"] ?? DEFAULT_HOOK_TIMEOUT_MS) || Infinity;
  }

  /** Each job has threads of its own, so that none is kept while a command runs. */
  async #job<Result>(
    job: (context: JobContext<BackupEvent>) => Promise<Result>,
    baseMemory?: number,
  ): Promise<Result> {
    try {
      return await withContext(this.watcher, {
        entry: this.runner.entry,
        workers: this.values.workers,
        baseMemory,
      }, job);
    } finally {
      this.record.phase(this.watcher.progress.phase);
      startPhase(this.watcher, "");
    }
  }

  #failureOf(thrown: unknown): Failure {
    return failureOf({ signal: this.watcher.signal, env: this.connection.caller.env }, thrown);
  }

  #fail(failure: Failure): void {
    this.failures.push({ ...failure, status: "failed" });
    this.watcher.emit({ kind: "step-failed", failure: this.failures.at(-1)! });
  }
}

/** Runs one job of a backup. It reports its own failure, and does not throw. Its last message may still be with `notifier`. */
export async function runBackup(
  outer: Watcher<BackupEvent>,
  runner: Runner,
  request: BackupRequest,
  notifier: Notifier,
): Promise<BackupRun> {
  const { config, backup, backup: { name, settings }, action, given = {}, isRetry } = request;
  let [ownEnv, badEnvFile] = [runner.env, undefined as unknown];
  try {
    ownEnv = environmentOf(settings, runner.env);
  } catch (error) {
    // Thrown inside the run, so that the history and the webhooks tell of it.
    badEnvFile = error;
  }
  const dryRun = given.dryRun ?? settings["dry-run"] ?? false;
  const { values, env } = mergeSettings(action, { ...given, dryRun }, {
    env: ownEnv,
    config,
    section: backup,
  });
  const connection = new Connection(values, { ...runner, env });

  const own = new AbortController();
  const passOn = (): void => own.abort(outer.signal.reason);
  if (outer.signal.aborted) passOn();
  outer.signal.addEventListener("abort", passOn);
  outer.emit({ kind: "run-started", action, name, backup, cancel: () => own.abort(new Interrupted()) });

  let run!: Run, failure: Failure | undefined, steps: Steps = {};
  const notify = (record: RunRecord): void => {
    run = record.run;
    if (dryRun || (isRetry && (run.result === "running" || missedStore(run)))) return;
    const warn = (message: string): void => {
      outer.emit({ kind: "warning", message });
      record.warning(message);
    };
    for (const webhook of settings.notify ?? []) {
      notifier.send([webhook], messageFor(run, webhook.on), warn, {
        env,
        caFile: values.caFile,
      });
    }
  };
  const plan = {
    command: action,
    name,
    folder: settings.root ?? settings.path,
    dryRun,
    isConfigured: true,
    onFinished: notify,
  };
  try {
    const done = await recorded({ ...outer, signal: own.signal }, connection, {
      ...plan,
      account: ({ account }: StepRunner) => account,
    }, async (watcher, record) => {
      notify(record);
      if (badEnvFile) throw badEnvFile;
      const stepRunner = new StepRunner(watcher, runner, connection, request, values, record);
      await stepRunner.perform();
      return stepRunner;
    });
    [steps, failure] = [done.steps, done.failures.at(-1)];
  } catch (thrown) {
    failure = failureOf({ signal: own.signal, env }, thrown);
    outer.emit({ kind: "step-failed", failure });
  } finally {
    outer.signal.removeEventListener("abort", passOn);
  }
  const result = { ...steps, run, exitCode: run.exitCode!, dryRun, failure };
  outer.emit({ kind: "run-finished", result });
  return result;
}

/** Archives the backups in order. A failure does not stop the rest. */
export async function runBackups(
  watcher: Watcher<BackupEvent>,
  runner: Runner,
  { backups, ...request }: Pick<BackupRequest, "config" | "given"> & { backups: readonly Backup[] },
): Promise<BackupRun[]> {
  const [notifier, results] = [new Notifier(), [] as BackupRun[]];
  for (const backup of backups) {
    results.push(await runBackup(watcher, runner, { ...request, backup, action: "archive" }, notifier));
    if (watcher.signal.aborted) break;
  }
  await notifier.settle();
  return results;
}
