// The second repository of a job: the destination of a copy, or the copy that a repair reads.
import { isCacheCorruption } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { environmentOf } from "../settings/config/env_file.ts";
import type { JobContext, JobTerms } from "./job.ts";
import { Connection, type ConnectionSettings, type OpenOptions } from "./open.ts";
import { passphraseFromEnvironment } from "./passphrase.ts";

export interface OtherSettings extends ConnectionSettings {
  repo: string;
  /** Holds its credentials. */
  envFile?: string;
  /** False if it has none. */
  passphrase?: boolean;
}

/**
 * Returns a connection to another repository, with the network settings of `first` where it has none of its own.
 * Without a passphrase of its own it takes FIRN_TO_PASSPHRASE, or else the one that has opened `first`.
 */
export function besideRepository(first: Connection, own: OtherSettings): Connection {
  const { passphraseFile: _file, passphraseCommand: _command, ...shared } = first.settings;
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  const env = environmentOf({ "env-file": own.envFile }, { ...first.caller.env, FIRN_PASSPHRASE: undefined });
  return new Connection({ ...shared, ...given }, { ...first.caller, env }, () => {
    if (own.passphrase === false) return undefined;
    const passphrase = passphraseFromEnvironment({ env }, "FIRN_TO_PASSPHRASE");
    if (passphrase !== undefined) return { passphrase, origin: "the passphrase in FIRN_TO_PASSPHRASE" };
    return first.passphrase === undefined ? undefined : {
      passphrase: first.passphrase,
      origin: "the other repository's passphrase. FIRN_TO_PASSPHRASE can give it one of its own",
    };
  });
}

/** As `withRepository`, inside the job of the first repository. */
export async function withOtherRepository<Result>(
  context: JobContext,
  connection: Connection,
  options: OpenOptions,
  job: (repository: Repository, terms: JobTerms) => Promise<Result>,
): Promise<Result> {
  const ended = await connection.withRepository(
    context,
    options,
    (repository, terms) =>
      job(repository, terms).then((result) => ({ result }), (error) => {
        // Either cache may be the corrupt one. This one goes here, and the first goes when its job starts again.
        if (!isCacheCorruption(error)) throw error;
        repository.local.discard();
        return { error };
      }),
  );
  if ("error" in ended) throw ended.error;
  return ended.result;
}
