// The extended attributes and ACLs of a tar member, from the pax records of GNU tar, star and libarchive.
import { Buffer } from "node:buffer";
import type { AccountKind } from "../../../files/accounts.ts";
import { ACCESS_ACL, DEFAULT_ACL } from "../../../files/acl.ts";
import type { Attributes } from "../../../files/file_system.ts";
import { compareNames, nameFromBytes, nameToBytes } from "../../../files/names.ts";
import { decimalOf, type PaxRecord, textOf } from "../../../format/tar.ts";

/** Returns the number of a user or group that an ACL names. */
type FindAccount = (kind: AccountKind, name: string) => number | undefined;

const ACL_ATTRIBUTES: Record<string, string> = {
  "SCHILY.acl.access": ACCESS_ACL,
  "SCHILY.acl.default": DEFAULT_ACL,
};

/** Linux's tags. That of a named user or group is twice the owner's. */
const TAGS: Record<string, number> = { u: 0x01, g: 0x04, m: 0x10, o: 0x20 };
const ACL_VERSION = 2;
const NO_ID = 2 ** 32 - 1;
const ACL_LINE = /^(u(?:ser)?|g(?:roup)?|m(?:ask)?|o(?:ther)?):(?:([^:]*):)?([r-][w-][x-])(?::(\d+))?$/;

interface AclRule {
  tag: number;
  rights: number;
  id: number;
}

/** Returns the rules of text such as "user::rw-,user:anna:r--", or else what is wrong with it. */
function parseAcl(text: string, findAccount: FindAccount): AclRule[] | string {
  const rules: AclRule[] = [];
  for (const line of text.replace(/#.*/g, "").split(/[,\n]/).map((line) => line.trim()).filter(Boolean)) {
    const [, word, name, letters, number] = ACL_LINE.exec(line) ?? [];
    if (!word || (name && !"ug".includes(word[0]))) return "it is malformed";
    const kind = word[0] === "u" ? "user" : "group";
    const given = decimalOf(number ?? name ?? "");
    const id = !name ? NO_ID : given < NO_ID ? given : findAccount(kind, name);
    if (id === undefined) {
      return `it names the ${kind} ${JSON.stringify(name)}, who is unknown on this machine`;
    }
    const rights = [...letters].reduce((bits, letter) => bits << 1 | Number(letter !== "-"), 0);
    rules.push({ tag: TAGS[word[0]] * (name ? 2 : 1), rights, id });
  }
  return rules.sort((a, b) => a.tag - b.tag || a.id - b.id);
}

function encodeAcl(rules: readonly AclRule[]): string {
  const bytes = Buffer.alloc(4 + 8 * rules.length);
  bytes.writeUInt32LE(ACL_VERSION);
  rules.forEach(({ tag, rights, id }, at) => {
    bytes.writeUInt32LE(tag | rights << 16, 4 + 8 * at);
    bytes.writeUInt32LE(id, 8 + 8 * at);
  });
  return bytes.toString("base64");
}

function withoutPercents(name: string): string {
  return name.replace(
    /(%[0-9a-f]{2})+/gi,
    (run) => nameFromBytes(Uint8Array.fromHex(run.replaceAll("%", ""))),
  );
}

/** `onFault` is told why an ACL is left out. */
export function attributesOf(
  records: readonly PaxRecord[],
  findAccount: FindAccount,
  onFault: (reason: string) => void,
): Attributes {
  const found = new Map<string, string>();
  // libarchive writes each attribute in both forms, and only its own says which name it means.
  const hasOwnForm = records.some(([key]) => key.startsWith("LIBARCHIVE.xattr."));
  for (const [key, value] of records) {
    const [, form, name] = /^(SCHILY|LIBARCHIVE)\.xattr\.(.+)/s.exec(key) ?? [];
    if (form === "SCHILY" && !hasOwnForm) {
      found.set(name.replace(/%3D|%25/g, decodeURIComponent), value.toBase64());
    } else if (form === "LIBARCHIVE") {
      found.set(withoutPercents(name), Buffer.from(textOf(value), "base64").toString("base64"));
    } else if (key === "RHT.security.selinux") {
      found.getOrInsert("security.selinux", nameToBytes(`${textOf(value)}\0`).toBase64());
    }
  }
  for (const [key, value] of records) {
    if (key === "SCHILY.acl.ace") onFault("firn cannot hold an NFSv4 ACL");
    const name = Object.hasOwn(ACL_ATTRIBUTES, key) && ACL_ATTRIBUTES[key];
    if (!name || found.has(name)) continue;
    const rules = parseAcl(textOf(value), findAccount);
    // Three rules for access say no more than the mode, and Linux does not store them.
    const needed = key.endsWith("access") ? 4 : 1;
    if (typeof rules === "string") onFault(rules);
    else if (rules.length >= needed) found.set(name, encodeAcl(rules));
  }
  return [...found].sort(([a], [b]) => compareNames(a, b));
}
