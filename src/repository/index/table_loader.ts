import { type Bytes, release } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import type { Scratch } from "../../base/scratch.ts";
import type { Database } from "../../base/sqlite.ts";
import { mapEach } from "../../base/stages.ts";
import type { PackName } from "../../format/ids.ts";
import { decodeIndex, MAX_INDEX_BYTES } from "../../format/index_blob.ts";
import type { Keyring } from "../../format/keyring.ts";
import { TABLE_LENGTH_BYTES, tableBlob, tableRange } from "../../format/pack.ts";
import { MAX_TABLE_BYTES, packOfTable, type TableView, viewTable } from "../../format/table_of_contents.ts";
import { type BlobInfo, isStoreError, type Store } from "../../store/store.ts";
import { blobName, listFolder } from "../layout.ts";
import { isDamage, readsAtOnce, type SealedBlobs } from "../sealed_blobs.ts";
import type { Pack } from "./pack_list.ts";
import type { TableCache } from "./table_cache.ts";

/** Returns undefined for a blob that is missing or damaged: there are other places to look. */
async function orNothing<Result>(attempt: Promise<Result>): Promise<Result | undefined> {
  try {
    return await attempt;
  } catch (error) {
    if (isDamage(error) || isStoreError(error, "not-found")) return undefined;
    throw error;
  }
}

/** Fills the local cache from the three places that hold a table: `index/`, `toc/` and the pack itself. */
export class TableLoader {
  /** The names of the index blobs that this process has read whole, and found sound. */
  readonly soundBlobs = new Set<string>();

  constructor(
    private readonly store: Store,
    private readonly keys: Keyring,
    private readonly blobs: SealedBlobs,
    private readonly database: Database,
    private readonly cache: TableCache,
    private readonly warn: (message: string) => void,
  ) {}

  /** Loads the tables that are new, as far as they can be found. `missing` is asked after `index/` has been read. */
  async load(missing: Iterable<Pack>): Promise<void> {
    await this.readNewIndexBlobs();
    await this.#loadEach(missing);
  }

  /** Loads the tables of these packs again, whatever the cache has. */
  async reload(packs: IteratorObject<Pack>, scratch: Scratch): Promise<void> {
    const reloaded = scratch.set<PackName>();
    this.database.run("DELETE FROM indexBlobs");
    await this.readNewIndexBlobs((pack) => reloaded.add(pack));
    await this.#loadEach(packs.filter(({ name }) => !reloaded.has(name)));
  }

  /** Takes in the index blobs that this cache has not seen. `isWanted` picks among their tables. */
  async readNewIndexBlobs(isWanted = (pack: PackName): boolean => !this.cache.encoded(pack)): Promise<void> {
    const listed = await listFolder(this.store, "index");
    const unseen = [...listed].filter(([id]) =>
      !this.database.get("SELECT 1 FROM indexBlobs WHERE id = ?", id)
    );
    const atOnce = readsAtOnce(this.store, unseen.map(([, blob]) => blob));
    using load = this.cache.bulkLoad();
    const read: string[] = [];
    for await (const { id, bytes } of mapEach(unseen, atOnce, ([id]) => this.#readIndexBlob(id))) {
      if (!bytes) continue;
      load.add(this.#newTables(id, bytes, isWanted), true);
      read.push(id);
      release(bytes);
    }
    await load.finish();
    for (const id of read) this.markSeen(id);
  }

  markSeen(indexId: string): void {
    this.database.run("INSERT OR IGNORE INTO indexBlobs VALUES (?)", indexId);
  }

  async fromTableBlob(pack: PackName): Promise<TableView> {
    return await this.#open(pack, await this.store.read(tableBlob(pack), MAX_TABLE_BYTES));
  }

  /** `blob` is the pack, or a rehydrated copy of it. */
  async fromPack(pack: PackName, { name, size }: Pick<BlobInfo, "name" | "size">): Promise<TableView> {
    const end = { offset: Math.max(0, size - TABLE_LENGTH_BYTES), length: TABLE_LENGTH_BYTES };
    const range = tableRange(size, await this.store.readRange(name, end));
    return await this.#open(pack, await this.store.readRange(name, range));
  }

  async #loadEach(packs: Iterable<Pack>): Promise<void> {
    const found = mapEach(
      packs,
      this.store.connections,
      async ({ name, blob }) =>
        await orNothing(this.fromTableBlob(name)) ??
          (blob.access !== "online" ? undefined : await orNothing(this.fromPack(name, blob))),
    );
    using load = this.cache.bulkLoad();
    for await (const table of found) if (table) load.add([table], false);
    await load.finish();
  }

  async #open(pack: PackName, sealed: Bytes): Promise<TableView> {
    const table = viewTable(await this.keys.openBlob(tableBlob(pack), sealed));
    if (table.pack !== pack) throw new DamageError(`${tableBlob(pack)} describes another pack.`);
    return table;
  }

  async #readIndexBlob(id: string): Promise<{ id: string; bytes?: Bytes }> {
    const name = blobName("index", id);
    const bytes = await this.blobs.decode(name, MAX_INDEX_BYTES, (bytes) => bytes);
    if (bytes !== "damaged") return { id, bytes };
    this.warn(`${name} is damaged. Nothing is lost, and \`firn repair\` writes it again.`);
    return { id };
  }

  /** Takes in the blob's snapshots, and yields the wanted tables, up to the first malformed record. */
  *#newTables(id: string, blob: Bytes, isWanted: (pack: PackName) => boolean): Generator<TableView> {
    const known: PackName[] = [];
    try {
      for (const record of decodeIndex(blob)) {
        const { kind, bytes } = record;
        if (kind === "snapshot") {
          this.database.run("INSERT OR IGNORE INTO snapshots VALUES (?, ?)", record.id, bytes);
          continue;
        }
        const pack = packOfTable(bytes);
        if (isWanted(pack)) yield viewTable(bytes);
        else known.push(pack);
      }
      this.soundBlobs.add(blobName("index", id));
    } catch (error) {
      if (!isDamage(error)) throw error;
    }
    this.cache.markIndexed(known);
  }
}
