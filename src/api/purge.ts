// Takes paths out of every snapshot, and their content out of the store. It shows its plan and asks first.
import { isAbsolute } from "node:path";
import { FirnError, OfflineError, SkippedError, UsageError } from "../base/errors.ts";
import { plural, printablePath } from "../base/text.ts";
import { DAY } from "../base/time.ts";
import { pathPattern } from "../browse/find_pattern.ts";
import { baseName } from "../files/names.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Pruned } from "../maintain/prune/prune.ts";
import { testsAcrossRoots } from "../maintain/purge/patterns.ts";
import { Purge, type PurgeOptions } from "../maintain/purge/purge.ts";
import type { PathTest, PurgedPath, SharingPath } from "../maintain/purge/removal.ts";
import type { View } from "../repository/repository.ts";
import { filterSnapshots } from "../repository/select_snapshot.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import { belowSource } from "../repository/tree/locate_path.ts";
import { capIn } from "../retrieval/budget.ts";
import type { Quote } from "../retrieval/estimate.ts";
import { formatMoney } from "../retrieval/price_text.ts";
import type { SettingsOf } from "../settings/commands.ts";
import type { BlobInfo } from "../store/store.ts";
import { atMost, minimumStayEnds, monthlyCost, type Tariff } from "../store/tariff.ts";
import { ShortList } from "./damage.ts";
import type { JobContext, JobTerms } from "./job.ts";
import type { Connection } from "./open.ts";
import type { Outcome } from "./outcome.ts";
import { groupWaiting, sumBlobs, type WaitGroup, withCheckedFolder } from "./prune.ts";
import { type RetrievalState, retrievalState, retrieving } from "./retrieval.ts";

export interface PurgeRequest extends SettingsOf<"purge"> {
  patterns: readonly string[];
  /** Skips the question. `yes` does not, as a config file may hold it for the sake of prices. */
  isConfirmed?: boolean;
  /** How many items of a long list are kept. The counts are always whole. */
  listLimit?: number;
}

interface PackChanges {
  deleted: number;
  /** Those of the deleted whose other content moves to new packs. */
  rewritten: number;
  bytesDeleted: number;
  bytesWritten: number;
  /** What the cloud bills for the rest of their minimum stay. */
  earlyDeletionCost: number;
}

export interface PurgePlan {
  paths: ShortList<PurgedPath>;
  /** The files that only the repository has, because the source holds a pointer. */
  cloudOnlyFiles: number;
  snapshots: Snapshot[];
  sharing: ShortList<SharingPath>;
  /** Whether it finishes an earlier purge. */
  isResumed: boolean;
  packs: PackChanges;
  /** The packs that may hold some of the content, and cannot go now. */
  left: WaitGroup[];
  quote: Quote;
}

export interface PurgeResult extends PurgePlan {
  outcome: Outcome;
  status: "purged" | "unchanged" | "partial" | "offline";
  dryRun: boolean;
  /** Whether other runs kept adding the paths again. */
  isOverrun: boolean;
  retrieval?: RetrievalState;
}

/** Comes before the question. */
export type PurgeEvent = { kind: "purge-planned"; plan: PurgePlan };

const MONTH = 30 * DAY;

function packChanges(all: readonly Pruned[], prices: Tariff): PackChanges {
  const deleted = (): IteratorObject<BlobInfo> => all.values().flatMap(({ deleted }) => deleted);
  const { count, bytes } = sumBlobs(deleted(), prices);
  const earlyDeletionCost = deleted().reduce((sum, blob) => {
    const stayLeft = Math.max(0, minimumStayEnds(prices, blob) - Date.now());
    return sum + monthlyCost(prices, blob, blob.size) * stayLeft / MONTH;
  }, 0);
  return {
    deleted: count,
    rewritten: all.reduce((sum, { compacted }) => sum + compacted, 0),
    bytesDeleted: bytes,
    bytesWritten: sumBlobs(all.values().flatMap(({ written }) => written), prices).bytes,
    earlyDeletionCost,
  };
}

