// The status as `firn status --json` prints it, and as the web page's /api/status gives it.
import { isoTime } from "../base/time.ts";
import type { LastCheck } from "../format/records.ts";
import { pricesJson } from "../retrieval/price_text.ts";
import type { Status } from "./status.ts";
import type { BackupStatus } from "./status_verdict.ts";

function checkJson(check: LastCheck | undefined): object | null {
  return check ? { ...check, time: isoTime(check.time) } : null;
}

function backupJson(backup: BackupStatus): object {
  const { name, host, repository, problems, running, overdue, latest, sizes, monthlyCost = null } = backup;
  return {
    ...{
      name,
      host,
      repository,
      status: problems.length > 0 ? "attention" : "ok",
      problems,
      running,
      overdue,
    },
    lastGood: isoTime(backup.lastGood),
    nextRun: isoTime(backup.nextRun),
    snapshot: latest?.id ?? null,
    snapshots: sizes.length,
    files: latest?.counts.files ?? null,
    bytes: latest?.counts.bytes ?? null,
    unreadable: latest?.counts.unreadable ?? null,
    massChange: backup.massChange !== undefined,
    lastCheck: checkJson(backup.lastCheck),
    copies: backup.copies.map((copy) => ({ ...copy, lastGood: isoTime(copy.lastGood) })),
    monthlyCost,
  };
}

export function statusJson({ needsAttention, backups, repositories }: Status): object {
  return {
    status: needsAttention ? "attention" : "ok",
    backups: backups.map(backupJson),
    repositories: repositories.map(({ prices, lastCheck, ...repository }) => (
      { ...repository, lastCheck: checkJson(lastCheck), ...prices && pricesJson(prices) }
    )),
  };
}
