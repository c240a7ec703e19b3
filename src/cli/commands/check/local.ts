// The half of `check` that `--local` adds.
import { DamageError, SkippedError, UsageError } from "../../../base/errors.ts";
import { shortId } from "../../../format/ids.ts";
import type { Snapshot } from "../../../format/snapshot.ts";
import { compareLocal, LOCAL_STATES, type LocalDifference } from "../../../maintain/check/compare_local.ts";
import type { Source } from "../../../maintain/check/source.ts";
import type { Repository } from "../../../repository/repository.ts";
import { selectSnapshot } from "../../../repository/select_snapshot.ts";
import { listSnapshots } from "../../../repository/snapshots.ts";
import { existingFolder } from "../../existing_folder.ts";
import { filterOf } from "../../access/snapshot_choice.ts";
import { EXIT } from "../../../api/outcome.ts";
import type { Report } from "../../report.ts";
import type { Session } from "../../session.ts";
import { formatTable, formatTally, printablePath, wrap } from "../../../base/text.ts";
import { listLimit, moreLine } from "./damage.ts";
import type { CheckFlags } from "./flags.ts";
import { type SourceRequest, sourceRequest } from "./source.ts";

const WORDS: Record<LocalDifference["state"], string> = {
  same: "the same",
  modified: "modified",
  silentlyChanged: "silently changed",
  metadataOnly: "metadata only",
  missing: "missing here",
  cloudOnly: "only in the repository",
  onlyLocal: "only here",
  unreadable: "unreadable",
  notCompared: "not compared",
};

function skipped({ output }: Session, reason: string, exitCode: number): Report {
  const text = `Skipped the comparison with the source: ${reason}`;
  output.warn(text);
  return { exitCode, json: { status: "skipped", reason }, lines: ["The source was not compared."] };
}

/** The source, or the report that says why it is left alone. A missing sentinel is an expected state. */
export async function localSource(
  session: Session,
  folder: string,
  flags: CheckFlags,
): Promise<SourceRequest | Report> {
  try {
    return await sourceRequest(session, folder, flags, false);
  } catch (error) {
    if (error instanceof UsageError && error.code === "bad-source") existingFolder("--local", folder);
    if (!(error instanceof SkippedError)) throw error;
    if (error.code === "unfinished-restore") return await sourceRequest(session, folder, flags, true);
    const sentinels = flags.sentinel?.join(", ");
    const reason = sentinels
      ? `a sentinel (${sentinels}) is missing from ${folder}, so its disk may not be mounted.`
      : `${folder} cannot be found. Check the path, and that its disk is mounted.`;
    return skipped(session, reason, sentinels ? EXIT.ok : EXIT.skipped);
  }
}

function backupOfFolder(snapshots: readonly Snapshot[], { name, folder }: SourceRequest): string | undefined {
  const names = new Set(snapshots.filter(({ source }) => source === folder).map(({ name }) => name));
  if (names.has(name)) return name;
  return names.size === 1 ? [...names][0] : undefined;
}

/** Without `--name`, that of the backup which this folder is the source of. Damage must not hide the check's report. */
export async function snapshotToCompare(
  repository: Repository,
  request: SourceRequest,
  flags: CheckFlags,
): Promise<Snapshot | DamageError> {
  const list = await listSnapshots(repository);
  const isById = /^[0-9a-f]{5,}$/i.test(flags.snapshot?.trim() ?? "");
  const likely = isById ? undefined : backupOfFolder(list.snapshots, request);
  try {
    return selectSnapshot(list, { ...filterOf(flags), name: flags.name ?? likely }, flags.snapshot);
  } catch (error) {
    if (error instanceof DamageError) return error;
    throw error;
  }
}

export async function compareAndReport(
  session: Session,
  repository: Repository,
  source: Source,
  snapshot: Snapshot | DamageError,
  { compare: by = "metadata" }: CheckFlags,
): Promise<Report> {
  const { output, signal } = session;
  if (snapshot instanceof DamageError) return skipped(session, snapshot.message.split("\n")[0], EXIT.partial);
  const counts = Object.fromEntries(LOCAL_STATES.map((state) => [state, 0]));
  const differences: LocalDifference[] = [];
  const limit = listLimit(output);
  let [files, differing] = [0, 0];
  const onFile = (file: LocalDifference): void => {
    const { path, state, reason } = file;
    files++;
    counts[state]++;
    if (state === "same" || state === "cloudOnly") return;
    if (differing++ < limit) differences.push(file);
    if (counts[state] > limit) return;
    if (state === "unreadable") output.warn(`${printablePath(path)}: cannot be read: ${reason}.`);
    if (state === "silentlyChanged") {
      output.warn(
        `${printablePath(path)}: has other content under the same size and mtime. Its disk may be failing.`,
      );
    }
  };
  await output.withProgress(
    () => ({ phase: "Comparing with the source", files }),
    () => compareLocal(repository, { source, snapshot, by, signal, onFile }),
  );
  const tally = formatTally(Object.fromEntries(LOCAL_STATES.map((state) => [WORDS[state], counts[state]])));
  return {
    exitCode: counts.unreadable + counts.silentlyChanged > 0 ? EXIT.partial : EXIT.ok,
    json: { status: differing > 0 ? "differs" : "same", snapshot: snapshot.id, by, ...counts, differences },
    lines: [
      ...wrap(
        `Compared ${source.folder} with snapshot ${shortId(snapshot.id)} by ${by}: ${
          tally || "both are empty"
        }.`,
      ),
      ...formatTable(differences.map(({ path, state }) => [`  ${WORDS[state]}`, printablePath(path)]), "ll"),
      ...moreLine(differing - differences.length),
    ],
  };
}
