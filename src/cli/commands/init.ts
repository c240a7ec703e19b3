import type { RepositorySettings } from "../../format/repository_config.ts";
import { parseRegion } from "../../settings/quantities.ts";
import { findRepository } from "../../repository/open.ts";
import { type Tier, TIERS } from "../../store/store.ts";
import { accessFrom } from "../access/access.ts";
import { createWithPassphrase, creationNote, DEFAULT_SETTINGS } from "../access/create_repository.ts";
import { needingMetadata, openAsking } from "../access/with_repository.ts";
import { type Define, setAction } from "../define.ts";
import { EXIT } from "../exit_codes.ts";
import { addRepositoryOptions, oneOf, parsedBy, type RepositoryFlags } from "../options.ts";
import type { Session } from "../session.ts";
import { addBackupOption } from "../settings/config_defaults.ts";
import { wrap } from "../../base/text.ts";

interface InitFlags extends RepositoryFlags {
  tier?: Tier;
  indexTier?: RepositorySettings["indexTier"];
  region?: string;
  /** False with `--no-passphrase`. */
  passphrase: boolean;
}

async function init(session: Session, flags: InitFlags): Promise<number> {
  const access = await accessFrom(session, flags);
  access.acceptsAny = true;
  const settings = {
    dataTier: flags.tier ?? DEFAULT_SETTINGS.dataTier,
    indexTier: flags.indexTier ?? DEFAULT_SETTINGS.indexTier,
    region: flags.region,
  };
  const { repository, created } = await needingMetadata(session, access, flags, async () => {
    const stored = await findRepository(access.store);
    if (stored) return { repository: await openAsking(session, access, stored), created: false };
    return await createWithPassphrase(session, access, settings, flags.passphrase);
  });
  repository.close();
  const { config, store } = repository;
  if (!created && access.passphrase === undefined) {
    session.output.warn(
      `The repository at ${store.location} has no passphrase: whoever can read the location can read your files.`,
    );
  }
  const differs = (wanted?: string, actual?: string): boolean => wanted !== undefined && wanted !== actual;
  if (
    differs(flags.tier, config.dataTier) || differs(flags.indexTier, config.indexTier) ||
    differs(flags.region, config.region)
  ) {
    session.output.warn(
      "An existing repository keeps its tiers and region. Give --tier or --region to each command.",
    );
  }
  const text = created
    ? creationNote(repository, access.passphrase !== undefined)
    : `${store.location} already holds a repository. This machine will use it as it is.`;
  session.output.summary({ status: created ? "created" : "exists", location: store.location, ...config }, [
    ...wrap(text),
    ...store.hasTiers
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
