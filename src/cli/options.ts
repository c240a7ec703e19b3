// The types of the flags that several commands share.
import type { PassphraseFlags } from "../api/passphrase.ts";
import type { AuthMethod } from "../store/store_options.ts";

export interface RepositoryFlags extends PassphraseFlags {
  repo?: string;
  cacheDir?: string;
  config?: string;
  /** Only from the config file. */
  envFile?: string;
  auth?: AuthMethod;
  retryFor?: number;
  limitUpload?: number;
  limitDownload?: number;
  connections?: number;
  caFile?: string;
}

export interface SelectionFlags {
  name?: string;
  host?: string;
  /** The `host` of the config file. */
  ownHost?: string;
  tag?: string[];
  snapshot?: string;
}

export interface WorkerFlags {
  workers?: number;
}