/** The patterns are those of `find`. Each that matches is struck off `unused`. */
function testBelow(
  source: string,
  { patterns, ignoreCase = false }: PurgeRequest,
  unused: Set<string>,
): PathTest {
  const all = patterns.map((text) => ({ text, ...pathPattern(text, { source }, ignoreCase) }));
  return (path, isDirectory) => {
    const matching = all.filter(({ mayEndIn, matches }) =>
      mayEndIn(baseName(path)) && matches(path, isDirectory)
    );
    for (const { text } of matching) unused.delete(text);
    return matching.length > 0;
  };
}

/** A mistyped name or host fails, or the purge would succeed and leave the files. */
function testsOf(
  all: readonly Snapshot[],
  request: PurgeRequest,
  unused: Set<string>,
): PurgeOptions["testFor"] {
  const { name, host } = request;
  if ((name ?? host) !== undefined && filterSnapshots(all, { name, host }).length === 0) {
    const wanted = [name && `is named "${name}"`, host && `is from the host "${host}"`].filter(Boolean);
    throw new FirnError(
      "no-snapshot",
      `Nothing was purged: no snapshot ${wanted.join(" and ")}. \`firn snapshots\` lists them.`,
    );
  }
  const testOf = testsAcrossRoots(all, (root) => testBelow(root, request, unused));
  return (snapshot) => filterSnapshots([snapshot], { name, host }).length > 0 ? testOf(snapshot) : undefined;
}

/** A full path matches only below a backup's root, so it would pass over one that lies wholly inside it. */
function backupsInside(all: readonly Snapshot[], { patterns, name, host }: PurgeRequest): Snapshot[] {
  return filterSnapshots(all, { name, host }).filter(({ source, counts }) =>
    counts.files > 0 &&
    patterns.some((text) => isAbsolute(text) && belowSource({ source: text }, source) !== undefined)
  );
}

/** Returns what is left of `--max-cost` for retrieval. Fails if the whole price is over it. */
function capLeft({ packs, quote }: PurgePlan, maxCost: JobTerms["maxCost"]): number | undefined {
  const { prices, estimate, priority } = quote;
  const cap = capIn(prices, maxCost);
  if (cap === undefined) return undefined;
  const total = atMost(prices, packs.earlyDeletionCost + estimate[priority].total);
  if (total <= cap) return cap - atMost(prices, packs.earlyDeletionCost);
  throw new OfflineError(
    "over-cap",
    `Nothing was purged. It may cost ${formatMoney(total, prices)}, which is over --max-cost.`,
  );
}

const MAY_MISS_CONTENT =
  "Some of the content may stay, because firn cannot tell what the lost parts of the snapshots held. " +
  "To remove it, run the purge without --only-matches.";

/** Call it after `foresee`, which refuses all damage that has not been accepted. */
function warnOfLosses({ emit }: JobContext<PurgeEvent>, { unsearched, mayMissContent }: Purge): void {
  const [first] = unsearched;
  if (first !== undefined) {
    const others = unsearched.size > 1 ? ` and ${plural(unsearched.size - 1, "other folder")}` : "";
    emit({
      kind: "warning",
      message:
        `firn cannot search all of "${printablePath(first || ".")}"${others}, because part of the list of ` +
        "files is lost. The name of a matching file may stay there. `firn check` lists such folders.",
    });
  }
  if (mayMissContent) emit({ kind: "warning", message: MAY_MISS_CONTENT });
}

async function requireAgreement({ caller: { ask } }: Connection): Promise<void> {
  if (!ask) {
    throw new UsageError(
      "needs-yes",
      "Nothing was purged. It cannot be undone, so pass --yes if you are sure.",
    );
  }
  if (!await ask.confirm("Purge this? It cannot be undone.")) {
    throw new SkippedError("declined", "Nothing was purged.");
  }
}

