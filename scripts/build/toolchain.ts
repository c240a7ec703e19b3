import { fileURLToPath } from "node:url";
import manifest from "../../deno.json" with { type: "json" };
import { ONE_ARENA } from "../../src/base/allocator.ts";

export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

/** How Deno runs the bundle, in every form. The V8 flags are set once, in the `firn` task of deno.json. */
export const RUN_FLAGS = ["-A", "--no-config", ...manifest.tasks.firn.match(/--v8-flags=\S+/g) ?? []];

/**
 * Deno refuses to start for a user with no home folder. The cache that it gets instead is one that nobody can
 * create: in /tmp, another user could plant bytecode in it.
 */
const WITHOUT_HOME = '[ -n "$HOME$DENO_DIR" ] || id -un >/dev/null 2>&1 || export DENO_DIR=/dev/null/deno';

/** Shell code for before Deno starts. */
export const BEFORE_DENO = `${WITHOUT_HOME}; export MALLOC_ARENA_MAX="\${MALLOC_ARENA_MAX:-${ONE_ARENA}}"`;

/** Runs this same Deno in the checkout, and gives what it printed. */
export async function deno(...args: string[]): Promise<string> {
  const { success, stdout } = await new Deno.Command(Deno.execPath(), {
    args,
    cwd: CHECKOUT,
    stderr: "inherit",
  }).output();
  if (!success) throw new Error(`deno ${args.join(" ")} failed.`);
  return new TextDecoder().decode(stdout);
}

/** Whoever is running the old file, or starts it meanwhile, sees a whole one. */
export async function writeExecutable(path: string, text: string): Promise<void> {
  const unfinished = `${path}.${Deno.pid}.tmp`;
  await Deno.writeTextFile(unfinished, text, { mode: 0o755 });
  await Deno.rename(unfinished, path);
}
