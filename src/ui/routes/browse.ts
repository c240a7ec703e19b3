// Looking into snapshots. A path travels as firn prints it, since a URL cannot hold a name that is not UTF-8.
import * as v from "valibot";
import type { FolderPage } from "../../api/browser.ts";
import { diff } from "../../api/diff.ts";
import { find } from "../../api/find.ts";
import { type LeftOut, originalFolder } from "../../api/snapshots.ts";
import { DamageError, UsageError } from "../../base/errors.ts";
import { printable, printablePath } from "../../base/text.ts";
import { SECOND } from "../../base/time.ts";
import type { Size } from "../../browse/folder_sizes.ts";
import type { FilePlace } from "../../browse/file_states.ts";
import { parseRelativePath, type RelativePath } from "../../files/names.ts";
import type { EntryKind } from "../../format/entry.ts";
import { shortId } from "../../format/ids.ts";
import { isMassChange, machineOf, type Snapshot } from "../../format/snapshot.ts";
import { historiesOf } from "../../repository/select_snapshot.ts";
import { unescapePath } from "../../repository/tree/locate_path.ts";
import type { Change } from "../../repository/tree/tree_diff.ts";
import { Count, get, post, Text } from "../route.ts";
import type { Site } from "../site.ts";

export interface SnapshotView extends Size {
  id: string;
  time: string;
  /** See `originalFolder`. */
  source?: string;
  tags: string[];
  partial: boolean;
  massChange: boolean;
}

/** One backup as one machine has made it. */
export interface BackupView {
  name: string;
  host: string;
  /** Newest first. */
  snapshots: SnapshotView[];
}

export interface EntryView extends Partial<FilePlace> {
  path: string;
  kind: EntryKind;
  /** Only for a file. */
  bytes?: number;
  modified: number;
  target?: string;
  unreadableSince?: string;
  isChanging?: boolean;
}

export interface VersionView extends EntryView {
  /** The latest snapshot that holds it. */
  snapshot: string;
  first: string;
  last: string;
  isCurrent: boolean;
}

export interface ChangeView extends EntryView {
  change: Change;
}

const NAMES_PER_PAGE = 300;
const MAX_VERSIONS = 500;
const MAX_LEFT_OUT = 3;
/** The sizes that are known by then go out, and the page asks for the rest. */
const SIZING_MS = 300;

export const PLACE = { repository: Text, snapshot: Text, path: Text };

export function pathFrom(printed: string): RelativePath {
  const path = parseRelativePath(unescapePath(printed));
  if (path === undefined) throw new UsageError("bad-path", 'A path in a snapshot cannot hold "..".');
  return path;
}

function snapshotView(snapshot: Snapshot): SnapshotView {
  const { id, time, tags, partial, counts: { files, bytes } } = snapshot;
  return {
    id,
    time,
    tags,
    partial,
    files,
    bytes,
    source: originalFolder(snapshot),
    massChange: isMassChange(snapshot),
  };
}

function entryView({ path, entry, unreadableSince, place }: FolderPage["rows"][number]): EntryView {
  return {
    ...{
      path: printablePath(path),
      kind: entry.kind,
      modified: entry.mtime[0] * SECOND,
      unreadableSince,
      ...place,
    },
    bytes: entry.kind === "file" ? entry.size : undefined,
    target: entry.target && printable(entry.target),
    isChanging: entry.changingSince !== undefined || undefined,
  };
}

/** Finds the versions in the backup that `snapshot` belongs to.  */
async function versionsOf(
  site: Site,
  { repository, snapshot }: { repository: string; snapshot: string },
  { pattern, isExact, signal }: { pattern: string; isExact?: boolean; signal: AbortSignal },
): Promise<{ versions: VersionView[]; hasMore: boolean; leftOut: string[] }> {
  const chosen = await site.browsers.use(repository, (browser) => browser.snapshot(snapshot));
  const [versions, leftOut] = [[] as VersionView[], [] as string[]];
  const request = {
    pattern,
    name: chosen.name,
    ignoreCase: true,
    isExact,
    maxPaths: isExact ? undefined : MAX_VERSIONS + 1,
  };
  const context = site.context<LeftOut>({
    signal,
    emit: (event) =>
      event.kind === "left-out" && leftOut.length < MAX_LEFT_OUT && leftOut.push(event.message),
  });
  for await (const batch of find(context, site.connection(repository), request)) {
    for (const { path, entry, first, last, current } of batch.versions) {
      if (machineOf(last) !== machineOf(chosen)) continue;
      const times = { snapshot: last.id, first: first.time, last: last.time, isCurrent: current };
      versions.push({ ...entryView({ path, entry }), ...times });
    }
    // Of one file's versions, the newest matter most, and they come last.
    if (!isExact && versions.length > MAX_VERSIONS) break;
  }
  const shown = isExact ? versions.slice(-MAX_VERSIONS) : versions.slice(0, MAX_VERSIONS);
  return { versions: shown, hasMore: versions.length > MAX_VERSIONS, leftOut };
}

