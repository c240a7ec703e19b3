// The source holds only a pointer to a cloud-only file, so the last snapshot with its content is all there is.
import { DamageError } from "../../base/errors.ts";
import type { DiskSet, Scratch } from "../../base/scratch.ts";
import type { RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import { compareSnapshots, type Snapshot } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import { contentKey, rootVisit, type TreeReader } from "../../repository/tree/tree_reader.ts";
import { storedTrees } from "../../repository/read/metadata_reader.ts";

/** Which of a snapshot's files count as held. */
type HeldKind = "all" | "cloudOnly";

/** The content of the files and listings in the snapshots that stay. */
class HeldContent {
  readonly #held: Record<HeldKind, DiskSet>;

  constructor(private readonly trees: TreeReader, scratch: Scratch) {
    this.#held = { all: scratch.set(), cloudOnly: scratch.set() };
  }

  /** What cannot be read does not count as held. */
  async add({ root }: Snapshot, scope: HeldKind): Promise<void> {
    const held = this.#held[scope];
    for await (const visits of this.trees.walkDistinct([root], { isNew: (key) => held.add(key) })) {
      for (const { entry } of visits) {
        if (entry.kind === "file" && (scope === "all" || entry.cloudOnly)) held.add(contentKey(entry));
      }
    }
  }

  /** Returns a cloud-only file of this snapshot whose content is not held. */
  async firstMissing({ root }: Snapshot): Promise<RelativePath | undefined> {
    const walk = this.trees.walk(rootVisit(root), { enter: ({ entry }) => this.#lacks(entry) });
    for await (const visits of walk) {
      const missing = visits.find(({ entry }) => entry.cloudOnly && this.#lacks(entry));
      if (missing) return missing.path;
    }
    return undefined;
  }

  #lacks(entry: Entry): boolean {
    return entry.content !== undefined &&
      !Object.values(this.#held).some((held) => held.has(contentKey(entry)));
  }
}

async function reasonToStay(held: HeldContent, snapshot: Snapshot): Promise<string | undefined> {
  try {
    const path = await held.firstMissing(snapshot);
    return path && `last to hold the cloud-only file ${path}`;
  } catch (error) {
    if (error instanceof DamageError) return "has cloud-only files, and cannot be read whole";
    throw error;
  }
}

/** Within a name the sequence decides, whatever the clocks said. */
function newestFirst(snapshots: readonly Snapshot[]): Snapshot[] {
  const reached = new Map<string, number>();
  return snapshots.toSorted(compareSnapshots).map((snapshot) => {
    const time = Math.max(Date.parse(snapshot.time), reached.get(snapshot.name) ?? 0);
    reached.set(snapshot.name, time);
    return { snapshot, time };
  }).sort((a, b) => a.time - b.time).map(({ snapshot }) => snapshot).reverse();
}

/**
 * Returns the `going` snapshots that must stay, and why: those that hold a cloud-only file's content which
 * no staying snapshot holds. An earlier one counts only if it has the file as cloud-only too. Otherwise it does
 * not know that the file has since left the source, and could itself be forgotten without a word.
 */
export async function findOnlyCopies(
  repository: Repository,
  all: readonly Snapshot[],
  going: ReadonlySet<Snapshot>,
): Promise<Map<Snapshot, string>> {
  const found = new Map<Snapshot, string>();
  const inOrder = newestFirst(all);
  const atRisk = (snapshot: Snapshot): boolean => going.has(snapshot) && snapshot.counts.cloudOnly > 0;
  const first = inOrder.findIndex(atRisk);
  if (first < 0) return found;
  using scratch = repository.local.newScratch();
  const held = new HeldContent(storedTrees(await repository.view()), scratch);
  // A partial snapshot goes by itself once its run has finished, so nothing may rest on it.
  const stays = (snapshot: Snapshot): boolean =>
    !snapshot.partial && (found.has(snapshot) || !going.has(snapshot));
  for (const earlier of inOrder.slice(first).filter(stays)) {
    if (earlier.counts.cloudOnly > 0) await held.add(earlier, "cloudOnly");
  }
  for (const snapshot of inOrder.slice(0, inOrder.findLastIndex(atRisk) + 1)) {
    const reason = atRisk(snapshot) ? await reasonToStay(held, snapshot) : undefined;
    if (reason) found.set(snapshot, reason);
    if (stays(snapshot)) await held.add(snapshot, "all");
  }
  return found;
}
