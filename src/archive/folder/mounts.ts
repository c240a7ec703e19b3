// Where file systems are mounted in the source, and where they were. A disk that has gone is not a deletion.
import { type FileStat, type FileSystem, unlessFileError } from "../../files/file_system.ts";
import { baseName, foldersUpFrom, parentPath, type RelativePath, ROOT } from "../../files/names.ts";
import { isFirnMount, KERNEL_TYPES, volumeType } from "../../files/volume_types.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { SkippedMount } from "../report.ts";
import type { RuledFolder } from "./exclusions.ts";
import type { MountVolumes, SourceFiles } from "./source_files.ts";

type OnVolume = Pick<FileStat, "volume">;

/** Logins, containers and snaps bring mounts here and take them away, every day and for good. */
const TEMPORARY_MOUNT = new RegExp(
  "^/(snap|run/(user|credentials|docker|containerd|snapd)|" +
    "var/lib/(docker/(overlay2|rootfs|containers)|containers/storage/overlay))/",
);

export function isMountPoint(parent: OnVolume | undefined, stat: FileStat): boolean {
  return !parent || stat.mountRoot || stat.volume !== parent.volume;
}

/** A snapshot names the mount point that holds the source itself by the way up to it: `.`, `..`, `../..`. */
function isOuter(mount: string): boolean {
  return mount === "." || baseName(mount) === "..";
}

/** Whether the disk that held the source at the last snapshot is no longer mounted there. */
export function sourceWasUnmounted(mounts: MountVolumes, parent: Snapshot): boolean {
  const [before, now] = [parent.mounts.find(isOuter), mounts.keys().find(isOuter)];
  return before !== undefined && (now === undefined || now.length > before.length);
}

export class Mounts {
  readonly #earlier: Set<string>;
  /** For each folder above an earlier mount point, its names that lead to one. */
  readonly #ways = new Map<RelativePath, Set<string>>();
  readonly #files: FileSystem;
  /** Linux flags mount points since 5.8. A volume without the flag is then a btrfs subvolume, which cannot be ejected. */
  readonly #areFlagged: boolean;

  /** `snapshots` are those whose mount points are expected again. */
  constructor(
    private readonly source: SourceFiles,
    snapshots: readonly Snapshot[],
  ) {
    const earlier = snapshots.flatMap(({ mounts }) => mounts);
    this.#files = source.files;
    this.#areFlagged = unlessFileError(() => this.#files.stat("/").mountRoot) ?? false;
    this.#earlier = new Set(
      earlier.filter((mount) =>
        !isOuter(mount) && !TEMPORARY_MOUNT.test(source.locate(mount as RelativePath))
      ),
    );
    for (const mount of this.#earlier) {
      for (let path = mount as RelativePath; path !== ROOT; path = parentPath(path)) {
        const names = this.#ways.get(parentPath(path)) ?? new Set();
        this.#ways.set(parentPath(path), names.add(baseName(path)));
      }
    }
    unlessFileError(() => this.#noteOuter(source.root));
  }

  /** Notes a folder that the walk enters, if something is mounted on it. */
  note(parent: OnVolume | undefined, path: RelativePath, stat: FileStat): void {
    if (!parent || this.#isMount(parent, stat)) this.source.mounts.set(path, stat.volume);
  }

  /** Why the walk does not enter this folder of the source, if it is a mount point to be skipped. */
  skipping(
    parent: OnVolume & RuledFolder,
    path: RelativePath,
    stat: FileStat,
  ): SkippedMount["reason"] | undefined {
    if (!isMountPoint(parent, stat)) return undefined;
    if (stat.volume !== parent.volume && parent.rules.filter.stopsAtMount(path)) return "one-file-system";
    if (isFirnMount(this.source.locate(path))) return "firn";
    return KERNEL_TYPES.has(volumeType(this.source.locate(path))) ? "kernel" : undefined;
  }

  /** The names in a folder that were mount points at the last snapshot, or led to one. */
  namesExpectedIn(folder: RelativePath): ReadonlySet<string> | undefined {
    return this.#ways.get(folder);
  }

  /** Why what has this path now, if anything, is not to be taken for what the last snapshot had there. */
  doubtAbout(parent: OnVolume, path: RelativePath, stat: FileStat | undefined): string | undefined {
    if (this.#earlier.size === 0) return undefined;
    const isFolder = stat?.kind === "directory";
    if (this.#earlier.has(path) && !(isFolder && isMountPoint(parent, stat))) {
      return `It was a mount point, and ${stat ? "nothing is mounted there now" : "has been removed"}`;
    }
    return !isFolder && this.#ways.has(path) ? "It held a mount point, and has been removed" : undefined;
  }

  #isMount(parent: OnVolume, stat: FileStat): boolean {
    return this.#areFlagged ? stat.mountRoot : isMountPoint(parent, stat);
  }

  #noteOuter(root: string): void {
    const stats = foldersUpFrom(root).map((folder) => this.#files.stat(folder));
    const steps = stats.slice(0, -1).findIndex((stat, at) => this.#isMount(stats[at + 1], stat));
    if (steps < 0) return;
    this.source.mounts.set((Array(steps).fill("..").join("/") || ".") as RelativePath, undefined);
  }
}
