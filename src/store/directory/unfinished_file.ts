import { dirname } from "node:path";
import { Slots } from "../../base/concurrency.ts";
import type { RateLimit } from "../net/pacing.ts";
import type { Block, CreateResult } from "../store.ts";
import { PRIVATE_FILE } from "./layout.ts";
import { publish, syncFile, syncFolder, unfinishedPath } from "./publish.ts";
import { folderAccessOf, grantAccess, type RootFolder } from "./root_folder.ts";

/** A blob on its way to the disk, under a temporary name. Any failure removes it for good. */
export class UnfinishedFile {
  readonly #path: string;
  /** The file has one cursor, so its writes take turns. */
  readonly #turns = new Slots(1);
  #file?: Deno.FsFile;
  #failure?: { error: unknown };

  constructor(private readonly root: RootFolder, private readonly target: string) {
    this.#path = unfinishedPath(dirname(target));
  }

  write({ offset, bytes }: Block, limit: RateLimit, signal: AbortSignal): Promise<void> {
    return this.#withFile(async (file) => {
      file.seekSync(offset, Deno.SeekMode.Start);
      for (let done = 0; done < bytes.length;) {
        const slice = bytes.subarray(done, done + limit.sliceSize);
        await limit.take(slice.length, signal);
        // An asynchronous write closes a copy of the descriptor, and rclone's mount ends a file at its first close.
        done += file.writeSync(slice);
      }
    });
  }

  finish(): Promise<CreateResult> {
    return this.#withFile(async (file) => {
      if (!await syncFile(file)) this.root.hasSyncedAll = false;
      this.#close();
      const result = await publish(this.#path, this.target);
      await this.#remove();
      if (!await syncFolder(dirname(this.target))) this.root.hasSyncedAll = false;
      return result;
    });
  }

  /** Whether this file and its folder can be synced. It never takes its name. */
  trySync(): Promise<boolean> {
    return this.#withFile(async (file) => {
      file.writeSync(new Uint8Array(1));
      const isSynced = await syncFile(file);
      await this.#remove();
      return isSynced && await syncFolder(dirname(this.target));
    });
  }

  discard(): Promise<void> {
    return this.#turns.run(() => this.#remove());
  }

  #withFile<T>(work: (file: Deno.FsFile) => Promise<T>): Promise<T> {
    return this.#turns.run(async () => {
      if (this.#failure) throw this.#failure.error;
      try {
        if (!this.#file) {
          await this.root.ensure(dirname(this.target));
          this.#file = await Deno.open(this.#path, { write: true, createNew: true, mode: PRIVATE_FILE });
          grantAccess(this.#path, await folderAccessOf(this.root.path));
        }
        return await work(this.#file);
      } catch (error) {
        this.#failure = { error };
        await this.#remove();
        throw error;
      }
    });
  }

  #close(): void {
    this.#file?.close();
    this.#file = undefined;
  }

  async #remove(): Promise<void> {
    this.#failure ??= { error: new Error("the write has ended") };
    this.#close();
    await Deno.remove(this.#path).catch(() => {});
  }
}
