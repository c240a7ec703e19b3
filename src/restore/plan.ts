// All that a restore has to write, and where its content comes from. It grows with the snapshot, so it is on disk.
import { DamageError } from "../base/errors.ts";
import type { DiskList, DiskMap, Scratch } from "../base/scratch.ts";
import type { RelativePath } from "../files/names.ts";
import { type Entry, linkedFileKey } from "../format/entry.ts";
import type { ChunkId } from "../format/ids.ts";
import type { CheckedPiece, ContentComparer } from "../local/compare.ts";
import type { CopiesOf } from "../repository/read/copies.ts";
import { FetchPlan } from "../repository/read/fetch_plan.ts";
import type { View } from "../repository/repository.ts";
import type { ComparedFile, ConflictPolicy } from "./conflicts.ts";
import { type LargeFile, LargeFiles } from "./large_files.ts";
import {
  type ChunkUse,
  destination,
  type LocalWork,
  packFile,
  type PlannedFile,
  unpackFile,
} from "./planned_file.ts";
import type { RestoreReport } from "./report.ts";
import type { Target } from "./target.ts";

/** A group's first name is the one that holds its content. Each other is a link to it. */
interface FirstName {
  state: "planned" | "restored" | "failed";
  path: RelativePath;
  /** For a file that was there already. */
  inode?: string;
}

/** The names that are to share one file. */
class LinkGroups {
  /** The names that the target lacks. */
  readonly members: DiskList<PlannedFile>;
  readonly #firstNames: DiskMap<FirstName>;

  constructor(scratch: Scratch) {
    this.members = scratch.list();
    this.#firstNames = scratch.map();
  }

  firstName({ linkGroup }: PlannedFile): FirstName | undefined {
    return this.#firstNames.get(linkGroup!);
  }

  /** Makes the file its group's first name, unless there is one. Returns whether it did. */
  lead(file: PlannedFile, state: FirstName["state"], inode?: string): boolean {
    return this.#firstNames.add(file.linkGroup!, { state, path: destination(file), inode });
  }

  /** Notes what became of a file, if others are to be links to it. */
  settle(file: PlannedFile, state: "restored" | "failed"): void {
    if (!file.linkGroup || this.firstName(file)?.state !== "planned") return;
    this.#firstNames.set(file.linkGroup, { state, path: destination(file) });
  }
}

interface LostFile {
  file: PlannedFile;
  reason: string;
}

export class RestorePlan {
  readonly fetches: FetchPlan<ChunkUse>;
  readonly largeFiles: LargeFiles;
  readonly links: LinkGroups;
  /** What needs no download. It is done last, so that no new symlink is there while files are written. */
  readonly local: DiskList<LocalWork>;
  readonly #lost: DiskList<LostFile>;

  constructor(
    private readonly view: View,
    scratch: Scratch,
    target: Target,
    private readonly comparer: ContentComparer,
    private readonly report: RestoreReport,
    copiesOf: CopiesOf,
  ) {
    const ownerOf = (use: ChunkUse): number | undefined => "largeFile" in use ? use.largeFile : undefined;
    this.fetches = new FetchPlan(view, scratch, { copiesOf, ownerOf });
    this.largeFiles = new LargeFiles(target, scratch);
    this.links = new LinkGroups(scratch);
    this.local = scratch.list();
    this.#lost = scratch.list();
  }

  /** Plans where each chunk of the files comes from. */
  async addContent(files: readonly PlannedFile[]): Promise<void> {
    for (const file of files) {
      const { content } = file.entry;
      if (!content) this.local.add({ action: "make", file });
      else if (content.depth === 0) this.#addChunk(content.id, packFile(file));
      else await this.#addLargeFile(file);
    }
  }

  failed(file: PlannedFile, reason: string): void {
    this.links.settle(file, "failed");
    this.report.plannedFileFailed(file.path, reason);
  }

