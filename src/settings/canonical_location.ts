import { basename, dirname, join } from "node:path";
import { parseLocation } from "../store/location.ts";
import type { Environment } from "../store/store_options.ts";
import { resolveWritten } from "./directories.ts";

/** An absolute path without symlinks, which stays the same once its missing folders are created. */
export function realPath(path: string): string {
  try {
    return Deno.realPathSync(path);
  } catch {
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
  }
}

/** One spelling for each repository, with no secret in it. */
export function canonicalLocation(text: string, env: Environment): string {
  const location = parseLocation(text);
  return location.kind === "azure" ? location.display : realPath(resolveWritten(location.path, ".", env));
}
