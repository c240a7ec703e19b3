// A repository that looks huge to everything but a reader of file content: its data packs are holes.
import { join } from "node:path";
import { type Bytes, MiB, randomBytes } from "../../src/base/buffers.ts";
import { INLINE_WORKERS } from "../../src/base/workers.ts";
import { ContentBuilder } from "../../src/format/content.ts";
import type { Entry } from "../../src/format/entry.ts";
import { type ChunkId, type PackName, randomId } from "../../src/format/ids.ts";
import type { IndexRecord } from "../../src/format/index_blob.ts";
import { ListingBuilder } from "../../src/format/listing.ts";
import { tableBlob } from "../../src/format/pack.ts";
import { encodeSnapshot } from "../../src/format/snapshot.ts";
import { encodeTable, type FrameRecord } from "../../src/format/table_of_contents.ts";
import { blobName } from "../../src/repository/layout.ts";
import { openRepository } from "../../src/repository/open.ts";
import type { View } from "../../src/repository/repository.ts";
import { saveIndex, writeIndexBlobs } from "../../src/repository/save_index.ts";
import { type ChunkBatch, META_LANE, type NewChunk } from "../../src/repository/write/chunk_stream.ts";
import { DEFAULT_PACK_SIZE, writePacks } from "../../src/repository/write/write_packs.ts";
import { openStore } from "../../src/store/open_store.ts";
import { PASSPHRASE } from "../measure/workspace.ts";

const FILE_PACKS = 16;
/** One file in this many is in no snapshot, so that prune has something to plan. */
const DEAD_EVERY = 20;
const TABLES_AT_ONCE = 2500;
const METADATA = { mode: 0o700, uid: 0, gid: 0, mtime: [0, 0] } as const;

export interface IndexShape {
  chunks: number;
  /** By default as many as fill a pack. */
  chunksPerPack?: number;
}

/** Writes files' worth of packs, and yields the chunks of the lists and the listing that name them. */
class SyntheticTree {
  root?: Entry;
  files = 0;
  bytes = 0;
  readonly #metadata: NewChunk[] = [];
  readonly #tables: IndexRecord[] = [];
  readonly #runKey = randomBytes(32).toHex();

  constructor(private readonly repository: View, private readonly chunksPerPack: number) {}

  async *batches(chunks: number): AsyncGenerator<ChunkBatch> {
    const listing = new ListingBuilder(this.repository.keys.gearTable(), this.#store);
    const fileChunks = FILE_PACKS * this.chunksPerPack;
    for (let number = 0; number * fileChunks < chunks; number++) {
      const ids = await this.#writePacks(Math.min(fileChunks, chunks - number * fileChunks));
      if (number % DEAD_EVERY !== 1) listing.add(this.#file(number, ids));
      if (this.#tables.length >= TABLES_AT_ONCE) {
        await writeIndexBlobs(this.repository, this.#tables.splice(0));
      }
      yield { chunks: this.#metadata.splice(0) };
    }
    await writeIndexBlobs(this.repository, this.#tables);
    this.root = { name: "", kind: "directory", ...METADATA, ...listing.build() };
    yield { chunks: this.#metadata };
  }

  readonly #store = (bytes: Bytes): ChunkId => {
    const id = this.repository.keys.chunkId("meta", bytes);
    this.#metadata.push({ id, bytes, lane: META_LANE, small: true });
    return id;
  };

  #file(number: number, ids: readonly ChunkId[]): Entry {
    const content = new ContentBuilder(this.#store);
    for (const id of ids) content.add({ id, length: MiB });
    const size = ids.length * MiB;
    this.files++;
    this.bytes += size;
    return {
      name: String(number).padStart(9, "0"),
      kind: "file",
      ...METADATA,
      size,
      content: content.finish(),
    };
  }

  async #writePacks(chunks: number): Promise<ChunkId[]> {
    const { keys, store } = this.repository;
    const ids = randomBytes(chunks * 32).toHex().match(/.{64}/g)!.map((id) => id as ChunkId);
    for (let at = 0; at < chunks; at += this.chunksPerPack) {
      const pack = randomId() as PackName;
      const frames = ids.slice(at, at + this.chunksPerPack).map((id): FrameRecord => (
        { length: MiB, codec: "zstd", layout: "chunk", runKey: this.#runKey, chunks: [{ id, length: MiB }] }
      ));
      // With no padding, whose making would take most of the time here.
      const size = (frames.length + 1) * MiB;
      const bytes = encodeTable({ pack, kind: "data", size, frames });
      // Past the store, which would flush each of these to disk.
      using file = Deno.createSync(join(store.location, blobName("data", pack)));
      file.truncateSync(size);
      Deno.writeFileSync(join(store.location, tableBlob(pack)), await keys.sealBlob(tableBlob(pack), bytes));
      this.#tables.push({ kind: "table", bytes });
    }
    return ids;
  }
}

/** Adds a snapshot of about that many chunks of 1 MiB to an empty repository in a directory. */
export async function addSyntheticSnapshot(
  location: string,
  cacheDirectory: string,
  { chunks, chunksPerPack = DEFAULT_PACK_SIZE / MiB }: IndexShape,
): Promise<void> {
  const store = await openStore(location, { env: {}, signal: new AbortController().signal });
  using opened = await openRepository({
    store,
    cacheDirectory,
    askPassphrase: () => Promise.resolve(PASSPHRASE),
  });
  const repository = await opened.view();
  for (const folder of ["data", "toc"]) Deno.mkdirSync(join(location, folder), { recursive: true });
  const tree = new SyntheticTree(repository, chunksPerPack);
  await ReadableStream.from(tree.batches(chunks)).pipeTo(
    writePacks(repository, { workers: INLINE_WORKERS, tier: "hot" }),
  );
  await saveIndex(repository);
  const { files, bytes, root } = tree;
  const time = new Date().toISOString();
  await repository.blobs.create(
    blobName("snapshots", randomId()),
    encodeSnapshot({
      ...{ name: "synthetic", sequence: 1, host: "synthetic", source: "/synthetic", command: false },
      ...{ time, finished: time, tags: [], partial: false, mounts: [], root: root! },
      counts: { files, directories: 0, bytes, unreadable: 0, cloudOnly: 0, lost: 0, deleted: 0 },
    }),
  );
}
