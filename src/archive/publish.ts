// From a tree to a snapshot: its draft, its commit, and the partial snapshots of a long run. The steps of the
// commit itself are in repository/commit.ts.
import { createHash } from "node:crypto";
import { lockstepStage, type Stage } from "../base/stages.ts";
import { plural } from "../base/text.ts";
import { MINUTE } from "../base/time.ts";
import { ROOT } from "../files/names.ts";
import { isSameRecord, type RecordedSettings } from "../format/backup_rules.ts";
import { encodeEntry, type Entry } from "../format/entry.ts";
import { shortId } from "../format/ids.ts";
import { machineOf, type Snapshot, type SnapshotDraft } from "../format/snapshot.ts";
import { isPlain } from "../local/path_filter.ts";
import { Commit, NEVER_CHECKED, stillStored } from "../repository/commit.ts";
import { isOffline } from "../repository/index/chunk_index.ts";
import type { View } from "../repository/repository.ts";
import { saveIndex } from "../repository/save_index.ts";
import { deleteSnapshots, readSnapshot } from "../repository/snapshots.ts";
import { rootVisit } from "../repository/tree/tree_reader.ts";
import type { ChunkBatch, Flush } from "../repository/write/chunk_stream.ts";
import { StoreError } from "../store/store.ts";
import type { MountVolumes } from "./folder/source_files.ts";
import type { BackupCache } from "./hashcache/backup_cache.ts";
import type { StatsMirror } from "./hashcache/mirror.ts";
import type { BackupHistory } from "./history.ts";
import type { ArchiveCounts, Reporter } from "./report.ts";
import type { SourceInfo } from "./source.ts";
import type { ChangeVerdict } from "./tree/mass_change.ts";

const DEFAULT_PARTIAL_EVERY = 360 * MINUTE;
const LONGEST_BETWEEN_CHECKPOINTS = 30 * MINUTE;

/** All that a snapshot says of its tree. */
export interface ArchivedTree {
  root: Entry;
  counts: ArchiveCounts;
  mounts: MountVolumes;
  /** The sequence numbers of the snapshots that have a changing file whole, and when each was replaced. */
  wholeVersions: ReadonlyMap<number, string>;
}

/** A snapshot that records no rules is not worth replacing by one that has none to speak of. */
function hasSameRules({ rules }: SnapshotDraft, last: Snapshot): boolean {
  return last.rules ? isSameRecord(rules, last.rules) : !rules || isPlain(rules);
}

/** Whether the last snapshot says all that this one would. */
export function repeats(draft: SnapshotDraft, { parent: last, isDated }: BackupHistory): boolean {
  return last !== undefined && (!isDated || Date.parse(draft.time) === Date.parse(last.time)) &&
    encodeEntry(draft.root) === encodeEntry(last.root) && draft.source === last.source &&
    draft.command === last.command && machineOf(draft) === machineOf(last) &&
    draft.counts.unreadable === last.counts.unreadable &&
    draft.mounts.join("\0") === last.mounts.join("\0") &&
    hasSameRules(draft, last) &&
    draft.tags.every((tag) => last.tags.includes(tag));
}

/** Makes the snapshots of one run. */
export class Publisher {
  readonly #commit: Commit;
  /** The ids of this backup's partial snapshots. */
  readonly #partials: Set<string>;

  constructor(
    readonly view: View,
    private readonly source: SourceInfo,
    private readonly history: BackupHistory,
    private readonly labels: {
      name: string;
      tags?: readonly string[];
      tier?: string;
      settings?: RecordedSettings;
      original?: string;
    },
  ) {
    this.#commit = new Commit(view);
    this.#partials = new Set(history.partials);
  }

  /** Whether no pack has gone since every chunk of the last snapshot was known to have a good copy. */
  parentIsStored(): boolean {
    const [id, packs] = this.view.local.recall(this.#storedKey)?.split("/") ?? [];
    return id !== undefined && id === this.history.parent?.id && this.view.index.holds(packs);
  }

  draft({ root, counts, mounts, wholeVersions }: ArchivedTree, verdict: ChangeVerdict = {}): SnapshotDraft {
    const { source, history, labels } = this;
    const { files, directories, bytes, unreadable, cloudOnly, lost, deleted, changing } = counts;
    return {
      name: labels.name,
      sequence: history.sequence,
      parent: history.parent?.id,
      parentHasSpare: history.parent && history.snapshots.spares.has(history.parent.id),
      original: labels.original,
      ...history.origin,
      source: source.path,
      command: source.kind === "command",
      time: history.time,
      finished: new Date().toISOString(),
      tags: [...new Set(labels.tags)],
      partial: false,
      mounts: [...mounts.keys()].filter((path) => path !== ROOT).sort(),
      counts: {
        files,
        directories,
        bytes,
        unreadable,
        cloudOnly,
        lost,
        deleted,
        changing,
        added: counts.bytesNew,
      },
      tier: labels.tier,
      massChange: verdict.massChange,
      largeChanges: verdict.largeChanges,
      looksPlain: verdict.looksPlain,
      wholeVersions: wholeVersions.size > 0
        ? Array.from(wholeVersions, ([sequence, replaced]) => ({ sequence, replaced }))
        : undefined,
      rules: source.rules,
      owners: source.owners?.(),
      settings: labels.settings ?? history.parent?.settings,
      root,
    };
  }

  /**
   * Returns the snapshot that now stands for the source, which is the last one if that still holds. Returns
   * undefined if a chunk turns out to have no good copy. `before` is from before the source was read.
   */
  async commit(draft: SnapshotDraft, before: StoreState): Promise<Snapshot | undefined> {
    const { view, history: { parent } } = this;
    // The last snapshot may have been forgotten while this run went on.
    const stillHolds = parent && repeats(draft, this.history) &&
      typeof (await readSnapshot(view, parent.id)).stored === "object";
    const snapshot = stillHolds
      ? await this.#confirm(draft, before) ? parent : undefined
      : await this.#commit.attempt(draft, before.losses);
    if (snapshot) {
      view.local.remember(this.#storedKey, `${snapshot.id}/${view.index.goodPacksDigest()}`, {
        backup: draft.name,
      });
    }
    return snapshot;
  }

