// Where in a repository the user is. All of it is in the address.
import type { BackupView, EntryView, SnapshotView } from "../../../routes/browse.ts";
import { linkTo, type Params } from "../../address.ts";
import type { IconName } from "../../components/icon.tsx";

export interface BrowsePlace {
  repository: string;
  backup: BackupView;
  snapshot: SnapshotView;
  hasTiers: boolean;
  /** `path` is the folder, `file` the open file, `search` the text, and `since` the snapshot to compare with. */
  params: Params;
}

/** Returns the link to this place with some of its parameters changed. */
export function linkFrom({ repository, snapshot, params }: BrowsePlace, changes: Params): string {
  return linkTo("browse", { ...params, repository, snapshot: snapshot.id, ...changes });
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function parentOf(path: string): string | undefined {
  return path.includes("/") ? path.slice(0, path.lastIndexOf("/")) : undefined;
}

/** A folder opens in the file manager. Anything else opens over what is shown, as `snapshot` has it. */
export function linkToEntry(
  place: BrowsePlace,
  { kind, path }: EntryView,
  snapshot = place.snapshot.id,
): string {
  return kind === "directory"
    ? linkTo("browse", { repository: place.repository, snapshot, path })
    : linkFrom(place, { file: path, version: snapshot === place.snapshot.id ? undefined : snapshot });
}

export function iconOf({ kind, path }: EntryView): IconName {
  if (kind === "directory") return "folder";
  if (kind === "symlink") return "link";
  return /\.(jpe?g|png|gif|webp|avif|bmp|svg|heic|tiff?)$/i.test(path) ? "image" : "file";
}
