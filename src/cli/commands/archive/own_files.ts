// firn's own files, which may lie inside the source.
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { madeSnapshot, stateDatabasePath, withStateDatabase } from "../../../api/runs/history.ts";
import { configPath, resolveWritten, stateDirectory } from "../../../settings/directories.ts";
import { realPathOf } from "../../existing_folder.ts";
import type { Session } from "../../command.ts";
import type { ArchiveFlags } from "./flags.ts";

const STATE_NAMES = /^(history\.db.*|logs|locks|repositories)$/;

/** The state folder, to be left out of the snapshot, unless it holds anything else. */
export function stateFolderOf({ env }: Session): string | undefined {
  try {
    const folder = stateDirectory(env);
    return Deno.readDirSync(folder).every(({ name }) => STATE_NAMES.test(name)) ? folder : undefined;
  } catch {
    return undefined;
  }
}

/** Whether this machine's history has the run that made a snapshot. */
export function isInHistory({ env, output }: Session, snapshotId: string): boolean {
  try {
    const folder = stateDirectory(env);
    return existsSync(stateDatabasePath(folder)) &&
      withStateDatabase(
        folder,
        (text) => output.warn(text),
        (database) => madeSnapshot(database, snapshotId),
      );
  } catch {
    return false;
  }
}

/** The files that the next run needs, and that `--remove-local` must leave. */
export function neededFiles({ env, entry }: Session, flags: ArchiveFlags): string[] {
  const { passphraseFile, passphraseCommand, workingDirectory = ".", scope, caFile, config, envFile } = flags;
  const ruleFiles = (flags.exclusions ?? []).filter(({ flag }) => flag === "exclude-file").map(({ value }) =>
    value
  );
  const commandWords = [...passphraseCommand?.matchAll(/"([^"]+)"|'([^']+)'|([^\s<>|;&=()]+)/g) ?? []]
    .map((word) => resolveWritten(word[1] ?? word[2] ?? word[3], workingDirectory, env));
  const own = [configPath(config, env), stateDirectory(env), Deno.execPath(), fileURLToPath(entry)];
  return [passphraseFile, envFile, scope, caFile, ...ruleFiles, ...commandWords, ...own]
    .flatMap((path) => (path && realPathOf(path)) || []);
}
