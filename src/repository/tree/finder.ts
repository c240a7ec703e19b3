import { type RelativePath, splitPath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { ListingCursor, TreeReader } from "./tree_reader.ts";

export type Finder = (path: RelativePath) => Promise<Entry | undefined>;

/** Finds entries of a snapshot, with any mark of a folder above. Asked in walk order, it reads no listing twice. */
export function finderIn(trees: TreeReader, root: Entry): Finder {
  const open: { folder: Entry; cursor: ListingCursor }[] = [];
  return async (path) => {
    let entry: Entry | undefined = root;
    let since = entry.unreadableSince;
    for (const [depth, name] of splitPath(path).entries()) {
      if (entry?.kind !== "directory") return undefined;
      if (open[depth]?.folder !== entry) {
        open[depth] = { folder: entry, cursor: trees.cursor(entry) };
      }
      entry = await open[depth].cursor.seek(name);
      since = entry?.unreadableSince ?? since;
    }
    return entry && { ...entry, unreadableSince: since };
  };
}
