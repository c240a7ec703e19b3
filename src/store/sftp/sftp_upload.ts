// A blob on its way to the server, under a temporary name. Each step can be taken again after a break.
import { createHash, randomInt } from "node:crypto";
import { dirname, join } from "node:path/posix";
import { release } from "../../base/buffers.ts";
import { unfinishedName } from "../directory/layout.ts";
import { type Block, type CreateResult, StoreError, type Upload } from "../store.ts";
import { isSftpRefusal, kindOf, unlessRefused } from "./packets.ts";
import type { RemoteFolder } from "./remote_folder.ts";
import type { Server } from "./server.ts";
import { type Handle, OPEN, type SftpSession } from "./session.ts";

/** A block that the server has taken, but may hold only in its memory. */
interface UnsyncedBlock {
  offset: number;
  length: number;
  digest: string;
  session: SftpSession;
}

interface OpenFile {
  handle: Handle;
  granted: Promise<void>;
  /** The probe runs while the file is written. */
  hasLinks: Promise<boolean>;
}

const DAY_SECONDS = 86_400;

function digestOf(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("base64");
}

/** Any failure removes the temporary file for good. */
export class SftpUpload implements Upload {
  readonly #target: string;
  readonly #folder: string;
  readonly #path: string;
  readonly #unsynced = new Set<UnsyncedBlock>();
  #open?: { session: SftpSession; file: Promise<OpenFile> };
  #isClosed = false;
  /** Set once all its bytes are known to be on the server's disk. */
  #isWhole = false;
  /** Set once the server has been asked to give the file its name, whether or not it has answered. */
  #wasOffered = false;
  #result?: CreateResult;
  #ended?: { error: unknown };

  constructor(
    private readonly server: Server,
    private readonly root: RemoteFolder,
    private readonly name: string,
  ) {
    this.#target = root.pathOf(name);
    this.#folder = dirname(this.#target);
    this.#path = join(this.#folder, unfinishedName());
  }

