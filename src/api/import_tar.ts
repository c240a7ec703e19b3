// Imports a tar file as one snapshot.
import { posix } from "node:path";
import { tarSource } from "../archive/import/tar/tar_source.ts";
import { FirnError, UsageError } from "../base/errors.ts";
import { TarError } from "../format/tar.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { type ArchivedBackup, archiveSource } from "./archive.ts";
import type { PathEvent } from "../archive/report.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";

export interface TarRequest extends SettingsOf<"import tar"> {
  /** The tar file's bytes, compressed or not. */
  content: AsyncIterable<Uint8Array>;
  /** What messages call it. */
  label: string;
  listPaths?: boolean;
}

export async function importTar(
  context: JobContext<PathEvent>,
  connection: Connection,
  request: TarRequest,
): Promise<ArchivedBackup> {
  const { name, host, time, tag: tags, tier, packSize, compression, parity, dryRun, force, listPaths } =
    request;
  if (name === undefined) throw new UsageError("usage", "Give the backup's name with --name.");
  const root = request.root === undefined ? undefined : posix.resolve("/", request.root);
  try {
    const source = await tarSource(request.content, { root, smallFileSize: request.smallFileSize });
    const options = { name, host, time, tags, tier, packSize, compression, parity, dryRun, force, listPaths };
    return await archiveSource(context, connection, request, { ...options, source });
  } catch (error) {
    if (!(error instanceof TarError)) throw error;
    throw new FirnError(
      error.code,
      `Cannot import ${request.label}: ${error.message}. No snapshot was made.`,
    );
  }
}
