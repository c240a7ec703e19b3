// Brings the file content of trees to the destination: first a plan of what it lacks, then the price, then the bytes.
import { pauser } from "../../base/concurrency.ts";
import { type Context, startPhase } from "../../base/context.ts";
import type { DiskList, DiskMap, DiskSet, Scratch } from "../../base/scratch.ts";
import type { ChunkRef } from "../../format/bundle.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { LocalChunks } from "../../local/find_chunks.ts";
import { isOffline } from "../../repository/index/chunk_index.ts";
import { FetchPlan, plannedPackReader } from "../../repository/read/fetch_plan.ts";
import type { PackNeed } from "../../repository/read/frame_runs.ts";
import type { View } from "../../repository/repository.ts";
import type { Lane } from "../../repository/write/chunk_stream.ts";
import { isReadable } from "../../retrieval/pack_states.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { copyTasks, repackRun } from "./frame_tasks.ts";
import type { CopyWriter } from "./output.ts";
import { NOT_STORED, recutFiles } from "./recut_files.ts";
import { type Translation, unlessDamage } from "./translation.ts";

const LOCAL_READS = 2;

/** Of the content that the destination lacked, before compression. */
export interface ContentCounts {
  chunks: number;
  bytes: number;
  /** The part that came from the folder. */
  localBytes: number;
}

/** A chunk that the source cannot give. */
export interface LostChunk {
  id: ChunkId;
  reason: string;
}

/** Where the content comes from. */
interface ContentSource {
  view: View;
  retrieval: Retrieval;
  /** A folder that may hold what the source has only in the Archive tier, or has lost. */
  from?: string;
}

export class ContentCopy {
  readonly counts: ContentCounts = { chunks: 0, bytes: 0, localBytes: 0 };
  /** By the id of the chunk or, for a file that is cut anew, of its content. */
  readonly losses: DiskMap<LostChunk>;
  /** The chunks that stay whole. */
  readonly #whole: DiskSet<ChunkId>;
  readonly #fetches: FetchPlan<0>;
  /** The files that are cut anew, their chunks, and the packs of those. */
  readonly #largeFiles: DiskList<Entry>;
  readonly #pieces: DiskSet<ChunkId>;
  readonly #packsOfPieces: DiskMap<PackNeed>;
  /** What is looked for in the folder first. */
  readonly #deferred: DiskList<ChunkRef & { isPiece: boolean }>;

