// A repository that stays open for many small questions, as the web page asks them. It lists the snapshots and
// the packs once, so each answer costs only the listings that it reads. It never starts a rehydration.
import { pauser } from "../base/concurrency.ts";
import { DamageError, FirnError, OfflineError } from "../base/errors.ts";
import { printablePath } from "../base/text.ts";
import { type Size, sizeBelow } from "../browse/folder_sizes.ts";
import { type FilePlace, filePlace } from "../browse/file_states.ts";
import { RandomAccessReader, type SnapshotFile } from "../browse/snapshot_files.ts";
import { compareNames, type RelativePath } from "../files/names.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { View } from "../repository/repository.ts";
import { selectSnapshot } from "../repository/select_snapshot.ts";
import { listSnapshots, type SnapshotList } from "../repository/snapshots.ts";
import { childVisit, type Visit } from "../repository/tree/tree_reader.ts";
import { downloadCost, SMALL_COST } from "../retrieval/estimate.ts";
import { isReadable, PackStates } from "../retrieval/pack_states.ts";
import { formatTotal } from "../retrieval/price_text.ts";
import { tariffOf } from "../store/open_store.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";

export interface FolderRequest {
  /** The page starts behind this name. */
  after?: string;
  /** Only the names that hold this text, in any letter case. */
  containing?: string;
  limit: number;
  signal?: AbortSignal;
}

export interface FolderPage {
  /** By name. */
  rows: (Visit & { place?: FilePlace })[];
  hasMore: boolean;
  /** Why the rest of the folder cannot be listed. */
  damage?: string;
}

function folded(text: string): string {
  return text.toLowerCase().normalize();
}

export class Browser {
  constructor(
    readonly view: View,
    readonly list: SnapshotList,
    private readonly states: PackStates,
    private readonly files: RandomAccessReader,
  ) {}

  snapshot(id: string): Snapshot {
    return this.list.snapshots.find((snapshot) => snapshot.id === id) ?? selectSnapshot(this.list, {}, id);
  }

  /** Takes the exact path, and no other spelling of it. */
  async find(snapshot: string, path: RelativePath): Promise<Visit> {
    const found = await this.view.trees.find(this.snapshot(snapshot).root, path);
    if (found) return found;
    throw new FirnError("no-path", `This snapshot does not hold ${printablePath(path)}.`);
  }

  async page(folder: Visit, { after, containing = "", limit, signal }: FolderRequest): Promise<FolderPage> {
    if (folder.entry.kind !== "directory") {
      throw new FirnError("no-path", `In this snapshot, ${printablePath(folder.path)} is not a folder.`);
    }
    const [rows, wanted, pause] = [[] as FolderPage["rows"], folded(containing), pauser(signal)];
    try {
      for await (const entries of this.view.trees.listing(folder.entry, after)) {
        for (const entry of entries) {
          if (after !== undefined && compareNames(entry.name, after) <= 0) continue;
          if (wanted && !folded(entry.name).includes(wanted)) continue;
          if (rows.length === limit) return { rows, hasMore: true };
          const visit = childVisit(folder, entry);
          rows.push({ ...visit, place: await this.placeOf(visit) });
        }
        await pause();
      }
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      return { rows, hasMore: false, damage: error.message };
    }
    return { rows, hasMore: false };
  }

  /** Returns undefined for anything but a file. */
  async placeOf({ entry }: Visit): Promise<FilePlace | undefined> {
    return entry.kind === "file" ? await filePlace(this.view, this.states, entry) : undefined;
  }

  sizeOf(visit: Visit, signal?: AbortSignal): Promise<Size> {
    return sizeBelow(this.view, visit, { signal });
  }

  open(file: Visit): SnapshotFile {
    this.view.keys.requireFullKey("read file content");
    return this.files.openEntry(file);
  }

  /** Like `open`, but refuses at once a file that could not be read to its end. */
  async openWhole(file: Visit): Promise<SnapshotFile> {
    const opened = this.open(file);
    const { state } = (await this.placeOf(file))!;
    if (state === "missing") {
      throw new FirnError("damaged", "The content of this file is lost. Run `firn check` for details.");
    }
    if (isReadable(state)) return opened;
    throw new OfflineError(
      "offline",
      "This file is in the Archive tier. Restore it to get it back. You see the price first.",
    );
  }

  /** Returns what reading the file costs, in words, if that is enough to need somebody's consent. */
  async costToAsk(file: Visit, region?: string): Promise<string | undefined> {
    const { size } = await this.openWhole(file);
    const prices = tariffOf(this.view.store, region ?? this.view.config.region);
    const amount = downloadCost(prices, (await this.placeOf(file))!.tier, size);
    return amount < SMALL_COST ? undefined : formatTotal(amount, prices);
  }
}

/** The browser knows the snapshots as they were when it opened, and works for as long as `use` runs. */
export function withBrowser<Result>(
  context: JobContext,
  connection: Connection,
  use: (browser: Browser) => Promise<Result>,
): Promise<Result> {
  return connection.withRepository(context, {}, async (repository) => {
    const list = await listSnapshots(repository);
    const view = await repository.view();
    const states = await PackStates.list(view);
    await using files = new RandomAccessReader(view, states);
    return await use(new Browser(view, list, states, files));
  });
}
