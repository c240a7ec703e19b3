// On Linux a path is bytes, and Deno passes on only what is UTF-8: it garbles such an argument, drops such a
// variable, and fails in such a working directory. firn gets the bytes back, or refuses before it uses a wrong path.
import { Buffer, isUtf8 } from "node:buffer";
import process from "node:process";
import { UsageError } from "../base/errors.ts";
import { nameFromBytes, requireUtf8 } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { resolveWritten } from "../settings/directories.ts";
import type { Environment } from "../store/store_options.ts";

const OWN_VARIABLE = /^(FIRN_\w+|HOME|XDG_(CACHE|CONFIG|STATE)_HOME)=/;

/** The strings that this process was started with. None on a system without /proc. */
function startedWith(list: "cmdline" | "environ"): Buffer[] {
  try {
    const text = Buffer.from(Deno.readFileSync(`/proc/self/${list}`)).toString("latin1");
    return text.split("\0").slice(0, -1).map((word) => Buffer.from(word, "latin1"));
  } catch {
    return [];
  }
}

/** The program's arguments, in the spelling of `names.ts`. */
export function exactArguments(): string[] {
  if (!Deno.args.some((word) => word.includes("\ufffd"))) return Deno.args;
  const words = startedWith("cmdline").slice(-Deno.args.length);
  return Deno.args.map((word, at) => words[at]?.toString() === word ? nameFromBytes(words[at]) : word);
}

/** Lets `node:path` resolve relative paths in any working directory. */
export function useExactWorkingDirectory(): void {
  process.cwd = (): string => {
    try {
      return Deno.cwd();
    } catch {
      return openFileSystem().realPath(".");
    }
  };
}

/** Refuses the settings that would be ignored, or that would lead to another file than was meant. */
export function checkSettingsAreUtf8(
  { cacheDir, config, caFile }: { cacheDir?: string; config?: string; caFile?: string },
  env: Environment,
): void {
  const dropped = startedWith("environ").find((line) => !isUtf8(line) && OWN_VARIABLE.test(line.toString()));
  if (dropped) {
    throw new UsageError(
      "not-utf8",
      `${dropped.toString().split("=")[0]} is not UTF-8 text, so firn cannot read it. If it is a path, ` +
        "make a symlink with a UTF-8 name, and give that.",
    );
  }
  const paths = {
    "the cache": cacheDir ?? env.FIRN_CACHE_DIR,
    "the state folder": env.FIRN_STATE_DIR,
    "the config file": config ?? env.FIRN_CONFIG,
    "the CA file": caFile,
  };
  for (const [what, path] of Object.entries(paths)) {
    if (path) requireUtf8(resolveWritten(path, ".", env), what);
  }
}
