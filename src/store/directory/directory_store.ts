// A repository in a folder of this machine. A blob is written as an unfinished file (unfinished_file.ts), and gets
// its name only if that is free (publish.ts). root_folder.ts looks after the folder itself, and layout.ts holds the
// rules that SFTP shares.
import { dirname, join } from "node:path";
import { Slots } from "../../base/concurrency.ts";
import { type FileStat, isFileError, toMilliseconds } from "../../files/file_system.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import { Traffic } from "../net/pacing.ts";
import {
  type BlobInfo,
  blobNotFound,
  blobTooLarge,
  type ByteRange,
  type CreateResult,
  type Store,
  StoreError,
  type Upload,
} from "../store.ts";
import type { StoreOptions } from "../store_options.ts";
import { scanStep, type ScanTarget } from "./layout.ts";
import { explainSystemError, syncFolder, unlessMissing } from "./publish.ts";
import { RootFolder } from "./root_folder.ts";
import { UnfinishedFile } from "./unfinished_file.ts";

const DEFAULT_CONNECTIONS = 4;

/** Blobs as files below a folder, under the names that they have in a container. */
export class DirectoryStore implements Store {
  readonly directory: string;
  readonly verifiesAtRest = false;
  readonly blockSize = 0;
  readonly connections: number;
  readonly #root: RootFolder;
  readonly #signal: AbortSignal;
  readonly #slots: Slots;
  readonly traffic: Traffic;

  /** `location` is an absolute path. */
  constructor(readonly location: string, options: StoreOptions) {
    this.directory = location;
    this.connections = options.connections ?? DEFAULT_CONNECTIONS;
    this.#root = new RootFolder(location);
    this.#signal = options.signal;
    this.#slots = new Slots(this.connections);
    this.traffic = new Traffic(options);
  }

  prepare(): Promise<void> {
    return this.#request("create the repository", () => this.#root.create());
  }

  list(folder: string): AsyncIterable<BlobInfo[]> {
    return this.#scan(folder, "blobs");
  }

