import { type ArchivedBackup, archiveJson } from "../../api/archive.ts";
import {
  type ImportEvent,
  importRestic,
  type ResticImported,
  type SnapshotImport,
} from "../../api/import_restic.ts";
import { importTar } from "../../api/import_tar.ts";
import { EXIT_CODES } from "../../api/outcome.ts";
import type { PathEvent } from "../../archive/report.ts";
import { KiB } from "../../base/buffers.ts";
import { interruptible } from "../../base/concurrency.ts";
import { FirnError, UsageError } from "../../base/errors.ts";
import {
  formatBytes,
  formatDuration,
  formatTally,
  formatTime,
  plural,
  printable,
  wrap,
} from "../../base/text.ts";
import { systemReason } from "../../files/file_system.ts";
import { requireUtf8 } from "../../files/names.ts";
import { shortId } from "../../format/ids.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import type { Output } from "../terminal/output.ts";
import { askSecret, canAsk } from "../terminal/prompts.ts";
import { archiveLines, showArchivedPath } from "./archive_report.ts";

const READ_BYTES = 256 * KiB;

function showSnapshot(
  output: Output,
  { status, resticId, time, name, snapshot, files, bytes, error }: SnapshotImport,
): void {
  if (error) {
    return output.warn(
      `restic snapshot ${shortId(resticId)} was not imported: ${error.replace(/\.?$/, ".")}`,
    );
  }
  const holds = snapshot && `${plural(files!, "file")}, ${formatBytes(bytes!)}`;
  const ids = `${shortId(resticId)}${snapshot ? ` -> ${shortId(snapshot)}` : ""}`;
  const state =
    { present: "(already here)", forgotten: "(forgotten)", incomplete: "(incomplete)" }[status as string];
  const line = printable([ids, formatTime(time!), name, holds, state].filter(Boolean).join("  "));
  if (status === "present" || status === "forgotten" || output.flags.json) output.detail(line);
  else if (!output.flags.quiet) output.line(line);
}

function countsOf({ snapshots }: ResticImported): Record<SnapshotImport["status"], number> {
  const counts = { imported: 0, incomplete: 0, present: 0, forgotten: 0, refused: 0, failed: 0 };
  for (const { status } of snapshots) counts[status]++;
  return counts;
}

function resticLines(result: ResticImported, elapsed: number): string[] {
  const { imported, incomplete, present, forgotten, refused, failed } = countsOf(result);
  const { dryRun, snapshots, bytesRead, bytesUploaded } = result;
  const others = formatTally({
    "already here": present,
    "forgotten in firn": forgotten,
    incomplete,
    refused,
    failed,
  });
  return [
    `${dryRun ? "Would import" : "Imported"} ${imported} of ${plural(snapshots.length, "snapshot")}${
      others && ` (${others})`
    }`,
    ...bytesUploaded === 0 ? [] : [
      `  Read      ${formatBytes(bytesRead)}`,
      `  Uploaded  ${formatBytes(bytesUploaded)} in ${formatDuration(elapsed)}`,
    ],
    ...incomplete + failed === 0 ? [] : wrap(
      "Some files could not be imported, so keep the restic repository. `restic check --read-data` shows its " +
        "damage. Once that is repaired, run this import again.",
    ),
  ];
}

async function fromRestic(
  session: Session,
  flags: SettingsOf<"import restic">,
  repository?: string,
): Promise<number> {
  const { output } = session;
  const started = output.clock();
  const askPassword = (wasWrong: boolean): Promise<string> =>
    askSecret(session, `${wasWrong ? "That password is wrong.\n" : ""}Password of the restic repository: `);
  const request = { ...flags, repository, askPassword: canAsk() ? askPassword : undefined };
  const result = await runJob<ResticImported, ImportEvent>(
    session,
    flags,
    (...job) => importRestic(...job, request),
    { onEvent: (event) => showSnapshot(output, event) },
  );
  const { outcome, ...fields } = result;
  const counts = countsOf(result);
  const status = outcome !== "success" ? "incomplete" : counts.imported > 0 ? "imported" : "unchanged";
  output.summary({ status, ...counts, ...fields }, resticLines(result, output.clock() - started));
  return EXIT_CODES[outcome];
}

/** A pipe has no size and cannot seek, so a file is read as one too. */
async function* bytesOf(path: string, label: string, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  try {
    using file = path === "-" ? undefined : await interruptible(() => Deno.open(path), signal);
    for (let room = new Uint8Array();;) {
      if (room.length === 0) room = new Uint8Array(READ_BYTES);
      const count = await interruptible(() => (file ?? Deno.stdin).read(room), signal);
      if (count === null) return;
      yield room.subarray(0, count);
      room = room.subarray(count);
    }
  } catch (error) {
    signal.throwIfAborted();
    throw new FirnError("source-missing", `Cannot read ${label}: ${systemReason(error)}.`);
  }
}

async function fromTar(session: Session, flags: SettingsOf<"import tar">, path: string): Promise<number> {
  const { output, signal } = session;
  if (path === "-" && Deno.stdin.isTerminal()) {
    throw new UsageError(
      "usage",
      "Pipe a tar file into this command, or give its path in place of the dash.",
    );
  }
  const started = output.clock();
  const label = path === "-" ? "standard input" : requireUtf8(path, "a tar file");
  const request = { ...flags, label, content: bytesOf(path, label, signal), listPaths: output.flags.verbose };
  const result = await runJob<ArchivedBackup, PathEvent>(
    session,
    flags,
    (...job) => importTar(...job, request),
    { onEvent: (event) => showArchivedPath(output, event) },
  );
  output.summary(archiveJson(result), archiveLines({ operands: [] }, result, output.clock() - started));
  return EXIT_CODES[result.outcome];
}

export const define: Define = (command, session) => {
  command.description("Bring old backups into a repository, from restic or from tar files.");
  const restic = command.command("restic [repository]").description(
    "Import the snapshots of a restic repository, which firn only reads. Its password comes from RESTIC_PASSWORD, " +
      "RESTIC_PASSWORD_FILE or RESTIC_PASSWORD_COMMAND, or firn asks. A second run imports only what is new.",
  );
  setAction<SettingsOf<"import restic">>(addFlags(restic, "import restic"), session, [
    "firn import restic /srv/restic --repo /mnt/backup/firn",
    "firn import restic sftp:anna@nas:/backup/restic --dry-run",
    "# Continue a backup that has a name:",
    "firn import restic /srv/restic --path /srv/photos --name photos",
  ], (flags, [repository]) => fromRestic(session, flags, repository));
  const tar = command.command("tar <file>").description(
    "Import a tar file as one snapshot. It may be compressed with gzip or zstd. A dash reads standard input.",
  );
  setAction<SettingsOf<"import tar">>(addFlags(tar, "import tar"), session, [
    "firn import tar site-2019.tar.gz --name site --time 2019-06-30",
    "borg export-tar /srv/borg::monday - | firn import tar - --name data --root /srv/data --time 2026-06-01",
  ], (flags, [path]) => fromTar(session, flags, path));
};
