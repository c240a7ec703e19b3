// Is the source the same tree as before, though its path or its backup's name has changed?
import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { DamageError, FirnError, SkippedError } from "../base/errors.ts";
import { type FileSystem, isFileError } from "../files/file_system.ts";
import { localPath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { pointerPath } from "../format/pointer.ts";
import { isFromHost, type Snapshot } from "../format/snapshot.ts";
import type { TreeReader, Visit } from "../repository/tree/tree_reader.ts";
import { FORCE_ADVICE } from "./guards.ts";
import { Hashcache } from "./hashcache/hashcache.ts";
import type { Run } from "./pass.ts";
import { sampleOf } from "./tree/sample.ts";

const NEEDED_RATE = 0.95;
const SHOWN_MISMATCHES = 10;
/** Each comparison reads a snapshot's whole tree. */
const COMPARED_BACKUPS = 3;

/** Files grow from night to night, so a size says nothing. */
function mismatch(files: FileSystem, root: string, { path, entry }: Visit): string | undefined {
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

async function compare(trees: TreeReader, { root }: Snapshot, folder: string): Promise<Likeness> {
  const sample = await sampleOf(trees, root);
  const mismatches = sample.flatMap((visit) => {
    const reason = mismatch(openFileSystem(), folder, visit);
    return reason ? [`${visit.path}: ${reason}`] : [];
  });
  const sampled = sample.length;
  return { sampled, mismatches, rate: sampled === 0 ? 1 : (sampled - mismatches.length) / sampled };
}

function refusal(message: string, details: readonly string[] = []): SkippedError {
  const lines = details.map((line) => `\n  ${line.replaceAll("\n", "\\n")}`).join("");
  return new SkippedError("different-source", `${message}${lines}\n${FORCE_ADVICE}`);
}

/** Fails unless the source is, as far as can be told, the one that this name has stood for. */
export async function checkSameSource(
  { repository, options, parent, unreadableLast, warn }: Run,
): Promise<void> {
  const { source, name, force, onEvent } = options;
  const place = source.kind === "folder" ? source.path : "a command";
  const earlierPlace = parent && (parent.command ? "a command" : parent.source);
  const isKnown = force || options.namedAfterSource || place === earlierPlace;
  if (unreadableLast && isKnown) warn(`${unreadableLast} \`firn check\` tells what is damaged.`);
  if (isKnown) return;
  const cannotTell = `So firn cannot tell whether ${place} is what "${name}" stands for.`;
  if (unreadableLast) throw refusal(`${unreadableLast} ${cannotTell}`);
  if (!parent) return;
  const moved = `The source of "${name}" was ${earlierPlace}, and is now ${place}`;
  if (source.kind === "command") throw refusal(`${moved}.`);
  const { sampled, mismatches, rate } = await compare(repository.trees, parent, source.path).catch(
    (error) => {
      throw error instanceof DamageError
        ? refusal(`Its last snapshot cannot be read: ${error.message} ${cannotTell}`)
        : error;
    },
  );
  const verdict = `${Math.floor(rate * 100)}% of ${sampled} sampled files match`;
  if (rate >= NEEDED_RATE) {
    return onEvent?.({ kind: "note", message: `${moved}. It is the same tree: ${verdict}.` });
  }
  throw refusal(
    `${moved}, which looks like another tree: ${verdict}.`,
    mismatches.slice(0, SHOWN_MISMATCHES),
  );
}

/** A word as it has to be typed into a shell. */
function typed(word: string): string {
  if (/^[\w.:/@-]+$/.test(word)) return word;
  return Deno.build.os === "windows" ? `"${word}"` : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** The last snapshots of the backups that the folder may have had under another name, the newest first. */
function relatedBackups({ snapshots, origin }: Run, folder: string): Snapshot[] {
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
export async function lookForEarlierName(run: Run): Promise<void> {
  const { repository, snapshots, origin, options: { source, name, namedAfterSource, dryRun, onEvent } } = run;
  if (source.kind !== "folder" || snapshots.snapshots.some((snapshot) => snapshot.name === name)) return;
  for (const last of relatedBackups(run, source.path)) {
    const likeness = await compare(repository.trees, last, source.path).catch((error) => {
      // Trouble with another backup must not stop this one.
      if (!(error instanceof FirnError)) throw error;
    });
    if (!likeness?.sampled || likeness.rate < NEEDED_RATE) continue;
    const isSameHost = isFromHost(last, origin.host);
    new Hashcache(repository.local.database, name, dryRun ?? false).copyFrom(last.name);
    return onEvent?.({
      // A name that was typed is most likely meant.
      kind: namedAfterSource ? "warning" : "note",
      message: `This starts a new backup, "${name}", though its files look like those of "${last.name}". ` +
        `To continue that one, pass --name ${typed(last.name)}${
          isSameHost ? "" : ` --host ${typed(last.host)}`
        }.`,
    });
  }
}
