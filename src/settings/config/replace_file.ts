import { chmodSync, chownSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { FirnError } from "../../base/errors.ts";
import { systemReason } from "../../files/system_reason.ts";
import { realPath } from "../canonical_location.ts";

/**
 * Writes a user's file whole or not at all: half a scope would be a valid scope. It keeps its symlink, mode and
 * owner, and a new one is private.
 */
export function replaceFile(path: string, text: string): void {
  const target = realPath(path);
  const temporary = `${target}.${crypto.randomUUID()}.tmp`;
  let written = false;
  try {
    if (!text.isWellFormed()) throw new Error("it can hold only paths that are UTF-8");
    Deno.mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    const old = statSync(target, { throwIfNoEntry: false });
    if (old && !old.isFile()) throw new Error("it is not a regular file");
    written = true;
    writeFileSync(temporary, text, { mode: 0o600, flag: "wx", flush: true });
    if (old) chmodSync(temporary, old.mode & 0o777);
    if (old && Deno.uid() === 0) chownSync(temporary, old.uid, old.gid);
    Deno.renameSync(temporary, target);
  } catch (error) {
    if (written) rmSync(temporary, { force: true });
    throw new FirnError("cannot-write", `Cannot write ${path}: ${systemReason(error)}. It is unchanged.`);
  }
}
