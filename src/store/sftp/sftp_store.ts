// A directory repository on another machine, reached over SFTP through the system's ssh.
//
// ssh.ts starts ssh, session.ts speaks SFTP through it, and server.ts makes the session again when it breaks. The
// folder follows the rules in directory/layout.ts, so it can also be used on the server itself.
import { dirname } from "node:path/posix";
import { type Bytes, MiB } from "../../base/buffers.ts";
import { runForEach } from "../../base/concurrency.ts";
import { temporaryScratch } from "../../base/scratch.ts";
import { inBatches } from "../../base/sorting.ts";
import { scanStep, type ScanTarget } from "../directory/layout.ts";
import { NetworkFailure, type Traffic } from "../net/pacing.ts";
import {
  type BlobInfo,
  blobNotFound,
  blobTooLarge,
  type ByteRange,
  type CreateResult,
  type Store,
  StoreError,
} from "../store.ts";
import type { StoreOptions } from "../store_options.ts";
import type { SftpLocation } from "./location.ts";
import { BadReply, kindOf, STATUS, unlessRefused } from "./packets.ts";
import { RemoteFolder } from "./remote_folder.ts";
import { Server } from "./server.ts";
import { OPEN, SAFE_PIECE_BYTES, type SftpSession } from "./session.ts";
import { SftpUpload } from "./sftp_upload.ts";

const PAGE_SIZE = 2000;
const MAX_DEPTH = 32;
/** Blocks at once, for one large blob. */
const BLOCKS_AT_ONCE = 4;

/** What a read has so far. A break does not lose it. */
interface PartialRead {
  /** The size and time of the file that it is from. */
  version: string;
  bytes: Bytes;
  /** How many bytes from the start have come, without a gap. */
  done: number;
}

export class SftpStore implements Store {
  readonly location: string;
  readonly verifiesAtRest = false;
  readonly hasSlowReads = true;
  readonly blockSize = MiB;
  readonly connections: number;
  readonly traffic: Traffic;
  readonly #server: Server;
  readonly #root: RemoteFolder;

  constructor(location: SftpLocation, options: StoreOptions) {
    this.location = location.display;
    this.#server = new Server(location, options);
    this.#root = new RemoteFolder(location);
    this.connections = this.#server.network.connections;
    this.traffic = this.#server.network.traffic;
  }

  prepare(): Promise<void> {
    return this.#server.run("create the repository", (session) => this.#root.create(session));
  }

  list(folder: string): AsyncIterable<BlobInfo[]> {
    return this.#scan(folder, "blobs");
  }

