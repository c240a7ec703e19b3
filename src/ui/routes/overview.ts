// The status: as `firn status --json` gives it, and as the Overview shows it.
import { repositoryStatus, type Status, status } from "../../api/status.ts";
import { statusJson } from "../../api/status_json.ts";
import type { BackupStatus, RepositoryStatus } from "../../api/status_verdict.ts";
import { formatMoney, pricesNote } from "../../retrieval/price_text.ts";
import type { Tariff } from "../../store/tariff.ts";
import { isScheduling } from "../../unattended/schedule/scheduler.ts";
import { get } from "../route.ts";
import type { Site } from "../site.ts";
import { type ShownRun, shownRun } from "./jobs.ts";

export interface BackupCard extends
  Pick<
    BackupStatus,
    "name" | "host" | "repository" | "problems" | "running" | "lastGood" | "nextRun" | "copies"
  > {
  /** Whether the config file has it, so that the page can run it. */
  isConfigured: boolean;
  latest?: { id: string; source: string; files: number; bytes: number };
  snapshots: number;
  /** Why the last run was skipped, if it was, and whether that guard can be overridden. */
  skipped?: { reason: string; canForce: boolean };
  /** The snapshot that brought a mass change, while that is news. */
  massChange?: string;
  /** Oldest first. */
  sizes: { time: number; bytes: number }[];
  runs: Pick<ShownRun, "id" | "started" | "result" | "achievement">[];
  monthlyCost?: string;
}

export interface RepositoryCard
  extends Pick<RepositoryStatus, "location" | "error" | "storedBytes" | "lastCheck" | "damagedSnapshots"> {
  cost?: { monthly: string; note: string; tiers: { tier: string; bytes: number; monthly: string }[] };
}

const CHART_POINTS = 120;

/** The backups of the config file. With `--repo`, or with none in the file, those of every host. */
async function statusOf(site: Site, signal: AbortSignal): Promise<{ found: Status; isConfigured: boolean }> {
  const [config, context] = [site.config(), site.context({ signal })];
  if (config?.backups.size && site.request.repo === undefined) {
    const found = await status(context, site.runner, {
      config,
      region: site.request.region,
      connect: (backup) => site.connection(site.locationOf(backup), backup),
    });
    return { found, isConfigured: true };
  }
  const [location] = site.locations(config);
  const found = location === undefined
    ? { needsAttention: false, backups: [], repositories: [] }
    : await repositoryStatus(context, site.connection(location), {
      region: site.settings("ui", location).values.region,
    });
  return { found, isConfigured: false };
}

function money(amount: number | undefined, prices: Tariff | undefined): string | undefined {
  return amount === undefined || !prices ? undefined : formatMoney(amount, prices);
}

/** Keeps the smallest and the largest of each stretch, so that a sudden loss still shows. */
function thinned(sizes: BackupStatus["sizes"]): BackupCard["sizes"] {
  const stretch = Math.ceil(sizes.length / (CHART_POINTS / 2));
  const kept = new Set([sizes[0], sizes.at(-1)]);
  for (let at = 0; at < sizes.length; at += stretch) {
    const bySize = sizes.slice(at, at + stretch).sort((a, b) => a.bytes - b.bytes);
    kept.add(bySize[0]).add(bySize.at(-1));
  }
  return sizes.filter((size) => kept.has(size)).map(({ time, bytes }) => ({ time, bytes })).sort((a, b) =>
    a.time - b.time
  );
}

function backupCard(backup: BackupStatus, prices: Tariff | undefined, isConfigured: boolean): BackupCard {
  const { name, host, repository, problems, running, lastGood, nextRun, latest, sizes } = backup;
  const last = backup.runs.at(-1);
  return {
    ...{ name, host, repository, problems, running, lastGood, nextRun, copies: backup.copies, isConfigured },
    latest: latest &&
      { id: latest.id, source: latest.source, files: latest.counts.files, bytes: latest.counts.bytes },
    snapshots: sizes.length,
    skipped: last?.result === "skipped" && last.error
      ? { reason: last.error, canForce: !["busy", "source-missing"].includes(String(last.summary.errorCode)) }
      : undefined,
    massChange: backup.massChange?.id,
    sizes: thinned(sizes),
    runs: backup.runs.map(shownRun).map(({ id, started, result, achievement }) => ({
      id,
      started,
      result,
      achievement,
    })),
    monthlyCost: money(backup.monthlyCost, prices),
  };
}

function repositoryCard(repository: RepositoryStatus): RepositoryCard {
  const { location, error, storedBytes, lastCheck, damagedSnapshots, prices, monthlyCost = 0 } = repository;
  const cost = prices && {
    monthly: formatMoney(monthlyCost, prices),
    note: pricesNote(prices),
    tiers: Object.entries(repository.tiers)
      .map(([tier, { bytes, monthlyCost }]) => ({ tier, bytes, monthly: formatMoney(monthlyCost, prices) })),
  };
  return { location, error, storedBytes, lastCheck, damagedSnapshots, cost };
}

export const OVERVIEW_ROUTES = {
  "status": get({}, async (site, _, { signal }) => statusJson((await statusOf(site, signal)).found)),
  "overview": get({}, async (site, _, { signal }) => {
    const { found: { needsAttention, backups, repositories }, isConfigured } = await statusOf(site, signal);
    const pricesOf = ({ repository }: BackupStatus): Tariff | undefined =>
      repositories.find(({ location }) => location === repository)?.prices;
    return {
      needsAttention,
      lacksScheduler: backups.some(({ nextRun }) => nextRun !== undefined) && !site.request.schedule &&
        isScheduling(site.runner, site.config()!) === false,
      backups: backups.map((backup) => backupCard(backup, pricesOf(backup), isConfigured)),
      repositories: repositories.map(repositoryCard),
    };
  }),
};
