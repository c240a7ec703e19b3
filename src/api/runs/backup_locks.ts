// Who gives way to whom. A restore is urgent, so it yields only to a run on the very folder that it would change.
import { SkippedError } from "../../base/errors.ts";
import { realPath } from "../../settings/canonical_location.ts";
import type { Locks } from "./locks.ts";

export function lockForArchive(locks: Locks, location: string, name: string, source?: string): void {
  const busy = (activity: string): SkippedError =>
    new SkippedError("busy", `Skipped "${name}": it is already being ${activity} on this machine.`);
  if (!locks.take(["archive", location, name])) throw busy("archived");
  if (locks.isHeld(["restore", location, name])) throw busy("restored");
  if (source !== undefined) locks.share(["source", realPath(source)]);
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
