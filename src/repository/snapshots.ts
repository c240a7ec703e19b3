// Reading, writing and forgetting snapshots. Each has a spare, and a forgotten one leaves a receipt. So a
// snapshot that is known to have existed, and has neither its blob nor a receipt, was lost.
import type { Bytes } from "../base/buffers.ts";
import { runForEach } from "../base/concurrency.ts";
import { plural } from "../base/text.ts";
import { foreignId, randomId, shortId } from "../format/ids.ts";
import { decodeReceipt, encodeReceipt, MAX_RECEIPT_BYTES, type Receipt } from "../format/records.ts";
import {
  compareSnapshots,
  decodeSnapshot,
  MAX_SNAPSHOT_BYTES,
  originalId,
  type Snapshot,
} from "../format/snapshot.ts";
import type { BlobInfo } from "../store/store.ts";
import { blobName, listFolder, spareName } from "./layout.ts";
import type { Repository } from "./repository.ts";
import { isDamage, readIfPresent, readWithRetry } from "./sealed_blobs.ts";

/** What a blob in `snapshots/` holds. */
export type SnapshotOrTombstone = Snapshot | "tombstone";

/** `reason` is a sentence about the snapshot's blob. */
export interface SnapshotFault {
  id: string;
  reason: string;
}

export interface SnapshotList {
  /** By name, and oldest first within a name. Tombstones are left out. */
  snapshots: Snapshot[];
  /** Those that one of `snapshots` replaces, and that are yet to be forgotten. Their data is still needed. */
  replaced: Snapshot[];
  /** Damaged or lost, with no spare that can be read. */
  unreadable: SnapshotFault[];
  /** Damaged or lost, and read from the spare instead. These are among `snapshots`. */
  fromSpare: SnapshotFault[];
  /** By id, as the store listed them. */
  blobs: Map<string, BlobInfo>;
  spares: Map<string, BlobInfo>;
  /** What the sound blobs hold. */
  sound: Map<string, SnapshotOrTombstone>;
  /** The ids whose receipt has made a spare or a damaged blob void. */
  void: string[];
  /** Whether there is no snapshot, and no sign that there ever was one. */
  isBlank: boolean;
}

/** All whose data is needed. One that was replaced comes back if its replacement is forgotten. */
export function storedSnapshots({ snapshots, replaced }: SnapshotList): Snapshot[] {
  return [...snapshots, ...replaced];
}

/** Up to this many unknown snapshots are read one by one; for more, `index/` may hold copies. */
const FEW = 16;
const NAMED_IN_WARNINGS = 3;
/** The set in this machine's memory: the snapshots that it has seen with a spare. */
const SEEN = "snapshots";
const MISSING = "It is missing from the repository, and was not forgotten.";

export async function openSnapshot(
  { keys }: Repository,
  id: string,
  sealed: Bytes,
): Promise<SnapshotOrTombstone> {
  return decodeSnapshot(await keys.openBlob(blobName("snapshots", id), sealed), id);
}

/** The sealed bytes as the cache has them. A blob of another size is not the one that was cached. */
export function cachedSnapshot({ local }: Repository, id: string, blob?: BlobInfo): Bytes | undefined {
  const sealed = local.database.get<{ sealed: Bytes }>("SELECT sealed FROM snapshots WHERE id = ?", id)
    ?.sealed;
  return sealed instanceof Uint8Array && (!blob || sealed.length === blob.size) ? sealed : undefined;
}

function cache({ local }: Repository, id: string, sealed: Bytes): void {
  local.database.run("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", id, sealed);
}

/** What the store itself gives for a snapshot or its spare, or else why it gives nothing. */
export async function readSnapshot(
  repository: Repository,
  id: string,
  which: "blob" | "spare" = "blob",
): Promise<
  { stored: SnapshotOrTombstone; sealed: Bytes; reason?: undefined } | { stored?: undefined; reason: string }
> {
  const name = blobName(which === "blob" ? "snapshots" : spareName("snapshots"), id);
  try {
    return await readWithRetry(async () => {
      const sealed = await readIfPresent(repository.store, name, MAX_SNAPSHOT_BYTES);
      if (!sealed) return { reason: MISSING };
      const stored = await openSnapshot(repository, id, sealed);
      cache(repository, id, sealed);
      return { stored, sealed };
    });
  } catch (error) {
    if (isDamage(error)) return { reason: error.message };
    throw error;
  }
}

