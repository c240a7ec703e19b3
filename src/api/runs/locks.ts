import { join } from "node:path";
import { SkippedError } from "../../base/errors.ts";
import { digestOf } from "../../repository/local_state.ts";
import { realPath } from "../../files/real_path.ts";

/** What a lock stands for, such as `["archive", location, name]`. */
type LockKey = readonly string[];

/** The operating system's locks on empty files. They end with the process, so none can go stale. */
export class Locks {
  readonly #directory: string;
  readonly #held: Deno.FsFile[] = [];

  constructor(stateDirectory: string) {
    this.#directory = join(stateDirectory, "locks");
  }

  /** Takes a lock that nobody else may hold. False if somebody does. */
  take(key: LockKey): boolean {
    return this.#keep(key).tryLockSync(true);
  }

  /** Takes a lock that others may share. It waits only for an `isHeld` to end, so never `take` such a key. */
  share(key: LockKey): void {
    this.#keep(key).lockSync(false);
  }

  isHeld(key: LockKey): boolean {
    // Two who look at the same moment would take each other for a holder.
    using turn = this.#open(["looking"]);
    turn.lockSync(true);
    using file = this.#open(key);
    return !file.tryLockSync(true);
  }

  /** Only for a key that is never taken again: two processes could otherwise lock two files of one name. */
  remove(key: LockKey): void {
    Deno.removeSync(this.#path(key));
  }

  [Symbol.dispose](): void {
    for (const file of this.#held.splice(0)) file.close();
  }

  #keep(key: LockKey): Deno.FsFile {
    const file = this.#open(key);
    this.#held.push(file);
    return file;
  }

  #open(key: LockKey): Deno.FsFile {
    Deno.mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    return Deno.openSync(this.#path(key), { read: true, write: true, create: true, mode: 0o600 });
  }

  #path(key: LockKey): string {
    return join(this.#directory, `${key[0]}-${digestOf(JSON.stringify(key))}`);
  }
}

// Who gives way to whom. A restore is urgent, so it yields only to a run on the very folder that it would change.

export function lockForArchive(locks: Locks, location: string, name: string, source?: string): void {
  const busy = (activity: string): SkippedError =>
    new SkippedError("busy", `Skipped "${name}": it is already being ${activity} on this machine.`);
  if (!locks.take(["archive", location, name])) throw busy("archived");
  if (locks.isHeld(["restore", location, name])) throw busy("restored");
  if (source !== undefined) locks.share(["source", realPath(source)]);
}

/** Two copies at once could each bring the same snapshot. */
export function lockForCopy(locks: Locks, destination: string, name: string): void {
  if (locks.take(["copy", destination, name])) return;
  throw new SkippedError(
    "busy",
    `Skipped: the same copy to ${destination} is already running on this machine.`,
  );
}

export function lockForRestore(locks: Locks, location: string, name: string): void {
  locks.share(["restore", location, name]);
}

export function lockTarget(locks: Locks, target: string): void {
  const busy = (activity: string): SkippedError =>
    new SkippedError(
      "busy",
      `Skipped: ${target} is being ${activity} right now. Let that end, or restore into another folder.`,
    );
  if (locks.isHeld(["source", realPath(target)])) throw busy("archived");
  if (!locks.take(["target", realPath(target)])) throw busy("restored into");
}
