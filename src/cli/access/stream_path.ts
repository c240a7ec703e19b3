// What `cat` and `export` share: both put the bytes of one path of a snapshot on stdout.
import { UsageError } from "../../base/errors.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { locatePath } from "../../repository/tree/locate_path.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Visit } from "../../repository/tree/tree_reader.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import type { RepositoryFlags, SelectionFlags } from "../options.ts";
import type { RetrievalFlags } from "../retrieval/flags.ts";
import { withRetrieval } from "../retrieval/retrieval.ts";
import type { Session } from "../session.ts";
import { chosenSnapshot } from "./snapshot_choice.ts";
import { withRepository } from "./with_repository.ts";

export type StreamFlags = RepositoryFlags & SelectionFlags & RetrievalFlags;

export async function withPath(
  session: Session,
  flags: StreamFlags,
  [command, path]: [command: string, path: string],
  work: (repository: Repository, retrieval: Retrieval, start: Visit, snapshot: Snapshot) => Promise<number>,
): Promise<number> {
  if (session.output.flags.json) {
    throw new UsageError("usage", `firn ${command} writes content to stdout, so it has no --json.`);
  }
  return await withRepository(session, flags, async (repository) => {
    const snapshot = await chosenSnapshot(repository, flags);
    const start = await locatePath(repository.trees, snapshot, path);
    const job = [command, snapshot.name, flags.snapshot, start.path];
    return await withRetrieval(
      session,
      repository,
      flags,
      job,
      (retrieval) => work(repository, retrieval, start, snapshot),
    );
  });
}
