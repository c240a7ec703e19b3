// A repository in memory, with check and repair run as their commands run them.
import { archive } from "../../src/archive/archive.ts";
import { rebuildListings } from "../../src/archive/rebuild_listings.ts";
import { reportFindings } from "../../src/cli/commands/check/report.ts";
import { reportRepair } from "../../src/cli/commands/repair/report.ts";
import { check } from "../../src/maintain/check/check.ts";
import { PackHealth } from "../../src/maintain/check/pack_health.ts";
import { withFreshRepository } from "../../src/maintain/fresh_repository.ts";
import { prune } from "../../src/maintain/prune/prune.ts";
import { repair } from "../../src/maintain/repair/repair.ts";
import { Repository } from "../../src/repository/repository.ts";
import { deleteSnapshots } from "../../src/repository/snapshots.ts";
import { Retrieval } from "../../src/retrieval/retrieval.ts";
import { INLINE_WORKERS as workers } from "../../src/base/workers.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { seededBytes } from "../support/trees.ts";

/** With `packSize` at 64 KiB, each of the three folders gets a pack. */
export const TREE = {
  "a/one": seededBytes(60_000, 1),
  "b/two": seededBytes(60_000, 2),
  "c/deep/three": seededBytes(60_000, 3),
};

export const SMALL_PACKS = { packSize: 65_536 };

export const DAMAGES = {
  delete: (store, name) => store.blobs.delete(name),
  truncate: (store, name) => change(store, name, (bytes) => bytes.slice(0, bytes.length >> 1)),
  flip: (store, name, at?) =>
    change(store, name, (bytes) => bytes.with(at ??= bytes.length >> 1, bytes.at(at) ^ 1)),
};

function change(store, name, edit) {
  const blob = store.blobs.get(name);
  store.blobs.set(name, { ...blob, bytes: edit(blob.bytes) });
}

export class Workshop extends MemoryBox {
  static create(tree = TREE, storeOptions = {}, dataTier = "hot") {
    return new Workshop(tree).init(storeOptions, dataTier);
  }

  /** The same repository from another machine, which the hook of `store` does not see. */
  elsewhere(job) {
    return this.open(job, { cold: true });
  }

  forgetCache() {
    const { config, keys, keyId } = this.repository;
    this.repository.close();
    this.dropCache();
    this.repository = new Repository(this.store, config, keys, keyId, this.cache);
  }

  /** The pack that holds the first chunk of a file with these bytes. */
  packOf(bytes) {
    const { index, keys } = this.repository;
    return index.copies(keys.chunkId("data", bytes))[0].pack.blob.name;
  }

  async snapshot(options = SMALL_PACKS, repository = this.repository) {
    return (await archive(repository, { ...this.archiveOptions(), ...options })).snapshot;
  }

  forget(id) {
    return this.elsewhere((other) => deleteSnapshots(other, [id], undefined));
  }

  /** Runs `job` as the commands do: over an empty cache, with its warnings collected. */
  #maintain({ from, terms, readData, dryRun }, job) {
    return withFreshRepository(this.repository, async (fresh) => {
      const warnings = [];
      const output = { flags: {}, warn: (text) => warnings.push(text) };
      const retrieval = await Retrieval.open(fresh, terms, job.name);
      const source = from && {
        folder: from,
        rebuildListings: (onChunk) => rebuildListings(fresh, { ...this.archiveOptions(from), onChunk }),
      };
      const health = new PackHealth(fresh, workers, !dryRun);
      const reading = readData && { percent: readData, retrieval, dryRun };
      const { json, ...report } = await job(fresh, output, { health, workers, retrieval, source, reading });
      const { pending } = retrieval;
      await retrieval.close(true);
      return { ...json, ...report, pending, warnings };
    });
  }

  check(flags = {}) {
    return this.#maintain(flags, async function checking(fresh, output, options) {
      return reportFindings(output, fresh, options.health, await check(fresh, options), !!flags.from);
    });
  }

  repair({ acceptLoss, ...flags } = {}) {
    const { dryRun = false } = flags;
    const lasting = this.repository;
    return this.#maintain(flags, async function repairing(fresh, output, options) {
      const result = await repair(fresh, lasting, { ...options, acceptLoss, dryRun });
      const { pending } = options.retrieval;
      return reportRepair(output, result, { dryRun, hasSource: !!flags.from, pending });
    });
  }

  prune(prepare = (other) => other, now = Date.now() + 1000) {
    return this.elsewhere(async (other) => {
      const retrieval = await Retrieval.open(other);
      return await prune(prepare(other), { workers, retrieval, grace: 0, now });
    });
  }

  async restored(snapshot?) {
    return (await this.restoreCold(snapshot)).target;
  }
}

export function states(files) {
  return Object.fromEntries(files.map(({ path, state }) => [path, state]));
}

export function kinds({ problems }) {
  return problems.map(({ kind }) => kind);
}
