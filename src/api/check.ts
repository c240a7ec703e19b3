// Checks a whole repository, and with `local` compares a folder with one of its snapshots.
import { startPhase } from "../base/context.ts";
import { DamageError, SkippedError, UsageError } from "../base/errors.ts";
import { formatBytes, plural, printablePath } from "../base/text.ts";
import { existingFolder } from "../files/real_path.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { findAffectedFiles } from "../maintain/check/check.ts";
import {
  readCheckHistory,
  recordCheck,
  type Verified,
  verifiedShare,
} from "../maintain/check/check_record.ts";
import { type AffectedFiles, type DamageCounts, noDamage } from "../maintain/check/damage.ts";
import { PackHealth } from "../maintain/check/pack_health.ts";
import type { Problem } from "../maintain/check/problems.ts";
import type { DataRead, DataShare } from "../maintain/check/read_data.ts";
import {
  compareLocal,
  type Comparison,
  LOCAL_STATES,
  type LocalDifference,
  type SourceFolder,
} from "../maintain/check/source_folder.ts";
import { withFreshRepository } from "../maintain/fresh_repository.ts";
import { hasUnwrappedKeyAmongOthers, UNWRAPPED_KEY_WARNING } from "../maintain/keys/change_keys.ts";
import { verifyTasks } from "../repository/read/verify_pack.ts";
import type { View } from "../repository/repository.ts";
import { selectSnapshot } from "../repository/select_snapshot.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import type { SettingsOf } from "../settings/commands.ts";
import type { BlobInfo } from "../store/store.ts";
import {
  type ArchivedFolder,
  describeSource,
  type FileList,
  openSourceFolder,
  percentToRead,
  ShortList,
  type SourceSettings,
  warnOfProblems,
} from "./damage.ts";
import type { JobContext, JobTerms } from "./job.ts";
import type { Connection } from "./open.ts";
import type { Outcome } from "./outcome.ts";
import { type RetrievalState, retrievalState, retrieving } from "./retrieval.ts";
import { recorded, type RunAccount } from "./runs/runs.ts";
import { snapshotFilter } from "./snapshots.ts";

/** Without `readData`, a check reads a share of the file content where that is free. */
export interface CheckRequest extends SettingsOf<"check">, SourceSettings {
  /** How many items of a long list are kept or warned of. The counts are always whole. */
  listLimit?: number;
}

export interface SkippedComparison {
  outcome: Outcome;
  /** Why the folder was not compared. */
  skipped: string;
}

export interface FolderComparison {
  outcome: Outcome;
  folder: string;
  snapshot: string;
  by: Comparison;
  counts: Record<LocalDifference["state"], number>;
  differences: ShortList<LocalDifference>;
}

/** Some blobs in sum, and the names of the first of them. */
export interface BlobList {
  count: number;
  bytes: number;
  blobs: string[];
}

/** What a check has found in the store. */
export interface StoreVerdict {
  /** Whether a snapshot is the worse for some damage, and that loss has not been accepted. */
  isDamaged: boolean;
  /** Whether all of that damage is in packs that can still give every chunk. */
  isHealable: boolean;
  /** Whether some loss has been accepted. */
  hasKnownLoss: boolean;
  /** Whether something that cannot be read may need the `unreferenced` blobs. */
  isUncertain: boolean;
  /** Whether packs that the request asked for are still in the Archive tier. */
  awaitsData: boolean;
  counts: {
    snapshots: number;
    packs: number;
    bytes: number;
    packsRead: number;
    bytesRead: number;
    packsNotChecked: number;
    lackingSpares: number;
    lost: number;
    atRisk: number;
    accepted: number;
    /** Set if a source was searched. */
    repairable?: number;
  };
  /** Absent if this check read only metadata. */
  read?: DataRead;
  /** By this check and the earlier ones. */
  verified: Verified;
  problems: Problem[];
  unreferenced: BlobList;
  foreign: BlobList;
  damagedFiles: FileList;
  acceptedFiles: FileList;
  damagedSnapshots: AffectedFiles["snapshots"];
  /** Set if the request asked for file content. */
  retrieval?: RetrievalState;
}

export interface CheckResult extends StoreVerdict {
  outcome: Outcome;
  status: "damaged" | "partial" | "skipped" | "offline" | "ok";
  local?: FolderComparison | SkippedComparison;
}

