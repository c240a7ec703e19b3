// The step of a run that copies the backup to one of its `copy-to` destinations, and applies that one's retention.
import { copy, copyProblem, type CopyResult, countOf } from "../api/copy.ts";
import { forget, type ForgetResult } from "../api/forget.ts";
import type { JobContext } from "../api/job.ts";
import type { Connection } from "../api/open.ts";
import { besideRepository } from "../api/other_repository.ts";
import { EXIT, type Failure, failureOf } from "../api/outcome.ts";
import { FirnError } from "../base/errors.ts";
import { hasRules } from "../maintain/forget/policy.ts";
import type { Backup } from "../settings/config/config.ts";
import { canonicalLocation } from "../settings/directories.ts";
import { createFromEnvironment } from "../settings/environment.ts";
import type { MergedValues } from "../settings/merge.ts";
import { valuesOf } from "../settings/setting.ts";
import { type Destination, DESTINATION_GROUPS } from "../settings/table.ts";

export interface CopyStep {
  /** Holds no secret. */
  destination: string;
  copy?: CopyResult;
  retention?: ForgetResult;
  failure?: Failure;
}

export interface CopySubject {
  backup: Backup;
  /** Those of the archive. */
  values: MergedValues;
  /** Whose history the archive has continued. */
  machine?: string;
  /** The config file's folder. */
  directory: string;
}

/** Returns a failure instead of throwing it. The copy also has a row of its own in the history. */
export async function copyTo(
  { signal, workers, progress, emit }: JobContext,
  source: Connection,
  destination: Destination,
  { backup: { name, settings }, values, machine, directory }: CopySubject,
): Promise<CopyStep> {
  const context = { signal, workers, progress, emit };
  const { env } = source.caller;
  const { dryRun, smallFileSize, region, perHost } = values;
  const own = { ...valuesOf(destination, ...DESTINATION_GROUPS), repo: destination.repo };
  // Nobody would see a mistyped location, or that a disk is not mounted.
  const create = own.create ?? values.create ?? createFromEnvironment(env) ?? false;
  const step: CopyStep = { destination: canonicalLocation(own.repo, env) };
  const failed = ({ error, ...failure }: Pick<Failure, "error" | "exitCode">, what: string): CopyStep => ({
    ...step,
    failure: {
      ...{ ...failure, status: "failed" },
      error: signal.aborted
        ? error
        : { code: "copy-failed", message: `The ${what} ${step.destination} failed. ${error.message}` },
    },
  });
  try {
    const to = besideRepository(source, { ...own, workingDirectory: directory });
    step.copy = await copy(context, source, to, {
      ...{ ...own, name, dryRun, smallFileSize, region, from: settings.path, isConfigured: true },
      host: perHost ? machine : undefined,
      create,
      toNoPassphrase: own.passphrase === false,
    });
    const error = copyProblem(step.copy);
    if (error) return failed({ exitCode: EXIT.failed, error }, "copy to");
    if (dryRun || !hasRules(own) || countOf(step.copy, "copied") === 0) return step;
    step.retention = await forget(context, to, { ...own, name, host: machine });
    return step.retention.failure ? failed(step.retention.failure, "retention at") : step;
  } catch (thrown) {
    // A dry run has made neither the repository nor the backup's first snapshot.
    const expected = create ? ["no-repository", "no-snapshot"] : ["no-snapshot"];
    if (dryRun && thrown instanceof FirnError && expected.includes(thrown.code)) return step;
    return failed(failureOf({ signal, env }, thrown), step.copy ? "retention at" : "copy to");
  }
}
