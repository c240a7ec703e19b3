import { initRepository, type InitRequest } from "../../api/init.ts";
import { EXIT } from "../../api/outcome.ts";
import { wrap } from "../../base/text.ts";
import { parseRegion } from "../../settings/quantities.ts";
import { TIERS } from "../../store/store.ts";
import { type Define, setAction } from "../define.ts";
import { runJob } from "../job.ts";
import { addRepositoryOptions, oneOf, parsedBy, type RepositoryFlags } from "../options.ts";
import type { Session } from "../session.ts";
import { addBackupOption } from "../settings/config_defaults.ts";

type InitFlags = RepositoryFlags & InitRequest;

async function init(session: Session, flags: InitFlags): Promise<number> {
  const { location, config, hasTiers, creationNote } = await runJob(
    session,
    flags,
    (context, connection) => initRepository(context, connection, flags),
  );
  session.output.summary({ status: creationNote ? "created" : "exists", location, ...config }, [
    ...wrap(creationNote ?? `${location} already holds a repository. This machine will use it as it is.`),
    ...hasTiers
      ? [`File content goes to the ${config.dataTier} tier, and metadata to ${config.indexTier}.`]
      : [],
  ]);
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Create a repository at an empty location, or accept the one that is there. The first archive also " +
        "creates one, with the default settings.",
    )
    .option(
      "--tier <tier>",
      "where file content goes: hot, cool, cold or archive (the default)",
      oneOf(TIERS),
    )
    .option(
      "--index-tier <tier>",
      "where metadata goes: hot (the default), cool or cold",
      oneOf(["hot", "cool", "cold"]),
    )
    .option("--region <region>", "the storage account's Azure region, for prices", parsedBy(parseRegion))
    .option("--no-passphrase", "let anyone who can read the location read the files");
  addRepositoryOptions(addBackupOption(command));
  setAction<InitFlags>(command, session, [
    "firn init --repo /mnt/backup/firn",
    "firn init --repo azure://acme/backups --tier cold --region westeurope",
  ], (flags) => init(session, flags));
};
