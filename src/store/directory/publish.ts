// Gives a finished file its name, only if that is free, and makes it durable. Also says what the system's errors mean.
import { basename, dirname, join } from "node:path";
import { isFileError, isSyncUnsupported, systemReason } from "../../files/file_system.ts";
import { type CreateResult, StoreError, type StoreErrorCode } from "../store.ts";
import { isUnfinished, unfinishedName } from "./layout.ts";

export function unfinishedPath(folder: string, id?: string): string {
  return join(folder, unfinishedName(id));
}

/** Gives a finished file the name `target`, unless that is taken. The caller removes `file` if it remains. */
export async function publish(file: string, target: string): Promise<CreateResult> {
  try {
    await Deno.link(file, target);
    return "created";
  } catch (error) {
    // Each file system without hard links has its own error for that. Any other fault will come up again.
    if (!hasErrno(error, "EEXIST")) return await publishByClaim(file, target);
    // NFS repeats a request whose reply was lost, and then finds its own link in the way.
    return (await Deno.stat(file)).nlink === 2 ? "created" : "exists";
  }
}

/**
 * Publishes with renames alone. Renaming a file overwrites, but renaming a folder fails if a folder with
 * content is in the way. So one file at a time can sit in the target's claim folder, and only that file may
 * become the target. Anyone may move it there, so a writer that dies holding the claim blocks nobody.
 */
export async function publishByClaim(file: string, target: string): Promise<CreateResult> {
  const claim = unfinishedPath(dirname(target), basename(target));
  const wrapper = unfinishedPath(dirname(target));
  const claimed = join(claim, basename(file));
  await Deno.mkdir(wrapper);
  try {
    await Deno.rename(file, join(wrapper, basename(file)));
    if (!await takeClaim(wrapper, claim, target)) return "exists";
    await moveIfFree(claimed, target);
    // Only we remove our file, so if it has left the claim, it is the target now.
    if (await unlessMissing(Deno.remove(claimed).then(() => true))) return "exists";
    await Deno.lstat(target);
    return "created";
  } finally {
    await Deno.remove(wrapper, { recursive: true }).catch(() => {});
    await Deno.remove(claimed).catch(() => {});
    await Deno.remove(claim).catch(() => {});
  }
}

const CLAIM_TRIES = 10;

/** Gives false once the target exists. */
async function takeClaim(wrapper: string, claim: string, target: string): Promise<boolean> {
  for (let tries = 1; !await unlessMissing(Deno.lstat(target)); tries++) {
    try {
      await Deno.rename(wrapper, claim);
      return true;
    } catch (error) {
      if (tries === CLAIM_TRIES) throw error;
    }
    const entries = await unlessMissing(Array.fromAsync(Deno.readDir(claim)));
    const rival = entries?.find((entry) => isUnfinished(entry.name));
    if (rival) await moveIfFree(join(claim, rival.name), target);
    await Deno.remove(claim).catch(() => {});
  }
  return false;
}

async function moveIfFree(claimed: string, target: string): Promise<void> {
  if (!await unlessMissing(Deno.lstat(target))) await unlessMissing(Deno.rename(claimed, target));
}

/** Makes a file durable. Gives false where the file system cannot. */
export function syncFile(file: Deno.FsFile): Promise<boolean> {
  return file.sync().then(() => true, (error) => isSyncUnsupported(error) ? false : Promise.reject(error));
}

/** Makes a change to a folder's entries durable. Gives false where the file system cannot. */
export async function syncFolder(path: string): Promise<boolean> {
  if (Deno.build.os === "windows") return true; // It cannot open a folder, and journals the change itself.
  using folder = await Deno.open(path);
  return await syncFile(folder);
}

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