async function planAndRun(
  context: JobContext<PurgeEvent>,
  connection: Connection,
  { view, terms }: { view: View; terms: JobTerms },
  request: PurgeRequest,
): Promise<PurgeResult> {
  const { dryRun = false, listLimit = Infinity, onlyMatches, from } = request;
  const unused = new Set(request.patterns);
  const { snapshots: all } = await listSnapshots(view);
  const testFor = testsOf(all, request, unused);
  using scratch = view.local.newScratch();
  const [paths, sharing] = [new ShortList<PurgedPath>(listLimit), new ShortList<SharingPath>(listLimit)];
  const purge = await Purge.find(context, view, scratch, {
    testFor,
    onlyMatches,
    from,
    onSharing: (path) => sharing.add(path),
  });
  const affected = new Set(purge.affected.map(({ id }) => id));
  const whole = backupsInside(all, request).find(({ id }) => !affected.has(id));
  if (whole) {
    throw new UsageError(
      "bad-pattern",
      `Nothing was purged. All of the backup "${whole.name}" is in ${printablePath(whole.source)}. ` +
        "Forget its snapshots first, or choose another backup with --name.",
    );
  }
  for (const text of unused) {
    context.emit({ kind: "warning", message: `No snapshot holds a path that matches "${text}".` });
  }
  let cloudOnlyFiles = 0;
  for (const path of purge.paths()) {
    paths.add(path);
    cloudOnlyFiles += path.cloudOnly;
  }
  const plan = await retrieving(
    view,
    { ...terms, dryRun: true },
    ["purge"],
    async (retrieval): Promise<PurgePlan> => {
      const foreseen = await purge.foresee({ retrieval });
      return {
        ...{ paths, cloudOnlyFiles, sharing, snapshots: purge.affected, isResumed: purge.isResumed },
        packs: packChanges([foreseen], retrieval.prices),
        left: groupWaiting(foreseen.waiting, retrieval.prices),
        quote: retrieval.quote,
      };
    },
  );
  warnOfLosses(context, purge);
  const hasWarned = purge.mayMissContent;
  const hasWork = paths.count + plan.packs.deleted > 0 || plan.isResumed;
  if (hasWork) context.emit({ kind: "purge-planned", plan });
  if (dryRun) {
    return {
      ...plan,
      outcome: "success",
      status: hasWork ? "purged" : "unchanged",
      dryRun,
      isOverrun: false,
    };
  }
  const maxCost = capLeft(plan, terms.maxCost);
  if (hasWork && !request.isConfirmed) await requireAgreement(connection);
  return await retrieving(view, { ...terms, maxCost }, ["purge"], async (retrieval) => {
    const { snapshots, pruned, left, isOverrun } = await purge.run(
      { retrieval },
      hasWork || !!request.isConfirmed,
    );
    if (purge.mayMissContent && !hasWarned) context.emit({ kind: "warning", message: MAY_MISS_CONTENT });
    const isPartial = isOverrun || sharing.count > 0 || left.length > 0 || purge.mayMissContent;
    const outcome = retrieval.pending ? "offline" : isPartial ? "partial" : "success";
    return {
      ...{ ...plan, snapshots, isOverrun, dryRun, outcome },
      left: groupWaiting(left, retrieval.prices),
      status: outcome !== "success" ? outcome : hasWork || snapshots.length > 0 ? "purged" : "unchanged",
      packs: packChanges(pruned, retrieval.prices),
      retrieval: retrievalState(retrieval),
    };
  });
}

/** Its outcome is "success" only if no pack holds any of the content. It may be killed, and run again. */
export function purge(
  context: JobContext<PurgeEvent>,
  connection: Connection,
  given: PurgeRequest,
): Promise<PurgeResult> {
  const request = withCheckedFolder(given);
  // A bad pattern is refused before the repository is opened.
  testBelow("", request, new Set());
  return connection.withRepository(
    context,
    { retrieval: request },
    async (repository, terms) =>
      await planAndRun(context, connection, { view: await repository.view(), terms }, request),
  );
}
