// A repository in memory, with the real archive, forget, prune and restore run in this process.
import assert from "node:assert/strict";
import { repair } from "../../src/api/repair.ts";
import { archive } from "../support/archiving.ts";
import { DAY } from "../../src/base/time.ts";
import { forgetSnapshots } from "../../src/maintain/forget/forget.ts";
import { prunePacks } from "../../src/maintain/prune/prune.ts";
import { Retrieval } from "../../src/retrieval/retrieval.ts";
import { MemoryBox, quietContext } from "../support/memory_box.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";

/** A file of 10 kB for each letter, whose content goes by the letter. */
export function files(letters) {
  return Object.fromEntries(
    [...letters].map((letter) => [letter, seededBytes(10_000, letter.charCodeAt(0))]),
  );
}

export class Vault extends MemoryBox {
  static async create(hasTiers = false) {
    const vault = await new Vault().init({ hasTiers });
    // Each job opens it for itself.
    vault.repository.close();
    return vault;
  }

  /** Makes the source hold just this tree, and gives its snapshot. */
  backUp(tree, options = {}) {
    if (tree) {
      Deno.removeSync(this.source, { recursive: true });
      this.write({ "": null, ...tree });
    }
    const job = (repository) =>
      archive(repository, { ...this.archiveOptions(), name: "n", force: true, ...options });
    return this.open(job, options).then(({ snapshot }) => snapshot);
  }

  /** Leaves one snapshot, of the files in `kept`, whose content is in a pack that holds those in `all`. */
  async shrink(all, kept, options) {
    const first = await this.backUp(files(all), options);
    const last = await this.backUp(files(kept), options);
    await this.forget(first);
    return last;
  }

  forget(...snapshots) {
    return this.forgetBy({ snapshots: snapshots.map(({ id }) => id) });
  }

  forgetBy(options) {
    return this.open((repository) => forgetSnapshots(repository, { filter: {}, ...options }));
  }

  /** `days` is how far in the future it runs. */
  prune({ terms, days = 0, ...options } = {}) {
    return this.open(async (repository) => {
      await repository.index.refresh();
      const retrieval = await Retrieval.open(repository, terms);
      const all = { retrieval, grace: 0, now: Date.now() + days * DAY, ...options };
      const pruned = await prunePacks(quietContext(), repository, all).finally(() => retrieval.close());
      return {
        ...pruned,
        deleted: [...pruned.deleted],
        written: [...pruned.written],
        waiting: [...pruned.waiting],
      };
    }, options);
  }

  /** On a machine whose cache could mend nothing. */
  async acceptLoss() {
    assert.ok((await this.call(repair, { acceptLoss: true }, { cold: true })).accepted);
  }

  /** With an empty cache, as if every pack were online. */
  async assertRestores() {
    const blobs = new Map(
      this.store.blobs.entries().map(([name, { bytes, created }]) => [name, { bytes, created }]),
    );
    const { target, counts } = await this.restoreCold(undefined, blobs);
    assert.equal(counts.failed, 0);
    assertSameTree(target, this.source);
  }

  bytesIn(prefix) {
    return this.names(prefix).reduce((sum, name) => sum + this.store.blobs.get(name).bytes.length, 0);
  }

  /** Flips a bit in the first frame of a pack, or anywhere in another blob, and in its spare too. */
  damage(name) {
    for (const place of [name, ...this.names(`backup/${name}`)]) this.store.blobs.get(place).bytes[20] ^= 1;
  }

  /** Gives the pack a twin under another name, as two runs that store the same data at once do. */
  async storeTwice(tree, options) {
    await this.backUp(tree, options);
    const hidden = this.names("data/").map((name) => [name, this.store.blobs.get(name)]);
    for (const [name] of hidden) this.store.blobs.delete(name);
    await this.backUp(undefined, options);
    for (const [name, blob] of hidden) this.store.blobs.set(name, { ...blob, created: blob.created - 1000 });
    const [newer, older] = this.names("data/");
    return { newer, older };
  }
}

/** A hook that runs `work` once, just before the first request that matches, such as `create verdicts/`. */
export function before(pattern, work) {
  let done = false;
  return async ({ operation, name, phase }) => {
    if (done || phase !== "before" || !pattern.test(`${operation} ${name}`)) return;
    done = true;
    await work();
  };
}

/** A hook that kills its run at the first request that matches. */
export function killedAt(pattern) {
  let dead = false;
  return ({ operation, name }) => {
    if ((dead ||= pattern.test(`${operation} ${name}`))) throw new Error("killed");
  };
}

export function reasons({ waiting }) {
  return waiting.map(({ reason }) => reason);
}
