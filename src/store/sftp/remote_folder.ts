// The repository's own folder on the server: whether it is still there, who may use what is new in it, and what
// its file system can do.
import { dirname } from "node:path/posix";
import type { Scratch } from "../../base/scratch.ts";
import { byName, SortedList } from "../../base/sorting.ts";
import { formatCount } from "../../base/text.ts";
import {
  accessFrom,
  type FolderAccess,
  folderMissing,
  grantFor,
  type Ownership,
  PRIVATE_FILE,
  PRIVATE_FOLDER,
  unfinishedName,
} from "../directory/layout.ts";
import { StoreError } from "../store.ts";
import type { SftpLocation } from "./location.ts";
import { BadReply, isSftpRefusal, kindOf, type RemoteStat, STATUS, unlessRefused } from "./packets.ts";
import { type Handle, OPEN, type RemoteEntry, type SftpSession } from "./session.ts";

/** With packs of 64 MiB, this is a repository of over 200 TiB. */
const MAX_ENTRIES = 4_000_000;
/** A server that goes round in circles among this many names is stopped long before `MAX_ENTRIES`. */
const NAMES_WATCHED = 20_000;
const MAX_NAME_LENGTH = 1024;
/** OpenSSH sends 100 names in a reply. */
const MAX_REPLIES_AT_ONCE = 32;

function hasOwnership(found: RemoteStat | undefined): found is RemoteStat & Ownership {
  return found?.uid !== undefined && found.mode !== undefined;
}

/** Paths here are whole paths on the server. */
export class RemoteFolder {
  readonly path: string;
  /** Cleared once a write here could not be synced. */
  hasSyncedAll = true;
  /** Set once the folder has been seen. */
  #seen?: { disk?: bigint };
  #access?: { access?: FolderAccess };
  #staysPrivate = false;
  #hasLinks?: boolean;
  #probe?: { session: SftpSession; result: Promise<boolean> };
  /** Folders that this store may have made, and has not yet given their access. */
  readonly #made = new Set<string>();
  /** Folders whose own names are durable. */
  readonly #settled = new Set<string>();

  constructor(private readonly location: SftpLocation) {
    this.path = location.path || "/";
  }

  pathOf(name: string): string {
    return `${this.location.path}/${name}`;
  }

  /** Whether it is there. Fails if it was there earlier and has gone, or left only its mount point. */
  async exists(session: SftpSession): Promise<boolean> {
    const seen = this.#seen;
    const [found, disk] = await Promise.all([session.stat(this.path), session.disk(this.path)]);
    const hasMoved = seen?.disk !== undefined && disk !== undefined && seen.disk !== disk.id;
    if (seen && (!found || hasMoved)) throw folderMissing(this.location.display, "has vanished");
    if (!found) return false;
    if (kindOf(found) === "file") {
      throw new StoreError("store-failed", `Cannot use ${this.location.display}: it is not a folder.`);
    }
    this.#seen ??= { disk: disk?.id };
    return true;
  }

  /** Takes note of the folder with the first request, so that `exists` can later miss it. */
  async notice(session: SftpSession): Promise<void> {
    if (!this.#seen) await this.exists(session);
  }

  async create(session: SftpSession): Promise<void> {
    const make = async (folder: string): Promise<void> => {
      if (folder === "/" || await session.stat(folder)) return;
      await make(dirname(folder));
      await makeFolder(session, folder);
      await this.syncFolder(session, dirname(folder));
    };
    if (!await this.exists(session)) await make(this.path);
    await this.exists(session);
  }

  /** Creates a private file, and its folders below the root. Call `settle` after. */
  async createFile(session: SftpSession, path: string): Promise<Handle> {
    const open = (): Promise<Handle> => session.open(path, OPEN.create, PRIVATE_FILE);
    // Making the folders without a look first saves two round trips for each that is new.
    const making = Promise.all(
      this.#unsettled(dirname(path)).map((folder) => this.#tryMaking(session, folder)),
    );
    const [made, opened, found] = await Promise.allSettled([
      making,
      unlessRefused(open(), STATUS.missing),
      this.exists(session),
    ]);
    if (found.status === "rejected") {
      // The disk has gone, so all this went to its bare mount point.
      if (opened.status === "fulfilled" && opened.value) session.drop(opened.value);
      await unlessRefused(session.remove(path));
      for (const folder of made.status === "fulfilled" ? made.value.flat().reverse() : []) {
        await unlessRefused(session.remove(folder, "rmdir"));
      }
      throw found.reason;
    }
    if (opened.status === "rejected") throw opened.reason;
    if (opened.value) return opened.value;
    await this.#ensure(session, dirname(path));
    return await open();
  }

  /** The folder and those above it that this store has not yet written to, from the top down. */
  #unsettled(folder: string): string[] {
    return folder === this.path || this.#settled.has(folder)
      ? []
      : [...this.#unsettled(dirname(folder)), folder];
  }

  /** Returns the folder if it is new. After a break it may be new too, so it then stays among those made. */
  async #tryMaking(session: SftpSession, folder: string): Promise<string[]> {
    let isNew = true;
    try {
      isNew = await unlessRefused(session.makeFolder(folder, PRIVATE_FOLDER).then(() => true)) ?? false;
      return isNew ? [folder] : [];
    } finally {
      if (isNew) this.#made.add(folder);
    }
  }

