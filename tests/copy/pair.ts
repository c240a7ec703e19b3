// Two repositories in memory, and the real copy between them.
import assert from "node:assert/strict";
import { check } from "../../src/api/check.ts";
import { copy } from "../../src/api/copy.ts";
import { createRepository } from "../../src/repository/open.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { Vault } from "../prune/vault.ts";
import { assertSameTree } from "../support/trees.ts";

export const SECRETS = ["the same secrets", "other secrets"];

export class Pair {
  constructor(readonly source: Vault, readonly destination: Vault) {}

  static async create(secrets = SECRETS[0], { sourceHasTiers = false, destinationHasTiers = false } = {}) {
    const [source, destination] = [
      await Vault.create(sourceHasTiers),
      await Vault.create(destinationHasTiers),
    ];
    if (secrets === SECRETS[0]) {
      const { store, cache: cacheDirectory } = destination;
      store.blobs.clear();
      const access = { store, cacheDirectory, askPassphrase: () => assert.fail() };
      const { config, keys } = source.repository;
      destination.repository = (await createRepository(access, config, keys.secrets)).repository;
      destination.repository.close();
    }
    return new Pair(source, destination);
  }

  /** `from` and `to` are the options of the two connections. */
  copy(request = {}, { from = {}, to = {} } = {}) {
    return copy(...this.source.caller(from), this.destination.connect(to), request);
  }

  async states(request?, options?) {
    return (await this.copy(request, options)).snapshots.map(({ state }) => state);
  }

  /** The destination's snapshots, on a new machine. */
  async copies() {
    const list = await this.destination.open((repository) => listSnapshots(repository), { cold: true });
    assert.deepEqual(list.unreadable, []);
    return list.snapshots;
  }

  /** The destination passes a full check, and its latest snapshot is the source's folder. */
  async assertSound() {
    assert.equal((await this.destination.call(check, { readData: true }, { cold: true })).outcome, "success");
    const { target, counts } = await this.destination.restoreCold();
    assert.equal(counts.failed, 0);
    assertSameTree(target, this.source.source);
  }

  /** Archives the source's folder to the destination itself. */
  archiveToDestination(options = {}) {
    return this.destination.backUp(undefined, {
      ...this.destination.archiveOptions(this.source.source),
      name: "n",
      ...options,
    });
  }

  [Symbol.dispose]() {
    this.source[Symbol.dispose]();
    this.destination[Symbol.dispose]();
  }
}

/** A hook that notes the requests that match, such as `read data/`. */
export function noting(pattern) {
  const seen = [];
  const hook = ({ operation, name, phase }) => {
    if (phase === "before" && pattern.test(`${operation} ${name}`)) seen.push(name);
  };
  return { seen, hook };
}