  constructor(
    private readonly context: Context,
    private readonly source: ContentSource,
    private readonly translation: Translation,
    private readonly output: CopyWriter,
    private readonly scratch: Scratch,
  ) {
    const { view, retrieval } = source;
    this.losses = scratch.map();
    [this.#whole, this.#pieces] = [scratch.set(), scratch.set()];
    this.#packsOfPieces = scratch.map();
    [this.#largeFiles, this.#deferred] = [scratch.list(), scratch.list()];
    this.#fetches = new FetchPlan(view, scratch, { copiesOf: (id) => retrieval.states.copiesOf(id) });
  }

  /** Goes on past damage. What it could not bring is then missing at the destination. */
  async copy(snapshots: readonly Snapshot[], dryRun?: boolean): Promise<void> {
    const { context, output, source: { view, retrieval, from } } = this;
    await this.#plan(snapshots.map(({ root }) => root));
    using local = this.#deferred.isEmpty ? undefined : await this.#searchFolder(from!, snapshots);
    view.metadata.closeFrames();
    startPhase(context, "Copying", { bytes: 0, totalBytes: this.counts.bytes });
    await this.#fetches.retryFailed();
    await retrieval.plan(this.#needs());
    if (!dryRun) {
      await retrieval.agree();
      if (local) await this.#takeWholeChunks(local);
      const isRecut = this.#largeFiles.isEmpty || await this.#recutLargeFiles(local);
      await this.#fetchWholeChunks((name) => isRecut || !this.#packsOfPieces.has(name));
      if (isRecut) { for (const { pack } of this.#packsOfPieces.values()) await retrieval.done(pack); }
    }
    await output.flush();
    for (const lost of this.#fetches.takeLost()) {
      for (const { id, reason } of lost) this.losses.set(id, { id, reason });
    }
  }

  async #plan(roots: readonly Entry[]): Promise<void> {
    const { translation, context: { signal, progress } } = this;
    const pause = pauser(signal);
    const seen = this.scratch.set();
    for await (const visits of translation.trees.walkDistinct(roots, { isNew: (key) => seen.add(key) })) {
      const files = visits.map(({ entry }) => entry).filter(({ kind, content }) =>
        kind === "file" && content
      );
      const small = files.filter((file) => translation.isOneChunk(file));
      this.#planWhole(small.map(({ content, size }) => ({ id: content!.id, length: size })));
      for (const file of files) {
        if (translation.isOneChunk(file) || !seen.add(`file ${file.content!.id}`)) continue;
        // The damage is met again, and reported, when the listings are built.
        await this.#planLarge(file).catch(unlessDamage);
        await pause();
      }
      progress.files = (progress.files ?? 0) + files.length;
      await pause();
    }
  }

  #planWhole(chunks: readonly ChunkRef[]): void {
    const stored = this.translation.storedAs(chunks.map(({ id }) => id));
    for (const [at, chunk] of chunks.entries()) {
      if (!stored[at] && this.#whole.add(chunk.id) && this.#need(chunk, false)) this.#fetch(chunk.id);
    }
  }

  async #planLarge(file: Entry): Promise<void> {
    const { translation } = this;
    let known = 0;
    if (!translation.sharesSecrets) {
      if (await translation.learned(file)) return;
      for await (const { length } of translation.recut(file)) known += length;
      if (known === file.size) return;
      this.#largeFiles.add(file);
    }
    let end = 0;
    for await (const pieces of translation.trees.pieces(file)) {
      const chunks = pieces.filter((piece): piece is ChunkRef => (end += piece.length) > known && !!piece.id);
      if (translation.sharesSecrets) this.#planWhole(chunks);
      else {
        // Where the cuts fall in step with an earlier version's again shows only while the file is read.
        for (const chunk of chunks) {
          if (this.#pieces.add(chunk.id) && this.#need(chunk, true)) this.#foresee(chunk.id);
        }
      }
    }
  }

  /** Counts a chunk that is to be read. Returns false if the folder is to be searched for it first. */
  #need({ id, length }: ChunkRef, isPiece: boolean): boolean {
    const { from, retrieval } = this.source;
    this.counts.chunks++;
    this.counts.bytes += length;
    if (from === undefined) return true;
    const pack = this.#fetches.locate(id)?.pack;
    if (pack && (pack.fault ?? "noticed") === "noticed" && isReadable(retrieval.states.of(pack))) return true;
    this.#deferred.add({ id, length, isPiece });
    return false;
  }

  #fetch(id: ChunkId): void {
    if (!this.#fetches.add(id, 0)) this.#fetches.addMissing(id, 0, NOT_STORED);
  }

  #foresee(id: ChunkId): void {
    const copy = this.#fetches.locate(id);
    if (!copy) return;
    const { pack, frame } = copy;
    const { bytes = 0, reads = 0 } = this.#packsOfPieces.get(pack.name) ?? {};
    const need = { pack, bytes: Math.min(bytes + frame.length, pack.blob.size), reads: reads + 1 };
    this.#packsOfPieces.set(pack.name, need);
  }

  #laneOf(id: ChunkId): Lane {
    const copy = this.#fetches.locate(id);
    return {
      kind: "data",
      compress: copy?.frame.codec !== "raw",
      group: this.output.groupOf(copy?.pack),
    };
  }

  /** Plans from the source what the folder turns out not to have. */
  async #searchFolder(folder: string, snapshots: readonly Snapshot[]): Promise<LocalChunks> {
    const { signal, emit } = this.context;
    startPhase(this.context, "Looking for local files");
    const onUnreadable = ({ message }: Error): void => emit({ kind: "warning", message });
    const local = await LocalChunks.find(this.source.view, this.#deferredChunks(), {
      folder,
      snapshots,
      signal,
      onUnreadable,
    });
    for (const { id, length, isPiece } of this.#deferredChunks()) {
      if (local.has(id)) this.counts.localBytes += length;
      else if (isPiece) this.#foresee(id);
      else this.#fetch(id);
    }
    return local;
  }

  #deferredChunks(): IteratorObject<ChunkRef & { isPiece: boolean }> {
    return this.#deferred.batches().flatMap((chunks) => chunks);
  }

  /** Returns false if some of them have to wait for the Archive tier. */
  async #recutLargeFiles(local?: LocalChunks): Promise<boolean> {
    const { output, source: { view, retrieval }, context: { signal, progress } } = this;
    const isComplete = await recutFiles(this.translation, this.scratch, {
      ...{ source: view, retrieval, local, signal, progress },
      files: this.#largeFiles.drain().flatMap((files) => files),
      needs: this.#packsOfPieces,
      write: (input) => output.write(input),
      laneOf: (id) => this.#laneOf(id),
      onLoss: ({ content }, id, reason) => this.losses.set(content!.id, { id, reason }),
    });
    await output.flush();
    return isComplete;
  }

  async #takeWholeChunks(local: LocalChunks): Promise<void> {
    const { translation, output, context: { signal, progress } } = this;
    const pause = pauser(signal);
    for (const { id: sourceId, length, isPiece } of this.#deferredChunks()) {
      if (isPiece || !local.has(sourceId)) continue;
      const bytes = local.read(sourceId);
      if (!bytes) {
        this.counts.localBytes -= length;
        this.#fetch(sourceId);
        continue;
      }
      const id = translation.sharesSecrets ? sourceId : translation.keys.chunkId("data", bytes);
      translation.learn([{ sourceId, id }]);
      progress.bytes! += length;
      const small = this.#fetches.locate(sourceId)?.frame.plainLength !== length;
      await output.write({ chunks: [{ id, bytes, small, lane: this.#laneOf(sourceId) }], spent: [bytes] });
      await pause();
    }
  }

  /** One need for each pack, whether its chunks stay whole or are cut anew. */
  #needs(): DiskList<PackNeed> {
    const needs = this.scratch.list<PackNeed>();
    const joined = this.scratch.set();
    for (const { pack, bytes, reads } of this.#fetches.needs()) {
      const other = this.#packsOfPieces.get(pack.name);
      if (other) joined.add(pack.name);
      needs.add({ pack, bytes: bytes + (other?.bytes ?? 0), reads: reads + (other?.reads ?? 0) });
    }
    return needs.addAll(this.#packsOfPieces.values().filter(({ pack }) => !joined.has(pack.name)));
  }

  /** One pack at a time, so that neighbours stay together. `mayGo` says whether a rehydrated copy is of no more use. */
  async #fetchWholeChunks(mayGo: (pack: PackName) => boolean): Promise<void> {
    const { translation, output, source: { view, retrieval }, context: { workers, progress } } = this;
    const tasks = workers.use(copyTasks, {
      source: view.keys.secrets,
      destination: translation.keys.secrets,
    });
    const readPack = plannedPackReader(
      this.#fetches,
      (run, { pack }) =>
        repackRun(tasks, run, output.groupOf(pack), async ({ inputs, renamed, bytes }) => {
          translation.learn(renamed);
          progress.bytes! += bytes;
          for (const input of inputs) await output.write(input);
        }),
      // A run is many tasks in a row, so one for each worker keeps them busy.
      Math.ceil(tasks.size / 2),
      // Reading ahead only hides a network's delay, and each run that waits takes 4 MiB.
      view.store.directory === undefined ? undefined : LOCAL_READS,
    );
    do {
      await retrieval.readEach(this.#fetches.needs(), async (delivery) => {
        const { pack } = delivery;
        await output.enter(pack);
        await readPack(delivery);
        if (!isOffline(pack) || !mayGo(pack.name)) return;
        // Until then, a run that is killed would have to pay for the pack again.
        await output.flush();
        await retrieval.done(pack);
      });
    } while (await this.#fetches.retryFailed());
  }
}
