import { withContext } from "../../api/job.ts";
import { EXIT } from "../../api/outcome.ts";
import { repositoryStatus, type Status, status } from "../../api/status.ts";
import { statusJson } from "../../api/status_json.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { loadConfig } from "../../settings/config/config.ts";
import { configInUse } from "../../settings/directories.ts";
import { findSettings } from "../../settings/merge.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob, runLocalJob } from "../job.ts";
import { prometheusLines, statusLines } from "./status_report.ts";

type StatusFlags = SettingsOf<"status">;

/** The backups of the config file, unless the flags ask about a repository or its hosts. */
async function gather(session: Session, flags: StatusFlags): Promise<Status> {
  const asksForRepository = flags.repo !== undefined || flags.host !== undefined;
  const config = !asksForRepository && configInUse(flags.config, session.env) && loadConfig(session, flags);
  if (config && (flags.name === undefined ? config.backups.size > 0 : config.backups.has(flags.name))) {
    return await runLocalJob(
      session,
      (watcher, caller) =>
        withContext(watcher, {}, (context) => status(context, caller, { ...flags, config })),
    );
  }
  const note = (message: string): void => session.output.note(message);
  const { values, env } = await findSettings("status", flags, { env: session.env, note });
  return await runJob(
    { ...session, env },
    values,
    (...job) => repositoryStatus(...job, { ...values, retryFor: flags.retryFor }),
  );
}

async function printStatus(session: Session, flags: StatusFlags): Promise<number> {
  const { output } = session;
  const result = await gather(session, flags);
  const lines = flags.prometheus
    ? prometheusLines(result)
    : statusLines(result, Date.now(), output.flags.quiet);
  output.verdict([statusJson(result)], lines);
  return result.needsAttention ? EXIT.failed : EXIT.ok;
}

export const define: Define = (command, session) => {
  command.description(
    "Show whether the backups of the config file are all right. With --repo, or with no config file, show " +
      "every backup in the repository, from every host. It exits 1 if something needs attention.",
  );
  addFlags(command, "status");
  setAction<StatusFlags>(command, session, [
    "firn status",
    "firn status --repo azure://acme/backups",
    "# Print nothing unless something is wrong, for cron",
    "firn status --quiet",
    "firn status --prometheus",
  ], (flags) => printStatus(session, flags));
};
