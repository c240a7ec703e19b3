import { parseCount, parseDuration } from "../../../settings/quantities.ts";
import { type Define, setAction } from "../../define.ts";
import { parsedBy } from "../../options.ts";
import type { Session } from "../../session.ts";
import { addConfigOption, type ConfigFlags } from "../../settings/load_config.ts";
import { DEFAULT_LIMIT, listRuns } from "./list.ts";
import { judgeFreshness } from "./stale.ts";

interface HistoryFlags extends ConfigFlags {
  name?: string;
  limit?: number;
  stale?: number;
}

function history(session: Session, flags: HistoryFlags): number {
  return flags.stale === undefined
    ? listRuns(session, flags.name, flags.limit)
    : judgeFreshness(session, flags, flags.stale);
}

export const define: Define = (command, session) => {
  command
    .description("List the archives, restores, checks and prunes of this machine, with their warnings.")
    .option("--name <name>", "only this backup")
    .option(
      "--limit <n>",
      `how many of the latest runs (default: ${DEFAULT_LIMIT})`,
      parsedBy((text) => parseCount(text, 1)),
    )
    .option(
      "--stale <duration>",
      "exit 1 if a backup has had no good run for this long",
      parsedBy(parseDuration),
    );
  setAction<HistoryFlags>(addConfigOption(command), session, [
    "firn history --name photos",
    "firn history --stale 2d --quiet",
  ], (flags) => history(session, flags));
};
