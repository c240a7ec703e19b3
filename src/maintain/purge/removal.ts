// Finds the paths to purge in many snapshots, and builds their trees without them. Each distinct listing is read
// once for each place where it stands.
import { pauser } from "../../base/concurrency.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, DiskSet, Scratch } from "../../base/scratch.ts";
import { baseName, childPath, parentPath, type RelativePath, ROOT } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import { ListingBuilder, type StoredListing } from "../../format/listing.ts";
import { joinPurged, purgedNames } from "../../format/purged_names.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { SnapshotChanges } from "../../repository/replace_snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { metaChunksInto } from "../../repository/tree/build_listings.ts";
import { checkDepth, contentKey } from "../../repository/tree/tree_reader.ts";
import type { NewChunk } from "../../repository/write/chunk_stream.ts";
import type { WriteInput } from "../../repository/write/write_packs.ts";
import { cutShort, type IsGivenUp } from "../accepted_loss.ts";

export type PathTest = (path: RelativePath, isDirectory: boolean) => boolean;

const COUNTED = ["files", "directories", "bytes", "unreadable", "cloudOnly", "lost", "changing"] as const;

/** What goes from a folder, with all below it, as a snapshot counts it. */
type Removed = Record<typeof COUNTED[number], number>;

/** A file or folder that matches. `files` and `bytes` are those of its largest version. */
export interface PurgedPath extends Pick<Removed, "files" | "bytes" | "cloudOnly"> {
  path: RelativePath;
  isDirectory: boolean;
}

/** A file that stays, and has content in common with one that goes. */
export interface SharingPath {
  name: string;
  path: RelativePath;
}

function nothing(): Removed {
  return Object.fromEntries(COUNTED.map((key) => [key, 0])) as Removed;
}

function addTo(sum: Removed, part: Removed): void {
  for (const key of COUNTED) sum[key] += part[key];
}

/** A test goes by the snapshot's name and source, because a pattern may be a full path, and a root may move. */
function placeKey({ name, source }: Snapshot, path: RelativePath, folder: Entry): string {
  return `${contentKey(folder)} ${name}\n${source}\n${path}`;
}

export class Removal {
  readonly paths: DiskMap<PurgedPath>;
  /** The chunks of the files that go. */
  readonly content: DiskSet<ChunkId>;
  /** Those of `content` that files which stay need too. */
  readonly shared: DiskSet<ChunkId>;
  /** The first chunk of each listing that goes or is rewritten. */
  readonly listings: DiskSet<ChunkId>;
  /** The folders that stay, and whose listings break off. What lies past that point may match too. */
  readonly unsearched: DiskSet<RelativePath>;
  /** The chunks by which the new listings of such folders name the loss. */
  readonly absent: DiskSet<ChunkId>;
  /** By listing: how many entries `find` has read of one that breaks off. */
  readonly #breaks: DiskMap<number>;
  /** By place. Null for a folder that loses nothing. */
  readonly #losses: DiskMap<Removed | null>;
  /** By listing. */
  readonly #wholes: DiskMap<Removed>;
  readonly #listed: DiskSet;
  readonly #told: DiskSet;
  readonly #pause: () => Promise<void>;
  #passedDamage = false;

  /** `testFor` returns undefined for a snapshot that is to be left alone. */
  constructor(
    private readonly view: View,
    private readonly scratch: Scratch,
    private readonly testFor: (snapshot: Snapshot) => PathTest | undefined,
    signal: AbortSignal,
  ) {
    this.paths = scratch.map();
    this.content = scratch.set();
    this.shared = scratch.set();
    this.listings = scratch.set();
    this.unsearched = scratch.set();
    this.absent = scratch.set();
    this.#breaks = scratch.map();
    this.#told = scratch.set();
    this.#losses = scratch.map();
    this.#wholes = scratch.map();
    this.#listed = scratch.set();
    this.#pause = pauser(signal);
  }

  /** Since the last `reopen`. If so, `content` may lack some chunks. */
  get passedDamage(): boolean {
    return this.#passedDamage;
  }

