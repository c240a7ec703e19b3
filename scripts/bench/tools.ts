import { join } from "node:path";
import { type Invocation, pipeline } from "../measure/process.ts";
import { firnEnvironment, PASSPHRASE } from "../measure/workspace.ts";

export const TOOLS = ["firn", "restic", "borg", "floor"] as const;
/** The baseline is another build of firn. */
export type ToolName = typeof TOOLS[number] | "baseline";

export interface Programs extends Record<Exclude<ToolName, "floor">, string> {
  /** That one has no `copy`, and its `check` reads no file content unless it is asked to. */
  baselineIsFirstRelease: boolean;
}

/** What a tool keeps below its home folder, apart from `repository`, and a new machine would not have. */
export const LOCAL_FOLDERS = ["cache", "state"] as const;

/** One tool with its default settings. Commands that read take the latest snapshot. */
export interface Tool {
  version?: Invocation;
  init: Invocation;
  archive(source: string): Invocation;
  /** Archives a source whose content the repository mostly holds. */
  archiveAgain?(source: string): Invocation;
  /** Archives a source that has not changed. The default is `archiveAgain`. */
  scan?(source: string): Invocation;
  restore(source: string, target: string): Invocation;
  ls?: Invocation;
  cat?(path: string): Invocation;
  checkMetadata?: Invocation;
  checkData?: Invocation;
  /** Forgets all but the latest snapshot, and frees the space. */
  prune?: Invocation;
  /** To a second repository. `prepare` is not timed. */
  copy?: { prepare?: Invocation; run: Invocation };
}

function firn(home: string, program: string): Tool {
  const command = (...args: string[]): Invocation => ({
    args: [program, ...args],
    env: firnEnvironment(home),
  });
  const archive = (source: string): Invocation => command("archive", source);
  return {
    version: command("--version"),
    init: command("init"),
    archive,
    archiveAgain: archive,
    restore: (_, target) => command("restore", target),
    ls: command("ls"),
    cat: (path) => command("cat", path),
    checkMetadata: command("check", "--read-data=none"),
    checkData: command("check", "--read-data"),
    // The packs are minutes old. With the usual grace of a week, there would be no work to time.
    prune: command("forget", "--keep-last=1", "--prune", "--grace=0s"),
    copy: { run: command("copy", "--to", join(home, "second")) },
  };
}

function restic(home: string, program: string): Tool {
  const env = {
    RESTIC_REPOSITORY: join(home, "repository"),
    RESTIC_PASSWORD: PASSPHRASE,
    RESTIC_FROM_PASSWORD: PASSPHRASE,
    RESTIC_CACHE_DIR: join(home, "cache"),
  };
  const command = (args: string[], cwd?: string): Invocation => ({ args: [program, ...args], env, cwd });
  const second = ["--repo", join(home, "second"), "--from-repo", env.RESTIC_REPOSITORY];
  const archive = (source: string): Invocation => command(["backup", "."], source);
  return {
    version: command(["version"]),
    init: command(["init"]),
    archive,
    archiveAgain: archive,
    restore: (_, target) => command(["restore", "latest", "--target", target]),
    ls: command(["ls", "latest"]),
    cat: (path) => command(["dump", "latest", `/${path}`]),
    checkMetadata: command(["check"]),
    checkData: command(["check", "--read-data"]),
    prune: command(["forget", "--keep-last=1", "--prune"]),
    copy: {
      prepare: command(["init", ...second, "--copy-chunker-params"]),
      run: command(["copy", ...second]),
    },
  };
}

function borg(home: string, program: string): Tool {
  const env = {
    BORG_REPO: join(home, "repository"),
    BORG_PASSPHRASE: PASSPHRASE,
    BORG_BASE_DIR: join(home, "state"),
    BORG_CACHE_DIR: join(home, "cache"),
  };
  const command = (args: string[], cwd?: string): Invocation => ({ args: [program, ...args], env, cwd });
  // borg has no name for the latest archive.
  let latest = 0;
  const archive = (source: string): Invocation => command(["create", `::${++latest}`, "."], source);
  return {
    version: command(["--version"]),
    init: command(["init", "--encryption=repokey"]),
    archive,
    archiveAgain: archive,
    restore: (_, target) => command(["extract", `::${latest}`], target),
    get ls() {
      return command(["list", "--short", `::${latest}`]);
    },
    cat: (path) => command(["extract", "--stdout", `::${latest}`, path]),
    checkMetadata: command(["check", "--archives-only"]),
    checkData: command(["check", "--verify-data"]),
    prune: { ...pipeline('"$1" prune --keep-last=1; "$1" compact', program), env },
  };
}

/** The least that the work can take, with no hashing, deduplication or encryption. */
function floor(home: string): Tool {
  const repository = join(home, "repository");
  return {
    init: { args: ["mkdir", repository] },
    archive: (source) => pipeline('tar -C "$1" -cf - . | zstd -q -3 -T2 >"$2/tar.zst"', source, repository),
    scan: (source) => pipeline(`find "$1" -printf '%p %s %T@ %C@ %i\\n' >/dev/null`, source),
    restore: (source, target) => ({ args: ["cp", "-a", `${source}/.`, target] }),
  };
}

export function toolAt(name: ToolName, home: string, programs: Programs): Tool {
  if (name === "floor") return floor(home);
  const tool = { firn, baseline: firn, restic, borg }[name](home, programs[name]);
  if (name !== "baseline" || !programs.baselineIsFirstRelease) return tool;
  return { ...tool, copy: undefined, checkMetadata: { ...tool.init, args: [programs.baseline, "check"] } };
}