const PROBLEMS_IN_HISTORY = 5;

/** From worst to best. */
const STATUSES = new Map<Outcome, CheckResult["status"]>([
  ["failure", "damaged"],
  ["partial", "partial"],
  ["skipped", "skipped"],
  ["offline", "offline"],
  ["success", "ok"],
]);

/** Returns undefined if no file content is to be read. */
function shareToRead({ store, keys }: View, { readData }: CheckRequest): DataShare | undefined {
  if (readData === undefined) {
    return store.verifiesAtRest || store.tiers || keys.writeOnly ? undefined : "routine";
  }
  if (readData !== 0) keys.requireFullKey("verify file content");
  return percentToRead(readData) || undefined;
}

/** Leaving archived packs alone is a choice, not an unfinished job, unless the user has asked for them. */
function awaitsData({ pending }: Retrieval, { notChecked }: DataRead, request: CheckRequest): boolean {
  if (!pending) return false;
  const asked = request.yes || request.wait || request.maxCost !== undefined ||
    request.priority !== undefined;
  return asked || pending.readyAt !== undefined || !notChecked.areOffline;
}

function listBlobs(all: Iterable<BlobInfo>, limit: number): BlobList {
  const list: BlobList = { count: 0, bytes: 0, blobs: [] };
  for (const { name, size } of all) {
    if (list.count++ < limit) list.blobs.push(name);
    list.bytes += size;
  }
  return list;
}

function sortFiles(
  affected: AffectedFiles,
  limit: number,
): Pick<StoreVerdict, "damagedFiles" | "acceptedFiles"> & { tally: DamageCounts } {
  const [damagedFiles, acceptedFiles]: FileList[] = [new ShortList(limit), new ShortList(limit)];
  const tally = noDamage();
  for (const file of affected) {
    (file.damage === "accepted" ? acceptedFiles : damagedFiles).add(file);
    tally[file.damage]++;
    if (file.repairable && file.damage !== "accepted") tally.repairable++;
  }
  return { damagedFiles, acceptedFiles, tally };
}

interface StoreCheck {
  fresh: View;
  source?: SourceFolder;
  /** Says each thing once, together with what opening the repository said. */
  warn(message: string): void;
  data?: { share: DataShare; retrieval: Retrieval };
}

async function checkStore(
  context: JobContext,
  { fresh, source, warn, data }: StoreCheck,
  request: CheckRequest,
): Promise<StoreVerdict> {
  const { listLimit = Infinity } = request;
  using scratch = fresh.local.newScratch();
  const history = await readCheckHistory(fresh);
  const health = new PackHealth(fresh, context.workers, true);
  const reading = data && { ...data, lastRead: history.lastRead };
  const found = await findAffectedFiles(
    fresh,
    { ...context, scratch, health, trees: fresh.trees, reading },
    source,
  );
  const { problems, read, affected } = found;
  warnOfProblems(warn, problems, listLimit);
  if (health.unmarked.size > 0) {
    warn(
      `${
        plural(health.unmarked.size, "damaged pack")
      } could not be marked, because firn may not write here. ` +
        "New snapshots may use the damaged data. Run the check again with permission to write.",
    );
  }
  if (hasUnwrappedKeyAmongOthers(found.keys)) warn(UNWRAPPED_KEY_WARNING);
  const { tally, ...files } = sortFiles(affected, listLimit);
  const harmful = problems.filter(({ harmless }) => !harmless);
  const isDamaged = files.damagedFiles.count + harmful.length > 0;
  await recordCheck(fresh, history, { damaged: isDamaged });
  const { packs } = fresh.index;
  const asked = data?.share === "routine" ? undefined : data?.retrieval;
  return {
    isDamaged,
    isHealable: harmful.length > 0 && tally.lost === 0 && harmful.every(({ healable }) => healable),
    hasKnownLoss: found.damagedChunks.size > 0 || problems.some(({ accepted }) => accepted),
    isUncertain: found.isBlind || packs.values().some(({ fault }) => fault === "unknown") ||
      problems.some(({ kind, harmless }) =>
        kind === "no-snapshots" || (kind === "damaged-snapshot" && !harmless)
      ),
    awaitsData: !!asked && awaitsData(asked, read!, request),
    counts: {
      snapshots: found.snapshots.length + found.unreadable.length,
      packs: packs.size,
      bytes: packs.values().reduce((sum, { blob }) => sum + blob.size, 0),
      packsRead: read?.packs ?? 0,
      bytesRead: read?.bytes ?? 0,
      packsNotChecked: read?.notChecked.packs ?? 0,
      lackingSpares: found.lackingSpares,
      lost: tally.lost,
      atRisk: tally["at-risk"],
      accepted: tally.accepted,
      repairable: source && tally.repairable,
    },
    read,
    verified: verifiedShare(
      packs.values().filter((pack) => health.isSound(pack) || found.culprits.has(pack.name)),
      history.lastRead,
      (pack) => health.isSound(pack),
    ),
    problems,
    unreferenced: listBlobs(found.unreferenced, listLimit),
    foreign: listBlobs(found.foreign, listLimit),
    ...files,
    damagedSnapshots: affected.snapshots.filter(({ counts }) => counts.lost + counts["at-risk"] > 0),
    retrieval: asked && retrievalState(asked),
  };
}