  /** Returns what the snapshot loses, if anything, and adds that to `paths` and `content`. */
  async find(snapshot: Snapshot): Promise<Removed | undefined> {
    const test = this.testFor(snapshot);
    return test && (await this.#findIn(snapshot, test, ROOT, snapshot.root, 0) ?? undefined);
  }

  /** Has `find` read everything again if it has passed over damage, because that may since have been stored again. */
  reopen(): void {
    if (this.#passedDamage) {
      for (const known of [this.#losses, this.#wholes, this.#listed, this.#breaks]) known.clear();
    }
    this.#passedDamage = false;
  }

  /** Stores the new listings of snapshots that `find` has seen, and returns what changes in each. */
  async rewrite(
    snapshots: readonly Snapshot[],
    isGivenUp: IsGivenUp,
    write: WriteInput,
  ): Promise<SnapshotChanges[]> {
    const gear = this.view.keys.gearTable();
    const chunks: NewChunk[] = [];
    const store = metaChunksInto(chunks, this.view.keys);
    const built = this.scratch.map<StoredListing>();
    const without = async (
      snapshot: Snapshot,
      test: PathTest,
      path: RelativePath,
      folder: Entry,
    ): Promise<Entry> => {
      const key = placeKey(snapshot, path, folder);
      if (folder.kind !== "directory" || !this.#losses.get(key)) return folder;
      if (!built.has(key)) {
        const listing = new ListingBuilder(gear, store);
        const { id } = folder.content!;
        let isCut = false;
        const onBreak = (read: number, error: DamageError): void => {
          // Damage that is new, or not accepted, may yet be repaired. A cut would lose those files for good.
          if (read !== this.#breaks.get(contentKey(folder))) throw error;
          if (!isGivenUp(id, error)) throw error;
          isCut = true;
        };
        for await (const entries of this.#entries(folder, onBreak)) {
          for (const entry of entries) {
            const child = childPath(path, entry.name);
            const isFolder = entry.kind === "directory";
            if (!test(child, isFolder)) {
              listing.add(isFolder ? await without(snapshot, test, child, entry) : entry);
            }
          }
          if (chunks.length > 0) await write({ chunks: chunks.splice(0) });
        }
        built.add(key, isCut ? cutShort(listing, id, this.view.keys, this.absent) : listing.build());
        await write({ chunks: chunks.splice(0) });
      }
      return { ...folder, content: undefined, ...built.get(key) };
    };
    const names = purgedNames(Iterator.from(this.paths).map(([, { path }]) => baseName(path)));
    const changes: SnapshotChanges[] = [];
    for (const snapshot of snapshots) {
      const [test, removed] = [this.testFor(snapshot)!, (await this.find(snapshot))!];
      const counts = { ...snapshot.counts };
      for (const key of COUNTED) if (counts[key]) counts[key] = Math.max(0, counts[key] - removed[key]);
      const isGone = (mount: string): boolean =>
        mount !== ROOT && (test(mount as RelativePath, true) || isGone(parentPath(mount as RelativePath)));
      const mounts = snapshot.mounts.filter((mount) => !isGone(mount));
      const root = await without(snapshot, test, ROOT, snapshot.root);
      changes.push({ root, counts, mounts, purged: joinPurged(snapshot.purged, names) });
    }
    return changes;
  }

  /** Finds the files that stay and need some of `content`. It fills `shared`, and names each file once. */
  async findSharing(snapshots: readonly Snapshot[], onPath: (sharing: SharingPath) => void): Promise<void> {
    if (this.content.size === 0) return;
    const seen = this.scratch.set();
    for (const snapshot of snapshots) {
      const test = this.testFor(snapshot);
      const stays = (path: RelativePath, { kind }: Entry): boolean =>
        path === ROOT || !test?.(path, kind === "directory");
      const walk = this.view.trees.walk({ path: ROOT, entry: snapshot.root }, {
        enter: ({ path, entry }) =>
          stays(path, entry) && seen.add(`${!test} ${placeKey(snapshot, path, entry)}`),
        onDamage: () => {},
      });
      for await (const visits of walk) {
        for (const { path, entry } of visits) {
          if (entry.kind !== "file" || !stays(path, entry)) continue;
          await this.#eachChunk(entry, (id) => {
            if (!this.content.has(id)) return;
            this.shared.add(id);
            if (this.#told.add(`${snapshot.name}\n${path}`)) onPath({ name: snapshot.name, path });
          });
        }
        await this.#pause();
      }
    }
  }

  async #findIn(
    snapshot: Snapshot,
    test: PathTest,
    path: RelativePath,
    folder: Entry,
    depth: number,
  ): Promise<Removed | null> {
    const key = placeKey(snapshot, path, folder);
    let removed = this.#losses.get(key);
    if (removed !== undefined) return removed;
    removed = null;
    checkDepth(depth);
    const onBreak = (read: number): void => {
      this.#breaks.set(contentKey(folder), read);
      this.unsearched.add(path);
    };
    for await (const entries of this.#entries(folder, onBreak)) {
      for (const entry of entries) {
        const [child, isDirectory] = [childPath(path, entry.name), entry.kind === "directory"];
        let part: Removed | null = null;
        if (test(child, isDirectory)) {
          const { files, bytes } = part = await this.#takeWhole(entry, depth + 1);
          const known = this.paths.get(child);
          const largest = known && known.bytes > bytes ? known : { path: child, isDirectory, files, bytes };
          this.paths.set(child, { ...largest, cloudOnly: Math.max(part.cloudOnly, known?.cloudOnly ?? 0) });
        } else if (isDirectory) part = await this.#findIn(snapshot, test, child, entry, depth + 1);
        if (part) addTo(removed ??= nothing(), part);
      }
    }
    this.#losses.add(key, removed);
    if (removed) this.listings.add(folder.content!.id);
    return removed;
  }

  /** Counts an entry with all below it, and adds their chunks to `content`. */
  async #takeWhole(entry: Entry, depth: number): Promise<Removed> {
    const { kind, size, content, unreadableSince, cloudOnly, lost, changingSince } = entry;
    const marks = {
      unreadable: Number(!!unreadableSince),
      cloudOnly: Number(!!cloudOnly),
      lost: Number(!!lost),
      changing: Number(!!changingSince),
    };
    const key = contentKey(entry);
    if (kind !== "directory") {
      if (content?.depth === 0 || this.#listed.add(key)) {
        await this.#eachChunk(entry, (id) => this.content.add(id));
      }
      return { ...marks, files: 1, directories: 0, bytes: size };
    }
    let below = this.#wholes.get(key);
    if (!below) {
      below = nothing();
      checkDepth(depth);
      for await (const entries of this.#entries(entry)) {
        for (const child of entries) addTo(below, await this.#takeWhole(child, depth + 1));
      }
      this.#wholes.add(key, below);
      if (content) this.listings.add(content.id);
    }
    // All files below an unreadable folder count as unreadable.
    return {
      ...below,
      directories: below.directories + 1,
      unreadable: unreadableSince ? below.files || 1 : below.unreadable,
    };
  }

  /** Passes over damage, here and in `#eachChunk`. The plan of the packs refuses any that has not been accepted. */
  async *#entries(
    folder: Entry,
    onBreak?: (read: number, error: DamageError) => void,
  ): AsyncGenerator<Entry[]> {
    let read = 0;
    try {
      for await (const entries of this.view.trees.listing(folder)) {
        read += entries.length;
        yield entries;
        await this.#pause();
      }
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.#passedDamage = true;
      onBreak?.(read, error);
    }
  }

  async #eachChunk(file: Entry, visit: (id: ChunkId) => void): Promise<void> {
    if (file.content?.depth === 0) return visit(file.content.id);
    try {
      for await (const pieces of this.view.trees.pieces(file)) for (const { id } of pieces) if (id) visit(id);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.#passedDamage = true;
    }
  }
}
