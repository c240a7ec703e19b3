// The paths of one snapshot, by themselves or beside a local folder.
import type { DamageError } from "../base/errors.ts";
import { plural, printablePath } from "../base/text.ts";
import { type ContentState, FileStates } from "../browse/file_states.ts";
import { parseRelativePath, type RelativePath, splitPath } from "../files/names.ts";
import { existingFolder } from "../files/real_path.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { type Place, SideBySide } from "../local/local.ts";
import type { View } from "../repository/repository.ts";
import { belowSource, locatePath } from "../repository/tree/locate_path.ts";
import { PackStates } from "../retrieval/pack_states.ts";
import type { Values } from "../settings/setting.ts";
import type { LISTING } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { type LeftOut, type SnapshotRequest, viewSnapshot } from "./snapshots.ts";

export type LsRequest = SnapshotRequest & Omit<Values<typeof LISTING>, "long"> & { path?: string };

export interface LsRow extends Place {
  /** Whether a stored file's content can be read now. */
  state?: ContentState;
  /** Whether the local folder has something else here. */
  differs?: boolean;
}

export interface LsBatch {
  rows: LsRow[];
  /** Whether the store has tiers, so that any file may be offline. */
  tiered: boolean;
}

interface LsOptions {
  path: string;
  /** How many levels below the path to list. */
  depth: number;
  leftOut(message: string): void;
  onDamage(folder: RelativePath, error: DamageError): void;
}

/** Yields what a folder holds, in walk order. Anything else lists as itself. */
async function* storedRows(
  { trees }: View,
  snapshot: Snapshot,
  { path, depth, onDamage }: LsOptions,
): AsyncGenerator<LsRow[]> {
  const start = await locatePath(trees, snapshot, path);
  const deepest = splitPath(start.path).length + depth;
  const walk = trees.walk(start, {
    enter: ({ path }) => splitPath(path).length < deepest,
    onDamage: ({ path }, error) => onDamage(path, error),
  });
  for await (const visits of walk) {
    const listed = visits[0] === start && start.entry.kind === "directory" ? visits.slice(1) : visits;
    yield listed.map((stored) => ({ path: stored.path, stored }));
  }
}

async function* rowsBeside(
  view: View,
  snapshot: Snapshot,
  root: string,
  { path, depth, leftOut, onDamage }: LsOptions,
): AsyncGenerator<LsRow[]> {
  const listing = new SideBySide(view, root, {
    enter: ({ path }) => splitPath(path).length < splitPath(start.path).length + depth,
    onDamage,
    onUnreadable: ({ message }) => leftOut(message),
    onBadPointer: (pointer, problem) => leftOut(`The pointer ${printablePath(pointer)} ${problem}.`),
  });
  const start: Place = await locatePath(view.trees, snapshot, path).then(
    (stored) => listing.at(stored.path, stored),
    (error) => {
      const relative = parseRelativePath(belowSource({ source: root }, path) ?? path);
      const place = error.code === "no-path" && relative ? listing.at(relative, undefined) : undefined;
      if (!place?.file && !place?.pointer) throw error;
      return place;
    },
  );
  for await (const places of listing.walk(start)) {
    yield places.map((place) => ({ ...place, differs: listing.differs(place) }));
  }
}

/** Yields the rows in walk order. It reads no file content. */
export function ls(
  context: JobContext<LeftOut>,
  connection: Connection,
  request: LsRequest,
): AsyncGenerator<LsBatch> {
  const { path = "", depth = Infinity, unreadable } = request;
  const local = request.local === undefined ? undefined : existingFolder("--local", request.local);
  const leftOut = (message: string): void => context.emit({ kind: "left-out", message });
  const options: LsOptions = {
    ...{ path, depth, leftOut },
    onDamage: (folder, { message }) => leftOut(`Cannot list all of ${printablePath(folder)}: ${message}`),
  };
  return connection.stream(context, {}, async function* (repository) {
    const { snapshot, view } = await viewSnapshot(connection, repository, request);
    const states = new FileStates(view, await PackStates.list(view));
    let marked = 0;
    for await (
      const all of local === undefined
        ? storedRows(view, snapshot, options)
        : rowsBeside(view, snapshot, local, options)
    ) {
      context.signal.throwIfAborted();
      const rows = unreadable
        ? all.filter(({ stored }) => stored?.unreadableSince || stored?.entry.changingSince)
        : all;
      marked += rows.filter(({ stored }) =>
        stored?.unreadableSince && stored.entry.kind !== "directory"
      ).length;
      const files = rows.filter(({ stored }) => stored?.entry.kind === "file");
      const found = await states.of(files.map(({ stored }) => stored!.entry));
      files.forEach((row, at) => row.state = found[at]);
      yield { rows, tiered: view.store.tiers !== undefined };
    }
    if (!unreadable || path !== "" || depth !== Infinity || marked >= snapshot.counts.unreadable) return;
    context.emit({
      kind: "note",
      message:
        `When it made this snapshot, firn could not read ${plural(snapshot.counts.unreadable, "path")}. ` +
        "A path that firn has never read is not listed here. `firn history` shows the warnings that name it.",
    });
  });
}
