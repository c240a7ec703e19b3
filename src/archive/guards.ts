// Refusals that keep a different or emptied source from becoming a backup's latest snapshot. They hold for every
// source. Those that only a folder needs are in folder/folder_source.ts.
import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { KiB, MiB } from "../base/buffers.ts";
import { DamageError, FirnError, SkippedError } from "../base/errors.ts";
import { lockstepStage, type Stage } from "../base/stages.ts";
import { formatCount, shellQuoted } from "../base/text.ts";
import { type FileSystem, isFileError } from "../files/file_system.ts";
import { localPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import { pointerPath } from "../format/pointer.ts";
import { isFromHost, type Snapshot } from "../format/snapshot.ts";
import type { View } from "../repository/repository.ts";
import { rootVisit, type TreeReader, type Visit } from "../repository/tree/tree_reader.ts";
import { Hashcache } from "./hashcache/hashcache.ts";
import type { BackupHistory, BackupIdentity } from "./history.ts";
import type { ArchiveCounts, Reporter } from "./report.ts";
import type { SourceInfo } from "./source.ts";
import { keepsAPath, ruleLeftBehind } from "./tree/moved_root.ts";

export interface GuardOptions extends BackupIdentity {
  /** Whether the name was made from the path, and so cannot stand for another tree. */
  namedAfterSource?: boolean;
}

const FORCE_ADVICE = "If that is right, pass --force.";

const SAMPLE_SIZE = 200;
const SIZE_CLASSES = [4 * KiB, 1 * MiB, 100 * MiB, Infinity];

/** Files from all over the tree, with a fair share for each size class. */
async function sampleOf(trees: TreeReader, root: Entry): Promise<Visit[]> {
  const classes = SIZE_CLASSES.map(() => ({ visits: [] as Visit[], seen: 0, stride: 1 }));
  for await (const visits of trees.walk(rootVisit(root))) {
    for (const visit of visits) {
      if (visit.entry.kind === "directory" || visit.unreadableSince) continue;
      const group = classes[SIZE_CLASSES.findIndex((limit) => visit.entry.size < limit)];
      if (group.seen++ % group.stride === 0) group.visits.push(visit);
      if (group.visits.length < 2 * SAMPLE_SIZE) continue;
      // The number of files is not known yet, so a full class is thinned out.
      group.visits = group.visits.filter((_, at) => at % 2 === 0);
      group.stride *= 2;
    }
  }
  let room = SAMPLE_SIZE;
  return classes.map(({ visits }) => visits).sort((a, b) => a.length - b.length).flatMap((visits, at) => {
    const share = Math.min(visits.length, Math.floor(room / (classes.length - at)));
    room -= share;
    return Array.from({ length: share }, (_, pick) => visits[Math.floor(pick * visits.length / share)]);
  });
}

const NEEDED_RATE = 0.95;
const SHOWN_MISMATCHES = 10;
const SHOWN_PATHS = 3;
/** Each comparison reads a snapshot's whole tree. */
const COMPARED_BACKUPS = 3;

/** Files grow from night to night, so a size says nothing. */
function mismatch(
  files: FileSystem,
  { path: root, paths }: SourceInfo,
  { path, entry }: Visit,
): string | undefined {
  if (paths?.covers(path) === false) return "not among the listed paths";
  try {
    const stat = files.find(localPath(root, path));
    if (!stat) return files.find(pointerPath(localPath(root, path))) ? undefined : "missing";
    return stat.kind === entry.kind ? undefined : `now a ${stat.kind}`;
  } catch (error) {
    if (isFileError(error)) return error.reason;
    throw error;
  }
}

interface Likeness {
  sampled: number;
  mismatches: string[];
  /** The share of the sample that the folder has. */
  rate: number;
}

async function compare(trees: TreeReader, { root }: Snapshot, source: SourceInfo): Promise<Likeness> {
  const sample = await sampleOf(trees, root);
  const mismatches = sample.flatMap((visit) => {
    const reason = mismatch(openFileSystem(), source, visit);
    return reason ? [`${visit.path}: ${reason}`] : [];
  });
  const sampled = sample.length;
  return { sampled, mismatches, rate: sampled === 0 ? 1 : (sampled - mismatches.length) / sampled };
}

function refusal(message: string, details: readonly string[] = []): SkippedError {
  const lines = details.map((line) => `\n  ${line.replaceAll("\n", "\\n")}`).join("");
  return new SkippedError("different-source", `${message}${lines}\n${FORCE_ADVICE}`);
}

/** Names a source by its root, or by the first of its listed paths. */
function placeOf(root: string, paths: Iterable<string> = [ROOT]): string {
  const first = Iterator.from(paths).take(SHOWN_PATHS + 1).toArray();
  const shown = first.slice(0, SHOWN_PATHS).map((path) => localPath(root, path as RelativePath));
  return shown.join(", ") + (first.length > SHOWN_PATHS ? " and more" : "");
}

/** Fails unless the source is, as far as can be told, the one that this name has stood for. */
export async function checkSameSource(
  trees: TreeReader,
  source: SourceInfo,
  { parent, unreadableLast }: BackupHistory,
  { name, force, namedAfterSource }: GuardOptions,
  report: Reporter,
): Promise<void> {
  const stale = parent && !force && ruleLeftBehind(source, parent);
  if (stale) {
    throw refusal(
      `The root of "${name}" has moved from ${parent.source} to ${source.path}, so the rule "${stale}" now means ` +
        "another place. Write its path in full.",
    );
  }
  const place = source.kind === "command" ? "a command" : placeOf(source.path, source.paths?.values());
  const earlierPlace = parent && (parent.command ? "a command" : placeOf(parent.source, parent.rules?.paths));
  const isSamePlace = parent && (keepsAPath(source, parent) || (!source.paths && place === earlierPlace));
  const isKnown = force || namedAfterSource || isSamePlace;
  if (unreadableLast && isKnown) report.warn(`${unreadableLast} \`firn check\` tells what is damaged.`);
  if (isKnown) return;
  const cannotTell = `So firn cannot tell whether ${place} is what "${name}" stands for.`;
  if (unreadableLast) throw refusal(`${unreadableLast} ${cannotTell}`);
  if (!parent) return;
  const moved = `The source of "${name}" was ${earlierPlace}, and is now ${place}`;
  if (source.kind !== "folder") throw refusal(`${moved}.`);
  const { sampled, mismatches, rate } = await compare(trees, parent, source).catch(
    (error) => {
      throw error instanceof DamageError
        ? refusal(`Its last snapshot cannot be read: ${error.message} ${cannotTell}`)
        : error;
    },
  );
  const verdict = `${Math.floor(rate * 100)}% of ${sampled} sampled files match`;
  if (rate >= NEEDED_RATE) {
    return report.note(`${moved}. These are the same files: ${verdict}.`);
  }
  throw refusal(
    `${moved}, which seems to hold other files: ${verdict}.`,
    mismatches.slice(0, SHOWN_MISMATCHES),
  );
}

/** A word as it has to be typed into a shell. */
function typed(word: string): string {
  return /^[\w.:/@-]+$/.test(word) ? word : shellQuoted(word);
}

/** The last snapshots of the backups that the folder may have had under another name, the newest first. */
function relatedBackups({ snapshots, origin }: BackupHistory, folder: string): Snapshot[] {
  const finished = snapshots.snapshots.filter(({ partial, command }) => !partial && !command);
  return [...new Map(finished.map((snapshot) => [snapshot.name, snapshot])).values()]
    .filter((last) =>
      basename(last.source) === basename(folder) || (isFromHost(last, origin.host) &&
        (dirname(last.source) === dirname(folder) || !existsSync(last.source)))
    )
    .sort((a, b) => Date.parse(b.time) - Date.parse(a.time))
    .slice(0, COMPARED_BACKUPS);
}

/**
 * A new host name or path starts a new backup, and no retention would ever thin out the old ones. Where the
 * source looks like an existing backup, this says how to continue that one, and spares reading the same files.
 */
export async function lookForEarlierName(
  { trees, local }: View,
  source: SourceInfo,
  history: BackupHistory,
  { name, namedAfterSource, dryRun }: GuardOptions,
  report: Reporter,
): Promise<void> {
  const { snapshots, origin } = history;
  if (source.kind !== "folder" || snapshots.snapshots.some((snapshot) => snapshot.name === name)) return;
  for (const last of relatedBackups(history, source.path)) {
    const likeness = await compare(trees, last, source).catch((error) => {
      // Trouble with another backup must not stop this one.
      if (!(error instanceof FirnError)) throw error;
    });
    if (!likeness?.sampled || likeness.rate < NEEDED_RATE) continue;
    const isSameHost = isFromHost(last, origin.host);
    new Hashcache(local, name, dryRun ?? false).copyFrom(last.name);
    const host = isSameHost ? "" : ` --host ${typed(last.host)}`;
    // A name that was typed is most likely meant.
    return report[namedAfterSource ? "warn" : "note"](
      `This starts a new backup, "${name}", though its files look like those of "${last.name}". ` +
        `To continue that one, pass --name ${typed(last.name)}${host}.`,
    );
  }
}

/** Fails if the source has turned out empty, and was not last time. */
export function checkNotEmptied(
  source: SourceInfo,
  { parent, earlier: [last] }: BackupHistory,
  counts: ArchiveCounts,
): void {
  if (source.kind === "command") {
    if (counts.bytes > 0 || !parent?.counts.bytes) return;
    throw new SkippedError(
      "empty-source",
      `The command printed nothing, though it did last time. ${FORCE_ADVICE}`,
    );
  }
  if (counts.files > 0 || !last?.counts.files) return;
  const cause = source.kind === "folder" ? "Its disk may not be mounted. " : "";
  throw new SkippedError(
    "empty-source",
    `${source.path} has no files, and its last snapshot had ${
      formatCount(last.counts.files)
    }. ${cause}${FORCE_ADVICE}`,
  );
}

/** Runs `check` after the last item. If it throws, the writer drops the packs that it has not finished. */
export function guardTree<Passing>(check: () => Promise<void>): Stage<Passing, Passing> {
  return lockstepStage(async function* (batches) {
    yield* batches;
    await check();
  });
}
