// AWS's storage classes and their tariff. docs/s3.md says where the figures come from.
import { HOUR, MINUTE } from "../../base/time.ts";
import type { Priority, RehydrationRates, StorageClass, StorageRates, Tariff, Tier } from "../tariff.ts";

/** The class that each tier is written in. */
export const CLASS_OF_TIER = {
  hot: "STANDARD",
  cool: "STANDARD_IA",
  cold: "GLACIER_IR",
  archive: "DEEP_ARCHIVE",
} as const satisfies Record<Tier, string>;

/** A lifecycle rule may also move a blob to a class that firn does not write. */
const TIER_OF_CLASS: Record<string, Tier> = {
  STANDARD_IA: "cool",
  ONEZONE_IA: "cool",
  GLACIER_IR: "cold",
  GLACIER: "archive",
  DEEP_ARCHIVE: "archive",
};

export function tierOfClass(storageClass = ""): Tier {
  return TIER_OF_CLASS[storageClass] ?? "hot";
}

const PRICED_REGIONS = ["us-east-1", "us-east-2", "us-west-2"];
/** Downloads cost up to 1.72 times as much in other regions. For retrievals there, the margin is an estimate. */
const ASSUMED_MARGIN = 3.5;

const STORAGE: Record<Tier, StorageRates> = {
  hot: { month: 0.023, minimumStayDays: 0, read: { perRequest: 0.0004 / 1000, perGiB: 0 } },
  cool: { month: 0.0125, minimumStayDays: 30, read: { perRequest: 0.001 / 1000, perGiB: 0.01 } },
  cold: { month: 0.004, minimumStayDays: 90, read: { perRequest: 0.01 / 1000, perGiB: 0.03 } },
  archive: { month: 0.00099, minimumStayDays: 180, read: { perRequest: 0.0004 / 1000, perGiB: 0 } },
};
const FLEXIBLE_STORAGE: StorageRates = { ...STORAGE.archive, month: 0.0036, minimumStayDays: 90 };

type Speeds = Record<Priority, Omit<RehydrationRates, "priority">>;
const DEEP_SPEEDS: Speeds = {
  bulk: { perRequest: 0.025 / 1000, perGiB: 0.0025, wait: 48 * HOUR },
  standard: { perRequest: 0.1 / 1000, perGiB: 0.02, wait: 12 * HOUR },
};
const FLEXIBLE_SPEEDS: Speeds = {
  bulk: { perRequest: 0, perGiB: 0, wait: 12 * HOUR },
  standard: { perRequest: 0.05 / 1000, perGiB: 0.01, wait: 5 * HOUR },
  expedited: { perRequest: 10 / 1000, perGiB: 0.03, wait: 5 * MINUTE },
};

function isFlexible({ storageClass }: StorageClass): boolean {
  return storageClass === "GLACIER";
}

/** A repository's config holds a region as letters and digits alone. This spells it as AWS does. */
function awsRegion(name: string): string {
  return name.replace(/^([a-z]{2}(?:gov)?)(central|(?:north|south)?(?:east|west)?)(\d+)$/, "$1-$2-$3")
    .replace(/^usgov-/, "us-gov-");
}

export function awsTariff(name?: string): Tariff {
  const named = name && awsRegion(name);
  const known = PRICED_REGIONS.find((region) => region === named);
  return {
    provider: "AWS",
    currency: { code: "USD", symbol: "$", name: "dollar" },
    region: known ?? PRICED_REGIONS[0],
    assumed: known ? undefined : { named, margin: ASSUMED_MARGIN },
    date: "2026-05",
    basis: "from published lists for AWS, before tax",
    priorities: Object.keys(FLEXIBLE_SPEEDS),
    defaultPriority: "standard",
    egress: 0.09,
    storage: (blob) => isFlexible(blob) ? FLEXIBLE_STORAGE : STORAGE[blob.tier ?? "hot"],
    rehydration(blob, asked) {
      const speeds = isFlexible(blob) ? FLEXIBLE_SPEEDS : DEEP_SPEEDS;
      const priority = asked in speeds ? asked : "standard";
      return { priority, ...speeds[priority] };
    },
  };
}
