// What a new tree holds, and how it differs from the last snapshot.
import type { Bytes } from "../../base/buffers.ts";
import type { Progress } from "../../base/context.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskList, DiskSet, Scratch } from "../../base/scratch.ts";
import { mapStage, type Stage } from "../../base/stages.ts";
import { plural } from "../../base/text.ts";
import { DEFAULT_EXCLUDES, type Rule, RuleSet } from "../../files/ignore_rules.ts";
import { isWithin, type RelativePath, ROOT } from "../../files/names.ts";
import { type Entry, sameContent } from "../../format/entry.ts";
import { shortId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { contentIsStored, treeIsStored } from "../../repository/tree/needed_chunks.ts";
import type { Difference } from "../../repository/tree/tree_diff.ts";
import { type MetadataSource, TreeReader, type Visit } from "../../repository/tree/tree_reader.ts";
import type { ChunkBatch } from "../../repository/write/chunk_stream.ts";
import type { BackupHistory } from "../history.ts";
import type { CompleteBatch } from "../items.ts";
import type { ArchiveCounts, Reporter } from "../report.ts";
import type { SourceReading } from "../source.ts";
import type { ChangeVerdict, Turnover } from "./mass_change.ts";
import { changesSince } from "./moved_root.ts";

/** Adds up what the tree holds, and keeps the progress. `wholeVersions` is as in `ArchivedTree`. */
export function countEntries(
  counts: ArchiveCounts,
  wholeVersions: Map<number, string>,
  turnover: Turnover,
  progress: Progress,
): Stage<CompleteBatch, ChunkBatch> {
  // The root is not counted.
  let depth = 0;
  return mapStage(({ items, chunks, spent, unfinishedBytes = 0, unfinishedFiles = 0 }) => {
    for (const item of items) {
      if (item.type === "enter") depth++;
      else if (item.type === "leave") {
        if (--depth > 0 && item.listed) counts.directories++;
      } else if (item.type === "subtree") {
        counts.files += item.totals.files;
        counts.bytes += item.totals.bytes;
        counts.directories += item.totals.directories + Math.min(depth, 1);
        counts.reused += item.record?.regularFiles ?? 0;
      } else {
        const { size, cloudOnly, lost, changingSince, lastWhole } = item.entry;
        counts.files++;
        counts.bytes += size;
        if (item.type === "file" && item.state === "reused") counts.reused++;
        if (cloudOnly) counts.cloudOnly++;
        if (lost) counts.lost++;
        if (changingSince) counts.changing++;
        if (changingSince && lastWhole !== undefined) wholeVersions.set(lastWhole, changingSince);
      }
    }
    turnover.sample(chunks);
    progress.files = counts.files + unfinishedFiles;
    progress.bytes = counts.bytes + unfinishedBytes;
    return { chunks, spent };
  });
}

/** Names the cloud-only files that the last snapshot had and this one has under no name. */
class CloudOnlyLosses {
  readonly #departed: DiskList<{ path: RelativePath; content: string; replaced: boolean }>;
  readonly #arrived: DiskSet;

  constructor(scratch: Scratch, private readonly last: Snapshot) {
    this.#departed = scratch.list();
    this.#arrived = scratch.set();
  }

  see({ path, change, before, after }: Difference): void {
    if (change === "metadataOnly") return;
    if (after) this.#arrived.add(after.entry.content?.id ?? "");
    if (!before?.entry.cloudOnly) return;
    this.#departed.add({ path, content: before.entry.content?.id ?? "", replaced: after !== undefined });
  }

  tell(report: Reporter): void {
    for (const { path, content, replaced } of this.#departed.batches().flatMap((batch) => batch)) {
      if (this.#arrived.has(content)) continue;
      const cause = replaced
        ? "another file has taken its name"
        : "its pointer was deleted, excluded or displaced";
      report.warn(
        `${path} was only in the repository, and is not in this snapshot: ${cause}. ` +
          `Snapshot ${shortId(this.last.id)} is the last that holds it.`,
      );
    }
  }
}

/** Tells of files that a default exclusion has dropped. The user changed no rule, and so would not look for that. */
class DroppedByDefault {
  #defaults?: RuleSet;
  readonly #dropped = new Map<Rule, { files: number; example: RelativePath }>();

  /** `top` is the file that is dropped, or the highest folder that goes with it. */
  add(top: Visit): void {
    this.#defaults ??= RuleSet.EMPTY.with(DEFAULT_EXCLUDES, ROOT);
    const rule = this.#defaults.match(top.path, top.entry.kind === "directory");
    if (rule) this.#dropped.getOrInsert(rule, { files: 0, example: top.path }).files++;
  }

  tell(report: Reporter): void {
    for (const [{ pattern }, { files, example }] of this.#dropped) {
      report.warn(
        `The default rule ${pattern} now leaves out ${plural(files, "file")} that the last snapshot had, ` +
          `as at ${JSON.stringify(example)}. To archive them, add --iexclude '!${pattern}'.`,
      );
    }
  }
}

function isOutdatedPointer(before: Entry | undefined, after: Entry): boolean {
  return before !== undefined && !before.cloudOnly && after.cloudOnly === true &&
    !sameContent(before, after) &&
    after.mtime[0] < before.mtime[0];
}

type NewTree = { root: Entry; turnover: Turnover } & Pick<SourceReading, "stillHas">;

interface TreeComparison {
  history: BackupHistory;
  /** Holds the listings of both trees. */
  metadata: MetadataSource;
  /** Where the new tree has to be stored. A dry run stores nothing, and gives none. */
  storedIn?: View;
  /** Whether content from the cache was looked up in the index as it came. */
  checksIndex: boolean;
  /** Told of each file that is gone by itself, and of each folder that is gone. */
  onGone?(path: RelativePath, kind: "file" | "directory"): void;
}

/** Returns false as soon as it meets new content that has no good copy. */
async function compareTrees(
  tree: NewTree,
  { history, history: { parent }, metadata, storedIn, checksIndex, onGone }: TreeComparison,
  report: Reporter,
  scratch: Scratch,
  signal: AbortSignal,
): Promise<boolean> {
  const unchecked = checksIndex ? undefined : storedIn;
  const tally = { added: 0, modified: 0, metadataOnly: 0, deleted: 0, dropped: 0 };
  const losses = parent?.counts.cloudOnly ? new CloudOnlyLosses(scratch, parent) : undefined;
  // A listing that came from the cache was not offered to the store either.
  let listingsAreStored = true;
  const trees = new TreeReader({
    read(id): Promise<Bytes> {
      listingsAreStored &&= !unchecked || unchecked.index.hasGoodCopy(id);
      return metadata.read(id);
    },
  });
  const byDefault = new DroppedByDefault();
  let gone: { top: Visit; dropped: boolean } | undefined;
  for await (const differences of changesSince(trees, history, tree.root)) {
    signal.throwIfAborted();
    for (const difference of differences) {
      const { path, change, before, after } = difference;
      report.list({ kind: "change", path, change });
      if (!after && !(gone && isWithin(path, gone.top.path))) {
        gone = { top: before!, dropped: tree.stillHas?.(before!) ?? false };
      }
      if ((after ?? before)!.entry.kind === "directory") {
        if (!after) onGone?.(path, "directory");
        continue;
      }
      if (!after && gone!.top.entry.kind === "file") onGone?.(path, "file");
      if (!after?.unreadableSince) tally[change]++;
      if (!after && gone!.dropped) {
        tally.dropped++;
        byDefault.add(gone!.top);
      }
      if (after && isOutdatedPointer(before?.entry, after.entry)) {
        const last = shortId(parent!.id);
        report.problem(
          path,
          `its pointer is older than the version in snapshot ${last}, which it now replaces`,
        );
      }
      losses?.see(difference);
      tree.turnover.see(difference);
      if (unchecked && after && !after.entry.lost && !await contentIsStored(unchecked, after.entry)) {
        return false;
      }
    }
  }
  if (!listingsAreStored) return false;
  Object.assign(report.counts, tally);
  losses?.tell(report);
  byDefault.tell(report);
  return true;
}

/**
 * Classes each path against the last snapshot. Returns undefined if some of the new tree's content is not stored,
 * which an attempt that does not check the index has taken on trust.
 */
export async function classifyChanges(
  tree: NewTree,
  comparison: TreeComparison,
  report: Reporter,
  scratch: Scratch,
  signal: AbortSignal,
): Promise<ChangeVerdict | undefined> {
  const { history: { parent }, storedIn } = comparison;
  const { counts } = report;
  counts.added = counts.files - counts.kept;
  try {
    if ((parent || report.listsPaths) && !await compareTrees(tree, comparison, report, scratch, signal)) {
      return undefined;
    }
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    if (storedIn && !await treeIsStored(storedIn, tree.root)) return undefined;
    if (parent?.counts.cloudOnly) {
      report.problem(
        ROOT,
        "firn cannot tell whether every cloud-only file still has its pointer. Run `firn check`",
      );
    }
    report.warn(`Every file counts as added, because the last snapshot cannot be read: ${error.message}`);
  }
  counts.unchanged = counts.files - counts.kept - counts.added - counts.modified - counts.metadataOnly;
  return tree.turnover.judge(parent, counts);
}
