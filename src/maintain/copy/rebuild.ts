// Builds a tree's listings and chunk lists for the destination, once its content is there. With the same secrets
// they come out as they were. Each chunk is looked up on the way, so a tree without a fault is whole.
import { pauser } from "../../base/concurrency.ts";
import type { Context } from "../../base/context.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, DiskSet, Scratch } from "../../base/scratch.ts";
import { type Content, ContentBuilder } from "../../format/content.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import { ListingBuilder } from "../../format/listing.ts";
import type { View } from "../../repository/repository.ts";
import { metaChunksInto } from "../../repository/tree/build_listings.ts";
import { checkDepth } from "../../repository/tree/tree_reader.ts";
import type { NewChunk } from "../../repository/write/chunk_stream.ts";
import type { WriteInput } from "../../repository/write/write_packs.ts";
import { cutShort, type IsGivenUp } from "../accepted_loss.ts";
import type { LostChunk } from "./content.ts";
import { type Translation, unlessDamage } from "./translation.ts";

const CHUNKS_PER_WRITE = 64;

/** The first path whose content the destination lacks. Without a `reason`, the source is not to blame. */
interface Fault {
  path: string[];
  reason?: string;
}

/** What stands for a file's content or a folder's listing at the destination. */
export interface Rebuilt {
  size: number;
  content?: Content;
  /** How many files and folders are newly marked as lost. */
  lost: number;
  fault?: Fault;
}

interface RebuildOptions extends Pick<Context, "signal" | "progress"> {
  destination: Pick<View, "keys" | "index">;
  write: WriteInput;
  /** What the source has been found to lack. */
  losses: DiskMap<LostChunk>;
  /** A file or folder whose loss is given up is marked as lost, and is no fault. */
  isGivenUp?: IsGivenUp;
}

export class TreeRebuilder {
  /** The chunks that the new trees name for what is lost. */
  readonly absent: DiskSet<ChunkId>;
  readonly #done: DiskMap<Rebuilt>;
  readonly #chunks: NewChunk[] = [];
  readonly #store: ReturnType<typeof metaChunksInto>;
  readonly #gear: Int32Array;
  readonly #pause: () => Promise<void>;

  constructor(
    private readonly translation: Translation,
    scratch: Scratch,
    private readonly options: RebuildOptions,
  ) {
    const { destination: { keys }, signal } = options;
    [this.absent, this.#done] = [scratch.set(), scratch.map()];
    this.#store = metaChunksInto(this.#chunks, keys);
    this.#gear = keys.gearTable();
    this.#pause = pauser(signal);
  }

  /** The listings are durable once the output is flushed. */
  async rebuild(root: Entry): Promise<Rebuilt> {
    const rebuilt = await this.#entry(root, 0);
    await this.#write(1);
    return rebuilt;
  }

  async #write(atLeast: number): Promise<void> {
    if (this.#chunks.length >= atLeast) await this.options.write({ chunks: this.#chunks.splice(0) });
    await this.#pause();
  }

  async #entry(entry: Entry, depth: number): Promise<Rebuilt> {
    const { kind, content, size, lost } = entry;
    if (!content) return { size, lost: 0 };
    const key = `${content.id} ${content.depth} ${size} ${kind} ${lost}`;
    const known = this.#done.get(key);
    if (known) return known;
    const rebuilt: Rebuilt = { size, content, lost: 0 };
    const listing = kind === "directory" ? new ListingBuilder(this.#gear, this.#store) : undefined;
    try {
      if (listing) await this.#folder(entry, depth, listing, rebuilt);
      else await this.#file(entry, rebuilt);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      const reason = error.message;
      if (!listing) {
        this.#lacks(entry, content.id, rebuilt, { id: await this.#lostList(entry), reason }, error);
      } else if (this.options.isGivenUp?.(content.id, error)) {
        Object.assign(rebuilt, cutShort(listing, content.id, this.options.destination.keys, this.absent));
        rebuilt.lost++;
      } else rebuilt.fault = { path: [], reason };
    }
    this.#done.add(key, rebuilt);
    await this.#write(CHUNKS_PER_WRITE);
    return rebuilt;
  }

  /** Returns the first of a file's chunk lists that cannot be read. Its loss is accepted by that id. */
  async #lostList(file: Entry): Promise<ChunkId> {
    let last = file.content!.id;
    const read = async (): Promise<void> => {
      for await (const _ of this.translation.trees.pieces(file, (id) => last = id)) await this.#pause();
    };
    await read().catch(unlessDamage);
    return last;
  }

  async #folder(folder: Entry, depth: number, listing: ListingBuilder, rebuilt: Rebuilt): Promise<void> {
    const { translation, options: { progress } } = this;
    checkDepth(depth);
    for await (const entries of translation.trees.listing(folder)) {
      // Most entries are small files that are there, so those are looked up together.
      const small = entries.filter((entry) => entry.kind === "file" && translation.isOneChunk(entry));
      const ids = translation.storedAs(small.map(({ content }) => content!.id));
      let at = 0;
      for (const entry of entries) {
        const id = entry === small[at] ? ids[at++] : undefined;
        if (id) entry.content = { id, depth: 0 };
        else {
          const { size, content, lost, fault } = await this.#entry(entry, depth + 1);
          Object.assign(entry, { size, content }, lost > 0 && entry.kind === "file" && { lost: true });
          rebuilt.lost += lost;
          if (fault && (!rebuilt.fault || (fault.reason && !rebuilt.fault.reason))) {
            rebuilt.fault = { ...fault, path: [entry.name, ...fault.path] };
          }
        }
        listing.add(entry);
      }
      progress.files = (progress.files ?? 0) + entries.length;
      await this.#write(CHUNKS_PER_WRITE);
    }
    Object.assign(rebuilt, listing.build());
  }

  async #file(file: Entry, rebuilt: Rebuilt): Promise<void> {
    const { translation, options: { destination: { index } } } = this;
    const { id } = file.content!;
    if (translation.isOneChunk(file)) return this.#lacks(file, id, rebuilt);
    const learned = !translation.sharesSecrets && await translation.learned(file);
    if (learned) return void (rebuilt.content = learned);
    const content = new ContentBuilder(this.#store);
    if (translation.sharesSecrets) {
      for await (const pieces of translation.trees.pieces(file)) {
        const ids = pieces.flatMap(({ id }) => id ?? []);
        index.haveGoodCopies(ids).forEach((isGood, at) => isGood || this.#lacks(file, ids[at], rebuilt));
        for (const piece of pieces) content.add(piece);
      }
    } else {
      let size = 0;
      for await (const piece of translation.recut(file)) {
        content.add(piece);
        size += piece.length;
      }
      if (size < file.size) return this.#lacks(file, id, rebuilt);
    }
    rebuilt.content = content.finish();
  }

  /** Only what the source has been found to lack may be given up. Anything else may still come. */
  #lacks(
    file: Entry,
    id: ChunkId,
    rebuilt: Rebuilt,
    loss = this.options.losses.get(id),
    error?: DamageError,
  ): void {
    if (loss && (file.lost || this.options.isGivenUp?.(loss.id, error))) {
      this.absent.add(id);
      rebuilt.lost = file.lost ? 0 : 1;
    } else if (!rebuilt.fault?.reason) rebuilt.fault = { path: [], reason: loss?.reason };
  }
}
