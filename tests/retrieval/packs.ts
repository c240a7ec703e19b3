// A repository in memory with a few packs, for tests of the retrieval layer by itself.
import { createHash } from "node:crypto";
import { INLINE_WORKERS } from "../../src/base/workers.ts";
import type { ChunkId } from "../../src/format/ids.ts";
import type { Pack } from "../../src/repository/index/chunk_index.ts";
import { createRepository, openRepository } from "../../src/repository/open.ts";
import type { Repository } from "../../src/repository/repository.ts";
import { DATA_LANE } from "../../src/repository/write/chunk_stream.ts";
import { writePacks } from "../../src/repository/write/write_packs.ts";
import type { RetrievalEvent, RetrievalOptions } from "../../src/retrieval/options.ts";
import { Retrieval } from "../../src/retrieval/retrieval.ts";
import type { Tier } from "../../src/store/tariff.ts";
import { type MemoryRequest, MemoryStore } from "../support/memory_store.ts";
import { Sandbox } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";
import { accessTo } from "../support/workbench.ts";

type Terms = RetrievalOptions & { onEvent?(event: RetrievalEvent): void; signal?: AbortSignal };

export const WHOLE = { offset: 0, length: 100_000 };

export function needOf(pack: Pack) {
  return { pack, bytes: pack.blob.size, reads: 1 };
}

export class Packs {
  readonly requests: MemoryRequest[] = [];
  readonly packs: Pack[] = [];
  /** Runs before each request. */
  before?: (request: MemoryRequest) => void;
  readonly store: MemoryStore = new MemoryStore({
    hasTiers: true,
    hook: (request) => {
      if (request.phase === "after") return;
      this.before?.(request);
      this.requests.push(request);
    },
  });
  readonly #box = new Sandbox();
  readonly #opened: Repository[] = [];

  static async create(tiers: Tier[]) {
    const made = new Packs();
    const { repository } = await createRepository(made.#access(), { dataTier: "archive", indexTier: "hot" });
    made.#opened.push(repository);
    for (const [seed, tier] of tiers.entries()) await made.add(tier, seed);
    made.requests.length = 0;
    return made;
  }

  /** Adds a pack with one chunk, and gives that chunk's id. */
  async add(tier: Tier, seed: number) {
    const [repository] = this.#opened;
    const bytes = seededBytes(1000, seed);
    const id = createHash("sha256").update(bytes).digest("hex") as ChunkId;
    await ReadableStream.from([{ chunks: [{ id, bytes, lane: DATA_LANE, small: false }] }]).pipeTo(
      writePacks(repository, {
        workers: INLINE_WORKERS,
        compression: 0,
        packSize: 1 << 20,
        tier,
        areStored: (ids) => ids.map(() => false),
        onPack: ({ pack }) => this.packs.push(repository.index.packs.get(pack)!),
      }),
    );
    return id;
  }

  /** A run on a machine of its own. */
  async open({ onEvent, signal = new AbortController().signal, ...terms }: Terms = {}, job = "restore") {
    const repository = await openRepository(this.#access());
    this.#opened.push(repository);
    await repository.index.refresh();
    const context = { signal, emit: ({ event }) => onEvent?.(event) };
    return await Retrieval.open(repository, { region: "westeurope", ...terms, context }, job);
  }

  /** Reads the packs as a restore would, and tells what happened. */
  async run(terms: Terms = {}, packs = this.packs, job = "restore") {
    const events: RetrievalEvent[] = [];
    const onEvent = (event: RetrievalEvent) => {
      events.push(event);
      terms.onEvent?.(event);
    };
    const retrieval = await this.open({ ...terms, onEvent }, job);
    const read: string[] = [];
    const left = await retrieval.readEach(packs.map(needOf), async (delivery) => {
      if ((await delivery.read(WHOLE)).length === delivery.pack.blob.size) read.push(delivery.blob);
      await retrieval.done(delivery.pack);
    }, 2);
    await retrieval.close(true);
    return { read, left: [...left], events, pending: retrieval.pending, quote: retrieval.quote };
  }

  count(operation: MemoryRequest["operation"]) {
    return this.requests.filter((request) => request.operation === operation).length;
  }

  names(folder: string) {
    return [...this.store.blobs.keys()].filter((name) => name.startsWith(`${folder}/`));
  }

  copyOf(at: number) {
    return `rehydrated/${this.packs[at].name}`;
  }

  /** Ends the rehydration of one copy, or has it fail. */
  arrive(name: string, fails = false) {
    const { bytes, created } = this.store.blobs.get(name)!;
    this.store.blobs.set(name, { created, tier: "hot", bytes: fails ? new Uint8Array() : bytes });
  }

  #access() {
    return accessTo(this.store, this.#box.path(`cache-${this.#opened.length}`));
  }

  [Symbol.dispose]() {
    for (const repository of this.#opened) repository.close();
    this.#box[Symbol.dispose]();
  }
}