  read(name: string, limit: number): Promise<Bytes> {
    return this.#read(name, (size) => {
      if (size > limit) throw blobTooLarge(this.location, name, limit);
      return { offset: 0, length: size };
    });
  }

  readRange(name: string, { offset, length }: ByteRange): Promise<Bytes> {
    return this.#read(name, (size) => ({ offset, length: Math.max(0, Math.min(length, size - offset)) }));
  }

  async create(name: string, bytes: Uint8Array): Promise<CreateResult> {
    const upload = this.upload(name);
    if (bytes.length <= Math.min(SAFE_PIECE_BYTES, this.traffic.upload.sliceSize)) {
      return await upload.commit(bytes);
    }
    const { blockSize } = this;
    await runForEach(Array(Math.ceil(bytes.length / blockSize)).keys(), BLOCKS_AT_ONCE, (index) => {
      const offset = index * blockSize;
      return upload.put({ index, offset, bytes: bytes.subarray(offset, offset + blockSize) });
    });
    return await upload.commit();
  }

  upload(name: string): SftpUpload {
    return new SftpUpload(this.#server, this.#root, name);
  }

  async isDurable(): Promise<boolean> {
    // An earlier run may have written all that matters, so this run's writes do not tell.
    return this.#root.hasSyncedAll && await new SftpUpload(this.#server, this.#root, "trial").trySync();
  }

  hasCreateOnly(): Promise<boolean> {
    // The probe is refused where this user may not write, or the disk is full.
    const probe = async (session: SftpSession): Promise<boolean> =>
      await unlessRefused(this.#root.hasLinks(session)) ?? false;
    return this.#server.run("try a hard link", probe);
  }

  delete(name: string): Promise<void> {
    const root = this.#root;
    const path = root.pathOf(name);
    return this.#server.run(`delete ${name}`, async (session) => {
      const [folder] = await Promise.all([root.openToSync(session, dirname(path)), session.remove(path)]);
      // Callers delete in an order that must outlast a power cut.
      await Promise.all([root.syncFolder(session, folder), root.exists(session)]);
    });
  }

  async sweep(before: number): Promise<number> {
    let freed = 0;
    for await (const page of this.#scan("", "unfinished")) {
      await runForEach(
        page.filter(({ created }) => created < before),
        this.connections,
        async ({ name, size }) => {
          await this.#server.run(`delete ${name}`, (session) => this.#removeUnfinished(session, name));
          freed += size;
        },
      );
    }
    return freed;
  }

  close(): void {
    this.#server.close();
  }

  /** A writer on the server itself may have left a folder with one file in it. */
  async #removeUnfinished(session: SftpSession, name: string): Promise<void> {
    const path = this.#root.pathOf(name);
    if (kindOf(await session.stat(path, "lstat")) !== "folder") return await session.remove(path);
    using scratch = temporaryScratch();
    for (const entry of await this.#root.entries(session, path, scratch)) {
      await session.remove(`${path}/${entry.name}`);
    }
    await session.remove(path, "rmdir");
  }

  /** Lazy: a folder's own files come before anything in its subfolders is looked at. */
  async *#scan(folder: string, wanted: ScanTarget): AsyncGenerator<BlobInfo[]> {
    // A listing starts again after a break, so none of it is passed on until it is whole.
    using scratch = temporaryScratch();
    const entries = await this.#server.run(`list ${folder || "the files"}`, (session) => {
      if (folder.split("/").length > MAX_DEPTH) throw new BadReply(`has folders more than ${MAX_DEPTH} deep`);
      return this.#root.entries(session, this.#root.pathOf(folder).slice(0, -1) || "/", scratch);
    });
    const subfolders: string[] = [];
    const listed = Iterator.from(entries).filter((entry) => {
      const step = scanStep(wanted, folder, entry.name, kindOf(entry) === "folder");
      if (step === "enter") subfolders.push(entry.name);
      return step === "list";
    });
    for (const page of inBatches(listed, PAGE_SIZE)) {
      yield page.map(({ name, size, mtime }) => {
        if (size !== undefined && mtime !== undefined) {
          return { name: folder + name, size, created: mtime * 1000, access: "online" };
        }
        throw new StoreError(
          "store-failed",
          `Cannot list ${this.location}: the server gives no sizes or times.`,
        );
      });
    }
    for (const name of subfolders) yield* this.#scan(`${folder}${name}/`, wanted);
  }

  #read(name: string, choose: (size: number) => ByteRange): Promise<Bytes> {
    const path = this.#root.pathOf(name);
    let download: PartialRead | undefined;
    return this.#server.run(`read ${name}`, async (session, advance) => {
      // Asking for the size by name, beside the opening, saves a round trip.
      const [handle, named] = await Promise.all([
        unlessRefused(session.open(path, OPEN.read), STATUS.missing),
        session.stat(path),
        this.#root.notice(session),
      ]);
      try {
        if (!handle || !named || kindOf(named) === "folder") {
          await this.#root.exists(session);
          throw blobNotFound(this.location, name);
        }
        if (named.size === undefined) throw new BadReply("gives no size");
        const { offset, length } = choose(named.size);
        const version = `${named.size} ${named.mtime}`;
        if (download?.version !== version) download = { version, bytes: new Uint8Array(length), done: 0 };
        const kept = download;
        const [from, rest] = [kept.done, kept.bytes.subarray(kept.done)];
        let end = length;
        const [opened] = await Promise.all([
          session.statOpen(handle),
          this.#server.transfer(
            session,
            { length: rest.length, limit: this.traffic.download },
            async (a, b) => {
              const count = await session.read(handle, offset + from + a, rest.subarray(a, b));
              if (count < b - a) end = Math.min(end, from + a + count);
              else if (kept.done === from + a) {
                kept.done += count;
                advance();
              }
            },
          ),
        ]);
        if (opened.size !== named.size) throw new NetworkFailure("it changed while it was read");
        return end < length ? kept.bytes.slice(0, end) : kept.bytes;
      } finally {
        if (handle) session.drop(handle);
      }
    });
  }
}
