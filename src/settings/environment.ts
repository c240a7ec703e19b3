// What firn learns from the environment: whether it runs in CI, for which project, and whether it may create.
import { isAbsolute, relative, sep } from "node:path";
import { UsageError } from "../base/errors.ts";
import type { Environment } from "../store/store_options.ts";
import { realPath } from "../files/real_path.ts";

/**
 * A backup's default name on a GitHub runner, whose host name changes with every job. `sourcePath` is
 * absolute, with no symlink in it.
 */
export function runnerBackupName(env: Environment, sourcePath: string): string | undefined {
  const { GITHUB_ACTIONS, GITHUB_REPOSITORY: project, GITHUB_WORKSPACE: workspace } = env;
  if (GITHUB_ACTIONS !== "true" || !project || !workspace) return undefined;
  const within = relative(realPath(workspace), sourcePath);
  const names = within.split(sep);
  if (names[0] !== ".." && !isAbsolute(within)) return `${project}:${names.join("/") || "."}`;
  // Two servers that each archive their own /srv from one workflow must not share a name.
  return env.RUNNER_ENVIRONMENT === "self-hosted" ? undefined : `${project}:${sourcePath}`;
}

/** Most services set CI. Azure Pipelines, Jenkins and TeamCity are known by variables of their own. */
export function runsInCi(env: Environment): boolean {
  return ["CI", "GITHUB_ACTIONS", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION"]
    .some((name) => !/^(false|no|0|)$/i.test(env[name] ?? ""));
}

/** Returns undefined if FIRN_CREATE is not set. */
export function createFromEnvironment({ FIRN_CREATE: given }: Environment): boolean | undefined {
  const word = given?.trim().toLowerCase();
  if (!word) return undefined;
  if (/^(true|yes|1|false|no|0)$/.test(word)) return /^[ty1]/.test(word);
  throw new UsageError("bad-value", `FIRN_CREATE is "${given}". It must be true or false.`);
}
