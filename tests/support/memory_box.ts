// A sandbox whose repository is in memory and whose jobs run on this thread, so that a test can damage any
// blob and step in between any two requests.
import assert from "node:assert/strict";
import type { JobContext } from "../../src/api/job.ts";
import { Connection, type Questions } from "../../src/api/open.ts";
import { INLINE_WORKERS as workers } from "../../src/base/workers.ts";
import type { Keyring } from "../../src/format/keyring.ts";
import type { Snapshot } from "../../src/format/snapshot.ts";
import { spareName } from "../../src/repository/layout.ts";
import { createRepository } from "../../src/repository/open.ts";
import { Repository } from "../../src/repository/repository.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { restoreInto } from "../../src/restore/restore.ts";
import { Selection } from "../../src/restore/selection.ts";
import { Retrieval } from "../../src/retrieval/retrieval.ts";
import type { Tier } from "../../src/store/tariff.ts";
import { MemoryStore, type MemoryStoreOptions } from "./memory_store.ts";
import { Sandbox } from "./sandbox.ts";

interface OpenOptions extends Pick<MemoryStoreOptions, "hook" | "blobs"> {
  /** With an empty cache, as on another machine. */
  cold?: boolean;
  keys?: Keyring;
}

interface CallOptions extends Omit<OpenOptions, "keys"> {
  signal?: AbortSignal;
  /** Answers to the job's questions. Without them, nobody is there to ask. */
  ask?: Partial<Questions>;
  /** In place of a new one, for jobs that share theirs. */
  connection?: Connection;
  onEvent?(event): void;
}

/** For calling below the API, where nobody listens. */
export function quietContext() {
  return { signal: new AbortController().signal, workers, progress: { phase: "" }, emit: () => {} };
}

/** Restores through a view that the test holds, with no lock or history. `terms` are those of its retrieval. */
export async function restore(
  view: Repository,
  { terms, progress = { phase: "" }, emit = () => {}, ...options },
) {
  const retrieval = await Retrieval.open(view, terms);
  const context = { ...quietContext(), progress, emit };
  const selection = await Selection.of(view.trees, options.snapshot, options);
  const outcome = await restoreInto(context, view, retrieval, { ...options, selection });
  await retrieval.close(true);
  return outcome;
}

export class MemoryBox extends Sandbox {
  store!: MemoryStore;
  repository!: Repository;
  /** All that the jobs of `call` have reported. */
  readonly events: { kind: string; message?: string }[] = [];
  #serial = 0;

  /** Creates the repository. */
  async init(storeOptions: MemoryStoreOptions = {}, dataTier: Tier = "hot") {
    this.store = new MemoryStore(storeOptions);
    const access = { store: this.store, cacheDirectory: this.cache, askPassphrase: () => assert.fail() };
    this.repository = (await createRepository(access, { dataTier, indexTier: "hot" })).repository;
    return this;
  }

  /** A connection to the repository. `hook` hears of its requests, and the hook of `store` does not. */
  connect({ hook, cold, blobs = this.store.blobs, ask }: CallOptions = {}) {
    const { hasTiers, now } = this.store;
    return new Connection({ cacheDir: cold ? this.path(`cache-${++this.#serial}`) : this.cache }, {
      env: this.env,
      ask: ask as Questions,
      openStore: (_, { signal }) => new MemoryStore({ blobs, hasTiers, now, hook, signal }),
    });
  }

  /** The first two arguments of any job, as in `Array.fromAsync(job(...box.caller(), request))`. */
  caller(options: CallOptions = {}) {
    const { signal = new AbortController().signal, connection = this.connect(options), onEvent } = options;
    const emit = (event) => {
      this.events.push(event);
      onEvent?.(event);
    };
    return [{ signal, workers, progress: { phase: "" }, emit }, connection] as const;
  }

  /** Calls a job of the API, as in `await box.call(prune, { dryRun: true })`. */
  call<Request, Result>(
    job: (context: JobContext<unknown>, connection: Connection, request: Request) => Result,
    request: Request,
    options?: CallOptions,
  ) {
    return job(...this.caller(options), request);
  }

  get warnings() {
    return this.events.filter(({ kind }) => kind === "warning").map(({ message }) => message!);
  }

  /** Runs a job as a process of its own would. `hook` hears of its requests, and the hook of `store` does not. */
  async open<Result>(job: (repository: Repository) => Result, options: OpenOptions = {}) {
    const { config, keyId } = this.repository;
    const { hook, cold, blobs = this.store.blobs, keys = this.repository.keys } = options;
    const store = new MemoryStore({ blobs, hasTiers: this.store.hasTiers, hook });
    const cache = cold ? this.path(`cache-${++this.#serial}`) : this.cache;
    const repository = new Repository(store, config, keys, keyId, cache);
    try {
      return await job(repository);
    } finally {
      repository.close();
    }
  }

  /** What `archive` needs to know. Without parity, one flipped bit stands for damage that does not heal. */
  archiveOptions(path = this.source) {
    return { source: { kind: "folder", path } as const, name: "test", workers, parity: "none" as const };
  }

  /** Restores into a new folder with an empty cache, by default the latest snapshot. */
  restoreCold(snapshot?: Snapshot, blobs?: OpenOptions["blobs"]) {
    const target = this.path(`restored-${++this.#serial}`);
    return this.open(async (repository) => {
      snapshot ??= (await listSnapshots(repository)).snapshots.at(-1)!;
      await repository.index.refresh();
      return { target, ...await restore(repository, { snapshot, target }) };
    }, { cold: true, blobs });
  }

  /** Removes a blob and its spare, if it has one. */
  lose(name: string) {
    for (const place of [name, spareName(name)]) this.store.blobs.delete(place);
  }

  /** In the order in which they were written. */
  names(prefix = "") {
    return [...this.store.blobs.keys()].filter((name) => name.startsWith(prefix));
  }

  override [Symbol.dispose]() {
    this.repository.close();
    super[Symbol.dispose]();
  }
}
