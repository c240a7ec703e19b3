import type { Repository } from "../../repository/repository.ts";
import { findLocalChunks } from "../../local/find_chunks.ts";
import { AffectedFiles } from "./affected_files.ts";
import type { Source } from "./source.ts";
import { type Survey, survey, type SurveyOptions } from "./survey.ts";

interface CheckOptions extends Omit<SurveyOptions, "trees"> {
  /** Searched for what is harmed, to tell which files it could repair. */
  source?: Source;
}

export interface CheckResult extends Survey {
  affected: AffectedFiles;
}

async function findReplacements(
  repository: Repository,
  { harmed, snapshots }: Survey,
  source: Source,
  signal?: AbortSignal,
): Promise<void> {
  const search = { ...source, wanted: harmed.wantedData(), snapshots, signal };
  for await (const { id } of findLocalChunks(repository, search)) harmed.markFound(id);
  if (harmed.unfound().some(({ kind }) => kind !== "data")) {
    await source.rebuildListings((id) => harmed.markFound(id));
  }
}

/** Looks for damage, and tells what it affects. Give it a repository with an empty cache. */
export async function check(repository: Repository, options: CheckOptions): Promise<CheckResult> {
  const { local, trees, keys } = repository;
  const { source, signal, progress = { phase: "" } } = options;
  if (options.reading) keys.requireFullKey("verify file content");
  const found = await survey(repository, { ...options, trees });
  progress.phase = "Tracing damage";
  // A search may read the whole source, which a loss that has been given up is not worth at every check.
  if (source && found.harmed.unfound().some(({ harm }) => harm !== "accepted")) {
    await findReplacements(repository, found, source, signal);
  }
  return { ...found, affected: await AffectedFiles.trace(local, trees, found, signal) };
}
