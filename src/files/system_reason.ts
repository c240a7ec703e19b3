import { messageOf } from "../errors.ts";
import { isFileError } from "./file_system.ts";

/** The system's own words in an error from Deno or `node:fs`, without the code, call and path around them. */
export function systemReason(error: unknown): string {
  const message = messageOf(error);
  const reason = /^E[A-Z0-9]+: ([^,]+)/.exec(message)?.[1] ?? message.split(/\.? \(os error /)[0];
  return reason.charAt(0).toUpperCase() + reason.slice(1);
}

/**
 * Whether a sync failed only because the file system has no such thing, as on some SMB and FUSE mounts. Deno
 * has no code for some of these errors, but it has their words.
 */
export function isSyncUnsupported(error: unknown): boolean {
  const reason = isFileError(error) ? error.reason : systemReason(error);
  return /invalid argument|incorrect function|not supported|not implemented|inappropriate ioctl/i.test(
    reason,
  );
}
