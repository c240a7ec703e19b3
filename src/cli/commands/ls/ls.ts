import { EXIT } from "../../../api/outcome.ts";
import { plural, printablePath } from "../../../base/text.ts";
import { fileState } from "../../../browse/file_state.ts";
import { type ListOptions, listSnapshot } from "../../../browse/list_snapshot.ts";
import { parseRelativePath, splitPath } from "../../../files/names.ts";
import type { Snapshot } from "../../../format/snapshot.ts";
import { type Place, SideBySide } from "../../../local/local.ts";
import { belowSource, locatePath } from "../../../repository/tree/locate_path.ts";
import type { Repository } from "../../../repository/repository.ts";
import { PackStates } from "../../../retrieval/pack_states.ts";
import { chosenSnapshot } from "../../access/snapshot_choice.ts";
import { withRepository } from "../../access/with_repository.ts";
import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import type { RepositoryFlags, SelectionFlags } from "../../options.ts";
import type { Session } from "../../session.ts";
import { printEach } from "../../terminal/entries.ts";
import { type Row, rowJson, rowText } from "./row.ts";

interface LsFlags extends RepositoryFlags, SelectionFlags {
  long?: boolean;
  depth?: number;
  unreadable?: boolean;
  local?: string;
}

interface Request extends ListOptions {
  repository: Repository;
  snapshot: Snapshot;
  path: string;
  /** Says what could not be listed. */
  complain(message: string): void;
}

async function* storedPlaces(request: Request): AsyncGenerator<Place[]> {
  const { repository: { trees }, snapshot, path } = request;
  for await (const visits of listSnapshot(trees, await locatePath(trees, snapshot, path), request)) {
    yield visits.map((stored) => ({ path: stored.path, stored }));
  }
}

async function* placesBeside(folder: string, request: Request): AsyncGenerator<Place[]> {
  const { repository, repository: { trees }, snapshot, path, complain } = request;
  const root = (await import("../../existing_folder.ts")).existingFolder("--local", folder);
  const listing = new SideBySide(repository, root, {
    enter: ({ path }) => splitPath(path).length < splitPath(start.path).length + request.depth,
    onDamage: request.onDamage,
    onUnreadable: ({ message }) => complain(message),
    onBadPointer: (pointer, problem) => complain(`The pointer ${printablePath(pointer)} ${problem}.`),
  });
  const start: Place = await locatePath(trees, snapshot, path).then(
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

async function ls(session: Session, repository: Repository, flags: LsFlags, path: string): Promise<number> {
  const { output } = session;
  const snapshot = await chosenSnapshot(repository, flags);
  let exitCode: number = EXIT.ok;
  const complain = (message: string): void => {
    exitCode = EXIT.partial;
    output.warn(message);
  };
  const request: Request = {
    repository,
    snapshot,
    path,
    depth: flags.depth ?? Infinity,
    complain,
    onDamage: (folder, { message }) => complain(`Cannot list all of ${printablePath(folder)}: ${message}`),
  };
  const layout = { long: !!flags.long, local: flags.local !== undefined, tiered: repository.store.hasTiers };
  const places = flags.local === undefined ? storedPlaces(request) : placesBeside(flags.local, request);
  const states = await PackStates.list(repository);
  let marked = 0;
  await printEach(session, places, async (place) => {
    const { entry, unreadableSince } = place.stored ?? {};
    if (flags.unreadable && !unreadableSince && !entry?.changingSince) return;
    if (unreadableSince && entry?.kind !== "directory") marked++;
    const row: Row = place;
    if (entry?.kind === "file") row.state = await fileState(repository, states, entry);
    output.row(() => rowJson(row, layout), () => rowText(row, layout));
  });
  if (flags.unreadable && path === "" && !flags.depth && marked < snapshot.counts.unreadable) {
    output.note(
      `This snapshot's run met ${plural(snapshot.counts.unreadable, "unreadable path")}. ` +
        "One that was never read has no entry to list; `firn history` has the run's warnings.",
    );
  }
  return exitCode;
}

export const define: Define = (command, session) => {
  command
    .description("List every path in a snapshot, or in one of its folders. It reads no file content.")
    .argument("[path]", "a folder or file in the snapshot (default: all of it)");
  addFlags(command, "ls");
  setAction<LsFlags>(
    command,
    session,
    [
      "firn ls --depth 1",
      "firn ls -l docs/2026 --snapshot 2026-06",
      "# What is here, what is only a pointer, and what is not backed up yet",
      "firn ls --local ~/photos",
    ],
    (flags, [path = ""]) =>
      withRepository(session, flags, (repository) => ls(session, repository, flags, path)),
  );
};