  read(name: string, limit: number): Promise<Uint8Array<ArrayBuffer>> {
    return this.#read(name, (size) => {
      if (size > limit) throw blobTooLarge(this.location, name, limit);
      return { offset: 0, length: size };
    });
  }

  readRange(name: string, { offset, length }: ByteRange): Promise<Uint8Array<ArrayBuffer>> {
    return this.#read(name, (size) => ({ offset, length: Math.max(0, Math.min(length, size - offset)) }));
  }

  async create(name: string, bytes: Uint8Array): Promise<CreateResult> {
    const upload = this.upload(name);
    await upload.put({ index: 0, offset: 0, bytes });
    return await upload.commit();
  }

  upload(name: string): Upload {
    const file = new UnfinishedFile(this.#root, join(this.location, name));
    const step = <T>(work: () => Promise<T>): Promise<T> =>
      this.#request(`write ${name}`, work).catch(async (error) => {
        await file.discard();
        throw error;
      });
    return {
      put: (block) => step(() => file.write(block, this.traffic.upload, this.#signal)),
      commit: () => step(() => file.finish()),
      abort: () => file.discard(),
    };
  }

  async isDurable(): Promise<boolean> {
    // An earlier run may have written all that matters, so this run's writes do not tell.
    const trial = new UnfinishedFile(this.#root, join(this.location, "trial"));
    return this.#root.hasSyncedAll && await this.#request("sync a file", () => trial.trySync());
  }

  delete(name: string): Promise<void> {
    return this.#request(`delete ${name}`, async () => {
      const path = join(this.location, name);
      await unlessMissing(Deno.remove(path));
      // Callers delete in an order that must outlast a power cut.
      await unlessMissing(syncFolder(dirname(path)));
      await this.#root.exists();
    });
  }

  async sweep(before: number): Promise<number> {
    let freed = 0;
    for await (const page of this.#scan("", "unfinished")) {
      for (const { name, size } of page.filter(({ created }) => created < before)) {
        const path = join(this.location, name);
        await this.#request(`delete ${name}`, () => unlessMissing(Deno.remove(path, { recursive: true })));
        freed += size;
      }
    }
    return freed;
  }

  async *#scan(folder: string, wanted: ScanTarget): AsyncGenerator<BlobInfo[]> {
    const pages = scanFolder(this.location, folder, wanted);
    try {
      while (true) {
        const page = await this.#request(`list ${folder || "the files"}`, async () => {
          const { value } = await pages.next();
          await this.#root.exists();
          return value;
        });
        if (!page) return;
        yield page;
      }
    } finally {
      // This closes the folder, where the caller stops early.
      await pages.return(undefined);
    }
  }

  #read(name: string, choose: (size: number) => ByteRange): Promise<Uint8Array<ArrayBuffer>> {
    return this.#request(`read ${name}`, async () => {
      using file = await unlessMissing(Deno.open(join(this.location, name)));
      const info = file?.statSync();
      if (!file || !info?.isFile) {
        await this.#root.exists();
        throw blobNotFound(this.location, name);
      }
      const { offset, length } = choose(info.size);
      const bytes = new Uint8Array(length);
      if (length > 0) file.seekSync(offset, Deno.SeekMode.Start);
      for (let done = 0; done < length;) {
        const count = await file.read(bytes.subarray(done, done + this.traffic.download.sliceSize));
        if (count === null) return bytes.slice(0, done);
        await this.traffic.download.take(count, this.#signal);
        done += count;
      }
      return bytes;
    });
  }

  #request<T>(action: string, work: () => Promise<T>): Promise<T> {
    return this.#slots.run(async () => {
      try {
        this.#signal.throwIfAborted();
        await this.#root.notice();
        return await work();
      } catch (error) {
        this.#signal.throwIfAborted();
        if (error instanceof StoreError) throw error;
        // A disk that is pulled out gives all kinds of errors, none of which is about this one blob.
        await this.#root.exists().catch((vanished) => {
          if (vanished instanceof StoreError) throw vanished;
        });
        throw explainSystemError(`${action} in ${this.location}`, error);
      }
    });
  }
}

const PAGE_SIZE = 2000;

/**
 * Pages of the blobs, or of the unfinished writes, below `root/folder`. Lazy: a folder's own files come before
 * anything in its subfolders is looked at.
 */
async function* scanFolder(
  root: string,
  folder: string,
  wanted: ScanTarget,
): AsyncGenerator<BlobInfo[]> {
  const subfolders: string[] = [];
  let page: BlobInfo[] = [];
  for await (const entries of await readNames(`${root}/${folder}`.slice(0, -1) || "/")) {
    for (const entry of entries) {
      const name = folder + entry;
      if (scanStep(wanted, folder, entry, true) === "skip") continue;
      const info = examine(`${root}/${name}`);
      const step = scanStep(wanted, folder, entry, info?.kind === "directory");
      if (step === "enter") subfolders.push(`${name}/`);
      else if (info && step === "list") {
        page.push({
          name,
          size: info.size,
          created: Math.floor(toMilliseconds(info.mtime)),
          access: "online",
        });
      }
      if (page.length === PAGE_SIZE) {
        yield page;
        page = [];
      }
    }
  }
  if (page.length > 0) yield page;
  for (const subfolder of subfolders) yield* scanFolder(root, subfolder, wanted);
}

async function readNames(path: string): Promise<Iterable<string[]> | AsyncIterable<string[]>> {
  // Asking first, and not after a failure, keeps a folder that is made meanwhile from looking like a broken link.
  const present = await unlessMissing(Deno.lstat(path));
  const files = openFileSystem();
  return present ? files.namesInPages(files.realPath(path)) : [];
}

/** Follows a link, and takes a broken one for a file. */
function examine(path: string): FileStat | undefined {
  const files = openFileSystem();
  const found = files.find(path);
  try {
    return found?.kind === "symlink" ? files.stat(files.realPath(path)) : found;
  } catch (error) {
    if (isFileError(error, "ENOENT")) return found;
    throw error;
  }
}
