import { resolve } from "node:path";
import { UsageError } from "../base/errors.ts";
import { isFileError } from "./file_system.ts";
import { openFileSystem } from "./open_file_system.ts";

/** The real path of a folder that a flag names. */
export function existingFolder(flag: string, path: string): string {
  const files = openFileSystem();
  try {
    const real = files.realPath(resolve(path));
    if (files.stat(real).kind === "directory") return real;
  } catch (error) {
    if (!isFileError(error)) throw error;
    throw new UsageError("not-a-folder", `${flag} needs a folder. ${error.message}`);
  }
  throw new UsageError("not-a-folder", `${flag} needs a folder, and ${path} is not one.`);
}
