import type { PackName } from "../../format/ids.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import type { Pack } from "../../repository/chunk_index.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { release } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import { idsIn, keepChunks, needOf } from "../frames.ts";
import type { Inventory } from "./inventory.ts";
import { requireReadable } from "./obstacle.ts";
import { readFrames } from "./read_frames.ts";

const SCHEMA = "CREATE TABLE relied (holder TEXT, id TEXT, PRIMARY KEY (holder, id)) WITHOUT ROWID";

/**
 * The packs whose needed chunks all have a good copy in another pack, by the index's last listing. A copy
 * counts only if this prune wrote it, or has read and verified it.
 */
export async function findReplaceable(
  repository: Repository,
  inventory: Inventory,
  packs: readonly Pack[],
  { retrieval, signal }: { retrieval: Retrieval; signal?: AbortSignal },
): Promise<Pack[]> {
  const { index } = repository;
  requireReadable(index.notices);
  const going = new Set(packs.map(({ name }) => name));
  const canServe = (holder: Pack | undefined): boolean => {
    const listed = holder && index.packs.get(holder.name);
    return listed !== undefined && !listed.fault && !going.has(listed.name) &&
      (inventory.written.has(listed.name) || inventory.canRead(listed));
  };
  const relied = repository.local.scratch(SCHEMA);
  const reliedFrames = (holder: Pack): Frame[] => {
    const rows = relied.all<{ id: string }>("SELECT id FROM relied WHERE holder = ?", holder.name);
    const ids = new Set(rows.map(({ id }) => id));
    return keepChunks(inventory.table(holder)?.frames ?? [], (id) => ids.has(id));
  };
  const pause = pauser(signal);
  const toVerify = new Map<Pack, Set<Pack>>();
  for (const pack of packs) {
    await pause();
    const table = inventory.table(pack);
    const holders = table && inventory.holders(idsIn(table.frames));
    if (!holders?.values().every(canServe)) continue;
    const unverified = toVerify.getOrInsert(pack, new Set());
    for (const [id, holder] of holders as Map<string, Pack>) {
      if (inventory.written.has(holder.name)) continue;
      unverified.add(holder);
      relied.run("INSERT OR IGNORE INTO relied VALUES (?, ?)", holder.name, id);
    }
  }
  const holders = new Set(toVerify.values().flatMap((unverified) => unverified));
  const verified = new Set<PackName>();
  const plan = await retrieval.plan(holders.values().map((holder) => needOf(holder, reliedFrames(holder))));
  await retrieval.deliver(plan, async (delivery) => {
    const frames = reliedFrames(delivery.pack);
    const whole = await readFrames(repository, delivery, frames, ({ spent }) => spent?.forEach(release));
    if (whole && frames.length > 0) verified.add(delivery.pack.name);
  }, Math.min(4, repository.store.connections));
  relied.close();
  return packs.filter((pack) => toVerify.get(pack)?.values().every(({ name }) => verified.has(name)));
}
