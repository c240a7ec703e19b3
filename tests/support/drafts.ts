import { ListingBuilder } from "../../src/format/listing.ts";
import { compareNames } from "../../src/files/names.ts";

const METADATA = { mode: 0o755, uid: 0, gid: 0, mtime: [0, 0], size: 0 };

/** A snapshot of an empty folder. */
export const DRAFT = {
  name: "photos",
  sequence: 1,
  host: "host",
  source: "/photos",
  command: false,
  time: "2026-06-15T12:00:00.000Z",
  finished: "2026-06-15T12:00:01.000Z",
  tags: [],
  partial: false,
  mounts: [],
  counts: { files: 0, directories: 0, bytes: 0, unreadable: 0, cloudOnly: 0, lost: 0, deleted: 0 },
  root: { name: "", kind: "directory", ...METADATA },
};

/**
 * The entry of a folder. In `tree`, a string is a symlink to that target, an array holds the fields of an
 * entry, and an object is a folder. `store` keeps a meta chunk and gives its id.
 */
export function folderEntry(tree, store, name = "") {
  const listing = new ListingBuilder(new Int32Array(256), store);
  for (const [name, value] of Object.entries(tree).sort(([a], [b]) => compareNames(a, b))) {
    if (typeof value === "string") listing.add({ name, kind: "symlink", ...METADATA, target: value });
    else if (Array.isArray(value)) listing.add({ name, kind: "file", ...METADATA, ...value[0] });
    else listing.add(folderEntry(value, store, name));
  }
  return { ...DRAFT.root, name, ...listing.build() };
}
