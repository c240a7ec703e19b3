import { FirnError } from "../base/errors.ts";
import { isFileError } from "../files/file_system.ts";
import { isStaged } from "./side_names.ts";

/** Why one path cannot be restored. Throws for trouble that would hit every other path too. */
export function failureReason(error: unknown): string {
  if (!isFileError(error)) throw error;
  if (error.errno === "ENOSPC" || error.errno === "EDQUOT") {
    const place = isStaged(error.path)
      ? "cache, where firn puts large files together for this target,"
      : "target";
    throw new FirnError(
      "target-full",
      `The ${place} is full: ${error.reason}. Make room, and run the same command again to carry on.`,
    );
  }
  // exFAT and SMB refuse these characters, in words that do not tell why.
  const refused = /["*:<>?\\|](?=[^/]*$)/.exec(error.path)?.[0];
  if (refused && /^(No such file|Invalid argument)/.test(error.reason)) {
    return `This file system does not allow ${refused} in a name`;
  }
  return error.errno === "EEXIST"
    ? "Its name is taken, by something new or by a name that this file system cannot tell from it"
    : error.reason;
}

/** Runs work on one path, and gives the reason if it failed. */
export function tryOnPath(work: () => void): string | undefined {
  try {
    work();
    return undefined;
  } catch (error) {
    return failureReason(error);
  }
}
