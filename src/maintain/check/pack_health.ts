import { MiB } from "../../base/buffers.ts";
import { TaskGroup } from "../../base/concurrency.ts";
import type { DiskSet } from "../../base/scratch.ts";
import { plural } from "../../base/text.ts";
import type { Workers } from "../../base/workers.ts";
import type { PackName } from "../../format/ids.ts";
import type { DamageMark } from "../../format/records.ts";
import { type ChunkCopy, isOffline, isSpare, type Pack } from "../../repository/index/chunk_index.ts";
import { markDamaged, readMark } from "../../repository/index/damage_marks.ts";
import type { ReadRange } from "../../repository/read/read_frames.ts";
import { type PackVerdict, PackVerifier } from "../../repository/read/verify_pack.ts";
import type { View } from "../../repository/repository.ts";
import { isArchived, isStoreError } from "../../store/store.ts";

function isBad(verdict: PackVerdict | undefined): boolean {
  return verdict !== undefined && (verdict.badTable || verdict.healed || verdict.badFrames.length > 0);
}

/** What is known of each pack: from the listing, from its mark, and from reading it. */
export class PackHealth {
  readonly #verifier: PackVerifier;
  /** The damaged packs that could not be given their mark. */
  readonly unmarked = new Set<PackName>();
  readonly #read: DiskSet<PackName>;
  /** Sound data packs, which may be millions, have none. */
  readonly #verdicts = new Map<PackName, PackVerdict>();
  readonly #marks = new Map<PackName, DamageMark>();
  readonly #markedEarlier = new Set<PackName>();

  constructor(private readonly repository: View, workers: Workers, private readonly mayMark: boolean) {
    this.#verifier = new PackVerifier(repository, workers);
    this.#read = repository.local.newScratch().set();
  }

  /** Returns false if the pack has gone, as in a prune. Damage is marked at once, in case the run is cut short. */
  verify(pack: Pack, read: ReadRange): Promise<boolean> {
    return this.#record(pack, this.#verifier.verify(pack, read));
  }

  /** Verifies the online meta packs that are new to it, and reads or writes the marks of faulty packs. */
  async update(): Promise<void> {
    const { store, index } = this.repository;
    const packs = [
      ...index.packs.values().filter(({ kind, fault }) => fault ? fault !== "unknown" : kind === "meta"),
    ];
    const atOnce = packs.some(({ kind, blob }) => kind === "meta" && blob.size > MiB) ? 2 : store.connections;
    const work = new TaskGroup(atOnce);
    try {
      for (const pack of packs) {
        if (pack.kind === "meta" && !isOffline(pack) && !this.wasRead(pack)) {
          await work.start(() => this.#verifyWhole(pack));
        } else if (pack.fault) await work.start(() => this.#settleMark(pack));
      }
    } finally {
      await work.finish();
    }
  }

  wasRead({ name }: Pack): boolean {
    return this.#read.has(name);
  }

  /** A pack that a notice names is sound: prune spares it if it holds the only copy of a needed chunk. */
  isSound({ name, fault }: Pack): boolean {
    return (fault === undefined || fault === "noticed") && !isBad(this.#verdicts.get(name));
  }

  /** Whether the pack has a mark, and yet was read whole without a fault, as after copying it back. */
  hasRecovered(pack: Pack): boolean {
    return pack.fault === "damaged" && this.wasRead(pack) && !isBad(this.#verdicts.get(pack.name));
  }

  /** Whether the pack is damaged, and yet all its frames can be read: as they are, or with its parity. */
  isHealable({ name }: Pack): boolean {
    const verdict = this.#verdicts.get(name);
    return verdict
      ? isBad(verdict) && verdict.badFrames.length === 0
      : this.#marks.get(name)?.healable === true;
  }

  /** Whether this copy can be read, as far as is known. */
  isReadable({ pack, frame: { offset, length } }: ChunkCopy): boolean {
    return (offset + length <= pack.blob.size && !this.badFrames(pack).includes(offset)) ||
      this.#verdicts.get(pack.name)?.spare?.badFrames.includes(offset) === false;
  }

  hasBadSpare({ name, blob, spare }: Pack): boolean {
    return spare !== undefined && (spare.size !== blob.size || isBad(this.#verdicts.get(name)?.spare));
  }

  /** Whether an earlier run found the pack damaged. */
  wasMarked({ name }: Pack): boolean {
    return this.#markedEarlier.has(name);
  }

  /** Says what is wrong with a pack that is not sound. */
  describe(pack: Pack): string {
    const { name, size } = pack.blob;
    if (pack.fault === "wrong-size") {
      return `${name} has ${size} bytes, and should have ${this.repository.index.table(pack.name)!.size}.`;
    }
    const { length } = this.badFrames(pack);
    if (length > 0) return `${name} has ${plural(length, "damaged part")}.`;
    if (this.#verdicts.get(pack.name)?.healed) return `${name} is damaged, but its parity makes up for that.`;
    if (this.hasRecovered(pack)) return `${name} is marked as damaged, but reads without a fault now.`;
    return this.wasRead(pack)
      ? `${name} is damaged at its end, after the data.`
      : `${name} is marked as damaged.`;
  }

  /** Returns the offsets of the frames that cannot be read, as far as they are known. */
  badFrames({ name }: Pack): readonly number[] {
    return this.#verdicts.get(name)?.badFrames ?? this.#marks.get(name)?.frames ?? [];
  }

  async #settleMark(pack: Pack): Promise<void> {
    if (this.isSound(pack) || pack.fault === "only-spare" || this.#marks.has(pack.name)) return;
    const marked = await readMark(this.repository, pack.name);
    this.#marks.set(pack.name, marked ?? { frames: [] });
    if (marked) this.#markedEarlier.add(pack.name);
    // A mark that has gone since it was listed went with its pack, or was lifted by a repair.
    if (marked || pack.fault === "damaged" || !this.mayMark) return;
    const healable = this.isHealable(pack) || undefined;
    if (!await markDamaged(this.repository, pack.name, this.badFrames(pack), healable)) {
      this.unmarked.add(pack.name);
    }
  }

  /** One download serves both this and the reading of listings afterwards. */
  #verifyWhole(pack: Pack): Promise<boolean> {
    const spare = pack.spare && !isSpare(pack) && !isArchived(pack.spare) ? pack.spare : undefined;
    const { metaPacks } = this.repository;
    return this.#record(
      pack,
      this.#verifier.verifyWhole(pack, spare, (bytes) => metaPacks.save(pack.name, bytes)),
    );
  }

  async #record(pack: Pack, verifying: Promise<PackVerdict>): Promise<boolean> {
    try {
      const verdict = await verifying;
      this.#read.add(pack.name);
      if (isBad(verdict) || pack.fault || pack.kind === "meta") this.#verdicts.set(pack.name, verdict);
      else this.#verdicts.delete(pack.name);
    } catch (error) {
      if (!isStoreError(error, "not-found")) throw error;
      await this.repository.index.refreshWithout(pack);
      return false;
    }
    await this.#settleMark(pack);
    return true;
  }
}
