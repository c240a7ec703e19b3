import { FileError } from "../file_system.ts";
import { systemReason } from "../system_reason.ts";
import { illegalWindowsName, WINDOWS } from "./windows.ts";

/** Runs a call on `path`, and words its failure as a `FileError`. */
export function attempt<T>(action: string, path: string, call: () => T): T {
  checkPath(path, action);
  try {
    return call();
  } catch (error) {
    if (error instanceof FileError) throw error;
    const code = error instanceof Deno.errors.InvalidData ? "EILSEQ" : (error as { code?: string }).code;
    throw new FileError(code ?? "EIO", systemReason(error), action, path);
  }
}

/** Refuses a path that would reach the system as some other path. */
export function checkPath(path: string, action: string): void {
  checkText(path, action, path);
  const illegal = WINDOWS ? illegalWindowsName(path) : undefined;
  if (illegal) throw new FileError("EINVAL", `Windows does not allow the name ${illegal}`, action, path);
}

export function checkText(text: string, action: string, path: string): void {
  if (text.includes("\0")) throw new FileError("EINVAL", "A name cannot hold a NUL byte", action, path);
  if (!text.isWellFormed()) {
    throw new FileError(
      "EILSEQ",
      "On this system firn can only use names that are valid Unicode",
      action,
      path,
    );
  }
}

export function unsupported(action: string, path: string): FileError {
  return new FileError("ENOTSUP", "firn cannot do that on this system", action, path);
}
