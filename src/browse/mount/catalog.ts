// The two top levels of a mount: a folder for each backup, and in it one for each snapshot, and `latest`.
import { hash } from "node:crypto";
import { sleep } from "../../base/concurrency.ts";
import { FirnError, messageOf } from "../../base/errors.ts";
import { onLocalClock, SECOND } from "../../base/time.ts";
import { nameToBytes } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import { shortId } from "../../format/ids.ts";
import { machineOf, type Snapshot, withUsableMode } from "../../format/snapshot.ts";
import { filterSnapshots, selectSnapshot, type SnapshotFilter } from "../../repository/select_snapshot.ts";
import type { SnapshotList } from "../../repository/snapshots.ts";
import { ROOT_NODE } from "./protocol.ts";

/** Listings cost money, so the snapshots are listed only when someone looks, and at most this often. */
const FRESH_MS = 10 * SECOND;
/** After this the old list serves, so that an outage does not hold up every path. */
const PATIENCE_MS = 2 * SECOND;
const MAX_NAME_BYTES = 240;

export interface CatalogNode {
  id: number;
  /** From the mount point. */
  path: string;
  entry: Entry;
  /** Set for a snapshot's own folder. */
  snapshot?: Snapshot;
  /** By name, for the folders above those. */
  children?: Map<string, CatalogNode>;
}

export interface CatalogSource {
  filter: SnapshotFilter;
  /** Lists the snapshots anew, and has the index cover them. */
  list(): Promise<SnapshotList>;
  warn(message: string): void;
}

/** A machine that keeps a history of its own gets a folder of its own, also for the snapshots from before that. */
function byBackup(snapshots: readonly Snapshot[]): Map<string, Snapshot[]> {
  const ownFolder = (snapshot: Snapshot): string => `${snapshot.name}@${machineOf(snapshot)}`;
  const apart = new Set(snapshots.filter(({ perHost }) => perHost).map(ownFolder));
  return Map.groupBy(
    snapshots,
    (snapshot) => apart.has(ownFolder(snapshot)) ? ownFolder(snapshot) : snapshot.name,
  );
}

/** `nas:/srv/photos` becomes `nas_srv_photos`. */
function folderName(backup: string): string {
  const characters = [...backup.replace(/[:/\\\0]+|^\./g, "_")];
  while (nameToBytes(characters.join("")).length > MAX_NAME_BYTES) characters.pop();
  return characters.join("") || "_";
}

function dateName({ time, partial }: Snapshot): string {
  const date = onLocalClock(time).toISOString().slice(0, 19).replace("T", "_").replaceAll(":", "-");
  return partial ? `${date}_partial` : date;
}

function madeUp(name: string, time: number, target?: string): Entry {
  const shape = target
    ? { kind: "symlink", mode: 0o777, target } as const
    : { kind: "directory", mode: 0o555 } as const;
  return {
    name,
    ...shape,
    uid: Deno.uid()!,
    gid: Deno.gid()!,
    mtime: [Math.floor(time / SECOND), 0],
    size: 0,
  };
}

export class Catalog {
  /** A node stays for as long as the mount does, because a program may still be in it. */
  readonly #nodes: CatalogNode[] = [];
  readonly #byKey = new Map<string, CatalogNode>();
  #source?: CatalogSource;
  #listedAt = 0;
  #listing?: Promise<void>;

  private constructor(root: Pick<CatalogNode, "entry" | "snapshot" | "children">) {
    this.#nodes.push({ id: ROOT_NODE, path: "", ...root });
  }

  static ofSnapshot(snapshot: Snapshot): Catalog {
    return new Catalog({ entry: withUsableMode(snapshot, snapshot.root), snapshot });
  }

  static ofRepository(list: SnapshotList, source: CatalogSource): Catalog {
    const catalog = new Catalog({ entry: madeUp("", Date.now()), children: new Map() });
    catalog.#source = source;
    catalog.#arrange(list);
    return catalog;
  }

  node(id: number): CatalogNode {
    return this.#nodes[id - ROOT_NODE];
  }

  async childrenOf(id: number): Promise<Map<string, CatalogNode>> {
    const source = this.#source!;
    if (!this.#listing && performance.now() - this.#listedAt > FRESH_MS) {
      const done = new AbortController();
      this.#listing = source.list().then((list) => this.#arrange(list)).catch((error) => {
        source.warn(`The mount may lack new snapshots. ${messageOf(error)}`);
        this.#listedAt = performance.now();
      }).finally(() => {
        this.#listing = undefined;
        done.abort();
      });
      await sleep(PATIENCE_MS, done.signal).catch(() => {});
    }
    return this.node(id).children!;
  }

  async settled(): Promise<void> {
    await this.#listing;
  }

  #arrange(list: SnapshotList): void {
    const { filter, warn } = this.#source!;
    this.#listedAt = performance.now();
    for (const { id, reason } of list.unreadable) warn(`Snapshot ${shortId(id)} cannot be read: ${reason}`);
    for (const { children } of this.#nodes) children?.clear();
    const root = this.node(ROOT_NODE);
    for (const [backup, snapshots] of byBackup(filterSnapshots(list.snapshots, filter))) {
      const names = [folderName(backup), `${folderName(backup)}_${shortId(hash("sha256", backup, "hex"))}`];
      const time = Date.parse(snapshots.at(-1)!.time);
      const folder = this.#place(root, backup, names, { entry: madeUp("", time), children: new Map() });
      const dated = new Map(snapshots.map((snapshot) => {
        const names = [dateName(snapshot), `${dateName(snapshot)}_${shortId(snapshot.id)}`];
        const entry = withUsableMode(snapshot, snapshot.root);
        return [snapshot, this.#place(folder, snapshot.id, names, { entry, snapshot })];
      }));
      try {
        const latest = selectSnapshot({ ...list, snapshots }, { ...filter, name: snapshots[0].name });
        const entry = madeUp("", Date.parse(latest.time), dated.get(latest)!.entry.name);
        this.#place(folder, `latest ${latest.id}`, ["latest"], { entry });
      } catch (error) {
        if (!(error instanceof FirnError)) throw error;
        warn(`${folder.path} has no link "latest". ${error.message}`);
      }
    }
  }

  /** A node keeps the name that it first had. A new one takes the second of `names` if the first was ever used. */
  #place(
    parent: CatalogNode,
    identity: string,
    names: string[],
    fields: Pick<CatalogNode, "entry" | "snapshot" | "children">,
  ): CatalogNode {
    const node = this.#byKey.getOrInsertComputed(`${parent.id} ${identity}`, () => {
      const name = this.#byKey.has(`${parent.id}/${names[0]}`) ? names.at(-1)! : names[0];
      const [id, path] = [ROOT_NODE + this.#nodes.length, parent.path ? `${parent.path}/${name}` : name];
      const made = { ...fields, id, path, entry: { ...fields.entry, name } };
      this.#nodes.push(made);
      this.#byKey.set(`${parent.id}/${name}`, made);
      return made;
    });
    parent.children!.set(node.entry.name, node);
    return node;
  }
}