  /**
   * Publishes what a long run has finished, in place of the partial snapshot `overtaken`. Returns undefined if
   * some of it has no good copy.
   */
  async publishPartial(tree: ArchivedTree, overtaken?: string): Promise<Snapshot | undefined> {
    const commit = new Commit(this.view);
    const snapshot = await commit.attempt(
      { ...this.draft(tree), partial: true, original: undefined },
      NEVER_CHECKED,
    );
    await commit.finish();
    if (!snapshot) return undefined;
    // An earlier run may have got further, so its partial snapshot stays until this run finishes.
    if (overtaken) await this.forgetPartials(snapshot.id, [overtaken]);
    this.#partials.add(snapshot.id);
    return snapshot;
  }

  /** Forgets the partial snapshots that a later one of their name has overtaken. */
  async forgetPartials(later: string, ids = [...this.#partials]): Promise<void> {
    for (const id of ids) this.#partials.delete(id);
    try {
      if (ids.length > 0) await deleteSnapshots(this.view, ids, later);
    } catch (error) {
      // The new snapshot stands either way, and `forget` clears what is left.
      if (!(error instanceof StoreError)) throw error;
    }
  }

  /** Withdraws the announcements of this run's commits. */
  finish(): Promise<void> {
    return this.#commit.finish();
  }

  /** Where the cache notes the last snapshot, with the packs that were good when all of it was stored. */
  get #storedKey(): string {
    return `stored ${this.labels.name}`;
  }

  /** An unchanged run that had to store something again, or saw packs go, takes a second look at the store. */
  async #confirm(draft: SnapshotDraft, { bytesUploaded, losses }: StoreState): Promise<boolean> {
    const { view } = this;
    if (view.blobs.bytesUploaded === bytesUploaded && view.index.losses === losses) return true;
    await saveIndex(view);
    return await stillStored(view, draft, losses);
  }
}

/** How much this run has uploaded, and how often it has seen packs go. */
export interface StoreState {
  bytesUploaded: number;
  losses: number;
}

/**
 * Now and then has the writer end its packs, and saves the caches and the index, so that a killed run loses little.
 * That ends packs early, so it happens less and less often. Every `partialEvery` it also publishes the tree so far.
 */
export function addCheckpoints(
  tree: { isFinished(): boolean; soFar(): ArchivedTree & ChunkBatch },
  publisher: Publisher,
  cache: BackupCache,
  mirror: StatsMirror | undefined,
  report: Reporter,
  partialEvery = DEFAULT_PARTIAL_EVERY,
): Stage<ChunkBatch, ChunkBatch | Flush> {
  const start = performance.now();
  let nextSave = MINUTE, nextPartial = partialEvery;
  let lastPartial: string | undefined;

  async function publish(finished: ArchivedTree, round: number): Promise<void> {
    const snapshot = await publisher.publishPartial(finished, lastPartial);
    if (!snapshot) return;
    lastPartial = snapshot.id;
    await mirror?.save(snapshot, round);
    report.note(
      `Partial snapshot ${shortId(snapshot.id)} holds the ${plural(finished.counts.files, "file")} so far.`,
    );
  }

  return lockstepStage(async function* (batches) {
    for await (const batch of batches) {
      yield batch;
      const elapsed = performance.now() - start;
      const partialIsDue = elapsed >= nextPartial && report.counts.files > 0;
      if (tree.isFinished() || (elapsed < nextSave && !partialIsDue)) continue;
      nextSave = elapsed + Math.min(Math.max(elapsed, MINUTE), LONGEST_BETWEEN_CHECKPOINTS);
      cache.save();
      if (!partialIsDue) {
        yield { onDurable: () => saveIndex(publisher.view) };
        continue;
      }
      nextPartial = elapsed + partialEvery;
      const { chunks, ...finished } = tree.soFar();
      const round = cache.files.endRound();
      yield { chunks };
      yield { onDurable: () => publish(finished, round) };
    }
  });
}

/** How much of a snapshot's content has no online copy. Only a mix of tiers takes a walk, and only once. */
export async function offlineBytes({ index, local, trees }: View, snapshot: Snapshot): Promise<number> {
  if (!index.packs.hasOffline) return 0;
  const offline = createHash("sha256");
  let [packs, packsOffline] = [0, 0];
  for (const pack of index.packs.values().filter(({ kind }) => kind === "data")) {
    packs++;
    if (!isOffline(pack)) continue;
    packsOffline++;
    offline.update(pack.name);
  }
  if (packsOffline === 0) return 0;
  if (packsOffline === packs) return snapshot.counts.bytes;
  const key = `offline ${snapshot.name}`;
  const state = `${snapshot.id} ${packs} ${offline.digest("hex")} `;
  const known = local.recall(key);
  if (known?.startsWith(state)) return Number(known.slice(state.length));
  let bytes = 0;
  for await (const visits of trees.walk(rootVisit(snapshot.root))) {
    for (const { entry } of visits) {
      if (entry.kind !== "file" || entry.lost) continue;
      for await (const pieces of trees.pieces(entry)) {
        for (const { id, length } of pieces) {
          if (id && index.copies(id).every(({ pack }) => isOffline(pack))) bytes += length;
        }
      }
    }
  }
  local.remember(key, state + bytes, { backup: snapshot.name });
  return bytes;
}
