// Before the commit: which files get a pointer, which of them may go, and whether their packs can be trusted with
// the only copy. What later runs need stays in the source.
import { fromUtf8, KiB } from "../../base/buffers.ts";
import type { Context } from "../../base/context.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskList, Scratch } from "../../base/scratch.ts";
import { mapStage, type Stage } from "../../base/stages.ts";
import { readWholeFile } from "../../files/file_operations.ts";
import { unlessFileError } from "../../files/file_system.ts";
import { baseName, nameToBytes, parentPath, type RelativePath } from "../../files/names.ts";
import { splitLines } from "../../files/text_file.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import { pointedName, pointerLine, pointerPath } from "../../format/pointer.ts";
import { markDamaged } from "../../repository/index/damage_marks.ts";
import { PackVerifier } from "../../repository/read/verify_pack.ts";
import type { View } from "../../repository/repository.ts";
import { leadsOut, wayBetween } from "../../repository/tree/align_roots.ts";
import { blobNotFound, isStoreError } from "../../store/store.ts";
import { RULE_FILES } from "../../local/path_filter.ts";
import { hasAriusName, type SourceFiles } from "../folder/source_files.ts";
import type { CompleteBatch, FileItem } from "../items.ts";
import type { FileIdentity } from "../read/source_file.ts";
import type { Reporter } from "../report.ts";

const MAX_NAME_BYTES = 255;
const MAX_SECRET_FILE_BYTES = 64 * KiB;

/** Why a file cannot have a pointer. */
function obstacleTo({ entry, pointer }: FileItem): string | undefined {
  if (pointer === "taken") return `${pointerPath(entry.name)} is in the way`;
  return nameToBytes(pointerPath(entry.name)).length > MAX_NAME_BYTES ? "its name is too long" : undefined;
}

export function isNeededLocally(source: SourceFiles, path: RelativePath): boolean {
  return source.neededLocally.some((needed) => !leadsOut(wayBetween(needed, source.locate(path))));
}

/** Whether the file has the passphrase as its first line, or may be a script that sets FIRN_PASSPHRASE to it. */
function holdsSecret(source: SourceFiles, { path, entry }: FileItem, keepSecret?: string): boolean {
  if (keepSecret === undefined || entry.size > MAX_SECRET_FILE_BYTES) return false;
  const bytes = unlessFileError(() =>
    readWholeFile(source.files, source.locate(path), MAX_SECRET_FILE_BYTES)
  );
  if (!bytes) return false;
  const [text, secret] = [fromUtf8(bytes).trim(), keepSecret.trim()];
  return text.includes(secret) && (splitLines(text)[0].trim() === secret || text.includes("FIRN_PASSPHRASE"));
}

export function mayBeRemoved(source: SourceFiles, item: FileItem, keepSecret?: string): boolean {
  const { name } = item.entry;
  return !RULE_FILES.includes(name) && !hasAriusName(name) && pointedName(name) === undefined &&
    !obstacleTo(item) &&
    !isNeededLocally(source, item.path) && !holdsSecret(source, item, keepSecret);
}

const FILES_PER_GROUP = 1000;

/** A file that is to get a pointer once the snapshot is committed. It is deleted if its entry is `cloudOnly`. */
export interface PlannedPointer extends FileIdentity {
  path: RelativePath;
  entry: Entry;
  /** Why it cannot have one. */
  obstacle?: string;
  /** Set if it was to be deleted. */
  remove?: true;
}

export class PointerPlan {
  #planned?: DiskList<PlannedPointer>;

  /** Unless it `writesAll`, the plan only renews the pointers that are there. */
  constructor(
    readonly source: SourceFiles,
    readonly scratch: Scratch,
    readonly writesAll: boolean,
    readonly removesFiles: boolean,
  ) {}

  add(item: FileItem): void {
    if (item.remove && item.state === "read") item.entry.cloudOnly = true;
    // A pointer that is out of date would bring back an old version once its file is gone.
    if (!this.writesAll && (!item.pointer || item.pointer === "taken")) return;
    const { path, entry, ctime, inode, remove } = item;
    if (pointedName(baseName(path)) !== undefined || (!remove && item.pointer === pointerLine(entry))) return;
    const { size, mtime } = entry;
    const planned: PlannedPointer = {
      path,
      entry,
      size,
      mtime,
      ctime,
      inode,
      obstacle: obstacleTo(item),
      remove,
    };
    (this.#planned ??= this.scratch.list()).add(planned);
  }

  /** Files of one folder at a time, which share the cost of syncing it. */
  *groups(): Generator<PlannedPointer[]> {
    let group: PlannedPointer[] = [];
    for (const planned of this.files()) {
      const isElsewhere = group.length > 0 && parentPath(group[0].path) !== parentPath(planned.path);
      if (isElsewhere || group.length === FILES_PER_GROUP) {
        yield group;
        group = [];
      }
      group.push(planned);
    }
    if (group.length > 0) yield group;
  }

  files(): Iterable<PlannedPointer> {
    return this.#planned ?? [];
  }
}

/** Plans the pointers, and marks the files that are to be deleted as cloud-only, which their listings must say. */
export function planPointers(plan: PointerPlan | undefined): Stage<CompleteBatch, CompleteBatch> {
  return mapStage((batch) => {
    for (const item of batch.items) if (item.type === "file") plan?.add(item);
    return batch;
  });
}

/** The packs that hold a good copy of anything in the files that are to be deleted. */
async function packsOfRemovable({ index, trees }: View, pointers: PointerPlan): Promise<Set<PackName>> {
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
 * silence. A store that keeps checksums needs no such reads. Returns false if the files must be stored again.
 */
export async function verifyRemovable(
  { workers, progress }: Pick<Context, "workers" | "progress">,
  view: View,
  pointers: PointerPlan,
  soundPacks: Set<PackName>,
  report: Reporter,
): Promise<boolean> {
  const { store, index } = view;
  if (!pointers.removesFiles || store.verifiesAtRest) return true;
  progress.phase = "Verifying";
  const verifier = new PackVerifier(view, workers);
  let isSound = true;
  for (const name of (await packsOfRemovable(view, pointers)).difference(soundPacks)) {
    const pack = index.packs.get(name);
    try {
      if (!pack) throw blobNotFound(store.location, name);
      const { badFrames, healed } = await verifier.verify(
        pack,
        (range) => store.readRange(pack.blob.name, range),
      );
      // A pack that needs its parity may not survive the next bad sector.
      if (badFrames.length === 0 && !healed) {
        soundPacks.add(name);
        continue;
      }
      if (!await markDamaged(view, name, badFrames, badFrames.length === 0)) {
        throw new DamageError(`${pack.blob.name} is damaged, so no file was deleted. Run \`firn check\`.`);
      }
      report.warn(
        `${pack.blob.name} is damaged. firn stores again the files that are still here. Run \`firn check\` for the rest.`,
      );
    } catch (error) {
      if (!isStoreError(error, "not-found")) throw error;
    }
    isSound = false;
  }
  if (!isSound) await index.refresh();
  return isSound;
}
