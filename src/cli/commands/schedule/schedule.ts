import type { ConfigFlags } from "../../../settings/table.ts";
import { type Define, setAction } from "../../command.ts";
import { addFlags } from "../../flags.ts";
import { listSchedule } from "./list.ts";

export const define: Define = (command, session) => {
  command.description("Run the archives, checks and prunes of the config file at their set times.");
  const runCommand = command.command("run").summary("stay in the foreground and run each job when it is due")
    .description(
      "Stay in the foreground and run each job when it is due, one at a time. What was missed while it " +
        "was not running is caught up once, and what a restart cut off is resumed.",
    );
  setAction<ConfigFlags>(addFlags(runCommand, "schedule run"), session, [
    "firn schedule run --config /etc/firn/config.toml",
  ], async (flags) => (await import("./run.ts")).runScheduler(session, flags));
  const listCommand = command.command("list").description("show when each job is next due");
  setAction<ConfigFlags>(addFlags(listCommand, "schedule list"), session, [
    "firn schedule list",
  ], (flags) => listSchedule(session, flags));
};
