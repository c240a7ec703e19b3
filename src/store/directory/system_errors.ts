import { isFileError, systemReason } from "../../files/file_system.ts";
import { StoreError, type StoreErrorCode } from "../store.ts";

export function hasErrno(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as { code?: string } | undefined)?.code ?? "");
}

/** Gives `undefined` where the work fails because a file is not there. */
export function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => hasErrno(error, "ENOENT") ? undefined : Promise.reject(error));
}

// Deno has no code for some of these, and their numbers differ between systems, but their words do not.
const KINDS: [RegExp, StoreErrorCode, string][] = [
  [
    /no space left|quota exceeded|not enough space|disk is full/i,
    "store-full",
    "Free some space and run again.",
  ],
  [
    /permission denied|not permitted|access is denied|read-only file system|write protected/i,
    "denied",
    "Check the folder's permissions and how its disk is mounted.",
  ],
];

/** `action` completes "Cannot …", as in "write data/0f3a in /mnt/backup". */
export function explainSystemError(action: string, error: unknown): StoreError {
  const reason = isFileError(error) ? error.reason : systemReason(error);
  const isBadSector = action.startsWith("read ") &&
    /input\/output error|bad message|redundancy/i.test(reason);
  const [, code, advice] = KINDS.find(([pattern]) => pattern.test(reason)) ??
    [undefined, isBadSector ? "unreadable-blob" : "store-failed", "Check the path and its disk."];
  return new StoreError(code, `Cannot ${action}: ${reason}. ${advice}`, { cause: error });
}
