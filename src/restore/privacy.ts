// A file of mode 644 is private if a folder above it has mode 700. Where the target has that folder already, more
// open and with a mode of its own, what is restored into it has to keep the other users out by itself.
import { ACCESS_ACL } from "../files/acl.ts";
import type { FileStat } from "../files/file_system.ts";
import type { Entry } from "../format/entry.ts";
import { USER } from "./metadata.ts";
import type { Audience } from "./planned_file.ts";

type Permissions = Pick<FileStat, "mode" | "gid">;

function whoMayEnter({ mode, gid }: Permissions): Audience {
  return mode & 0o001 ? "everyone" : mode & 0o010 ? gid : "owner";
}

function narrower(a: Audience, b: Audience): Audience {
  return a === "everyone" ? b : b === "everyone" || a === b ? a : "owner";
}

function hasAcl({ attributes }: Entry): boolean {
  return attributes?.some(([name]) => name === ACCESS_ACL) ?? false;
}

export function admitsOnly(folder: Permissions, audience: Audience): boolean {
  return narrower(whoMayEnter(folder), audience) === whoMayEnter(folder);
}

/**
 * Returns the audience to which the entries in a folder must be closed. That is "everyone" if the folder, as the
 * target will have it, keeps out all whom the snapshot did. `above` is the same for the folder's parent.
 */
export function audienceInside(actual: Permissions, archived: Entry, above: Audience = "everyone"): Audience {
  // Windows has no modes.
  if (USER === null) return "everyone";
  const allowed = narrower(above, whoMayEnter(archived));
  if (admitsOnly(actual, allowed)) return "everyone";
  // Beside an ACL, the group bits do not say that the group may enter.
  return hasAcl(archived) ? "owner" : allowed;
}

/**
 * Returns the audience to which a subfolder must be closed when it is restored without the folders that were
 * above it. `actual` are the folders above the target.
 */
export function audienceBelow(actual: readonly Permissions[], archived: readonly Entry[]): Audience {
  const open = { mode: 0o777, gid: 0 };
  const allowed = archived.reduce<Audience>(
    (above, folder) => audienceInside(open, folder, above),
    "everyone",
  );
  return actual.some((folder) => admitsOnly(folder, allowed)) ? "everyone" : allowed;
}

/** Returns the entry without the rights that it gives to users outside the audience. */
export function closedTo(audience: Audience, entry: Entry): Entry {
  if (audience === "everyone" || entry.kind === "symlink") return entry;
  if (!hasAcl(entry)) return { ...entry, mode: entry.mode & ~(audience === entry.gid ? 0o007 : 0o077) };
  const attributes = entry.attributes!.filter(([name]) => name !== ACCESS_ACL);
  return { ...entry, mode: entry.mode & ~0o077, attributes: attributes.length > 0 ? attributes : undefined };
}

/** Tells of a folder that keeps a more open mode than the snapshot's. */
export function openFolderNotice(actual: Permissions, archived: Entry, inside: Audience): string {
  const modes = `the archived folder had mode ${archived.mode.toString(8)}; this one keeps ${
    actual.mode.toString(8)
  }`;
  if (inside === "everyone") return `${modes}, which lets more users in`;
  const group = actual.gid === archived.gid ? "" : " and another group";
  return `${modes}${group}, so what is restored into it is closed to other users`;
}
