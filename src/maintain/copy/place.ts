// Where a copied snapshot stands in the destination's history.
import {
  compareSnapshots,
  draftAnew,
  machineOf,
  originalId,
  type Snapshot,
  type SnapshotDraft,
} from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import { findOriginals, type SnapshotList } from "../../repository/snapshots.ts";
import { placeByTime } from "../../repository/timeline.ts";
import type { Rebuilt } from "./rebuild.ts";

function historyKey(snapshot: Snapshot): string {
  return JSON.stringify([snapshot.name, machineOf(snapshot)]);
}

/** Whether their numbers put two snapshots in another order than their times do. */
function contradict(a: Snapshot, b: Snapshot): boolean {
  return (a.sequence - b.sequence) * (Date.parse(a.time) - Date.parse(b.time)) < 0;
}

export class DestinationHistory {
  /** The destination's snapshots: by their original ids, and the finished ones by their histories. */
  readonly #copies = new Map<string, Snapshot>();
  readonly #histories = new Map<string, Snapshot[]>();
  readonly #withSpare = new Set<string>();
  /** The source's snapshots, by their own ids and those that they have replaced. */
  readonly #sources: Map<string, Snapshot>;

  /** `atSource` says what has become of the destination's snapshots at the source. */
  private constructor(
    source: SnapshotList,
    destination: SnapshotList,
    private readonly atSource: Map<string, Snapshot | "forgotten">,
  ) {
    this.#sources = new Map(
      source.snapshots.flatMap((snapshot) =>
        [snapshot.id, ...snapshot.replaces ?? []].map((id) => [id, snapshot])
      ),
    );
    for (const snapshot of destination.snapshots) this.add(snapshot, destination.spares.has(snapshot.id));
  }

  static async of(
    source: Repository,
    own: SnapshotList,
    destination: SnapshotList,
  ): Promise<DestinationHistory> {
    const originals = [...own.snapshots, ...destination.snapshots].map(originalId);
    return new DestinationHistory(own, destination, await findOriginals(source, own, originals));
  }

  /** Takes in a snapshot of the destination. */
  add(copy: Snapshot, hasSpare = true): void {
    if (hasSpare) this.#withSpare.add(copy.id);
    this.#copies.set(originalId(copy), copy);
    if (!copy.partial) this.#histories.getOrInsert(historyKey(copy), []).push(copy);
  }

  /** It names a parent only if the destination has that one, because an absent parent would count as lost. */
  draft(snapshot: Snapshot, { size, content, lost }: Rebuilt): SnapshotDraft {
    const { counts, root } = snapshot;
    const before = snapshot.parent === undefined ? undefined : this.#sources.get(snapshot.parent);
    const { parent, ...numbers } = this.#keepsNumber(snapshot)
      ? { parent: before && this.#copies.get(originalId(before)) }
      : this.#renumbered(snapshot);
    return {
      ...draftAnew(snapshot),
      ...numbers,
      parent: parent?.id,
      parentHasSpare: parent && this.#withSpare.has(parent.id),
      replaces: undefined,
      counts: { ...counts, lost: counts.lost + lost },
      root: { ...root, size, content },
    };
  }

  /**
   * The source's numbers order its snapshots whatever the clocks said. They say nothing about those that were
   * archived to the destination itself, or that had to be numbered anew there.
   */
  #keepsNumber(snapshot: Snapshot): boolean {
    const history = this.#histories.get(historyKey(snapshot)) ?? [];
    const inStep = history.flatMap((copy) => {
      const own = this.atSource.get(originalId(copy));
      return typeof own === "object" ? [own.sequence === copy.sequence] : [];
    });
    const trustsNumbers = inStep.length > 0 && !inStep.includes(false);
    return history.every((copy) =>
      (trustsNumbers && this.atSource.has(originalId(copy))) || !contradict(copy, snapshot)
    );
  }

  #renumbered(snapshot: Snapshot): { parent?: Snapshot } & Partial<Omit<SnapshotDraft, "parent">> {
    const history = this.#histories.get(historyKey(snapshot))!.sort(compareSnapshots);
    const { parent, sequence } = placeByTime(history, snapshot.time);
    const wholeVersions = snapshot.wholeVersions?.flatMap((version) =>
      history.filter((copy) => {
        const own = this.atSource.get(originalId(copy));
        return typeof own === "object" && own.sequence === version.sequence;
      }).map(({ sequence }) => ({ ...version, sequence }))
    );
    return { parent, sequence, wholeVersions, largeChanges: undefined };
  }
}
