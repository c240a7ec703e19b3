import assert from "node:assert/strict";
import { TABLE_LENGTH_BYTES, tableBlob, tableRange } from "../../../src/format/pack.ts";
import { decodeSnapshot } from "../../../src/format/snapshot.ts";
import { decodeTable } from "../../../src/format/table_of_contents.ts";
import type { MemoryBlob } from "../../support/memory_store.ts";
import type { Stage } from "./stage.ts";

/** A store's blobs, with each state that they went through: a later archive or forget could hide a loss. */
export class History extends Map<string, MemoryBlob> {
  readonly #states: [string, MemoryBlob][][] = [];

  /** The blob that an accident has taken. Its spare stands for it. */
  lost?: string;

  lose(name: string) {
    super.delete(this.lost = name);
  }

  /** The ids of the snapshots that were committed at any time, and have no receipt. */
  unforgotten() {
    const ids = this.#states.flat().flatMap(([name]) =>
      name.startsWith("snapshots/") ? [name.slice(10)] : []
    );
    return [...new Set(ids)].filter((id) =>
      !this.has(`forgotten/${id}`) && !this.has(`backup/forgotten/${id}`)
    );
  }

  override set(name: string, blob: MemoryBlob) {
    super.set(name, blob);
    if (name.startsWith("snapshots/")) this.#record();
    return this;
  }

  override delete(name: string) {
    const deleted = super.delete(name);
    if (deleted && /^(backup\/)?(data|meta)\//.test(name)) this.#record();
    return deleted;
  }

  async assertNothingWasEverLost(stage: Stage) {
    const { keys } = stage.model;
    const chunksOf = async (name: string, { bytes }: MemoryBlob) => {
      const [folder, id] = name.split("/");
      if (folder === "snapshots") {
        const snapshot = decodeSnapshot(await keys.openBlob(name, bytes.slice()), id);
        return snapshot === "tombstone" ? [] : stage.expected(snapshot).chunks;
      }
      const { offset, length } = tableRange(bytes.length, bytes.subarray(-TABLE_LENGTH_BYTES));
      const { frames } = decodeTable(
        await keys.openBlob(tableBlob(id), bytes.slice(offset, offset + length)),
      );
      return frames.flatMap(({ chunks }) => chunks.map(({ id }): string => id));
    };
    const known = new Map<MemoryBlob, string[]>();
    for (const state of this.#states) {
      for (const [name, blob] of state) if (!known.has(blob)) known.set(blob, await chunksOf(name, blob));
      const { true: snapshots = [], false: packs = [] } = Object.groupBy(
        state,
        ([name]) => `${name.startsWith("snapshots/")}`,
      );
      const stored = new Set(packs.flatMap(([, blob]) => known.get(blob)!));
      for (const [name, blob] of snapshots) {
        assert.ok(known.get(blob)!.every((id) => stored.has(id)), `${name} was listed and lacked a chunk.`);
      }
    }
  }

  #record() {
    const state = [...this].filter(([name]) => /^(snapshots|data|meta)\//.test(name));
    const { lost } = this;
    const spare = lost && !lost.startsWith("forgotten/") && !this.has(lost) && this.get(`backup/${lost}`);
    if (spare && !this.has(lost.replace("snapshots", "forgotten"))) state.push([lost, spare]);
    this.#states.push(state);
  }
}
