import { UsageError } from "../../base/errors.ts";

/** A snapshot stays if any rule keeps it. A zero switches its rule off. */
export interface RetentionPolicy {
  keepLast?: number;
  /** Milliseconds before now. */
  keepWithin?: number;
  keepHourly?: number;
  keepDaily?: number;
  keepWeekly?: number;
  keepMonthly?: number;
  keepYearly?: number;
  keepTag?: string[];
  /** Makes one rule of `keepLast` and `keepWithin`, which keeps what is within both. */
  requireAll?: boolean;
}

function calendarCounts(policy: RetentionPolicy): (number | undefined)[] {
  return [policy.keepHourly, policy.keepDaily, policy.keepWeekly, policy.keepMonthly, policy.keepYearly];
}

/** Whether any rule is given, even one that keeps nothing. */
export function hasRules(policy: RetentionPolicy): boolean {
  return [policy.keepLast, policy.keepWithin, ...calendarCounts(policy)].some((rule) => rule !== undefined) ||
    Boolean(policy.keepTag?.length);
}

/** Whether a rule goes by count or age, and so can keep a snapshot that has no tag. */
export function keepsUntagged(policy: RetentionPolicy): boolean {
  const recent = policy.requireAll
    ? policy.keepLast && policy.keepWithin
    : policy.keepLast || policy.keepWithin;
  return [recent, ...calendarCounts(policy)].some(Boolean);
}

export function badPolicy(message: string): UsageError {
  return new UsageError("bad-policy", message);
}

/** Refuses what is wrong whatever the snapshots are. */
export function checkPolicy(policy: RetentionPolicy): void {
  if (policy.requireAll && (policy.keepLast === undefined || policy.keepWithin === undefined)) {
    throw badPolicy("--require-all joins a count and an age. Give both --keep-last and --keep-within.");
  }
  if (!keepsUntagged(policy) && !policy.keepTag?.length) {
    throw badPolicy("This policy keeps nothing. Give a rule above zero, or name the snapshots to forget.");
  }
}