  /** Takes a large file out of the plan, with what was written of it. Undefined if that has been done before. */
  giveUpLargeFile(number: number): PlannedFile | undefined {
    this.fetches.drop(number);
    return this.largeFiles.giveUp(number);
  }

  /** Takes out the files whose content cannot be had, in batches. */
  takeLost(): Generator<LostFile[]> {
    for (const fetches of this.fetches.takeLost()) {
      for (const { id, use, reason } of fetches) {
        const file = "largeFile" in use ? this.giveUpLargeFile(use.largeFile) : unpackFile(use, id);
        if (file) this.#lost.add({ file, reason });
      }
    }
    return this.#lost.drain();
  }

  #addChunk(id: ChunkId, use: ChunkUse): void {
    if (!this.fetches.add(id, use)) this.fetches.addMissing(id, use, "No pack holds its content");
  }

  /** What an earlier run has written of the file is checked, and is not fetched again. */
  async #addLargeFile(file: PlannedFile): Promise<void> {
    try {
      const earlier = this.largeFiles.findEarlier(file);
      const carriesOn = earlier &&
        await this.#addParts(
          { file, partial: earlier.partial },
          this.comparer.pieces(earlier.location, file.entry),
        );
      if (!carriesOn) await this.#addParts({ file }, this.#piecesOfNewFile(file.entry));
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.#lost.add({ file, reason: error.message });
    }
  }

  /** Plans the pieces that do not match. Returns false, and plans nothing, if there is data where a hole belongs. */
  async #addParts(large: LargeFile, pieces: AsyncIterable<CheckedPiece>): Promise<boolean> {
    const largeFile = this.largeFiles.newNumber();
    let lacking = 0;
    using unlessWhole = new DisposableStack();
    unlessWhole.defer(() => this.fetches.drop(largeFile));
    for await (const { id, at, length, matches } of pieces) {
      if (matches) continue;
      if (!id) return false;
      this.#addChunk(id, { largeFile, at, length });
      lacking++;
    }
    unlessWhole.move();
    const { file, partial } = large;
    if (lacking > 0) this.largeFiles.add(largeFile, large, lacking);
    else this.local.add(partial ? { action: "finish", file, partial } : { action: "make", file });
    return true;
  }

  async *#piecesOfNewFile(entry: Entry): AsyncGenerator<CheckedPiece> {
    let at = 0;
    for await (const pieces of this.view.trees.pieces(entry)) {
      for (const { id, length } of pieces) {
        yield { id, length, at, matches: !id };
        at += length;
      }
    }
  }
}

/** The end of the planning chain. */
export function planFiles(
  plan: RestorePlan,
  conflict: ConflictPolicy,
  report: RestoreReport,
): WritableStream<ComparedFile[]> {
  const { links } = plan;

  function joinLinkGroup(compared: ComparedFile): void {
    const { file, found } = compared;
    file.linkGroup = linkedFileKey(file.entry);
    if (!compared.identical || links.lead(file, "restored", found!.inode)) return;
    if (conflict === "overwrite" && links.firstName(file)!.inode !== found!.inode) {
      compared.identical = undefined;
      file.replace = true;
    }
  }

  return new WritableStream({
    async write(batch): Promise<void> {
      const files: PlannedFile[] = [];
      for (const compared of batch) {
        const { file } = compared;
        if (file.entry.hardLink) joinLinkGroup(compared);
        if (compared.identical) report.counts.identical++;
        else {
          report.planned(file);
          if (file.linkGroup) links.members.add(file);
          else files.push(file);
        }
        if (compared.identical !== "in-content") continue;
        report.counts.metadataOnly++;
        plan.local.add({ action: "update", file });
      }
      await plan.addContent(files);
    },
    // Only now is it known which groups have no name in the target yet.
    async close(): Promise<void> {
      for (const members of links.members.drain()) {
        const firsts: PlannedFile[] = [];
        for (const file of members) {
          if (links.lead(file, "planned")) firsts.push(file);
          else links.members.add(file);
        }
        await plan.addContent(firsts);
      }
    },
  });
}
