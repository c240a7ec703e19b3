import { hostname } from "node:os";
import { resolve } from "node:path";
import { runnerBackupName } from "../../../settings/environment.ts";
import { realPathOf } from "../../existing_folder.ts";
import type { Session } from "../../command.ts";
import type { ArchiveFlags } from "./flags.ts";
import { checkFlags } from "./usage.ts";

/** What is to be archived. A run needs this for its lock and its record, also where the folder is missing. */
export interface Subject {
  name: string;
  /** The folder as it was typed, or the command and its arguments. */
  operands: readonly string[];
  /** Absolute, with no symlink in it. Absent for a command. */
  folder?: string;
}

export function subjectOf({ env }: Session, operands: readonly string[], flags: ArchiveFlags): Subject {
  checkFlags(operands, flags);
  if (flags.as !== undefined) return { name: flags.name!, operands };
  const folder = realPathOf(operands[0]) ?? resolve(operands[0]);
  const runnerName = flags.host === undefined ? runnerBackupName(env, folder) : undefined;
  return { name: flags.name ?? runnerName ?? `${flags.host ?? hostname()}:${folder}`, operands, folder };
}
