// What `check` and `repair` share: the source folder, and the account of damaged files and blobs.
import type { ArchiveOptions } from "../archive/archive.ts";
import { FirnError } from "../base/errors.ts";
import { plural } from "../base/text.ts";
import { ListedPaths } from "../files/listed_paths.ts";
import type { RelativePath } from "../files/names.ts";
import type { AffectedFile } from "../maintain/check/damage.ts";
import type { Problem } from "../maintain/check/problems.ts";
import type { SourceFolder } from "../maintain/check/source_folder.ts";
import type { Repository } from "../repository/repository.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { plainSelection } from "../settings/selection.ts";
import type { SelectionSettings } from "../settings/table.ts";
import { StoreError } from "../store/store.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";

const MOST_SOURCE_WARNINGS = 20;

const REDUNDANT = "Nothing is lost, and `firn repair` rebuilds it.";

const REMARKS: Partial<Record<Problem["kind"], string>> = {
  "damaged-table": REDUNDANT,
  "missing-table": REDUNDANT,
  "damaged-index": REDUNDANT,
  "damaged-spare": REDUNDANT,
  "no-snapshots": "Run the backup again, or copy the rest of the repository.",
  "damaged-notice": "No backup can finish until `firn repair` clears it.",
};

/** The first items of what may be a very long list, and the count of all. */
export class ShortList<Item> {
  count = 0;
  readonly first: Item[] = [];

  constructor(private readonly limit: number) {}

  add(item: Item): void {
    if (this.count++ < this.limit) this.first.push(item);
  }
}

export type FileList = ShortList<AffectedFile>;

/** Returns the percentage that `--read-data` asks for. */
export function percentToRead(readData: number | true): number {
  return readData === true ? 100 : readData;
}

/** Warns of the first `limit` problems, the harmful ones first. */
export function warnOfProblems(
  warn: (message: string) => void,
  problems: readonly Problem[],
  limit: number,
): void {
  const shown = problems.toSorted((a, b) => Number(a.harmless) - Number(b.harmless)).slice(0, limit);
  for (const { kind, reason, harmless, accepted } of shown) {
    const remark = accepted
      ? "That loss was accepted earlier."
      : REMARKS[kind] ?? (harmless && "No snapshot relies on it.");
    warn(remark ? `${reason} ${remark}` : reason);
  }
  const more = problems.length - shown.length;
  if (more > 0) {
    warn(
      `${
        plural(more, "more file of the repository has", "more files of the repository have")
      } problems; -v lists them all.`,
    );
  }
}

/** A folder, and how it is archived. */
export interface ArchivedFolder extends ArchiveOptions {
  folder: string;
  /** The same, for a backup of only these paths of the folder. */
  narrowedTo(paths: ListedPaths): ArchiveOptions;
}

/** How the source was archived, which rebuilding its listings has to repeat. */
export type SourceSettings =
  & SelectionSettings
  & Pick<SettingsOf<"check">, "name" | "host" | "smallFileSize">
  & { ownHost?: string };

/** Returns what `archive` would make of a folder. Without `force`, its guards throw a `SkippedError`. */
export async function describeSource(
  context: JobContext,
  connection: Connection,
  settings: SourceSettings,
  { folder, force }: { folder: string; force: boolean },
): Promise<ArchivedFolder> {
  const { archiveOptionsOf, subjectOf } = await import("./archive_request.ts");
  const { name, ownHost, host = ownHost, smallFileSize, exclusions, scope, sentinel } = settings;
  const request = {
    ...plainSelection(settings),
    ...{ name, host, smallFileSize, exclusions, scope, sentinel, force },
    operands: [folder],
    root: folder,
    rehash: true,
  };
  const subject = subjectOf(connection.caller.env, request);
  return {
    ...archiveOptionsOf(context, connection, request, subject),
    folder: subject.folder!,
    narrowedTo: (paths) => archiveOptionsOf({ emit(): void {} }, connection, request, { ...subject, paths }),
  };
}

/** Shows the folder through the eyes of an archive that writes nothing. */
export function openSourceFolder(
  context: JobContext,
  repository: Repository,
  request: ArchivedFolder,
): SourceFolder {
  const [{ emit }, { folder }] = [context, request];
  let warnings = 0;
  /** A folder that `archive` would refuse, as for a bad rule file, may still hold lost chunks. */
  const orWarn = (what: string, work: Promise<void>): Promise<void> =>
    work.catch((error) => {
      if (!(error instanceof FirnError) || error instanceof StoreError) throw error;
      emit({ kind: "warning", message: `Cannot ${what} ${folder}: ${error.message}` });
    });
  /** The paths that were listed are not settings that a check is given, so they come from the last snapshot. */
  const asArchived = async (): Promise<ArchiveOptions> => {
    const { snapshots } = await listSnapshots(repository);
    const paths = snapshots.findLast(({ name }) => name === request.name)?.rules?.paths;
    return paths ? request.narrowedTo(new ListedPaths(paths as RelativePath[])) : request;
  };
  return {
    folder,
    async rebuildListings(onChunk): Promise<void> {
      const { rebuildListings } = await import("../archive/archive.ts");
      await orWarn(
        "rebuild the lists of files from",
        rebuildListings(context, repository, await asArchived(), onChunk),
      );
    },
    async findExcluded(onPath): Promise<void> {
      const { listExclusions } = await import("../archive/archive.ts");
      await orWarn("apply the rules to", listExclusions(context, repository, await asArchived(), onPath));
    },
    onUnreadable: ({ message }) =>
      emit({ kind: ++warnings <= MOST_SOURCE_WARNINGS ? "warning" : "detail", message }),
  };
}