/** Writes a snapshot or a tombstone, and then its spare. Returns false if the name is taken. */
export async function createSnapshot(repository: Repository, id: string, encoded: Bytes): Promise<boolean> {
  const { keys, blobs } = repository;
  const name = blobName("snapshots", id);
  const sealed = await keys.sealBlob(name, encoded);
  if (await blobs.createSealed(name, sealed) === "exists") return false;
  cache(repository, id, sealed);
  await blobs.createSealed(spareName(name), sealed);
  return true;
}

export function rememberSnapshot({ memory }: Repository, id: string): void {
  memory.add(SEEN, [id]);
}

/** The snapshot's `original`, if it has one and can be read. */
async function readOriginal(repository: Repository, id: string): Promise<string | undefined> {
  const sealed = cachedSnapshot(repository, id);
  const stored = (sealed && await openSnapshot(repository, id, sealed).catch(() => undefined)) ??
    (await readSnapshot(repository, id)).stored ?? (await readSnapshot(repository, id, "spare")).stored;
  return typeof stored === "object" ? stored.original : undefined;
}

/** Fails where the credentials cannot delete. */
export async function requireDeleting({ store }: Repository): Promise<void> {
  await store.delete(blobName("snapshots", randomId()));
}

/**
 * Receipt, spare, snapshot: in any other order a crash would look like a loss. `kept` is a snapshot that
 * stays. `write` runs each receipt's write, and may make room for it.
 */
export async function deleteSnapshots(
  repository: Repository,
  ids: readonly string[],
  kept: string | undefined,
  write = (work: () => Promise<void>): Promise<void> => work(),
): Promise<void> {
  const { store } = repository;
  // Credentials that cannot delete must fail before a receipt speaks for a snapshot that stays.
  await requireDeleting(repository);
  await runForEach(ids, store.connections, async (id) => {
    const original = await readOriginal(repository, id);
    if (original) await write(() => writeReceipt(repository, receiptOfOriginal(original), kept));
    await write(() => writeReceipt(repository, id, kept));
    await store.delete(spareName(blobName("snapshots", id)));
    await store.delete(blobName("snapshots", id));
  });
}

function warnOfSpares({ warn }: Repository, faults: readonly SnapshotFault[]): void {
  for (const { id, reason } of faults.slice(0, NAMED_IN_WARNINGS)) {
    const older = reason === MISSING
      ? ` If an older firn forgot it, run \`firn forget ${shortId(id)}\`.`
      : "";
    const state = reason === MISSING ? "missing" : "damaged";
    warn(
      `Snapshot ${
        shortId(id)
      } is ${state}, so firn uses its spare copy. \`firn repair\` puts it back.${older}`,
    );
  }
  const more = faults.length - NAMED_IN_WARNINGS;
  if (more > 0) warn(`The same goes for ${plural(more, "more snapshot")}. \`firn check\` lists them.`);
}

/** Whether two forms of a snapshot hold the same, as when two copies of it have finished at the same moment. */
export function areTwins(a: Snapshot, b: Snapshot): boolean {
  const [first, second] = [a, b].map((one) =>
    JSON.stringify([originalId(one), one.name, one.tags, one.root])
  );
  return first === second;
}

/** Has the latest of twins replace the others. Every reader chooses alike, so no writer has to win a race. */
function joinTwins(list: SnapshotList): void {
  // One that only a spare stands for does not count in retention, so it must not hide a sound one.
  const copies = list.snapshots.filter(({ id, original, replaces }) =>
    original && !replaces && list.sound.has(id)
  );
  const joined = new Map<Snapshot, Snapshot>();
  for (const forms of Map.groupBy(copies, originalId).values()) {
    const latest = forms.sort(compareSnapshots).pop()!;
    const replaces = forms.filter((form) => areTwins(form, latest)).map(({ id }) => id);
    if (replaces.length > 0) joined.set(latest, { ...latest, replaces });
  }
  list.snapshots = list.snapshots.map((snapshot) => joined.get(snapshot) ?? snapshot);
}

/** Sets aside the snapshots that others replace, and has their children name the replacement as their parent. */
function followReplacements(list: SnapshotList): void {
  // Shortest first, so that the last form of a snapshot is the successor of all its earlier ones.
  const successors = new Map(
    list.snapshots.filter(({ replaces }) => replaces).sort((a, b) => a.replaces!.length - b.replaces!.length)
      .flatMap((snapshot) => snapshot.replaces!.map((id) => [id, snapshot] as const)),
  );
  if (successors.size === 0) return;
  const isReplaced = (snapshot: Snapshot): boolean => {
    const successor = successors.get(snapshot.id);
    // The lengths rule out a circle, which would hide all of its snapshots.
    return successor !== undefined && originalId(successor) === originalId(snapshot) &&
      successor.replaces!.length > (snapshot.replaces?.length ?? 0);
  };
  list.replaced = list.snapshots.filter(isReplaced);
  list.snapshots = list.snapshots.filter((snapshot) => !isReplaced(snapshot)).map((snapshot) => {
    const parent = successors.get(snapshot.parent ?? "");
    return parent ? { ...snapshot, parent: parent.id } : snapshot;
  });
}

