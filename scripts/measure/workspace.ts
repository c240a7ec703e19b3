import { mkdirSync, rmSync, statfsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { formatBytes } from "../../src/base/text.ts";
import { messageOf } from "../../src/base/errors.ts";
import { writeBundle } from "../bundle.ts";
import { type Invocation, run } from "./process.ts";

export const PASSPHRASE = "a passphrase for measurements";

/** Default settings and a passphrase, with the repository and the local state below `home`. */
export function firnEnvironment(home: string): Record<string, string> {
  return {
    FIRN_REPO: join(home, "repository"),
    FIRN_PASSPHRASE: PASSPHRASE,
    FIRN_CACHE_DIR: join(home, "cache"),
    FIRN_STATE_DIR: join(home, "state"),
    XDG_CONFIG_HOME: home,
    // Any Deno with other V8 flags would replace the compiled code that a shared folder holds.
    DENO_DIR: join(home, "deno"),
    // The bundle starts the first `deno` that it finds.
    PATH: `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}`,
  };
}

/** A temporary folder, with a bundle of the checkout as it is now. */
export class Workspace {
  constructor(readonly root: string) {}

  folder(...names: string[]): string {
    const path = join(this.root, ...names);
    mkdirSync(path, { recursive: true });
    return path;
  }

  get bundle(): string {
    return join(this.root, "firn.js");
  }

  /** The checkout's firn, printing JSON. */
  firn(home: string, ...args: string[]): Invocation {
    return {
      args: [this.bundle, ...args, "--json"],
      env: firnEnvironment(home),
    };
  }

  needRoom(bytes: number): void {
    const { bavail, bsize } = statfsSync(this.root);
    if (bavail * bsize >= bytes) return;
    throw new Error(
      `This needs about ${formatBytes(bytes)}, and ${this.root} has ${formatBytes(bavail * bsize)} free. ` +
        "Choose another --dir.",
    );
  }
}

export function remove(path: string): void {
  rmSync(path, { recursive: true, force: true });
}

/** Runs a script's work in a new workspace below `parent`, which is removed however the work ends. */
export async function inWorkspace(
  parent: string,
  work: (workspace: Workspace) => Promise<void>,
): Promise<void> {
  const root = Deno.makeTempDirSync({ dir: resolve(parent), prefix: "firn-measure-" });
  addEventListener("unload", () => remove(root));
  Deno.addSignalListener("SIGINT", () => Deno.exit(130));
  try {
    await run({ args: ["time", "--version"] }).catch(() => {
      throw new Error('Peak memory is measured with GNU time. Install the package "time".');
    });
    const workspace = new Workspace(root);
    await writeBundle(workspace.bundle);
    await work(workspace);
  } catch (error) {
    console.error(`error: ${messageOf(error)}`);
    Deno.exit(1);
  }
}
