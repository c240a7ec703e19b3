import { basename, dirname, join } from "node:path";
import { type ChildFailure, readChild } from "../../base/child_process.ts";
import { FirnError, messageOf } from "../../base/errors.ts";
import { fromUtf8, KiB } from "../../base/buffers.ts";
import { MINUTE } from "../../base/time.ts";

const IS_WINDOWS = Deno.build.os === "windows";

/** The file that this program runs from. */
export interface Installation {
  kind: "binary" | "bundle";
  path: string;
}

/** The file of a release that can take the place of this one. */
export function releaseFileName({ kind }: Installation): string {
  return kind === "bundle" ? "firn.js" : `firn-${Deno.build.target}${IS_WINDOWS ? ".exe" : ""}`;
}

/** The installed program stays as it is unless all of `content` arrives, and then runs as `version`. */
export async function replaceProgram(
  { kind, path }: Installation,
  version: string,
  content: AsyncIterable<Uint8Array>,
): Promise<void> {
  // Beside the program, so that the rename stays within one file system. Deno and Windows need the ending.
  const fresh = join(dirname(path), `.${crypto.randomUUID()}-${basename(path)}`);
  try {
    await writeLike(path, fresh, content);
    await expectVersion(
      kind === "binary" ? [fresh] : [Deno.execPath(), "run", "-A", "--no-config", fresh],
      version,
    );
    await (IS_WINDOWS && kind === "binary" ? swapRunning(fresh, path) : Deno.rename(fresh, path));
  } catch (error) {
    await Deno.remove(fresh).catch(() => {});
    if (error instanceof FirnError) throw error;
    const reason = messageOf(error).replace(/ \(os error.*/s, "");
    const advice = error instanceof Deno.errors.PermissionDenied
      ? " Run this as the owner of its folder."
      : "";
    throw new FirnError("update-failed", `Cannot replace ${path}: ${reason}.${advice}`);
  }
}

/** Writes `path` durably, with the mode of `model` and, where root does it, the owner. */
async function writeLike(model: string, path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  const { mode, uid, gid } = await Deno.stat(model);
  using file = await Deno.open(path, { write: true, createNew: true, mode: 0o600 });
  // Not `file.writable`, which holds back the last bytes until it closes the file. Nor
  // `file.write`, which closes a copy of the descriptor: some mounts end a file at the first close.
  for await (const bytes of content) {
    for (let at = 0; at < bytes.length;) at += file.writeSync(bytes.subarray(at));
  }
  if (Deno.uid() === 0) await Deno.chown(path, uid, gid);
  if (!IS_WINDOWS) await Deno.chmod(path, mode! & 0o777);
  await file.sync();
}

/** A release that needs a newer system must not take the place of one that works. */
async function expectVersion(command: string[], version: string): Promise<void> {
  const options = { env: Deno.env.toObject(), timeout: MINUTE, maxBytes: 64 * KiB, keepsStderr: true };
  const said = await readChild([...command, "--version"], options).then(
    (stdout) => fromUtf8(stdout).trim(),
    (failure: ChildFailure) => failure.stderr.trim() || `nothing, and ${failure.message}`,
  );
  if (said === version) return;
  const reason = (said || "nothing").slice(0, 300);
  throw new FirnError(
    "update-failed",
    `Release ${version} does not run here, so it was not installed. Asked for its version, it said: ${reason}`,
  );
}

/** Windows lets a running program be renamed, but not replaced. The next update removes the old one. */
async function swapRunning(fresh: string, path: string): Promise<void> {
  const old = `${path}.old`;
  await Deno.rename(path, old);
  try {
    await Deno.rename(fresh, path);
  } catch (error) {
    await Deno.rename(old, path);
    throw error;
  }
}
