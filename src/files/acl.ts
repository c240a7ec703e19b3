// POSIX ACLs, as Linux keeps them in two extended attributes. They name users and groups by number.
import { Buffer } from "node:buffer";
import type { AccountKind } from "./accounts.ts";
import type { Attributes } from "./file_system.ts";

export const ACCESS_ACL = "system.posix_acl_access";
export const DEFAULT_ACL = "system.posix_acl_default";

const HEADER_BYTES = 4;
const ENTRY_BYTES = 8;
/** By an entry's tag. The other tags name nobody. */
const KINDS: Record<number, AccountKind | undefined> = { 2: "user", 8: "group" };

/** Returns another number for a user or group, or undefined to drop its entry. */
type MapId = (kind: AccountKind, id: number) => number | undefined;

function mapAcl(value: string, map: MapId): string {
  const bytes = Buffer.from(value, "base64");
  if (bytes.length % ENTRY_BYTES !== HEADER_BYTES) return value;
  const entries: Buffer[] = [];
  for (let at = HEADER_BYTES; at < bytes.length; at += ENTRY_BYTES) {
    const entry = bytes.subarray(at, at + ENTRY_BYTES);
    const [kind, stored] = [KINDS[entry.readUInt16LE(0)], entry.readUInt32LE(4)];
    const id = kind ? map(kind, stored) : stored;
    if (id === undefined) continue;
    entry.writeUInt32LE(id, 4);
    entries.push(entry);
  }
  entries.sort((a, b) => a.readUInt16LE(0) - b.readUInt16LE(0) || a.readUInt32LE(4) - b.readUInt32LE(4));
  return Buffer.concat([bytes.subarray(0, HEADER_BYTES), ...entries]).toString("base64");
}

/** Returns the attributes with each number in their ACLs passed through `map`. */
export function mapAclIds(attributes: Attributes, map: MapId): Attributes {
  return attributes.map((
    [name, value],
  ) => [name, name === ACCESS_ACL || name === DEFAULT_ACL ? mapAcl(value, map) : value]);
}
