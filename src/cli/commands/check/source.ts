// The source as `check --local` and `repair --from` use it: through the eyes of an archive that writes nothing.
import { FirnError } from "../../../base/errors.ts";
import type { Source } from "../../../maintain/check/source.ts";
import type { Repository } from "../../../repository/repository.ts";
import { StoreError } from "../../../store/store.ts";
import type { Workers } from "../../../base/workers.ts";
import type { Session } from "../../session.ts";
import type { ArchiveRequest } from "../archive/request.ts";
import { SOURCE_FLAGS, type SourceFlags } from "./flags.ts";

const MOST_WARNINGS = 20;

export type SourceRequest = ArchiveRequest & { folder: string };

/** What `archive` would make of the folder. Without `force`, its guards throw a `SkippedError`. */
export async function sourceRequest(
  session: Session,
  folder: string,
  flags: SourceFlags,
  force: boolean,
): Promise<SourceRequest> {
  const { subjectOf } = await import("../archive/subject.ts");
  const { archiveRequest } = await import("../archive/request.ts");
  const chosen: SourceFlags = Object.fromEntries(SOURCE_FLAGS.map((flag) => [flag, flags[flag]]));
  chosen.host ??= flags.ownHost;
  const subject = subjectOf(session, [folder], chosen);
  return { ...archiveRequest(session, subject, { ...chosen, force, rehash: true }), folder: subject.folder! };
}

export function sourceFrom(
  { output }: Session,
  repository: Repository,
  workers: Workers,
  request: SourceRequest,
): Source {
  const { folder } = request;
  let warnings = 0;
  /** A folder that `archive` would refuse, as for a bad rule file, may still hold lost chunks. */
  const orWarn = (what: string, work: Promise<void>): Promise<void> =>
    work.catch((error) => {
      if (!(error instanceof FirnError) || error instanceof StoreError) throw error;
      output.warn(`Cannot ${what} ${folder}: ${error.message}`);
    });
  return {
    folder,
    async rebuildListings(onChunk): Promise<void> {
      const { rebuildListings } = await import("../../../archive/rebuild_listings.ts");
      await orWarn("rebuild listings from", rebuildListings(repository, { ...request, workers, onChunk }));
    },
    async findExcluded(onPath): Promise<void> {
      const { listExclusions } = await import("../../../archive/list_exclusions.ts");
      await orWarn("apply the rules to", listExclusions(repository, { ...request, workers }, folder, onPath));
    },
    onUnreadable: ({ message }) =>
      ++warnings <= MOST_WARNINGS ? output.warn(message) : output.detail(message),
  };
}
