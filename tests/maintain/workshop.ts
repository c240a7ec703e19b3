// A repository in memory, with check and repair run as their commands run them.
import { check } from "../../src/api/check.ts";
import { repair } from "../../src/api/repair.ts";
import { archive } from "../support/archiving.ts";
import { checkReport } from "../../src/cli/commands/check_report.ts";
import { repairReport } from "../../src/cli/commands/repair_report.ts";
import { prunePacks } from "../../src/maintain/prune/prune.ts";
import { Repository } from "../../src/repository/repository.ts";
import { deleteSnapshots } from "../../src/repository/snapshots.ts";
import { Retrieval } from "../../src/retrieval/retrieval.ts";
import { MemoryBox, quietContext } from "../support/memory_box.ts";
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

function replaced(object, key, value) {
  const before = object[key];
  object[key] = value;
  return { [Symbol.dispose]: () => void (object[key] = before) };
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

  /** Calls a job on `repository` itself, so that it meets the hooks and keys that a test has set. */
  async #maintain(job, report, { from, terms = {}, ...flags }) {
    const warnings = [];
    const onEvent = ({ kind, message }) => kind === "warning" && warnings.push(message);
    const { repository } = this;
    const connection = Object.assign(this.connect(), {
      withRepository: (_context, _options, run) => run(repository, { ...terms, dryRun: flags.dryRun }),
    });
    using _ = replaced(repository, "warn", (message) => warnings.push(message));
    const request = { readData: 0, ...terms, ...flags, from, local: from, name: "test" };
    const result = await this.call(job, request, { connection, onEvent });
    const { json, ...rest } = report(result, {});
    return { ...json, ...rest, isDamaged: result.isDamaged, pending: result.retrieval?.pending, warnings };
  }

  /** Reads no file content unless `readData` is given. With `readData: undefined` it does as the command would. */
  check(flags = {}) {
    return this.#maintain(check, checkReport, flags);
  }

  repair(flags = {}) {
    return this.#maintain(repair, repairReport, flags);
  }

  prune(prepare = (other) => other, now = Date.now() + 1000) {
    return this.elsewhere(async (other) => {
      const retrieval = await Retrieval.open(other);
      return await prunePacks(quietContext(), prepare(other), { retrieval, grace: 0, now });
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
