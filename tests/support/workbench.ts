import { Commit } from "../../src/repository/commit.ts";
import { DATA_LANE, META_LANE } from "../../src/repository/write/chunk_stream.ts";
import { ContentBuilder } from "../../src/format/content.ts";
import { createRepository, openRepository } from "../../src/repository/open.ts";
import { writePacks } from "../../src/repository/write/write_packs.ts";
import { openStore } from "../../src/store/open_store.ts";
import { MiB, utf8 } from "../../src/base/buffers.ts";
import { INLINE_WORKERS } from "../../src/base/workers.ts";
import { DRAFT, folderEntry } from "./drafts.ts";

export const SETTINGS = { dataTier: "hot", indexTier: "hot" };

export function accessTo(store, cacheDirectory, passphrase) {
  return { store, cacheDirectory, passphrase, askPassphrase: () => Promise.reject(new Error("Asked.")) };
}

/** Writes snapshots straight into a repository, including those that no folder on this machine could give. */
export class Workbench {
  #chunks = [];
  #sequence = 0;
  #opened = [];

  /** In the sandbox's repository, unless another store is given. */
  static async create(box, store) {
    store ??= await openStore(box.repo, { env: {}, signal: new AbortController().signal });
    const { repository } = await createRepository(accessTo(store, box.path("bench-cache")), SETTINGS);
    return new Workbench(box, repository);
  }

  constructor(readonly box, readonly repository) {}

  #add = (lane, small) => (bytes) => {
    const id = this.repository.keys.chunkId(lane.kind, bytes);
    this.#chunks.push({ id, bytes: bytes.slice(), lane, small });
    return id;
  };

  /** A file for `commit`. Each part, text or bytes, is a chunk; a number is a hole. */
  file(parts, fields = {}) {
    const list = [parts].flat().map((part) => typeof part === "string" ? utf8(part) : part);
    const content = new ContentBuilder(this.#add(META_LANE, true));
    for (const part of list) {
      if (typeof part === "number") content.add({ length: part });
      else content.add({ id: this.#add(DATA_LANE, list.length === 1)(part), length: part.length });
    }
    const size = list.reduce((sum, part) => sum + (part.length ?? part), 0);
    return [{ size, content: content.finish(), ...fields }];
  }

  /** The root of a tree, as `folderEntry` takes it. */
  root(tree) {
    return folderEntry(tree, this.#add(META_LANE, true));
  }

  /** The size and content of a folder whose listing is these bytes, whatever they say. */
  listing(bytes) {
    return { size: bytes.length, content: { id: this.#add(META_LANE, true)(bytes), depth: 0 } };
  }

  /** Stores the chunks so far. Gives the names of the new packs, by kind. */
  async store(options = {}) {
    const packs = { data: [], meta: [] };
    await ReadableStream.from([{ chunks: this.#chunks.splice(0) }]).pipeTo(writePacks(this.repository, {
      workers: INLINE_WORKERS,
      compression: 1,
      parity: "none",
      packSize: 64 * MiB,
      tier: "hot",
      onPack: ({ kind, pack }) => packs[kind].push(`${kind}/${pack}`),
      ...options,
    }));
    return packs;
  }

  async commit(tree, fields = {}) {
    const root = this.root(tree);
    const packs = await this.store();
    const commit = new Commit(this.repository);
    const draft = { ...DRAFT, sequence: ++this.#sequence, root, ...fields };
    const snapshot = await commit.attempt(draft, this.repository.index.losses);
    await commit.finish();
    return { ...snapshot, packs };
  }

  /** The same repository, as a machine with no cache sees it. */
  async reopen() {
    const cache = this.box.path(`bench-cache-${this.#opened.length}`);
    this.#opened.push(await openRepository(accessTo(this.repository.store, cache)));
    await this.#opened.at(-1).index.refresh();
    return this.#opened.at(-1);
  }

  [Symbol.dispose]() {
    for (const repository of [this.repository, ...this.#opened]) repository.close();
  }
}
