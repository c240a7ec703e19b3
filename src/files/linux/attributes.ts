import { Buffer } from "node:buffer";
import { AttributeError } from "../file_operations.ts";
import { type Attributes, FileError, unlessFileError } from "../file_system.ts";
import { compareNames } from "../names.ts";
import { ENODATA, ENOSYS, ENOTSUP, errno, failUnlessInterrupted, libc, nameAt } from "./libc.ts";

/** An open file's descriptor, or a path as a C string. */
type Owner = number | Uint8Array;

const ACTION = "read the extended attributes of";
const NONE: Attributes = [];

/** The kernel's limit, both for the list of names and for one value. */
const MAX_BYTES = 65536;
/** In base64. Well within what one line of a listing may hold. */
const MAX_TOTAL_LENGTH = 12 * 2 ** 20;
const names = new Uint8Array(MAX_BYTES);
const value = Buffer.alloc(MAX_BYTES);

export function readAttributes(owner: Owner, path: string): Attributes {
  // Most files have none, and asking with no room spares the kernel a large allocation.
  if (listNames(owner, 0n, path) === 0) return NONE;
  const attributes: [string, string][] = [];
  const end = listNames(owner, BigInt(MAX_BYTES), path);
  let fault: FileError | undefined;
  for (let at = 0, total = 0; at < end; at = names.indexOf(0, at) + 1) {
    const base64 = unlessFileError(
      () => readValue(owner, names.subarray(at), path),
      (error) => fault = error,
    );
    if (base64 === undefined) continue;
    if ((total += base64.length) > MAX_TOTAL_LENGTH) {
      throw new FileError("E2BIG", "They take over 9 MiB", ACTION, path);
    }
    attributes.push([nameAt(names, at), base64]);
  }
  attributes.sort(([a], [b]) => compareNames(a, b));
  if (fault) throw new AttributeError(fault, attributes);
  return attributes;
}

function listNames(owner: Owner, room: bigint, path: string): number {
  while (true) {
    const length = typeof owner === "number"
      ? libc.flistxattr(owner, names, room)
      : libc.llistxattr(owner, names, room);
    if (length >= 0) return length;
    const code = errno[0];
    // Some CIFS and FUSE mounts have their own ways to say that there are none.
    if (code === ENOTSUP || code === ENODATA || code === ENOSYS) return 0;
    failUnlessInterrupted(code, ACTION, path);
  }
}

/** Undefined if the attribute was removed after it was listed. */
function readValue(owner: Owner, name: Uint8Array, path: string): string | undefined {
  while (true) {
    const length = typeof owner === "number"
      ? libc.fgetxattr(owner, name, value, BigInt(MAX_BYTES))
      : libc.lgetxattr(owner, name, value, BigInt(MAX_BYTES));
    if (length >= 0) return value.toString("base64", 0, length);
    const code = errno[0];
    if (code === ENODATA) return undefined;
    failUnlessInterrupted(code, ACTION, path);
  }
}
