import type { PackName } from "../../format/ids.ts";
import { tableBlob } from "../../format/pack.ts";
import { isOffline, readNotices } from "../../repository/index/chunk_index.ts";
import { blobName, listFolder } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import type { PackHealth } from "./pack_health.ts";
import type { Problem } from "./problems.ts";
import type { Resolution } from "./resolve_snapshots.ts";

function isGone({ index }: Repository, name: PackName): boolean {
  const pack = index.packs.get(name);
  return !pack || pack.blob === pack.spare;
}

/**
 * A pack and its `toc/` blob are written, and deleted, one after the other. So one without the other counts
 * only if it still stands alone when looked at again, and no prune has announced it.
 */
async function loneHalves(
  repository: Repository,
  tables: ReadonlySet<PackName>,
  inUse: ReadonlySet<PackName>,
): Promise<{ loneTables: PackName[]; lonePacks: PackName[] }> {
  const { store, blobs, index } = repository;
  const loneTables = [...tables].filter((name) => isGone(repository, name));
  const lonePacks = [...inUse].filter((name) => !tables.has(name));
  if (loneTables.length + lonePacks.length === 0) return { loneTables, lonePacks };
  await index.refresh();
  const noticed = new Set((await readNotices(store, blobs)).flatMap(({ packs }) => packs ?? []));
  const tablesNow = await listFolder(store, "toc");
  await index.refresh();
  return {
    loneTables: loneTables.filter((name) =>
      isGone(repository, name) && !noticed.has(name) && tablesNow.has(name)
    ),
    lonePacks: lonePacks.filter((name) => index.packs.has(name) && !tablesNow.has(name)),
  };
}

/** `tables` are the packs that had a `toc/` blob. */
export async function packProblems(
  repository: Repository,
  health: PackHealth,
  resolution: Resolution,
  tables: ReadonlySet<PackName>,
): Promise<Problem[]> {
  const { index } = repository;
  const { harmed, inUse, culprits, isBlind } = resolution;
  const problems: Problem[] = [];
  const hasLoss = harmed.unfound().some(({ harm }) => harm === "lost");
  const weigh = (name: PackName): Pick<Problem, "harmless" | "accepted"> => ({
    harmless: culprits.get(name) ?? !isBlind,
    accepted: culprits.get(name) || undefined,
  });
  for (const pack of index.packs.values()) {
    const blob = pack.blob.name;
    if (health.isSound(pack) && health.hasBadSpare(pack)) {
      const { name } = pack.spare!;
      problems.push({ kind: "damaged-spare", blob: name, reason: `${name} is damaged.`, harmless: true });
    }
    // A spare that has outlived its pack is also what a prune leaves for a moment, and an older one for good.
    if (health.isSound(pack) || pack.blob === pack.spare) continue;
    // Its listings have been stored again, and it only waits for prune.
    if (pack.kind === "meta" && health.wasMarked(pack) && !culprits.has(pack.name) && !isBlind) continue;
    if (pack.fault !== "unknown") {
      problems.push({
        kind: "damaged-pack",
        blob,
        reason: health.describe(pack),
        ...weigh(pack.name),
      });
    } else if (hasLoss || !isOffline(pack)) {
      // An offline pack with no table is also what a running archive has, between two of its writes.
      const reason = `${blob} has no table of contents that can be read${isOffline(pack) ? " online" : ""}.`;
      problems.push({ kind: "unknown-pack", blob, reason, harmless: !hasLoss });
    }
  }
  const absent = [...culprits.keys()].filter((name) => isGone(repository, name));
  const { loneTables, lonePacks } = await loneHalves(repository, tables, inUse);
  for (const name of new Set([...absent, ...loneTables])) {
    const blob = blobName(index.table(name)?.kind ?? "data", name);
    problems.push({ kind: "missing-pack", blob, reason: `${blob} is missing.`, ...weigh(name) });
  }
  for (const blob of lonePacks.map(tableBlob)) {
    problems.push({ kind: "missing-table", blob, reason: `${blob} is missing.`, harmless: true });
  }
  return problems;
}
