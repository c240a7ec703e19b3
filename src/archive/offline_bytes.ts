import type { Snapshot } from "../format/snapshot.ts";
import { isOffline } from "../repository/index/chunk_index.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { rootVisit } from "../repository/tree/tree_reader.ts";

/** How much of a snapshot's content has no online copy. Only a mix of tiers takes a walk, and only once. */
export async function offlineBytes({ index, local, trees }: Repository, snapshot: Snapshot): Promise<number> {
  const packs = [...index.packs.values().filter(({ kind }) => kind === "data")];
  const offline = packs.filter(isOffline).map(({ name }) => name);
  if (offline.length === 0) return 0;
  if (offline.length === packs.length) return snapshot.counts.bytes;
  const key = `offline ${snapshot.name}`;
  const state = `${snapshot.id} ${packs.length} ${digestOf(offline.sort().join())} `;
  const known = local.recall(key);
  if (known?.startsWith(state)) return Number(known.slice(state.length));
  let bytes = 0;
  for await (const visits of trees.walk(rootVisit(snapshot.root))) {
    for (const { entry } of visits) {
      if (entry.kind !== "file" || entry.lost) continue;
      for await (const pieces of trees.pieces(entry)) {
        for (const { id, length } of pieces) {
          if (id && index.copies(id).every(({ pack }) => isOffline(pack))) bytes += length;
        }
      }
    }
  }
  local.remember(key, state + bytes);
  return bytes;
}