export const BROWSE_ROUTES = {
  "snapshots": get({ repository: Text }, ({ browsers }, { repository }) => {
    browsers.forget(repository);
    return browsers.use(repository, ({ list, view }) => ({
      backups: historiesOf(list.snapshots).map((history): BackupView => (
        { name: history[0].name, host: history.at(-1)!.host, snapshots: history.map(snapshotView).reverse() }
      )),
      unreadable: list.unreadable.map(({ id }) => shortId(id)),
      hasTiers: view.store.tiers !== undefined,
    }));
  }),

  "folder": get(
    { ...PLACE, after: v.optional(Text), containing: v.optional(Text) },
    ({ browsers }, { repository, snapshot, path, after, containing }, { signal }) =>
      browsers.use(repository, async (browser) => {
        const request = { after: after && unescapePath(after), containing, limit: NAMES_PER_PAGE, signal };
        const { rows, ...rest } = await browser.page(await browser.find(snapshot, pathFrom(path)), request);
        return { entries: rows.map(entryView), ...rest };
      }),
  ),

  "entry": get(
    PLACE,
    ({ browsers }, { repository, snapshot, path }) =>
      browsers.use(repository, async (browser) => {
        const visit = await browser.find(snapshot, pathFrom(path));
        return entryView({ ...visit, place: await browser.placeOf(visit) });
      }),
  ),

  /** Returns the sizes of the first few paths, with null for a damaged one. It is a POST only for its length. */
  "sizes": post(
    { repository: Text, snapshot: Text, paths: v.pipe(v.array(Text), v.maxLength(NAMES_PER_PAGE)) },
    ({ browsers }, { repository, snapshot, paths }, { signal }) =>
      browsers.use(repository, async (browser) => {
        const [sizes, started] = [[] as (Size | null)[], performance.now()];
        for (const path of paths) {
          const measuring = browser.find(snapshot, pathFrom(path)).then((visit) =>
            browser.sizeOf(visit, signal)
          );
          sizes.push(
            await measuring.catch((error) => error instanceof DamageError ? null : Promise.reject(error)),
          );
          if (performance.now() - started > SIZING_MS) break;
        }
        return sizes;
      }),
  ),

  "search": get({ repository: Text, snapshot: Text, text: Text }, (site, input, { signal }) => {
    const text = input.text.trim();
    // People type part of a name, where `firn find` takes a whole one. Brackets are then part of that name.
    const pattern = /[*?/]/.test(text) ? text : `*${text.replace(/[[\\]/g, "\\$&")}*`;
    return versionsOf(site, input, { pattern, signal });
  }),

  "versions": get(
    PLACE,
    (site, input, { signal }) =>
      versionsOf(site, input, { pattern: pathFrom(input.path), isExact: true, signal }),
  ),

  /** Counts all changes, and lists a page of them. `only` leaves the other kinds out of that list. */
  "changes": get(
    { repository: Text, from: Text, to: Text, skip: Count, only: v.optional(Text) },
    async (site, { repository, from, to, skip, only }, { signal }) => {
      const counts: Record<Change, number> = { added: 0, modified: 0, deleted: 0, metadataOnly: 0 };
      const changes: ChangeView[] = [];
      let total = 0;
      for await (const batch of diff(site.context({ signal }), site.connection(repository), { from, to })) {
        for (const { change, before, after } of batch.changes) {
          counts[change]++;
          if ((only ?? change) !== change || total++ < skip || changes.length === NAMES_PER_PAGE) continue;
          changes.push({ ...entryView(after ?? before!), change });
        }
      }
      return { counts, changes, hasMore: total > skip + changes.length };
    },
  ),
};
