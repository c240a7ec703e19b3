import { DamageError } from "../base/errors.ts";
import type { RelativePath } from "../files/names.ts";
import type { Entry } from "../format/entry.ts";
import type { ChunkId } from "../format/ids.ts";
import { ChunkLocator } from "../repository/index/chunk_locator.ts";
import type { Verdict } from "./compare.ts";
import type { Job } from "./job.ts";
import { linkGroupOf } from "./link_groups.ts";
import { type CheckedPiece, checkPieces } from "./match_content.ts";
import { findPartial, partialPath } from "./partial_files.ts";
import type { ChunkUse, Placement } from "./placement.ts";
import { partialLocation } from "./side_names.ts";

const NO_COPY = "No pack holds its content";

/** The end of the planning chain. */
export function planFiles(job: Job): WritableStream<Verdict[]> {
  const { plan, report, options } = job;
  const planner = new ContentPlanner(job);
  return new WritableStream({
    async write(verdicts): Promise<void> {
      const files: Placement[] = [];
      for (const verdict of verdicts) {
        const { file } = verdict;
        if (file.entry.hardLink) joinLinkGroup(job, verdict);
        if (verdict.identical) report.counts.identical++;
        else {
          report.planned(file.entry.size);
          if (options.dryRun && options.listFiles) report.tell({ kind: "restored", path: file.path });
          if (file.linkGroup) plan.links.members.add(file);
          else files.push(file);
        }
        if (verdict.identical !== "in-content") continue;
        report.counts.metadataOnly++;
        plan.local.add({ action: "update", file });
      }
      await planner.plan(files);
    },
    // Only now is it known which groups have no name in the target yet.
    async close(): Promise<void> {
      for (const members of plan.links.members.drain()) {
        const firsts: Placement[] = [];
        for (const file of members) {
          if (plan.links.firstName(file)) plan.links.members.add(file);
          else plan.links.setFirstName(firsts[firsts.push(file) - 1], "planned");
        }
        await planner.plan(firsts);
      }
    },
  });
}

function joinLinkGroup({ plan: { links }, options }: Job, verdict: Verdict): void {
  const { file, found } = verdict;
  file.linkGroup = linkGroupOf(file.entry);
  if (!verdict.identical) return;
  const first = links.firstName(file);
  if (!first) links.setFirstName(file, "restored", found!.inode);
  else if (first.inode !== found!.inode && options.conflict === "overwrite") {
    verdict.identical = undefined;
    file.replace = true;
  }
}

/** Says where each chunk of a file comes from. */
export class ContentPlanner {
  readonly #locator: ChunkLocator;

  constructor(private readonly job: Job) {
    this.#locator = new ChunkLocator(job.repository.index, (id) => job.retrieval.states.copiesOf(id));
  }

  async plan(files: readonly Placement[]): Promise<void> {
    for (const file of files) {
      const { content } = file.entry;
      if (!content) this.job.plan.local.add({ action: "make", file });
      else if (content.depth === 0) this.#planChunk(content.id, { whole: file });
      else await this.#planParts(file);
    }
  }

  #planChunk(id: ChunkId, use: ChunkUse): void {
    const copy = this.#locator.locate(id);
    if (copy) this.job.plan.chunks.add(copy, use);
    else this.job.plan.setbacks.add({ id, use, reason: NO_COPY });
  }

  /** What an earlier run has written of the file is checked, and is not fetched again. */
  async #planParts(file: Placement): Promise<void> {
    const { plan, target } = this.job;
    const temporary = partialPath(this.job, file);
    const id = plan.largeFiles.add(file, temporary);
    try {
      const found = findPartial(this.job, temporary);
      const local = partialLocation(target.path, target.staging, temporary);
      let lacking = found === "usable"
        ? await this.#planLacking(id, temporary, checkPieces(this.job, local, file.entry))
        : undefined;
      if (found !== "none") plan.largeFiles.setPartial(id, lacking === undefined ? "stale" : "usable");
      if (lacking === undefined) {
        plan.chunks.dropPartsOf(id);
        lacking = (await this.#planLacking(id, temporary, this.#piecesOfNewFile(file.entry)))!;
        if (lacking === 0) return plan.local.add({ action: "make", file: plan.largeFiles.remove(id)!.file });
      }
      if (lacking > 0) plan.largeFiles.lack(id, lacking);
      else plan.local.add({ action: "finish", file: plan.largeFiles.remove(id)!.file, temporary });
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      plan.chunks.dropPartsOf(id);
      plan.lost.add({ file: plan.largeFiles.remove(id)!.file, reason: error.message });
    }
  }

  /** Gives how many parts it planned, or undefined if there is data where a hole belongs. */
  async #planLacking(
    file: number,
    temporary: RelativePath,
    pieces: AsyncIterable<CheckedPiece>,
  ): Promise<number | undefined> {
    let lacking = 0;
    for await (const { id, at, length, matches } of pieces) {
      if (matches) continue;
      if (!id) return undefined;
      this.#planChunk(id, { part: { file, temporary, at, length } });
      lacking++;
    }
    return lacking;
  }

  async *#piecesOfNewFile(entry: Entry): AsyncGenerator<CheckedPiece> {
    let at = 0;
    for await (const pieces of this.job.repository.trees.pieces(entry)) {
      for (const { id, length } of pieces) {
        yield { id, length, at, matches: !id };
        at += length;
      }
    }
  }
}
