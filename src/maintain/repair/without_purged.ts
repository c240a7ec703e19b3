// A copy may still have files that were purged here. A repair from it must not bring them back.
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, DiskSet, Scratch } from "../../base/scratch.ts";
import type { Entry } from "../../format/entry.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { checkDepth, TreeReader } from "../../repository/tree/tree_reader.ts";

function listingKey({ content }: Entry): string {
  return `${content?.id} ${content?.depth}`;
}

/** Reads the copy's trees as they would be after the same purge. */
export class TreesWithoutPurged extends TreeReader {
  /** By the copy's listing and a name in it: whether any of our snapshots has that entry. */
  readonly #isKept: DiskMap<boolean>;
  readonly #seen: DiskSet;

  private constructor(private readonly copy: View, private readonly ours: TreeReader, scratch: Scratch) {
    super(copy.metadata);
    [this.#isKept, this.#seen] = [scratch.map(), scratch.set()];
  }

  /** Each pair is a snapshot of the copy, and ours for it. */
  static async of(
    copy: View,
    ours: TreeReader,
    pairs: readonly (readonly [Snapshot, Snapshot])[],
    scratch: Scratch,
  ): Promise<TreeReader> {
    if (!pairs.some(([, own]) => own.purged)) return copy.trees;
    const trees = new TreesWithoutPurged(copy, ours, scratch);
    for (const [theirs, own] of pairs) await trees.#compare(theirs.root, own.root, 0);
    return trees;
  }

  override async *listing(directory: Entry, from?: string): AsyncGenerator<Entry[]> {
    for await (const entries of super.listing(directory, from)) {
      yield entries.filter(({ name }) => this.#isKept.get(`${listingKey(directory)} ${name}`) !== false);
    }
  }

  async #compare(theirs: Entry, own: Entry, depth: number): Promise<void> {
    if (!this.#seen.add(`${listingKey(theirs)} ${listingKey(own)}`)) return;
    const cursor = this.ours.cursor(own);
    try {
      checkDepth(depth);
      for await (const entries of this.copy.trees.listing(theirs)) {
        for (const entry of entries) {
          const [key, same] = [`${listingKey(theirs)} ${entry.name}`, await cursor.seek(entry.name)];
          if (same) this.#isKept.set(key, true);
          else this.#isKept.add(key, false);
          if (same?.kind === "directory") await this.#compare(entry, same, depth + 1);
        }
      }
    } catch (error) {
      // What cannot be compared may be needed.
      if (!(error instanceof DamageError)) throw error;
    }
  }
}