/** One scan of the snapshots. What is known is gathered first and receipts last, so no other run raises an alarm. */
class SnapshotScan {
  readonly #list: SnapshotList = {
    snapshots: [],
    replaced: [],
    unreadable: [],
    fromSpare: [],
    blobs: new Map(),
    spares: new Map(),
    sound: new Map(),
    void: [],
    isBlank: false,
  };
  readonly #examined = new Set<string>();
  /** Named by the receipts of snapshots that went during this scan. A listing in pages can miss a replacement. */
  readonly #kept = new Set<string>();

  constructor(private readonly repository: Repository, private readonly usesCache: boolean) {}

  async take(earlier?: SnapshotList): Promise<SnapshotList> {
    const { repository, repository: { store, memory } } = this;
    const list = this.#list;
    const remembered = memory.all(SEEN);
    list.spares = await listFolder(store, spareName("snapshots"));
    list.blobs = await listFolder(store, "snapshots");
    await this.#readListed(earlier);
    const known = [...new Set([...list.blobs.keys(), ...list.spares.keys(), ...remembered])];
    await this.#examine(known.filter((id) => !this.#isSettled(id)));
    await this.#examine([...this.#kept].filter((id) => !this.#isSettled(id)));
    await this.#examineParents();
    if (list.snapshots.length + list.unreadable.length === 0) {
      const kept = await lastKept(repository);
      list.isBlank = kept === undefined;
      await this.#examine(kept?.filter((id) => !this.#isSettled(id)) ?? []);
    }
    memory.add(SEEN, list.snapshots.map(({ id }) => id).filter((id) => list.spares.has(id)));
    memory.remove(SEEN, list.void);
    joinTwins(list);
    followReplacements(list);
    list.snapshots.sort((a, b) => a.name < b.name ? -1 : a.name > b.name ? 1 : compareSnapshots(a, b));
    for (const faults of [list.unreadable, list.fromSpare]) faults.sort((a, b) => a.id < b.id ? -1 : 1);
    warnOfSpares(repository, list.fromSpare);
    return list;
  }

  async #readListed(earlier?: SnapshotList): Promise<void> {
    const { repository } = this;
    const { blobs } = this.#list;
    const cached = (id: string, blob: BlobInfo): Bytes | undefined =>
      this.usesCache ? cachedSnapshot(repository, id, blob) : undefined;
    if (this.usesCache && [...blobs].filter(([id, blob]) => !cached(id, blob)).length > FEW) {
      await repository.index.loader.readNewIndexBlobs();
    }
    await runForEach(blobs, repository.store.connections, async ([id, blob]) => {
      const sealed = cached(id, blob);
      const stored = (earlier?.blobs.get(id)?.size === blob.size ? earlier.sound.get(id) : undefined) ??
        (sealed && await openSnapshot(repository, id, sealed).catch(() => undefined)) ??
        (await readSnapshot(repository, id)).stored;
      if (stored) this.#addSound(id, stored);
    });
  }

  #addSound(id: string, stored: SnapshotOrTombstone): void {
    this.#list.sound.set(id, stored);
    if (stored !== "tombstone") this.#list.snapshots.push(stored);
  }

  /** A tombstone may have taken the name of a lost snapshot. Its spare is then of another size. */
  #isSettled(id: string): boolean {
    const { sound, blobs, spares } = this.#list;
    if (this.#examined.has(id)) return true;
    if (sound.get(id) !== "tombstone") return sound.has(id);
    return !spares.has(id) || spares.get(id)!.size === blobs.get(id)?.size;
  }

  /** Most parents are forgotten ones. A receipt stays for good, so the cache may vouch for it. */
  async #examineParents(): Promise<void> {
    const { repository, repository: { local } } = this;
    const parents = this.#list.snapshots.flatMap(({ parent, parentHasSpare }) =>
      parent && parentHasSpare && !this.#isSettled(parent) ? [parent] : []
    );
    const absent = new Set(parents.filter((id) => !this.usesCache || !local.recall(`forgotten ${id}`)));
    const forgotten = await listReceipts(repository, absent);
    for (const id of forgotten) local.remember(`forgotten ${id}`, "yes");
    await this.#examine(absent.difference(forgotten));
  }

  /** Reads each blob by its name, because a listing in pages can miss what was written meanwhile. */
  #examine(ids: Iterable<string>): Promise<void> {
    const { repository } = this;
    const list = this.#list;
    return runForEach(new Set(ids), repository.store.connections, async (id) => {
      this.#examined.add(id);
      const { stored, reason = MISSING } = await readSnapshot(repository, id);
      if (typeof stored === "object") return this.#addSound(id, stored);
      const { stored: spare } = await readSnapshot(repository, id, "spare");
      if (stored && typeof spare !== "object") return this.#addSound(id, stored);
      list.sound.delete(id);
      const receipt = await readReceipt(repository, id);
      if (receipt?.kept && (list.blobs.has(id) || list.spares.has(id))) this.#kept.add(receipt.kept);
      if (receipt) return void list.void.push(id);
      (spare ? list.fromSpare : list.unreadable).push({ id, reason });
      if (typeof spare === "object") list.snapshots.push(spare);
    });
  }
}