  /** Makes a folder below the root, but never the root. Call `exists` before. */
  async #ensure(session: SftpSession, folder: string): Promise<void> {
    if (folder === this.path) throw folderMissing(this.location.display, "does not exist");
    this.#made.add(folder);
    this.#settled.delete(folder);
    if (await unlessRefused(makeFolder(session, folder).then(() => true), STATUS.missing)) return;
    await this.#ensure(session, dirname(folder));
    await makeFolder(session, folder);
  }

  /** Gives a folder and those above it their access, and makes their names durable. */
  async settle(session: SftpSession, folder: string): Promise<void> {
    if (folder === this.path || this.#settled.has(folder)) return;
    await Promise.all([
      this.#made.has(folder) && this.grantAccess(session, folder),
      this.settle(session, dirname(folder)),
      this.syncFolder(session, dirname(folder)),
    ]);
    this.#made.delete(folder);
    this.#settled.add(folder);
  }

  /** Makes a change to a folder's entries durable, and closes it. Returns false where the server cannot. */
  async syncFolder(session: SftpSession, folder: string | Handle | undefined): Promise<boolean> {
    const handle = typeof folder === "string" ? await this.openToSync(session, folder) : folder;
    if (!handle) return false;
    return await unlessRefused(session.sync(handle), STATUS.denied).finally(() => session.drop(handle)) ??
      false;
  }

  /** OpenSSH syncs a folder only if it was opened as a file. */
  openToSync(session: SftpSession, folder: string): Promise<Handle | undefined> {
    return unlessRefused(session.open(folder, OPEN.read));
  }

  /** Gives a new open file, or a new folder, the repository's owner and group, as far as this user can. */
  async grantAccess(session: SftpSession, made: Handle | string): Promise<void> {
    if (this.#staysPrivate) return;
    const isFolder = typeof made === "string";
    const [access, found] = await Promise.all([
      this.#accessOf(session),
      unlessRefused(isFolder ? session.stat(made, "lstat") : session.statOpen(made)),
    ]);
    if (!access || !hasOwnership(found) || kindOf(found) === "symlink") return;
    const grant = grantFor(access, found.uid, isFolder);
    // A folder may be another user's, but a new file shows who this user is.
    if (!grant && !isFolder) this.#staysPrivate = true;
    if (!grant) return;
    // The owner may change the folder meanwhile, and root must not give away what a link leads to.
    const change = (attributes: RemoteStat): Promise<void> =>
      isFolder && found.uid === 0 ? session.changeItself(made, attributes) : session.change(made, attributes);
    const { uid, gid, mode } = grant;
    // A user outside the group cannot choose it. The file then stays private.
    const owning = uid === found.uid && gid === found.gid ? Promise.resolve() : change({ uid, gid });
    await unlessRefused(owning.then(() => change({ mode })));
  }

  /** Whether a hard link takes a free name, and only a free one. Some servers say yes and do nothing. */
  async hasLinks(session: SftpSession): Promise<boolean> {
    if (this.#hasLinks !== undefined) return this.#hasLinks;
    if (this.#probe?.session !== session) this.#probe = { session, result: this.#tryLinks(session) };
    return this.#hasLinks = await this.#probe.result.finally(() => this.#probe = undefined);
  }

  /**
   * Returns nothing for a folder that does not exist. Symlinks are followed, and a broken one is a file. The
   * entries of a large folder wait in `scratch`.
   */
  async entries(session: SftpSession, folder: string, scratch: Scratch): Promise<Iterable<RemoteEntry>> {
    const [handle, , itself] = await Promise.all([
      unlessRefused(session.openFolder(folder), STATUS.missing),
      // OpenSSH leaves out the names that it may not look at, so a folder without its x bit would seem empty.
      session.stat(`${folder}/.`),
      session.stat(folder, "lstat"),
      this.exists(session),
    ]);
    if (!handle) {
      if (kindOf(itself) !== "symlink") return [];
      throw new StoreError(
        "store-failed",
        `Cannot list ${folder} on ${this.location.host}: it is a broken link.`,
      );
    }
    const entries = new SortedList<RemoteEntry>(scratch, byName);
    const firstNames = new Set<string>();
    try {
      for (let atOnce = 2, count = 0, isAtEnd = false; !isAtEnd;) {
        const reading = Promise.all(Array.from({ length: atOnce }, () => session.readFolder(handle)));
        const [replies] = await Promise.all([reading, this.exists(session)]);
        for (const reply of replies) {
          if (!reply) isAtEnd = true;
          else if (reply.length === 0) throw new BadReply("sent an empty page of names");
          else if ((count += reply.length) > MAX_ENTRIES) {
            throw new BadReply(`lists more than ${formatCount(MAX_ENTRIES)} names in one folder`);
          }
          for (const entry of reply ?? []) {
            const name = checkedName(entry);
            if (firstNames.size < NAMES_WATCHED) firstNames.add(name);
          }
        }
        if (firstNames.size < NAMES_WATCHED && count > 2 * firstNames.size + MAX_REPLIES_AT_ONCE) {
          throw new BadReply("repeats its names");
        }
        for (const entry of replies.flatMap((reply) => reply ?? [])) {
          if (entry.name === "." || entry.name === "..") continue;
          const isPlain = kindOf(entry) !== "symlink" && entry.mode !== undefined &&
            entry.mtime !== undefined;
          entries.add(isPlain ? entry : { ...entry, ...await session.stat(`${folder}/${entry.name}`) });
        }
        atOnce = Math.min(atOnce * 4, MAX_REPLIES_AT_ONCE);
      }
    } finally {
      session.drop(handle);
    }
    let last: string | undefined;
    return entries.values().filter(({ name }) => {
      const isRepeat = name === last;
      last = name;
      return !isRepeat;
    });
  }

  async #accessOf(session: SftpSession): Promise<FolderAccess | undefined> {
    if (!this.#access) {
      const [root, config] = await Promise.all([
        session.stat(this.path),
        session.stat(this.pathOf("config"), "lstat"),
      ]);
      this.#access = { access: hasOwnership(root) ? accessFrom(root, config?.uid) : undefined };
    }
    return this.#access.access;
  }

  async #tryLinks(session: SftpSession): Promise<boolean> {
    const [file, link] = [this.pathOf(unfinishedName()), this.pathOf(unfinishedName())];
    const tryLink = async (): Promise<boolean> =>
      await unlessRefused(session.link(file, link).then(() => true)) ?? false;
    const handle = await session.open(file, OPEN.create, PRIVATE_FILE);
    try {
      const [isLinked] = await Promise.all([tryLink(), session.close(handle)]);
      if (!isLinked) return false;
      const [found, overwrites] = await Promise.all([session.stat(link, "lstat"), tryLink()]);
      return kindOf(found) === "file" && !overwrites;
    } finally {
      await Promise.allSettled([session.remove(file), session.remove(link)]);
    }
  }
}

function checkedName({ name }: RemoteEntry): string {
  if (name !== "" && name.length <= MAX_NAME_LENGTH && !/[/\0]/.test(name)) return name;
  throw new BadReply("lists a name that no file can have");
}

async function makeFolder(session: SftpSession, folder: string): Promise<void> {
  try {
    await session.makeFolder(folder, PRIVATE_FOLDER);
  } catch (error) {
    if (!isSftpRefusal(error) || kindOf(await session.stat(folder)) !== "folder") throw error;
  }
}
