import type { RelativePath } from "../files/names.ts";
import type { Repository } from "../repository/repository.ts";
import { pauser } from "../base/concurrency.ts";
import type { ArchiveEvent, ArchiveOptions } from "./archive_options.ts";
import { Pass } from "./pass.ts";
import { startRun } from "./start_run.ts";
import { walk } from "./walk/walk.ts";

/** Gives `onPath` each path that archiving this folder would leave out. It reads no file's content. */
export async function listExclusions(
  repository: Repository,
  options: ArchiveOptions,
  folder: string,
  onPath: (path: RelativePath) => void,
): Promise<void> {
  const onEvent = (event: ArchiveEvent): void => void (event.kind === "excluded" && onPath(event.path));
  const run = await startRun(repository, { ...options, dryRun: true, force: true, listPaths: true, onEvent });
  using pass = new Pass(run, false);
  await walk(pass, folder).pipeTo(new WritableStream({ write: pauser(options.signal) }));
}
