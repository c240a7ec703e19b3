import type { RepositoryConfig, RepositorySettings } from "../format/repository_config.ts";
import { DEFAULT_SETTINGS } from "../repository/configs.ts";
import type { Repository } from "../repository/repository.ts";
import type { Tier } from "../store/tariff.ts";
import type { JobContext } from "./job.ts";
import type { Connection, JobAccess } from "./open.ts";

export interface InitRequest {
  tier?: Tier;
  indexTier?: RepositorySettings["indexTier"];
  region?: string;
  /** False for a repository without a passphrase. */
  passphrase?: boolean;
}

export interface InitResult {
  location: string;
  config: RepositoryConfig;
  hasTiers: boolean;
  /** What to tell the user of a new repository. Absent if one was there already. */
  creationNote?: string;
}

/** Creates a repository at an empty location, or has this machine accept the one that is there. */
export function initRepository(
  context: JobContext,
  connection: Connection,
  request: InitRequest,
): Promise<InitResult> {
  const { tier, indexTier, region, passphrase = true } = request;
  const warn = (message: string): void => context.emit({ kind: "warning", message });
  let creationNote: string | undefined;
  const whenEmpty = async (access: JobAccess): Promise<Repository> => {
    const { repository, note } = await connection.create(access, passphrase, {
      dataTier: tier ?? DEFAULT_SETTINGS.dataTier,
      indexTier: indexTier ?? DEFAULT_SETTINGS.indexTier,
      region,
    });
    creationNote = note;
    return repository;
  };
  return connection.withRepository(context, { acceptsAny: true, whenEmpty }, ({ config, store }) => {
    const { location, tiers } = store;
    if (!creationNote && connection.passphrase === undefined) {
      warn(
        `The repository at ${location} has no passphrase: whoever can read the location can read your files.`,
      );
    }
    const differs = (wanted?: string, actual?: string): boolean => wanted !== undefined && wanted !== actual;
    if (
      differs(tier, config.dataTier) || differs(indexTier, config.indexTier) || differs(region, config.region)
    ) {
      warn("An existing repository keeps its tiers and region. Give --tier or --region to each command.");
    }
    return { location, config, hasTiers: tiers !== undefined, creationNote };
  });
}
