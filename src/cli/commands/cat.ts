import { cat } from "../../api/cat.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { printJob, refuseJson, writeOut } from "../terminal/entries.ts";

export const define: Define = (command, session) => {
  command.description("Write one file of a snapshot to stdout.").argument(
    "<path>",
    "a file in the snapshot",
  );
  addFlags(command, "cat");
  setAction<SettingsOf<"cat">>(command, session, [
    "firn cat notes/todo.txt --snapshot latest~3",
    "firn cat shop.sql --name db | psql shop",
  ], (flags, [path]) => {
    refuseJson(session, "cat");
    return printJob(
      session,
      flags,
      (...job) => cat(...job, { ...flags, path }),
      (part) => writeOut(session, part),
    );
  });
};
