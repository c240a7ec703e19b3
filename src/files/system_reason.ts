import { messageOf } from "../base/errors.ts";
import { isFileError } from "./file_system.ts";

/** Windows translates its messages, so those that firn acts on are known by their numbers. */
const WINDOWS_REASONS: Record<string, string> = {
  1: "Incorrect function",
  5: "Access is denied",
  19: "The disk is write protected",
  23: "Data error (cyclic redundancy check)",
  39: "The disk is full",
  50: "Operation not supported",
  87: "Invalid argument",
  112: "The disk is full",
  483: "Input/output error",
  1117: "Input/output error",
  1295: "Disk quota exceeded",
  1392: "Input/output error: the file is corrupted",
};

/** The system's own words in an error from Deno or `node:fs`, without the code, call and path around them. */
export function systemReason(error: unknown): string {
  const message = messageOf(error);
  const number = Deno.build.os === "windows" ? /\(os error (\d+)\)/.exec(message)?.[1] : undefined;
  if (number && number in WINDOWS_REASONS) return WINDOWS_REASONS[number];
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
