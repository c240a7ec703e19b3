// From `archive`'s flags to its options. All that can be refused without the repository is refused here.
import { join, resolve } from "node:path";
import type { ArchiveOptions, Source } from "../../../archive/archive_options.ts";
import { checkSource, findSource } from "../../../archive/guards.ts";
import type { RelativePath } from "../../../files/names.ts";
import { openFileSystem } from "../../../files/open_file_system.ts";
import { runsInCi } from "../../../settings/environment.ts";
import { pathInSource } from "../../../settings/selection.ts";
import type { Session } from "../../command.ts";
import type { ArchiveFlags } from "./flags.ts";
import { isInHistory, neededFiles, stateFolderOf } from "./own_files.ts";
import { rulesOf } from "./rules.ts";
import type { Subject } from "./subject.ts";
import { refuse } from "./usage.ts";

export type ArchiveRequest = Omit<ArchiveOptions, "workers">;

function sentinelPath(text: string, roots: readonly string[]): RelativePath {
  return pathInSource(text, roots) ||
    refuse(`The sentinel ${text} is not inside the source. Give a path such as .mounted or photos/2019.`);
}

export function archiveRequest(
  session: Session,
  { name, operands, folder }: Subject,
  flags: ArchiveFlags,
): ArchiveRequest {
  const roots = folder ? [folder, resolve(operands[0])] : [];
  const { warnings, ...rules } = rulesOf(flags, roots, session.env);
  const sentinels = folder ? flags.sentinel?.map((text) => sentinelPath(text, roots)) ?? [] : [];
  const source: Source = folder ? { kind: "folder", path: findSource(openFileSystem(), folder) } : {
    kind: "command",
    args: operands,
    fileName: flags.as!,
    child: {
      env: session.env,
      passEnv: flags.passEnv,
      cwd: flags.commandDirectory,
      timeout: flags.commandTimeout ?? Infinity,
    },
  };
  if (folder && !flags.force) checkSource(openFileSystem(), folder, sentinels);
  for (const warning of warnings) session.output.warn(warning);
  const { tag: tags, tier, packSize, smallFileSize, compression, partialEvery, dryRun, force } = flags;
  const { gitignore, excludeCaches, oneFileSystem, skipSymlinks } = flags;
  return {
    ...{ source, name, tags, tier, packSize, smallFileSize, compression, partialEvery, dryRun, force },
    ...{ gitignore, excludeCaches, oneFileSystem, skipSymlinks, ...rules },
    host: flags.host,
    perHost: flags.perHost,
    inCi: runsInCi(session.env),
    isInHistory: (id) => isInHistory(session, id),
    namedAfterSource: flags.name === undefined,
    trust: flags.rehash ? "nothing" : flags.fastHash ? "fingerprint" : "metadata",
    downloadPlaceholders: flags.downloadPlaceholders,
    writePointers: flags.writePointers && folder !== undefined,
    keepLocal: rules.removeLocal &&
      [...neededFiles(session, flags), ...sentinels.map((path) => join(folder!, path))],
    stateFolder: stateFolderOf(session),
    listPaths: session.output.flags.verbose || flags.logFiles,
    totalsAfter: session.output.progressInterval / 2,
    signal: session.signal,
  };
}
