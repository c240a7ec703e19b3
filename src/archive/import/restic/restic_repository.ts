// Reads a restic repository in any store. It takes no lock and writes nothing: it is given only a store's reads.
import { type Bytes, concat, KiB, release } from "../../../base/buffers.ts";
import { runForEach } from "../../../base/concurrency.ts";
import { DamageError, FirnError } from "../../../base/errors.ts";
import type { Scratch } from "../../../base/scratch.ts";
import type { Database } from "../../../base/sqlite.ts";
import { shortId } from "../../../format/ids.ts";
import {
  type BlobPlace,
  checkResticConfig,
  MAX_RESTIC_BLOB_BYTES,
  MAX_RESTIC_FILE_BYTES,
  openBlob,
  openIndex,
  openKeyFile,
  openResticSnapshot,
  type ResticKey,
  type ResticSnapshot,
  sizeOfBlob,
} from "../../../format/restic.ts";
import { type ByteRange, isStoreError, type Store } from "../../../store/store.ts";

export type ReadOnlyStore = Pick<Store, "location" | "connections" | "list" | "read" | "readRange">;

const MAX_KEY_BYTES = 64 * KiB;
/** Blobs this close together are read with one request. */
const MAX_GAP_BYTES = 32 * KiB;
/** A folder's tree lies near those of its neighbours, so trees are read a page at a time. */
const PAGE_BYTES = 256 * KiB;
const KEPT_PAGES = 64;

/** Turns what is wrong with one of restic's files into a `DamageError`. Trouble with the store stays what it is. */
async function reading(name: string, read: Promise<Bytes>): Promise<Bytes> {
  try {
    return await read;
  } catch (error) {
    if (isStoreError(error, "not-found")) throw new DamageError(`${name} is missing`);
    if (isStoreError(error, "unreadable-blob", "too-large")) throw new DamageError(error.message);
    if (!isStoreError(error, "offline")) throw error;
    throw new FirnError(
      "source-offline",
      `Cannot read ${name}: it is in the Archive tier. firn never changes a restic repository, so move its files ` +
        "to another tier first.",
    );
  }
}

async function idsIn(store: ReadOnlyStore, folder: string): Promise<string[]> {
  const ids: string[] = [];
  for await (const page of store.list(`${folder}/`)) {
    for (const { name } of page) if (/^\w+\/[0-9a-f]{64}$/.test(name)) ids.push(name.slice(-64));
  }
  return ids;
}

/** Groups blobs into stretches of one pack each. */
function runsOf(places: Iterable<BlobPlace>): (ByteRange & { pack: string; places: BlobPlace[] })[] {
  const runs: ReturnType<typeof runsOf> = [];
  for (
    const place of [...places].sort((a, b) =>
      a.pack === b.pack ? a.offset - b.offset : a.pack < b.pack ? -1 : 1
    )
  ) {
    const { pack, offset, length } = place;
    const run = runs.at(-1);
    if (run?.pack === pack && offset <= run.offset + run.length + MAX_GAP_BYTES) {
      run.length = Math.max(run.length, offset + length - run.offset);
      run.places.push(place);
    } else runs.push({ pack, offset, length, places: [place] });
  }
  return runs;
}

export function asDamage(error: unknown): DamageError {
  if (error instanceof DamageError) return error;
  throw error;
}

/** Fails if the store holds no restic repository. Returns a function that tries a password on each of its keys. */
export async function findResticKeys(
  store: ReadOnlyStore,
): Promise<(password: string) => Promise<ResticRepository | undefined>> {
  const ids = await idsIn(store, "keys");
  if (ids.length === 0) {
    throw new FirnError(
      "no-repository",
      `There is no restic repository at ${store.location}. Give the folder that holds restic's config, keys and data.`,
    );
  }
  return async (password) => {
    const faults: DamageError[] = [];
    for (const name of ids.map((id) => `keys/${id}`)) {
      const key = await reading(name, store.read(name, MAX_KEY_BYTES))
        .then((bytes) => openKeyFile(bytes, password, name))
        .catch((error) => void faults.push(asDamage(error)));
      if (!key) continue;
      checkResticConfig(key, await store.read("config", MAX_KEY_BYTES));
      return new ResticRepository(store, key);
    }
    if (faults.length < ids.length) return undefined;
    throw new DamageError(`No key of the restic repository can be read: ${faults[0].message}`);
  };
}

export class ResticRepository {
  constructor(private readonly store: ReadOnlyStore, private readonly key: ResticKey) {}

