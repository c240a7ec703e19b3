import type { Bytes } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import { plural } from "../../base/text.ts";
import { unlessFileError } from "../../files/file_system.ts";
import { DEFAULT_EXCLUDES, type Rule, RuleSet } from "../../files/ignore_rules.ts";
import { isWithin, type RelativePath, ROOT } from "../../files/names.ts";
import { type Entry, sameContent } from "../../format/entry.ts";
import { shortId } from "../../format/ids.ts";
import { pointerPath } from "../../format/pointer.ts";
import { contentIsStored, treeIsStored } from "../../repository/tree/needed_chunks.ts";
import { diffTrees } from "../../repository/tree/tree_diff.ts";
import { type MetadataSource, TreeReader, type Visit } from "../../repository/tree/tree_reader.ts";
import type { Pass } from "../pass.ts";
import { CloudOnlyLosses } from "../pointers/cloud_only_losses.ts";
import { Turnover } from "./mass_change.ts";

/** Whether a path that the snapshot has lost is still in the source, so that a rule must have dropped it. */
function isStillThere(pass: Pass, { path, entry }: Visit): boolean {
  if (pass.options.source.kind !== "folder") return false;
  const location = pass.locate(path);
  const stat = unlessFileError(() => pass.files.find(location) ?? pass.files.find(pointerPath(location)));
  return stat?.kind === entry.kind;
}

/** Tells of files that a default exclusion has dropped. The user changed no rule, and so would not look for that. */
class DroppedByDefault {
  readonly #defaults = RuleSet.EMPTY.with(DEFAULT_EXCLUDES, ROOT);
  readonly #dropped = new Map<Rule, { files: number; example: RelativePath }>();

  /** `top` is the file that is dropped, or the highest folder that goes with it. */
  add(top: Visit): void {
    const rule = this.#defaults.match(top.path, top.entry.kind === "directory");
    if (rule) this.#dropped.getOrInsert(rule, { files: 0, example: top.path }).files++;
  }

  report({ run }: Pass): void {
    for (const [{ pattern }, { files, example }] of this.#dropped) {
      run.warn(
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

/** Gives false as soon as it meets new content that has no good copy. */
async function compare(
  pass: Pass,
  metadata: MetadataSource,
  before: Entry | undefined,
  turnover: Turnover,
): Promise<boolean> {
  const { counts, options, repository } = pass;
  const tally = { added: 0, modified: 0, metadataOnly: 0, deleted: 0, dropped: 0 };
  using losses = new CloudOnlyLosses(pass);
  // A listing that came from the cache was not offered to the store either.
  let listingsAreStored = true;
  const trees = new TreeReader({
    read(id): Promise<Bytes> {
      listingsAreStored &&= pass.careful || repository.index.hasGoodCopy(id);
      return metadata.read(id);
    },
  });
  const byDefault = new DroppedByDefault();
  let gone: { top: Visit; dropped: boolean } | undefined;
  for await (const differences of diffTrees(trees, before, pass.root!)) {
    options.signal?.throwIfAborted();
    for (const difference of differences) {
      const { path, change, before, after } = difference;
      if (options.listPaths) options.onEvent?.({ kind: "change", path, change });
      if (!after && !(gone && isWithin(path, gone.top.path))) {
        gone = { top: before!, dropped: isStillThere(pass, before!) };
      }
      if ((after ?? before)!.entry.kind === "directory") {
        if (after) continue;
        pass.hashcache.forget(path);
        pass.subtrees.write(path, undefined);
        continue;
      }
      if (!after?.unreadableSince) tally[change]++;
      if (!after && gone!.dropped) {
        tally.dropped++;
        byDefault.add(gone!.top);
      }
      if (after && isOutdatedPointer(before?.entry, after.entry)) {
        const last = shortId(pass.run.parent!.id);
        pass.problem(
          path,
          `its pointer is older than the version in snapshot ${last}, which it now replaces`,
        );
      }
      losses.see(difference);
      turnover.see(difference);
      const unchecked = !pass.careful && after && !after.entry.lost;
      if (unchecked && !await contentIsStored(repository, after.entry)) return false;
    }
  }
  if (!listingsAreStored) return false;
  Object.assign(counts, tally);
  losses.report();
  byDefault.report(pass);
  pass.hashcache.save();
  pass.subtrees.save();
  return true;
}

/**
 * Classes each path against the last snapshot. Gives whether all the new tree's content is stored, which
 * a pass that was not careful has taken on trust. `metadata` holds both trees.
 */
export async function classifyChanges(pass: Pass, metadata: MetadataSource): Promise<boolean> {
  const { counts, options, run: { parent } } = pass;
  counts.added = counts.files - counts.kept;
  const turnover = new Turnover();
  try {
    if ((parent || options.listPaths) && !await compare(pass, metadata, parent?.root, turnover)) return false;
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    if (!options.dryRun && !await treeIsStored(pass.repository, pass.root!)) return false;
    if (parent?.counts.cloudOnly) {
      pass.problem(
        ROOT,
        "firn cannot tell whether every cloud-only file still has its pointer. Run `firn check`",
      );
    }
    pass.run.warn(`Every file counts as added, because the last snapshot cannot be read: ${error.message}`);
  }
  counts.unchanged = counts.files - counts.kept - counts.added - counts.modified - counts.metadataOnly;
  if (parent) pass.verdict = turnover.judge(parent, counts);
  return true;
}