/** Returns the folder to compare, or why it is left alone. A missing sentinel is an expected state. */
async function localFolder(
  context: JobContext,
  connection: Connection,
  request: CheckRequest,
  folder: string,
): Promise<ArchivedFolder | SkippedComparison> {
  const describe = (force: boolean): Promise<ArchivedFolder> =>
    describeSource(context, connection, request, { folder, force });
  try {
    return await describe(false);
  } catch (error) {
    // This message names the flag.
    if (error instanceof UsageError && error.code === "bad-source") existingFolder("--local", folder);
    if (!(error instanceof SkippedError)) throw error;
    if (error.code === "unfinished-restore") return await describe(true);
    const sentinels = request.sentinel?.join(", ");
    const skipped = sentinels
      ? `a sentinel (${sentinels}) is missing from ${folder}, so its disk may not be mounted.`
      : `${folder} cannot be found. Check the path, and that its disk is mounted.`;
    return { outcome: sentinels ? "success" : "skipped", skipped };
  }
}

function backupOfFolder(
  snapshots: readonly Snapshot[],
  { name, folder }: ArchivedFolder,
): string | undefined {
  const names = new Set(snapshots.filter(({ source }) => source === folder).map(({ name }) => name));
  if (names.has(name)) return name;
  return names.size === 1 ? [...names][0] : undefined;
}

/** Without a name, takes the backup that this folder is the source of. Damage must not hide the check's report. */
async function snapshotToCompare(
  connection: Connection,
  repository: View,
  source: ArchivedFolder,
  request: CheckRequest,
): Promise<Snapshot | DamageError> {
  const list = await listSnapshots(repository);
  const isById = /^[0-9a-f]{5,}$/i.test(request.snapshot?.trim() ?? "");
  const likely = isById ? undefined : backupOfFolder(list.snapshots, source);
  try {
    return selectSnapshot(
      list,
      { ...snapshotFilter(connection, request), name: request.name ?? likely },
      request.snapshot,
    );
  } catch (error) {
    if (error instanceof DamageError) return error;
    throw error;
  }
}

function skip({ emit }: JobContext, comparison: SkippedComparison): SkippedComparison {
  emit({ kind: "warning", message: `Skipped the comparison with the source: ${comparison.skipped}` });
  return comparison;
}

async function compareFolder(
  context: JobContext,
  repository: View,
  source: SourceFolder,
  snapshot: Snapshot | DamageError,
  { compare: by = "metadata", listLimit = Infinity }: CheckRequest,
): Promise<FolderComparison | SkippedComparison> {
  if (snapshot instanceof DamageError) {
    return skip(context, { outcome: "partial", skipped: snapshot.message.split("\n")[0] });
  }
  const counts = Object.fromEntries(LOCAL_STATES.map((state) => [state, 0])) as FolderComparison["counts"];
  const differences = new ShortList<LocalDifference>(listLimit);
  const onFile = (file: LocalDifference): void => {
    const { path, state, reason } = file;
    const warn = (text: string): void =>
      context.emit({ kind: "warning", message: `${printablePath(path)}: ${text}` });
    context.progress.files!++;
    counts[state]++;
    if (state === "same" || state === "cloudOnly") return;
    differences.add(file);
    if (counts[state] > listLimit) return;
    if (state === "unreadable") warn(`cannot be read: ${reason}.`);
    if (state === "silentlyChanged") {
      warn("has different content, though its size and mtime are the same. Its disk may be failing.");
    }
  };
  startPhase(context, "Comparing with the source", { files: 0 });
  await compareLocal(context, repository, { source, snapshot, by, onFile });
  const outcome = counts.unreadable + counts.silentlyChanged > 0 ? "partial" : "success";
  return { outcome, folder: source.folder, snapshot: snapshot.id, by, counts, differences };
}

