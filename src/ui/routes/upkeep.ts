// Back up now, check and prune.
import * as v from "valibot";
import { check } from "../../api/check.ts";
import { type JobContext, UPKEEP_MEMORY } from "../../api/job.ts";
import type { Connection } from "../../api/open.ts";
import { prune } from "../../api/prune.ts";
import type { RetrievalState } from "../../api/retrieval.ts";
import { UsageError } from "../../base/errors.ts";
import { backupNamed } from "../../settings/config/config.ts";
import type { MergedValues } from "../../settings/merge.ts";
import { runBackups } from "../../unattended/run.ts";
import type { AgreedPrice } from "../price.ts";
import { post, Text } from "../route.ts";
import type { Site } from "../site.ts";

type Upkeep = (
  context: JobContext,
  connection: Connection,
  values: MergedValues,
) => Promise<{ retrieval?: RetrievalState }>;

/** If the job stops at a price, this asks, and runs it again with the answer. */
function startUpkeep(
  site: Site,
  command: "check" | "prune",
  repository: string,
  upkeep: Upkeep,
): { job: string } {
  const [{ values }, connection] = [
    site.settings(command, repository),
    site.jobConnection(command, repository),
  ];
  const { view } = site.jobs.start({ command, repository }, async (job) => {
    let terms: AgreedPrice | undefined;
    do {
      const request = { ...values, ...terms, wait: true };
      terms = await job.askIfPriced(
        site.work(job, values, (context) => upkeep(context, connection, request), UPKEEP_MEMORY),
      );
    } while (terms);
  });
  return { job: view.id };
}

export const UPKEEP_ROUTES = {
  /** Does what `firn run NAME` does. */
  "backup": post({ name: Text, force: v.optional(v.boolean()) }, (site, { name, force }) => {
    const config = site.config();
    if (!config || site.request.repo !== undefined) {
      throw new UsageError("no-config", "Only a backup of the config file can be started here.");
    }
    const backup = backupNamed(config, name);
    const repository = site.locationOf(backup);
    const { view } = site.jobs.start(
      { command: "archive", name, repository },
      ({ watcher }) =>
        runBackups(watcher, site.runnerFor(repository), {
          config,
          backups: [backup],
          given: { ...site.request, force },
        }),
    );
    return { job: view.id };
  }),

  "check": post(
    { repository: Text, readsData: v.boolean() },
    (site, { repository, readsData }) =>
      startUpkeep(
        site,
        "check",
        repository,
        (context, connection, values) =>
          check(context, connection, { ...values, readData: readsData || undefined }),
      ),
  ),

  "prune": post(
    { repository: Text },
    (site, { repository }) => startUpkeep(site, "prune", repository, prune),
  ),
};
