// The folder that is restored into: where it is, whether it may be used, its marker, and its own metadata.
import { mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { FirnError, UsageError } from "../base/errors.ts";
import { type FileStat, isFileError, type OpenFolder, unlessFileError } from "../files/file_system.ts";
import { foldersUpFrom, isWithin, parentPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { realTarget } from "../files/real_path.ts";
import type { Entry } from "../format/entry.ts";
import { randomId } from "../format/ids.ts";
import { encodeMarker, type Marker, type UnfinishedRestore } from "../format/restore_marker.ts";
import { MARKER_NAME, readMarker } from "../local/restore_marker.ts";
import { FolderCursor, pathIn } from "./folder_cursor.ts";
import { makeWritable, requireOnlyName, updateMetadata, USER } from "./metadata.ts";
import type { Audience } from "./planned_file.ts";
import { audienceBelow, audienceInside, closedTo, openFolderNotice } from "./privacy.ts";
import type { RestoreReport } from "./report.ts";
import { stagingName, temporaryName } from "./side_names.ts";
import { trySync, Volumes } from "./syncing.ts";

const STICKY = 0o1000;
const SEEN_BY_OTHERS = 0o055;

/** Removes the marker if it lists no restore. */
function writeMarker(target: OpenFolder, marker: Marker): void {
  const { files } = target;
  const path = pathIn(target, MARKER_NAME);
  const temporary = pathIn(target, temporaryName(marker.token, MARKER_NAME));
  if (files.find(temporary)) files.remove(temporary);
  const stat = files.find(path);
  if (stat && (stat.size === 0 || marker.restores.length === 0)) files.remove(path);
  if (marker.restores.length === 0) return;
  // No temporary file may come before the first marker, or nothing would tell whose it is.
  const written = stat?.size ? temporary : path;
  const file = files.create(written, 0o600);
  try {
    file.write(encodeMarker(marker), 0);
    trySync(() => file.sync());
  } catch (error) {
    files.remove(written);
    throw error;
  } finally {
    file.close();
  }
  if (written !== path) files.rename(written, path);
}

/** Whether a file in the folder can be opened again, and written at any place. */
function takesParts(folder: OpenFolder, token: string): boolean {
  const { files } = folder;
  const path = pathIn(folder, temporaryName(token, "trial"));
  if (files.find(path)) files.remove(path);
  files.create(path, 0o600).close();
  try {
    const file = files.reopen(path);
    try {
      requireOnlyName(files, path, file.stat());
      file.write(new Uint8Array(1), 1);
    } finally {
      file.close();
    }
    return true;
  } catch (error) {
    if (!isFileError(error)) throw error;
    return isFileError(error, "ENOSPC", "EDQUOT");
  } finally {
    unlessFileError(() => files.remove(path));
  }
}

function makeFolder(path: string, mode: number): void {
  using parent = openFileSystem().openFolder(dirname(path));
  parent.files.makeDirectory(path, mode);
}

/** Nothing is written before `begin`. */
export class Target {
  readonly path: string;
  /** The folder as it was found. */
  readonly found?: FileStat;
  /** Whether an earlier restore into it has not ended. */
  readonly resumed: boolean;
  /** Where the repository is, if it is below the folder. */
  readonly repository?: RelativePath;
  /** What is restored directly into the folder must be closed to all other users. */
  readonly audience: Audience = "everyone";
  /** The folders below it that could not be made, with the reason. */
  readonly blocked = new Map<string, string>();
  /** The folders directly in it that this run has made. */
  readonly newTopFolders = new Set<RelativePath>();
  readonly volumes = new Volumes();
  /**
   * A local folder in which files of several chunks are put together. Set for a target that takes each file
   * only in one go, from start to end, as rclone's mount does.
   */
  staging?: string;
  private readonly root: Entry;
  readonly #stagingPath: string;
  readonly #files = openFileSystem();
  readonly #marker: Marker;
  /** The mode to which `begin` closes a folder that was there. */
  readonly #closedMode?: number;
  #folder?: OpenFolder;
  #mode = 0;

  /** `archived` is the folder that the target stands for, and those above it. `own` are firn's own folders. */
  constructor(
    typed: string,
    archived: { root: Entry; above: readonly Entry[] },
    own: { repository?: string; cache: string },
  ) {
    this.path = realTarget(typed);
    this.found = this.#files.find(this.path);
    const above = foldersUpFrom(dirname(this.path)).flatMap((folder) => this.#files.find(folder) ?? []);
    const root = this.root = closedTo(audienceBelow(above, archived.above), archived.root);
    const refuse = (reason: string): UsageError =>
      new UsageError("bad-target", `Cannot restore into ${this.path}: ${reason}. Choose another folder.`);
    if (this.found && this.found.kind !== "directory") throw refuse("it is not a folder");
    if (own.repository) {
      const [ours, theirs] = [this.path, realTarget(own.repository)].map((path) => path.replace(/\/?$/, "/"));
      if (ours.startsWith(theirs)) throw refuse("it is part of the repository");
      if (theirs.startsWith(ours)) this.repository = theirs.slice(ours.length, -1) as RelativePath;
    }
    const marker = readMarker(this.path);
    this.resumed = marker !== undefined;
    this.#marker = marker ?? { token: randomId().slice(0, 12), madeTarget: !this.found, restores: [] };
    this.#stagingPath = `${own.cache}/${stagingName(this.token)}`;
    if (this.#files.find(this.#stagingPath)) this.staging = this.#stagingPath;
    if (!this.found || this.#marker.madeTarget) return;
    const { mode, gid } = this.found;
    if (this.#showsMore(this.found) && this.#mayBeClosed(this.found)) {
      this.#closedMode = mode & (root.mode | ~0o077);
    }
    this.audience = audienceInside({ mode: this.#closedMode ?? mode, gid }, root);
  }

  get isBegun(): boolean {
    return this.#folder !== undefined;
  }

  cursor(): FolderCursor {
    return new FolderCursor(this.path, this.blocked);
  }

  get token(): string {
    return this.#marker.token;
  }

  /** Whether another unfinished restore may have half-written files in this folder. */
  isAwaited(folder: RelativePath): boolean {
    const paths = this.#marker.restores.slice(0, -1).flatMap(({ paths }) => paths as RelativePath[]);
    return paths.some((path) => isWithin(folder, path) || folder === parentPath(path));
  }

  /** Makes the folder and its marker. The restore takes over from earlier ones whose paths it covers. */
  begin(restore: UnfinishedRestore, report: RestoreReport): void {
    if (!this.found) this.#make();
    const folder = this.#folder = this.#files.openFolder(this.path);
    this.#mode = folder.stat.mode;
    makeWritable(folder.files, this.path, folder.stat);
    const isCovered = (path: string): boolean =>
      restore.paths.some((ours) => isWithin(path as RelativePath, ours as RelativePath));
    const isTakenOver = ({ paths, narrowedBy }: UnfinishedRestore): boolean =>
      paths.every(isCovered) && (restore.narrowedBy ?? narrowedBy) === narrowedBy;
    this.#marker.restores = [...this.#marker.restores.filter((earlier) => !isTakenOver(earlier)), restore];
    writeMarker(folder, this.#marker);
    this.volumes.add(folder, pathIn(folder, MARKER_NAME));
    if (this.#files.isRemote(this.path) && !takesParts(folder, this.token)) {
      mkdirSync(this.staging = this.#stagingPath, { recursive: true, mode: 0o700 });
    }
    if (!this.#marker.madeTarget) this.#keepPrivate(folder, report);
  }

  /** Syncs what was written, drops this restore from the marker if it has `ended`, and sets the metadata. */
  finish(ended: boolean, report: RestoreReport): void {
    const folder = this.#folder!;
    const { restores, madeTarget } = this.#marker;
    const isWhole = restores.at(-1)!.paths.includes(ROOT);
    this.volumes.syncFolder(folder);
    report.remarks(ROOT, this.volumes.syncAll(this.path));
    if (ended) {
      restores.pop();
      writeMarker(folder, this.#marker);
      if (restores.length > 0) {
        report.notice(ROOT, `an earlier restore of other paths has not ended, so ${MARKER_NAME} stays`);
      } else if (this.staging) rmSync(this.staging, { recursive: true, force: true });
    }
    this.#setMetadata(folder, isWhole, report);
    // The files are safe by now. Without this, a power cut could bring the marker back.
    unlessFileError(() => folder.files.syncDirectory(this.path));
    if (madeTarget) unlessFileError(() => this.#files.syncDirectory(dirname(this.path)));
  }

  [Symbol.dispose](): void {
    this.volumes[Symbol.dispose]();
    this.#folder?.[Symbol.dispose]();
  }

  #setMetadata({ files, path }: OpenFolder, isWhole: boolean, report: RestoreReport): void {
    const stat = files.stat(path);
    if (this.#marker.madeTarget) {
      return report.remarks(ROOT, updateMetadata(files, path, stat, this.root, false));
    }
    // A folder that was there is the user's own, and perhaps someone else's: what cannot be set is no loss.
    const own = { ...stat, mode: this.#mode, attributes: files.attributes(path) };
    updateMetadata(files, path, stat, { ...own, mtime: isWhole ? this.root.mtime : stat.mtime }, false);
  }

  #make(): void {
    for (const folder of foldersUpFrom(dirname(this.path)).reverse()) {
      try {
        if (!this.#files.find(folder)) makeFolder(folder, 0o777);
      } catch (error) {
        if (!isFileError(error)) throw error;
        // A restore into a folder beside this one may have made it.
        if (error.errno === "EEXIST") continue;
        throw new FirnError("bad-target", `Cannot create ${this.path}: ${error.reason}.`);
      }
    }
    makeFolder(this.path, 0o700);
  }

  #showsMore({ mode }: FileStat): boolean {
    return USER !== null && (mode & ~this.root.mode & SEEN_BY_OTHERS) !== 0;
  }

  /** Others may depend on a folder that is shared or in use, so that one keeps its mode. */
  #mayBeClosed({ uid, mode }: FileStat): boolean {
    return uid === USER && !(mode & STICKY) &&
      this.#files.names(this.path, Infinity).every((name) => name === MARKER_NAME || name === "lost+found");
  }

  /** Files may have had only their closed top folder to keep them private. */
  #keepPrivate({ files, path, stat }: OpenFolder, report: RestoreReport): void {
    if (this.#closedMode !== undefined) {
      this.#mode = this.#closedMode;
      const remarks = updateMetadata(files, path, stat, { ...stat, mode: this.#mode | 0o700 }, false);
      if (remarks.length > 0) return report.remarks(ROOT, remarks);
      const [archived, from, to] = [this.root.mode, stat.mode, this.#mode].map((mode) => mode.toString(8));
      report.notice(ROOT, `the archived folder had mode ${archived}, so this one went from ${from} to ${to}`);
    }
    const kept = { ...stat, mode: this.#mode };
    if (this.#showsMore(kept) || this.audience !== "everyone") {
      report.notice(ROOT, openFolderNotice(kept, this.root, this.audience));
    }
  }
}