async function checkRepository(
  context: JobContext,
  connection: Connection,
  request: CheckRequest,
): Promise<CheckResult> {
  if (request.local === undefined && (request.compare ?? request.snapshot) !== undefined) {
    throw new UsageError("usage", '--compare and --snapshot need --local.\nSee "firn check --help".');
  }
  const given = request.local === undefined
    ? undefined
    : await localFolder(context, connection, request, request.local);
  const [folder, skipped] = given && "skipped" in given ? [undefined, skip(context, given)] : [given];
  const run = async (cached: View, fresh: View, terms: JobTerms): Promise<CheckResult> => {
    const snapshot = folder && await snapshotToCompare(connection, cached, folder, request);
    const source = folder &&
      openSourceFolder(context, fresh, {
        ...folder,
        name: snapshot && "id" in snapshot ? snapshot.name : folder.name,
      });
    const share = shareToRead(fresh, request);
    const work = (data?: StoreCheck["data"]): Promise<StoreVerdict> =>
      checkStore(context, { fresh, source, warn: cached.warn, data }, request);
    const verdict =
      await (share
        ? retrieving(fresh, terms, ["check", String(share)], (retrieval) => work({ share, retrieval }))
        : work());
    const local = source ? await compareFolder(context, fresh, source, snapshot!, request) : skipped;
    const outcomes = [
      verdict.isDamaged && "failure",
      local?.outcome,
      verdict.awaitsData && "offline",
      "success",
    ];
    const [outcome, status] = STATUSES.entries().find(([outcome]) => outcomes.includes(outcome))!;
    return { outcome, status, ...verdict, local };
  };
  return await connection.withRepository(
    context,
    { retrieval: request, warmUp: [verifyTasks] },
    (repository, terms) => withFreshRepository(repository, (fresh, cached) => run(cached, fresh, terms)),
  );
}

export function checkedSentence({ snapshots, packs, bytes }: StoreVerdict["counts"]): string {
  return `Checked ${plural(snapshots, "snapshot")} and ${plural(packs, "pack")} (${formatBytes(bytes)}).`;
}

/** Returns the history's account of a check that found damage. */
function describeDamage(
  { counts, damagedFiles, damagedSnapshots, problems, isHealable }: StoreVerdict,
): string {
  const where = `${plural(damagedFiles.count, "file")} in ${plural(damagedSnapshots.length, "snapshot")}`;
  return [
    checkedSentence(counts),
    damagedFiles.count > 0 ? `Damage affects ${where}.` : "Damage found.",
    ...problems.filter(({ harmless }) => !harmless).slice(0, PROBLEMS_IN_HISTORY).map(({ reason }) => reason),
    isHealable ? "No file is lost. Run `firn repair`." : "Run `firn repair`.",
  ].join("\n");
}

/** Looks for damage. It writes only the marks of damaged packs and a record of itself. */
export function check(
  context: JobContext,
  connection: Connection,
  request: CheckRequest,
): Promise<CheckResult> {
  const account = (result: CheckResult): RunAccount => {
    const { outcome, status, counts, retrieval } = result;
    const summary = { status, ...counts, packsOffline: retrieval?.packsOffline };
    const onlyPriced = outcome === "offline" && retrieval?.pending?.refusal !== undefined;
    return { outcome, summary, onlyPriced, problem: result.isDamaged ? describeDamage(result) : undefined };
  };
  return recorded(
    context,
    connection,
    { command: "check", name: request.name, account },
    (context) => checkRepository(context, connection, request),
  );
}
