import type { Tier } from "../../../store/tariff.ts";
import type { RepositoryFlags, WorkerFlags } from "../../options.ts";

/** A pattern, or a file of them. Their order decides which rule wins. */
export interface Exclusion {
  flag: "exclude" | "iexclude" | "exclude-file";
  value: string;
}

export interface ArchiveFlags extends RepositoryFlags, WorkerFlags {
  name?: string;
  host?: string;
  perHost?: boolean;
  tag?: string[];
  tier?: Tier;
  /** The name under which a command's output is stored. */
  as?: string;
  /** Where that command runs, if not here. */
  commandDirectory?: string;
  /** How long that command may print nothing, in milliseconds. */
  commandTimeout?: number;
  /** False with `--no-passphrase`. */
  passphrase?: boolean;
  exclusions?: Exclusion[];
  scope?: string;
  gitignore?: boolean;
  excludeCaches?: boolean;
  oneFileSystem?: boolean;
  skipSymlinks?: boolean;
  sentinel?: string[];
  rehash?: boolean;
  fastHash?: boolean;
  downloadPlaceholders?: boolean;
  packSize?: number;
  smallFileSize?: number;
  compression?: number;
  noCompress?: string[];
  noGroup?: string[];
  partialEvery?: number;
  writePointers?: boolean;
  removeLocal?: boolean;
  removeOnly?: string[];
  logFiles?: boolean;
  /** Whether an empty location may become a repository. */
  create?: boolean;
  dryRun?: boolean;
  force?: boolean;
}
