import { type Command, Option } from "commander";
import {
  parseCompression,
  parseFileName,
  parseLabel,
  parsePackSize,
  parsePartialEvery,
  parseSmallFileSize,
} from "../../../settings/archive_values.ts";
import { TIERS } from "../../../store/store.ts";
import { type Define, setAction } from "../../define.ts";
import { addRepositoryOptions, addWorkerOption, oneOf, parsedBy, repeated } from "../../options.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import { printReport } from "../../report.ts";
import type { Session } from "../../session.ts";
import { addChoosingOptions, addHostOptions, type ArchiveFlags } from "./flags.ts";
import { archiveAndReport } from "./job.ts";
import { subjectOf } from "./subject.ts";

async function archive(session: Session, flags: ArchiveFlags, operands: string[]): Promise<number> {
  const subject = subjectOf(session, operands, flags);
  const report = await recordedRun(
    session,
    { command: "archive", flags, name: subject.name, folder: subject.folder },
    (session, run) => archiveAndReport(session, subject, flags, run.onArchiveEvent),
  );
  return printReport(session, report);
}

/** Commander would take a flag that starts with `--no-` for the undoing of another. */
function patternOption(flag: string, description: string): Option {
  return Object.assign(new Option(`${flag} <pattern>`, description).argParser(repeated), { negate: false });
}

function addStoringOptions(command: Command): void {
  command
    .optionsGroup("Reading and storing:")
    .addOption(new Option("--rehash", "read every file, changed or not").conflicts("fastHash"))
    .option("--fast-hash", "trust size, mtime and samples where ctime or inode moved")
    .option("--download-placeholders", "also read files that OneDrive or iCloud keeps in the cloud")
    .option("--tier <tier>", "hot, cool, cold or archive (default: the repository's)", oneOf(TIERS))
    .option(
      "--compression <level>",
      "zstd level from 1 to 19, or none (default: 3)",
      parsedBy(parseCompression),
    )
    .addOption(patternOption("--no-compress", "store what matches as it is"))
    .addOption(patternOption("--no-group", "give each match packs of its own"))
    .option("--pack-size <size>", "the size of data blobs (default: 64MiB)", parsedBy(parsePackSize))
    .option(
      "--small-file-size <size>",
      "bundle files under this size (default: 1MiB)",
      parsedBy(parseSmallFileSize),
    )
    .option(
      "--partial-every <duration>",
      "publish a long run's progress (default: 6h)",
      parsedBy(parsePartialEvery),
    );
  addWorkerOption(command)
    .optionsGroup("Keeping files only in the repository:")
    .option("--write-pointers", "write NAME.pointer.firn beside each file")
    .option("--remove-local", "then delete each file that is safely stored")
    .option("--remove-only <pattern>", "delete only what matches", repeated);
}

export const define: Define = (command, session) => {
  command
    .description(
      "Store a snapshot of a folder's contents, or of a command's output. Only what the repository lacks is " +
        "uploaded. The first archive into an empty location creates the repository.",
    )
    .usage("<dir> [options]\n       firn archive --name <name> --as <file> [options] -- <command…>")
    .argument("[dir...]")
    .option("--name <name>", "the backup's name (default: HOST:/path)", parsedBy(parseLabel))
    .option(
      "--tag <tag>",
      "tag the snapshot; may be repeated",
      (tag, tags?: string[]) => repeated(parsedBy(parseLabel)(tag), tags),
    )
    .option(
      "--as <file>",
      "store the output of the command after -- under this name",
      parsedBy(parseFileName),
    )
    .option("--dry-run", "say what would be stored, and write nothing; -v lists paths")
    .option("--force", "go ahead though the source looks empty, unmounted or different")
    .option("--create", "create the repository if the location is empty (the default; FIRN_CREATE)")
    .option("--no-create", "fail if there is no repository")
    .option("--no-passphrase", "if this creates the repository, give it no passphrase")
    .option("--log-files", "log each changed and excluded path");
  addHostOptions(command);
  addChoosingOptions(command);
  addStoringOptions(command);
  addRepositoryOptions(command);
  setAction<ArchiveFlags>(command, session, [
    "firn archive ~/photos --repo /mnt/backup/firn",
    "firn archive /srv --repo azure://acme/backups --name srv --exclude '*.tmp'",
    "firn archive --name db --as shop.sql -- pg_dump shop",
    "# Keep one folder only in the repository:",
    "firn archive ~/photos --write-pointers --remove-local --remove-only /2019",
  ], (flags, operands) => archive(session, flags, operands));
};