  /** Oldest first. Call it before `blobs`, so that the index covers them though restic goes on backing up. */
  async snapshots(onDamage: (id: string, error: DamageError) => void): Promise<ResticSnapshot[]> {
    const snapshots: ResticSnapshot[] = [];
    await this.#readEach("snapshots", this.store.connections, onDamage, (sealed, id) => {
      snapshots.push(openResticSnapshot(this.key, sealed, id));
    });
    return snapshots.sort((a, b) => a.time[0] - b.time[0] || a.time[1] - b.time[1] || (a.id < b.id ? -1 : 1));
  }

  /** Loads restic's index into `scratch`. */
  async blobs(scratch: Scratch, onDamage: (id: string, error: DamageError) => void): Promise<ResticBlobs> {
    const index = scratch.sql(
      "CREATE TABLE restic (id BLOB, pack BLOB, offset INT, length INT, plainLength INT)",
    );
    await this.#readEach("index", 2, onDamage, (sealed, name) => {
      for (const place of openIndex(this.key, sealed, `index/${name}`)) {
        const { id, pack, offset, length, plainLength = null } = place;
        if (sizeOfBlob(place) < 0 || Math.max(length, sizeOfBlob(place)) > MAX_RESTIC_BLOB_BYTES) continue;
        const ids = [id, pack].map((hex) => Uint8Array.fromHex(hex));
        index.run("INSERT INTO restic VALUES (?, ?, ?, ?, ?)", ...ids, offset, length, plainLength);
      }
    });
    index.exec("CREATE INDEX restic_ids ON restic (id)");
    return new ResticBlobs(this.store, this.key, index);
  }

  async #readEach(
    folder: string,
    atOnce: number,
    onDamage: (id: string, error: DamageError) => void,
    use: (sealed: Bytes, id: string) => void,
  ): Promise<void> {
    await runForEach(await idsIn(this.store, folder), atOnce, async (id) => {
      const name = `${folder}/${id}`;
      try {
        use(await reading(name, this.store.read(name, MAX_RESTIC_FILE_BYTES)), id);
      } catch (error) {
        onDamage(id, asDamage(error));
      }
    });
  }
}

/** Trees and pieces of files. Each is checked against its id, and what is damaged or missing gives a `DamageError`. */
export class ResticBlobs {
  readonly #pages = new Map<string, Bytes>();

  constructor(
    private readonly store: ReadOnlyStore,
    private readonly key: ResticKey,
    private readonly index: Database,
  ) {}

  /** Returns every copy of a blob, and at least one. */
  locate(id: string): BlobPlace[] {
    const places = this.index.all<BlobPlace>(
      `SELECT DISTINCT lower(hex(id)) AS id, lower(hex(pack)) AS pack, offset, length, plainLength
       FROM restic WHERE id = unhex(?)`,
      String(id),
    );
    if (places.length > 0) return places;
    throw new DamageError(`restic's index lacks the blob ${shortId(String(id))}, or it is over 1 GiB`);
  }

  async readTree(id: string): Promise<Uint8Array> {
    const [place] = this.locate(id);
    const sealed = place.length < PAGE_BYTES &&
      await this.#readPages(place).catch((error) => void asDamage(error));
    return (sealed && openBlob(this.key, sealed, place)) || await this.read(id);
  }

  /** Reads many blobs with few requests. Returns them by their ids. */
  async readAll(wanted: readonly BlobPlace[]): Promise<Map<string, Uint8Array | DamageError>> {
    const blobs = new Map<string, Uint8Array | DamageError>();
    const runs = runsOf(new Map(wanted.map((place) => [place.id, place])).values());
    await runForEach(runs, this.store.connections, async (run) => {
      const bytes = await this.#readRange(run.pack, run).catch((error) => void asDamage(error));
      for (const place of run.places) {
        const start = place.offset - run.offset;
        const plain = bytes && openBlob(this.key, bytes.subarray(start, start + place.length), place);
        blobs.set(place.id, plain ?? await this.read(place.id).catch(asDamage));
      }
      if (bytes) release(bytes);
    });
    return blobs;
  }

  /** Tries each copy of a blob in turn. */
  async read(id: string): Promise<Uint8Array> {
    let fault: DamageError | undefined;
    for (const place of this.locate(id)) {
      const sealed = await this.#readRange(place.pack, place).catch((error) =>
        void (fault = asDamage(error))
      );
      const plain = sealed && openBlob(this.key, sealed, place);
      if (plain) return plain;
      if (sealed) fault = new DamageError(`restic's pack ${shortId(place.pack)} is damaged`);
    }
    throw fault;
  }

  async #readPages({ pack, offset, length }: BlobPlace): Promise<Uint8Array> {
    const parts: Uint8Array[] = [];
    for (let start = offset - offset % PAGE_BYTES; start < offset + length; start += PAGE_BYTES) {
      const key = `${pack} ${start}`;
      const page = this.#pages.get(key) ?? await this.#readRange(pack, { offset: start, length: PAGE_BYTES });
      this.#pages.delete(key);
      this.#pages.set(key, page);
      if (this.#pages.size > KEPT_PAGES) this.#pages.delete(this.#pages.keys().next().value!);
      parts.push(page.subarray(Math.max(0, offset - start), offset + length - start));
    }
    return concat(parts);
  }

  #readRange(pack: string, { offset, length }: ByteRange): Promise<Bytes> {
    const name = `data/${pack.slice(0, 2)}/${pack}`;
    return reading(`restic's pack ${shortId(pack)}`, this.store.readRange(name, { offset, length }));
  }
}
