import { DamageError } from "../../base/errors.ts";
import type { Entry } from "../../format/entry.ts";
import type { Repository } from "../repository.ts";
import { rootVisit } from "./tree_reader.ts";

/** Whether every chunk of a file, or of one directory's listing, has a good copy. */
export async function contentIsStored(
  { index, trees }: Repository,
  entry: Pick<Entry, "content" | "size">,
): Promise<boolean> {
  if (!entry.content) return true;
  if (!index.hasGoodCopy(entry.content.id)) return false;
  if (entry.content.depth === 0) return true;
  let listsAreGood = true;
  try {
    for await (const pieces of trees.pieces(entry, (id) => listsAreGood &&= index.hasGoodCopy(id))) {
      if (!pieces.every(({ id }) => !id || index.hasGoodCopy(id))) return false;
    }
  } catch (error) {
    if (error instanceof DamageError) return false;
    throw error;
  }
  return listsAreGood;
}

/** Whether every chunk below a root has a good copy, apart from entries that are marked as lost. */
export async function treeIsStored(repository: Repository, root: Entry): Promise<boolean> {
  let readable = true;
  for await (const visits of repository.trees.walk(rootVisit(root), { onDamage: () => readable = false })) {
    for (const { entry } of visits) {
      if (!entry.lost && !await contentIsStored(repository, entry)) return false;
    }
  }
  return readable;
}
