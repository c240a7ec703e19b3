import { initRepository } from "../../api/init.ts";
import { EXIT } from "../../api/outcome.ts";
import { capitalized, wrap } from "../../base/text.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";

async function init(session: Session, flags: SettingsOf<"init">): Promise<number> {
  const { location, config, hasTiers, creationNote } = await runJob(
    session,
    flags,
    (context, connection) => initRepository(context, connection, flags),
  );
  session.output.summary({ status: creationNote ? "created" : "exists", location, ...config }, [
    ...wrap(creationNote ?? `${location} already holds a repository. This machine will use it as it is.`),
    ...hasTiers
      ? [
        `File content goes to the ${capitalized(config.dataTier)} tier, and metadata to the ${
          capitalized(config.indexTier)
        } tier.`,
      ]
      : [],
  ]);
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Create a repository at an empty location, or accept the one that is there. The first archive also " +
        "creates one, with the default settings.",
    );
  addFlags(command, "init");
  setAction<SettingsOf<"init">>(command, session, [
    "firn init --repo /mnt/backup/firn",
    "firn init --repo azure://acme/backups --tier cold --region westeurope",
  ], (flags) => init(session, flags));
};
