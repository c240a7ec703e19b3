// The names of this machine's users and groups. On Linux they come from glibc, so that LDAP and the like count.
// Other systems give none.
import { Buffer } from "node:buffer";
import { LinuxFileSystem } from "./linux/linux_file_system.ts";
import { openFileSystem } from "./open_file_system.ts";

export type AccountKind = "user" | "group";

const SYMBOLS = {
  getpwuid: { parameters: ["u32"], result: "pointer" },
  getgrgid: { parameters: ["u32"], result: "pointer" },
  getpwnam: { parameters: ["buffer"], result: "pointer" },
  getgrnam: { parameters: ["buffer"], result: "pointer" },
} as const;

/** `struct passwd` and `struct group` both start with two pointers, to the name and the password, and then the id. */
const ID_OFFSET = 16;

let library: Deno.DynamicLibrary<typeof SYMBOLS> | undefined;

/** These calls share one buffer, so only the main thread may make them. */
function libc(): Deno.DynamicLibrary<typeof SYMBOLS>["symbols"] | undefined {
  if (!(openFileSystem() instanceof LinuxFileSystem)) return undefined;
  return (library ??= Deno.dlopen("libc.so.6", SYMBOLS)).symbols;
}

/** Returns undefined for a number that has no name here. */
export function accountName(kind: AccountKind, id: number): string | undefined {
  const found = libc()?.[kind === "user" ? "getpwuid" : "getgrgid"](id);
  const name = found && new Deno.UnsafePointerView(found).getPointer();
  return name ? Deno.UnsafePointerView.getCString(name) : undefined;
}

/** Returns undefined for a name that is unknown here. */
export function accountId(kind: AccountKind, name: string): number | undefined {
  if (name.includes("\0")) return undefined;
  const found = libc()?.[kind === "user" ? "getpwnam" : "getgrnam"](Buffer.from(`${name}\0`));
  return found ? new Deno.UnsafePointerView(found).getUint32(ID_OFFSET) : undefined;
}