/**
 * The store says which snapshots exist. Their bytes come from the cache, unless `from` is "store". Those that
 * an `earlier` list holds are not read again.
 */
export function listSnapshots(
  repository: Repository,
  from: "cache" | "store" = "cache",
  earlier?: SnapshotList,
): Promise<SnapshotList> {
  return new SnapshotScan(repository, from === "cache").take(earlier);
}

// A receipt tells a forgotten snapshot from a lost one. It is written before the snapshot goes, and stays.

const RECEIPT_FOLDERS = ["forgotten", spareName("forgotten")] as const;
/** The newest receipt would do, but several may bear the same time. */
const NEWEST_READ = 8;

/** `kept` names a snapshot that stays, so that the loss of all snapshots does not pass for their forgetting. */
export async function writeReceipt({ blobs }: Repository, id: string, kept?: string): Promise<void> {
  await blobs.createWithSpare(blobName("forgotten", id), encodeReceipt({ kept }));
}

/** Undefined unless the receipt or its spare can be read. */
export async function readReceipt({ blobs }: Repository, id: string): Promise<Receipt | undefined> {
  for (const folder of RECEIPT_FOLDERS) {
    const receipt = await blobs.decode(
      blobName(folder, id),
      MAX_RECEIPT_BYTES,
      decodeReceipt,
    );
    if (typeof receipt === "object") return receipt;
  }
  return undefined;
}

/** Returns those of `ids` that `forgotten/` lists. One listing serves any number of them. */
async function listReceipts({ store }: Repository, ids: ReadonlySet<string>): Promise<Set<string>> {
  return new Set(ids.size === 0 ? [] : (await listFolder(store, "forgotten", (id) => ids.has(id))).keys());
}

/** The snapshots that the latest receipts say were kept. Undefined if nothing was ever forgotten. */
async function lastKept(repository: Repository): Promise<string[] | undefined> {
  for (const folder of RECEIPT_FOLDERS) {
    const listed = [...await listFolder(repository.store, folder)];
    if (listed.length === 0) continue;
    const newest = listed.sort(([, a], [, b]) => b.created - a.created).slice(0, NEWEST_READ);
    const receipts = await Promise.all(newest.map(([id]) => readReceipt(repository, id)));
    return receipts.flatMap((receipt) => receipt?.kept ?? []);
  }
  return undefined;
}

/** Not the original id itself: a snapshot of that id may still be here, and a receipt would void its spare. */
function receiptOfOriginal(original: string): string {
  return foreignId("original", original);
}

/**
 * Says, for each of these original ids, which snapshot stands for it here, or that it was forgotten. Those that
 * were never here are left out. `list` is older than the receipts, so a running `forget` hides nothing.
 */
export async function findOriginals(
  { store }: Repository,
  list: SnapshotList,
  originals: Iterable<string>,
): Promise<Map<string, Snapshot | "forgotten">> {
  const here = new Map(list.snapshots.map((snapshot) => [originalId(snapshot), snapshot]));
  const found = new Map<string, Snapshot | "forgotten">();
  const byReceipt = new Map<string, string>();
  for (const original of originals) {
    const snapshot = here.get(original);
    if (snapshot) found.set(original, snapshot);
    else byReceipt.set(original, original).set(receiptOfOriginal(original), original);
  }
  for (const folder of byReceipt.size > 0 ? RECEIPT_FOLDERS : []) {
    const receipts = await listFolder(store, folder, (id) => byReceipt.has(id));
    for (const id of receipts.keys()) found.set(byReceipt.get(id)!, "forgotten");
  }
  return found;
}
