import { mkdirSync, rmSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { FirnError, UsageError } from "../base/errors.ts";
import { type FileStat, isFileError, unlessFileError } from "../files/file_system.ts";
import { foldersUpFrom, isWithin, localPath, parentPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import { randomId } from "../format/ids.ts";
import type { Marker, UnfinishedRestore } from "../format/restore_marker.ts";
import { MARKER_NAME, readMarker } from "../local/restore_marker.ts";
import { writeMarker } from "./marker.ts";
import { openUp, updateMetadata } from "./metadata.ts";
import type { Report } from "./report.ts";
import { stagingName, temporaryName } from "./side_names.ts";
import { Volumes } from "./syncing.ts";

const STICKY = 0o1000;
const SEEN_BY_OTHERS = 0o055;

/** The absolute path with no symlink in it, also for a folder that is still to be made. */
export function resolveTarget(typed: string): string {
  const files = openFileSystem();
  const path = resolve(typed).replaceAll(Deno.build.os === "windows" ? "\\" : "/", "/");
  if (files.find(path) || dirname(path) === path) return files.realPath(path);
  return localPath(resolveTarget(dirname(path)), basename(path) as RelativePath);
}

/** The folder that is restored into, and its marker. Nothing is written before `begin`. */
export class Target {
  readonly path: string;
  /** The folder as it was found. */
  readonly found?: FileStat;
  /** Whether an earlier restore into it has not ended. */
  readonly resumed: boolean;
  /** Where the repository is, if it is below the folder. */
  readonly repository?: RelativePath;
  readonly volumes = new Volumes();
  /**
   * A local folder in which files of several chunks are put together. Set for a target that takes each file
   * only in one go, from start to end, as rclone's mount does.
   */
  staging?: string;
  isBegun = false;
  readonly #stagingPath: string;
  readonly #files = openFileSystem();
  readonly #marker: Marker;
  #mode = 0;

  constructor(typed: string, repositoryDirectory: string | undefined, cacheDirectory: string) {
    this.path = resolveTarget(typed);
    this.found = this.#files.find(this.path);
    const refuse = (reason: string): UsageError =>
      new UsageError("bad-target", `Cannot restore into ${this.path}: ${reason}. Choose another folder.`);
    if (this.found && this.found.kind !== "directory") throw refuse("it is not a folder");
    if (repositoryDirectory) {
      const [ours, theirs] = [this.path, resolveTarget(repositoryDirectory)].map((path) =>
        path.replace(/\/?$/, "/")
      );
      if (ours.startsWith(theirs)) throw refuse("it is part of the repository");
      if (theirs.startsWith(ours)) this.repository = theirs.slice(ours.length, -1) as RelativePath;
    }
    const marker = readMarker(this.path);
    this.resumed = marker !== undefined;
    this.#marker = marker ?? { token: randomId().slice(0, 12), madeTarget: !this.found, restores: [] };
    this.#stagingPath = `${cacheDirectory}/${stagingName(this.token)}`;
    if (this.#files.find(this.#stagingPath)) this.staging = this.#stagingPath;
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
  begin(restore: UnfinishedRestore, root: Entry, report: Report): void {
    if (!this.found) this.#make();
    const stat = this.#files.stat(this.path);
    this.#mode = stat.mode;
    openUp(this.path, stat);
    const isCovered = (path: string): boolean =>
      restore.paths.some((ours) => isWithin(path as RelativePath, ours as RelativePath));
    this.#marker.restores = [
      ...this.#marker.restores.filter(({ paths }) => !paths.every(isCovered)),
      restore,
    ];
    writeMarker(this.path, this.#marker);
    this.isBegun = true;
    this.volumes.add(`${this.path}/${MARKER_NAME}`, stat);
    if (this.#files.isRemote(this.path) && !this.#takesParts()) {
      mkdirSync(this.staging = this.#stagingPath, { recursive: true, mode: 0o700 });
    }
    if (!this.#marker.madeTarget) this.#keepPrivate(stat, root, report);
  }

  /** Syncs what was written, drops this restore from the marker if it has `ended`, and gives the folder its final metadata. */
  finish(root: Entry, ended: boolean, report: Report): void {
    const { restores, madeTarget } = this.#marker;
    const isWhole = restores.at(-1)!.paths.includes(ROOT);
    this.volumes.syncFolder(this.path, this.#files.stat(this.path));
    report.remarks(ROOT, this.volumes.syncAll(this.path));
    if (ended) {
      restores.pop();
      writeMarker(this.path, this.#marker);
      if (restores.length > 0) {
        report.notice(ROOT, `an earlier restore of other paths has not ended, so ${MARKER_NAME} stays`);
      } else if (this.staging) rmSync(this.staging, { recursive: true, force: true });
    }
    this.#setMetadata(root, isWhole, report);
    // The files are safe by now. Without this, a power cut could bring the marker back.
    for (const folder of madeTarget ? [this.path, dirname(this.path)] : [this.path]) {
      unlessFileError(() => this.#files.syncDirectory(folder));
    }
  }

  [Symbol.dispose](): void {
    this.volumes.close();
  }

  /** Whether a file here can be opened again, and written at any place. */
  #takesParts(): boolean {
    const path = `${this.path}/${temporaryName(this.token, "trial")}`;
    if (this.#files.find(path)) this.#files.remove(path);
    this.#files.create(path, 0o600).close();
    try {
      const file = this.#files.reopen(path);
      try {
        file.write(new Uint8Array(1), 1);
      } finally {
        file.close();
      }
      return true;
    } catch (error) {
      if (!isFileError(error)) throw error;
      return isFileError(error, "ENOSPC", "EDQUOT");
    } finally {
      unlessFileError(() => this.#files.remove(path));
    }
  }

  #setMetadata(root: Entry, isWhole: boolean, report: Report): void {
    const stat = this.#files.stat(this.path);
    if (this.#marker.madeTarget) return report.remarks(ROOT, updateMetadata(this.path, stat, root, false));
    // A folder that was there is the user's own, and perhaps someone else's: what cannot be set is no loss.
    const own = { ...stat, mode: this.#mode, attributes: this.#files.attributes(this.path) };
    updateMetadata(this.path, stat, { ...own, mtime: isWhole ? root.mtime : stat.mtime }, false);
  }

  #make(): void {
    try {
      for (const folder of foldersUpFrom(dirname(this.path)).reverse()) this.#makeAbove(folder);
    } catch (error) {
      if (!isFileError(error)) throw error;
      throw new FirnError("bad-target", `Cannot create ${this.path}: ${error.reason}.`);
    }
    this.#files.makeDirectory(this.path, 0o700);
  }

  #makeAbove(folder: string): void {
    try {
      if (!this.#files.find(folder)) this.#files.makeDirectory(folder, 0o777);
    } catch (error) {
      // A restore into a folder beside this one may have made it.
      if (!isFileError(error, "EEXIST")) throw error;
    }
  }

  /** Files may have had only their closed top folder to keep them private. */
  #keepPrivate(stat: FileStat, root: Entry, report: Report): void {
    if ((stat.mode & ~root.mode & SEEN_BY_OTHERS) === 0 || Deno.build.os === "windows") return;
    const modes = `the archived folder had mode ${root.mode.toString(8)}`;
    if (stat.uid !== Deno.uid() || stat.mode & STICKY || !this.#holdsOnlyMarker()) {
      return report.notice(
        ROOT,
        `${modes}; this one keeps ${stat.mode.toString(8)}, which lets more users in`,
      );
    }
    this.#mode &= root.mode | ~0o077;
    const remarks = updateMetadata(this.path, stat, { ...stat, mode: this.#mode | 0o700 }, false);
    if (remarks.length > 0) return report.remarks(ROOT, remarks);
    report.notice(
      ROOT,
      `${modes}, so this one went from ${stat.mode.toString(8)} to ${this.#mode.toString(8)}`,
    );
  }

  #holdsOnlyMarker(): boolean {
    return this.#files.names(this.path, Infinity).every((name) =>
      name === MARKER_NAME || name === "lost+found"
    );
  }
}
