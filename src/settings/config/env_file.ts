// A backup's own variables, from the file that its `env-file` names.
import { parseEnv } from "node:util";
import { KiB } from "../../base/buffers.ts";
import { SECRET_VARIABLES } from "../../base/child_process.ts";
import { UsageError } from "../../base/errors.ts";
import { splitLines } from "../../files/text_file.ts";
import type { Environment } from "../../store/store_options.ts";
import type { Settings } from "../table.ts";
import { readTrustedFile } from "./config.ts";

const MAX_ENV_FILE_BYTES = 64 * KiB;

/**
 * Variables that stand in for each other, such as the ways to sign in to a cloud. A file that gives one of a
 * group hides all those that firn was started with.
 */
const ALTERNATIVES = [
  [...SECRET_VARIABLES.azure, "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"],
  [...SECRET_VARIABLES.aws, "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ROLE_ARN"],
  ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"],
  ["AWS_REGION", "AWS_DEFAULT_REGION"],
];

/** One history, one set of locks and one config file serve all backups. */
const SHARED = ["FIRN_STATE_DIR", "FIRN_CONFIG"];

/** The parser skips what it cannot read and cuts a value at #, which would change a secret in silence. */
function problemIn(line: string): string | undefined {
  const [, name, value] = /^(?:export\s+)?([a-z_]\w*)\s*=\s*(.*)$/is.exec(line) ?? [];
  if (name === undefined) return "write NAME=value, or start a comment with #.";
  if (SHARED.includes(name)) return `${name} is the same for all backups. Set it where firn starts.`;
  if (/^[“”‘’„`]/.test(value)) return `use straight quotes, as in ${name}='value'.`;
  if (/^["']/.test(value)) {
    if (/^('[^']*'|"[^"\\]*")\s*(#.*)?$/.test(value)) return undefined;
    return `write the value on one line between single quotes, as in ${name}='value'.`;
  }
  return /^[^#]*(\s#|$)/.test(value) ? undefined : `put a value that has a # in quotes, as in ${name}='a#b'.`;
}

/** An error names the place but never shows the line, which may hold a secret. */
function readEnvFile(path: string): Environment {
  const lines = splitLines(readTrustedFile(path, "the environment file", MAX_ENV_FILE_BYTES))
    .map((line) => line.trim().replace(/^[#;].*/s, ""));
  for (const [at, line] of lines.entries()) {
    const problem = line && problemIn(line);
    if (problem) throw new UsageError("bad-env-file", `${path}:${at + 1}: ${problem}`);
  }
  return parseEnv(lines.map((line) => line.replace(/^export\s+(?=\w)/i, "")).join("\n")) as Environment;
}

/** The environment of a backup. The file is read each time, so that a new key needs no restart. */
export function environmentOf({ "env-file": path }: Settings, inherited: Environment): Environment {
  return path === undefined ? inherited : withVariables(inherited, readEnvFile(path));
}

export function withVariables(inherited: Environment, own: Environment): Environment {
  const hidden = ALTERNATIVES.filter((names) => names.some((name) => own[name])).flat();
  return { ...inherited, ...Object.fromEntries(hidden.map((name) => [name, undefined])), ...own };
}
