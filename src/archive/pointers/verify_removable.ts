import { DamageError } from "../../base/errors.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import { markDamaged } from "../../repository/index/damage_marks.ts";
import { PackVerifier } from "../../repository/read/verify_pack.ts";
import { isStoreError } from "../../store/store.ts";
import type { Pass } from "../pass.ts";

/** The packs that hold a good copy of anything in the files that are to be deleted. */
async function packsOfRemovable({ pointers, repository: { index, trees } }: Pass): Promise<Set<PackName>> {
  const packs = new Set<PackName>();
  const note = (id: ChunkId): void => {
    for (const { pack } of index.copies(id)) if (!pack.fault) packs.add(pack.name);
  };
  for (const { entry } of pointers.files()) {
    if (!entry.cloudOnly) continue;
    for await (const pieces of trees.pieces(entry, note)) {
      for (const { id } of pieces) if (id) note(id);
    }
  }
  return packs;
}

/**
 * Reads back the older packs that are about to become the only copy of a file, since a disk can rot in
 * silence. Azure keeps checksums itself, and charges for reads. Gives false if the files must be stored again.
 */
export async function verifyRemovable(pass: Pass): Promise<boolean> {
  const { repository, repository: { store, index }, options, progress, run } = pass;
  if (!options.removeLocal || store.hasTiers) return true;
  progress.phase = "Verifying";
  const verifier = new PackVerifier(repository, options.workers);
  let isSound = true;
  for (const name of (await packsOfRemovable(pass)).difference(run.soundPacks)) {
    const pack = index.packs.get(name)!;
    try {
      const { badFrames } = await verifier.verify(pack, (range) => store.readRange(pack.blob.name, range));
      if (badFrames.length === 0) {
        run.soundPacks.add(name);
        continue;
      }
      if (!await markDamaged(repository, name, badFrames)) {
        throw new DamageError(`${pack.blob.name} is damaged, so no file was deleted. Run \`firn check\`.`);
      }
      run.warn(
        `${pack.blob.name} is damaged. What the source holds of it is stored again; run \`firn check\` for the rest.`,
      );
    } catch (error) {
      if (!isStoreError(error, "not-found")) throw error;
    }
    isSound = false;
  }
  if (!isSound) await index.refresh();
  return isSound;
}
