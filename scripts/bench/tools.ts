import { join } from "node:path";
import { type Invocation, pipeline } from "../measure/process.ts";
import { PASSPHRASE, type Workspace } from "../measure/workspace.ts";

export const TOOLS = ["firn", "restic", "borg", "floor"] as const;
export type ToolName = typeof TOOLS[number];

/** One tool with its default settings. It keeps what it stores in `repository`, below its home folder. */
export interface Tool {
  version?: Invocation;
  init: Invocation;
  archive(source: string): Invocation;
  /** Archives a source whose content the repository mostly holds. */
  archiveAgain(source: string): Invocation;
  restore(source: string, target: string): Invocation;
  check?: Invocation;
  /** To a second repository. `prepare` is not timed. */
  copy?: { prepare?: Invocation; run: Invocation };
}

export interface Programs {
  restic: string;
  borg: string;
}

function firn(home: string, workspace: Workspace): Tool {
  const archive = (source: string): Invocation => workspace.firn(home, "archive", source);
  return {
    version: workspace.firn(home, "--version"),
    init: workspace.firn(home, "init"),
    archive,
    archiveAgain: archive,
    restore: (_, target) => workspace.firn(home, "restore", target),
    check: workspace.firn(home, "check", "--read-data"),
    copy: { run: workspace.firn(home, "copy", "--to", join(home, "second")) },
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
    check: command(["check", "--read-data"]),
    copy: {
      prepare: command(["init", ...second, "--copy-chunker-params"]),
      run: command(["copy", ...second]),
    },
  };
}

function borg(home: string, program: string): Tool {
  const env = { BORG_REPO: join(home, "repository"), BORG_PASSPHRASE: PASSPHRASE, BORG_BASE_DIR: home };
  const command = (args: string[], cwd?: string): Invocation => ({ args: [program, ...args], env, cwd });
  return {
    version: command(["--version"]),
    init: command(["init", "--encryption=repokey"]),
    archive: (source) => command(["create", "::first", "."], source),
    archiveAgain: (source) => command(["create", `::${crypto.randomUUID()}`, "."], source),
    restore: (_, target) => command(["extract", "::first"], target),
    check: command(["check", "--verify-data"]),
  };
}

/** The least that the work can take, with no hashing, deduplication or encryption. */
function floor(home: string): Tool {
  const repository = join(home, "repository");
  return {
    init: { args: ["mkdir", repository] },
    archive: (source) => pipeline('tar -C "$1" -cf - . | zstd -q -3 -T2 >"$2/tar.zst"', source, repository),
    archiveAgain: (source) => pipeline(`find "$1" -printf '%p %s %T@ %C@ %i\\n' >/dev/null`, source),
    restore: (source, target) => ({ args: ["cp", "-a", `${source}/.`, target] }),
  };
}

export function toolAt(name: ToolName, home: string, workspace: Workspace, programs: Programs): Tool {
  if (name === "firn") return firn(home, workspace);
  return name === "floor" ? floor(home) : { restic, borg }[name](home, programs[name]);
}
