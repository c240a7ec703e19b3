import { DamageError } from "../base/errors.ts";
import type { Entry } from "../format/entry.ts";
import type { Repository } from "../repository/repository.ts";
import { PACK_STATES, type PackState, type PackStates } from "../retrieval/pack_states.ts";

export type FileState = PackState | "missing";

/** The state of the file's farthest chunk, from listings alone. */
export async function fileState(
  { trees, index }: Repository,
  states: PackStates,
  entry: Pick<Entry, "content" | "size">,
): Promise<FileState> {
  let farthest = 0;
  try {
    for await (const pieces of trees.pieces(entry)) {
      for (const { id } of pieces) {
        if (!id) continue;
        const copy = states.copiesOf(id).at(0) ??
          await index.reloadOnce().then(() => states.copiesOf(id).at(0));
        if (!copy) return "missing";
        farthest = Math.max(farthest, PACK_STATES.indexOf(states.of(copy.pack)));
      }
    }
  } catch (error) {
    if (error instanceof DamageError) return "missing";
    throw error;
  }
  return PACK_STATES[farthest];
}
