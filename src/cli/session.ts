import type { Environment } from "../store/store_options.ts";
import type { Output } from "./terminal/output.ts";

/** What every command gets. */
export interface Session {
  output: Output;
  env: Environment;
  /** Aborted, with an `Interrupted`, by Ctrl-C and SIGTERM. */
  signal: AbortSignal;
  /** The module that workers start from. */
  entry: string;
}
