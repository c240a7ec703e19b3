import { mkdirSync, rmSync, statfsSync } from "node:fs";
import { join, resolve } from "node:path";
import { formatBytes } from "../../src/base/text.ts";
import { messageOf } from "../../src/base/errors.ts";
import { RUN_FLAGS } from "../build/toolchain.ts";
import { writeBundle } from "../bundle.ts";
import { type Invocation, run } from "./process.ts";

export const PASSPHRASE = "a passphrase for measurements";

/** A temporary folder, with a bundle of the checkout as it is now. */
export class Workspace {
  constructor(readonly root: string) {}

  folder(...names: string[]): string {
    const path = join(this.root, ...names);
    mkdirSync(path, { recursive: true });
    return path;
  }

  /** firn with its default settings and a passphrase. Its repository and local state are below `home`. */
  firn(home: string, ...args: string[]): Invocation {
    return {
      args: [Deno.execPath(), "run", ...RUN_FLAGS, join(this.root, "firn.js"), ...args, "--json"],
      env: {
        FIRN_REPO: join(home, "repository"),
        FIRN_PASSPHRASE: PASSPHRASE,
        FIRN_CACHE_DIR: join(home, "cache"),
        FIRN_STATE_DIR: join(home, "state"),
        XDG_CONFIG_HOME: home,
      },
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
    await writeBundle(join(root, "firn.js"));
    await work(new Workspace(root));
  } catch (error) {
    console.error(`error: ${messageOf(error)}`);
    Deno.exit(1);
  }
}
