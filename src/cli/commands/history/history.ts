import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import type { Session } from "../../session.ts";
import type { ConfigFlags } from "../../settings/load_config.ts";
import { listRuns } from "./list.ts";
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
    .description("List the archives, restores, checks and prunes of this machine, with their warnings.");
  addFlags(command, "history");
  setAction<HistoryFlags>(command, session, [
    "firn history --name photos",
    "firn history --stale 2d --quiet",
  ], (flags) => history(session, flags));
};
