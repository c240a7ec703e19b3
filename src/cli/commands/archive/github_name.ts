import { isAbsolute, relative, sep } from "node:path";
import { realPath } from "../../../settings/directories.ts";
import type { Environment } from "../../../store/store_options.ts";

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