  put({ offset, bytes }: Block): Promise<void> {
    const { length } = bytes;
    return this.#step(async (session) => {
      const { handle } = await this.#file(session);
      await this.server.transfer(
        session,
        { length, limit: this.server.network.traffic.upload },
        // The server may give a closed handle's number to another file.
        (start, end) =>
          this.#ended
            ? Promise.reject(this.#ended.error)
            : session.write(handle, offset + start, bytes.subarray(start, end)),
      );
      this.#unsynced.add({ offset, length, digest: digestOf(bytes), session });
    });
  }

  /** `whole` is all of a blob that fits in one write. That saves it a round trip. */
  async commit(whole?: Uint8Array): Promise<CreateResult> {
    const { root } = this;
    const result = await this.#step(async (session, advance) => {
      const opened: Promise<unknown> = this.#isWhole ? Promise.resolve() : this.#file(session);
      const settled = opened.then(() => root.settle(session, this.#folder));
      settled.catch(() => {});
      const [hasLinks] = await Promise.all([
        opened.then(() => root.hasLinks(session)),
        this.#finishFile(session, advance, whole),
      ]);
      const [result, folder] = await Promise.all([
        this.#result ?? (hasLinks ? this.#link(session) : this.#rename(session)),
        root.openToSync(session, this.#folder),
      ]);
      if (!this.#result) advance();
      this.#result = result;
      const [, isSynced] = await Promise.all([
        unlessRefused(session.remove(this.#path)),
        root.syncFolder(session, folder),
        root.exists(session),
        settled,
      ]);
      if (!isSynced) root.hasSyncedAll = false;
      return result;
    });
    this.#ended = { error: new Error("the write has ended") };
    return result;
  }

  /** Whether this file and its folder can be synced. It never takes its name. */
  async trySync(): Promise<boolean> {
    await this.put({ index: 0, offset: 0, bytes: new Uint8Array(1) });
    const isSynced = await this.#step(async (session) =>
      await session.sync((await this.#file(session)).handle) &&
      await this.root.syncFolder(session, this.#folder)
    );
    await this.abort();
    return isSynced;
  }

  abort(): Promise<void> {
    return this.#discard(new Error("the write has ended"));
  }

  async #step<T>(work: (session: SftpSession, advance: () => void) => Promise<T>): Promise<T> {
    try {
      return await this.server.run(`write ${this.name}`, (session, advance) => {
        if (this.#ended) throw this.#ended.error;
        return work(session, advance);
      });
    } catch (error) {
      await this.#discard(error);
      throw error;
    }
  }

  async #discard(error: unknown): Promise<void> {
    if (this.#ended) return;
    this.#ended = { error };
    const open = this.#open;
    if (!open) return;
    await this.server.tidy(async (session) => {
      const file = await open.file.catch(() => undefined);
      await Promise.allSettled([file?.granted, file?.hasLinks]);
      if (file && open.session === session && !this.#isClosed) session.drop(file.handle);
      await session.remove(this.#path);
    });
  }

  #file(session: SftpSession): Promise<OpenFile> {
    if (this.#open?.session !== session) {
      this.#open = { session, file: this.#openFile(session, this.#open !== undefined) };
      this.#isClosed = false;
    }
    return this.#open.file;
  }

  async #openFile(session: SftpSession, mayExist: boolean): Promise<OpenFile> {
    const exists = mayExist && kindOf(await session.stat(this.#path, "lstat")) === "file";
    const { root } = this;
    const [handle] = await Promise.all(
      exists
        ? [session.open(this.#path, OPEN.write), root.exists(session)]
        : [root.createFile(session, this.#path)],
    );
    const [granted, hasLinks] = [root.grantAccess(session, handle), root.hasLinks(session)];
    for (const work of [granted, hasLinks]) work.catch(() => {});
    return { handle, granted, hasLinks };
  }

  async #finishFile(session: SftpSession, advance: () => void, whole?: Uint8Array): Promise<void> {
    if (this.#isWhole) return;
    const { handle, granted } = await this.#file(session);
    await granted;
    if (whole) await this.server.network.traffic.upload.take(whole.length, this.server.signal);
    if (this.#ended) throw this.#ended.error;
    this.#isClosed = true;
    // A server takes the requests for one file in order. Some file systems report a failed write only at the close.
    const [, isSynced] = await Promise.all([
      whole?.length && session.write(handle, 0, whole),
      session.sync(handle),
      session.close(handle),
    ]);
    if (!isSynced) this.root.hasSyncedAll = false;
    for (const block of this.#unsynced) if (block.session === session) this.#unsynced.delete(block);
    if (this.#unsynced.size > 0) await this.#readBack(session, advance);
    this.#isWhole = true;
    advance();
  }

  /** The break may have been a power cut, which loses blocks that the server had taken. */
  async #readBack(session: SftpSession, advance: () => void): Promise<void> {
    const handle = await session.open(this.#path, OPEN.read);
    try {
      for (const block of this.#unsynced) {
        const bytes = new Uint8Array(block.length);
        let count = 0;
        await this.server.transfer(
          session,
          { length: block.length, limit: this.server.network.traffic.download },
          (start, end) =>
            session.read(handle, block.offset + start, bytes.subarray(start, end))
              .then((read) => void (count += read)),
        );
        if (count < block.length || digestOf(bytes) !== block.digest) {
          throw this.#failure("the server lost a part of it when the connection broke");
        }
        release(bytes);
        this.#unsynced.delete(block);
        advance();
      }
    } finally {
      session.drop(handle);
    }
  }

  async #link(session: SftpSession): Promise<CreateResult> {
    const isRepeated = this.#wasOffered;
    this.#wasOffered = true;
    try {
      await session.link(this.#path, this.#target);
      return "created";
    } catch (error) {
      // A name that is taken has no status of its own.
      if (!isSftpRefusal(error) || !await session.stat(this.#target, "lstat")) throw error;
      return isRepeated && await this.#isTarget(session) ? "created" : "exists";
    }
  }

  /** SFTP shows no inode, and a rival may have the same bytes. So mark this file, and look for the mark. */
  async #isTarget(session: SftpSession): Promise<boolean> {
    const mtime = (await session.stat(this.#path, "lstat"))?.mtime;
    // A read leaves an access time in the future as it is.
    const atime = Math.floor(Date.now() / 1000) + randomInt(2 * DAY_SECONDS, 365 * DAY_SECONDS);
    if (mtime !== undefined) await unlessRefused(session.change(this.#path, { atime, mtime }));
    if ((await session.stat(this.#target, "lstat"))?.atime === atime) return true;
    if ((await session.stat(this.#path, "lstat"))?.atime === atime) return false;
    throw this.#failure("the connection broke, and the server does not show whether the write took place");
  }

  /** For a server without hard links. Its rename may overwrite, so two writers can both win. */
  async #rename(session: SftpSession): Promise<CreateResult> {
    if (await session.stat(this.#target, "lstat")) {
      return this.#wasOffered && !await session.stat(this.#path, "lstat") ? "created" : "exists";
    }
    const isRepeated = this.#wasOffered;
    this.#wasOffered = true;
    try {
      await session.rename(this.#path, this.#target);
      return "created";
    } catch (error) {
      if (!isSftpRefusal(error) || !await session.stat(this.#target, "lstat")) throw error;
      return isRepeated && !await session.stat(this.#path, "lstat") ? "created" : "exists";
    }
  }

  #failure(reason: string): StoreError {
    const { display } = this.server.location;
    return new StoreError("store-failed", `Cannot write ${this.name} in ${display}: ${reason}. Run again.`);
  }
}
