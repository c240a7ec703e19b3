import type { Environment } from "../../store/store_options.ts";
import { canonicalLocation } from "../../settings/canonical_location.ts";
import type { Backup } from "../../settings/config/config.ts";
import type { Run } from "./history.ts";

interface Freshness {
  name: string;
  /** Null for a backup whose repository is left to the environment. */
  repository: string | null;
  /** When it last committed, or found nothing changed. */
  lastGood: number | null;
  stale: boolean;
}

/**
 * Judges the configured backups or, without any, all that `lastCommits` knows. An archive of the same name into
 * another repository does not count for a configured backup.
 */
export function freshness(
  lastCommits: readonly Run[],
  configured: readonly Pick<Backup, "name" | "settings">[],
  env: Environment,
  { limit, now }: { limit: number; now: number },
): Freshness[] {
  const watched = configured.length > 0
    ? configured.map(({ name, settings: { repo } }) => ({
      name,
      repository: repo ? canonicalLocation(repo, env) : null,
    }))
    // A run into a mistyped location must not count against a backup for ever.
    : [...new Set(lastCommits.map(({ name }) => name ?? ""))].map((name) => ({ name, repository: null }));
  return watched.map(({ name, repository }) => {
    const times = lastCommits
      .filter((run) =>
        run.committed && run.name === name && (repository ?? run.repository) === run.repository
      )
      .map((run) => run.finished ?? run.started);
    const lastGood = times.length > 0 ? Math.max(...times) : null;
    // A time far in the future comes from a wrong clock, and would vouch for the backup until then.
    return { name, repository, lastGood, stale: lastGood === null || Math.abs(now - lastGood) > limit };
  });
}
