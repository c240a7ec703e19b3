// Imports the snapshots of a restic repository, oldest first. Each is an archive of its own, so a run that is
// stopped keeps those that it has finished. A snapshot's `original` tells a rerun that it is here, or was.
import { archive } from "../archive/archive.ts";
import { findRoot, type ResticRoot } from "../archive/import/restic/find_root.ts";
import { KnownContent } from "../archive/import/restic/known_content.ts";
import { asDamage, type ResticRepository } from "../archive/import/restic/restic_repository.ts";
import { MalformedTree, type ResticImport, resticSource } from "../archive/import/restic/restic_source.ts";
import { readTasks } from "../archive/read/read_tasks.ts";
import type { ArchiveEvent } from "../archive/report.ts";
import { type Notice, startPhase } from "../base/context.ts";
import { DamageError, SkippedError } from "../base/errors.ts";
import { formatCount, printablePath } from "../base/text.ts";
import { localPath } from "../files/names.ts";
import { foreignId, shortId } from "../format/ids.ts";
import type { ResticSnapshot } from "../format/restic.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Repository } from "../repository/repository.ts";
import { deleteSnapshots, findOriginals, listSnapshots } from "../repository/snapshots.ts";
import { frameTasks } from "../repository/write/frame_tasks.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { labelOf } from "../settings/source_paths.ts";
import { isStoreError } from "../store/store.ts";
import { Creation } from "./creation.ts";
import { countUpload, type JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import type { Outcome } from "./outcome.ts";
import { openRestic, type ResticAccess } from "./restic_access.ts";

export type ResticRequest = SettingsOf<"import restic"> & ResticAccess;

/** What has become of one of restic's snapshots. */
export interface SnapshotImport {
  resticId: string;
  /**
   * "imported" is what a dry run would do, too. An "incomplete" one is here, but lacks files that restic could not
   * give. A "refused" one was stopped by a guard, and a "failed" one by damage.
   */
  status: "imported" | "incomplete" | "present" | "forgotten" | "refused" | "failed";
  time?: string;
  name?: string;
  snapshot?: string;
  files?: number;
  bytes?: number;
  /** Why it was refused, or failed. */
  error?: string;
}

export interface ImportEvent extends SnapshotImport {
  kind: "snapshot";
}

export interface ResticImported {
  outcome: Outcome;
  dryRun: boolean;
  repositoryCreated: boolean;
  snapshots: SnapshotImport[];
  /** Of file content in the restic repository, after decompression. */
  bytesRead: number;
  bytesUploaded: number;
}

/** The worst comes first. */
const OUTCOMES = [["failed", "failure"], ["incomplete", "partial"], ["refused", "skipped"]] as const;

/** `restic tag` and `restic copy` give a snapshot a new id. These stay. */
function originalOf({ time, hostname, tree }: ResticSnapshot): string {
  return foreignId("restic", JSON.stringify([time, hostname, tree]));
}

function timeOf({ time: [seconds, nanoseconds] }: ResticSnapshot): string {
  return new Date(seconds * 1000 + Math.floor(nanoseconds / 1e6)).toISOString();
}

function hostOf({ hostname }: ResticSnapshot): string {
  return hostname || "unknown";
}

function isSameBackup(a: ResticSnapshot, b: ResticSnapshot): boolean {
  return a.hostname === b.hostname && a.paths.join("\0") === b.paths.join("\0");
}

function isChosen({ host, path, tag = [] }: ResticRequest, snapshot: ResticSnapshot): boolean {
  const plain = (text: string): string => text.replaceAll("\\", "/").replace(/(?<=.)\/+$/, "");
  return (host === undefined || host.toLowerCase() === hostOf(snapshot).toLowerCase()) &&
    (path === undefined || snapshot.paths.some((one) => plain(one) === plain(path))) &&
    tag.every((one) => snapshot.tags.includes(one));
}

function described({ id, name, counts: { files, bytes } }: Snapshot): Partial<SnapshotImport> {
  return { name, snapshot: id, files, bytes };
}

/** Ends a second try at an incomplete snapshot that has found no more than the first. */
class NoBetter extends Error {}

class Importer {
  bytesRead = 0;
  /** By backup: a snapshot of an earlier run, whose files need not be read again. */
  readonly #earlier = new Map<string, { from: ResticSnapshot; snapshot: Snapshot }>();

  constructor(
    private readonly context: JobContext<ImportEvent>,
    private readonly repository: Repository,
    private readonly request: ResticRequest,
    private readonly shared: ResticImport,
  ) {}

  noteEarlier(from: ResticSnapshot, snapshot: Snapshot): void {
    this.#earlier.set(snapshot.name, { from, snapshot });
  }

  /** `incomplete` is what an earlier run has made of it. Returns its snapshot, unless this is a dry run. */
  async import(
    from: ResticSnapshot,
    phase: string,
    incomplete?: Snapshot,
    force?: boolean,
  ): Promise<{ name: string; snapshot?: Snapshot }> {
    const { context, repository, request, shared } = this;
    const root = await findRoot(shared.blobs, from);
    const name = incomplete?.name ?? request.name ?? backupName(from, root);
    if (request.dryRun) return { name, snapshot: incomplete };
    await this.#learnFromEarlier(name);
    const checkTree = ({ unreadable, lost }: Snapshot["counts"]): void => {
      if (incomplete && unreadable >= incomplete.counts.unreadable) throw new NoBetter();
      if (lost > 0) {
        throw new DamageError("Some of its files were deleted from firn's repository during the import.");
      }
    };
    const { tier, packSize, compression, parity } = request;
    try {
      const { snapshot, counts } = await archive({ ...context, emit: this.#relay(from) }, repository, {
        ...{ name, tier, packSize, compression, parity, force, partialEvery: Infinity },
        ...{ host: hostOf(from), time: timeOf(from), tags: from.tags, original: originalOf(from) },
        source: resticSource(shared, from, root, { phase, checkTree }),
        namedAfterSource: request.name === undefined,
      });
      shared.known.commitRound();
      this.bytesRead += counts.bytesRead;
      if (incomplete) await this.#forget(incomplete, snapshot!);
      return { name, snapshot };
    } catch (error) {
      if (error instanceof NoBetter) return { name, snapshot: incomplete };
      // The damage may be in a folder that firn has stored, which the next snapshot must not count on.
      if (error instanceof DamageError) shared.known.forgetTrees();
      throw error;
    }
  }

  #relay({ id }: ResticSnapshot): (event: ArchiveEvent | Notice) => void {
    return (event) => {
      if (!("message" in event)) return;
      const place = event.kind === "problem" ? `${printablePath(event.path)}: ` : "";
      const message = `restic snapshot ${shortId(id)}: ${place}${event.message.replace(/\.?$/, ".")}`;
      this.context.emit({ kind: event.kind === "problem" ? "warning" : event.kind, message });
    };
  }

  async #learnFromEarlier(name: string): Promise<void> {
    const { repository, shared: { blobs, known } } = this;
    const earlier = this.#earlier.get(name);
    if (!this.#earlier.delete(name)) return;
    const { trees } = await repository.view();
    // What cannot be learned is read again.
    await findRoot(blobs, earlier!.from)
      .then((root) => known.learn(blobs, trees, root, earlier!.snapshot.root)).catch(asDamage);
  }

  async #forget({ id }: Snapshot, better: Snapshot): Promise<void> {
    await deleteSnapshots(this.repository, [id], better.id).catch((error) => {
      if (!isStoreError(error, "denied", "immutable")) throw error;
      this.repository.warn(
        `Snapshot ${shortId(better.id)} is more complete than ${shortId(id)}, which you can forget.`,
      );
    });
  }
}

/** The name that `firn archive` gives the same paths on that host. */
function backupName(from: ResticSnapshot, { folder, paths }: ResticRoot): string {
  return `${hostOf(from)}:${labelOf(paths.map((path) => localPath(folder, path)))}`;
}

async function importAll(
  context: JobContext<ImportEvent>,
  repository: Repository,
  request: ResticRequest,
  restic: ResticRepository,
  chosen: readonly ResticSnapshot[],
): Promise<Pick<ResticImported, "snapshots" | "bytesRead" | "bytesUploaded">> {
  const found = await findOriginals(repository, await listSnapshots(repository), chosen.map(originalOf));
  const isDue = (from: ResticSnapshot): boolean => {
    const here = found.get(originalOf(from));
    // One that was committed anew may have had a secret purged, which a second try would bring back.
    return !here || (here !== "forgotten" && here.counts.unreadable > 0 && !here.replaces);
  };
  const due = chosen.filter(isDue).length;
  using scratch = repository.local.newScratch();
  using _upload = countUpload(context.progress, repository.store);
  startPhase(context, "Reading restic's index");
  const onDamage = (id: string): void =>
    repository.warn(`restic's index file ${shortId(id)} is damaged. \`restic repair index\` rebuilds it.`);
  const importer = due === 0 ? undefined : new Importer(context, repository, request, {
    blobs: await restic.blobs(scratch, onDamage),
    known: new KnownContent(scratch),
    smallFileSize: request.smallFileSize,
  });

  let begun = 0;
  /** Those that were refused as empty. A second attempt forces them. */
  const emptied = new Set<ResticSnapshot>();
  async function importOne(from: ResticSnapshot): Promise<Omit<SnapshotImport, "resticId">> {
    const here = found.get(originalOf(from));
    if (here === "forgotten") return { status: "forgotten" };
    if (here && !isDue(from)) {
      importer?.noteEarlier(from, here);
      return { status: here.counts.unreadable > 0 ? "incomplete" : "present", ...described(here) };
    }
    if (here) importer!.noteEarlier(from, here);
    try {
      const force = emptied.has(from) || request.force;
      const phase = `Importing ${formatCount(Math.min(++begun, due))} of ${formatCount(due)}`;
      const { name, snapshot } = await importer!.import(from, phase, here, force);
      if (!snapshot) return { status: "imported", name };
      found.set(originalOf(from), snapshot);
      return { status: snapshot.counts.unreadable > 0 ? "incomplete" : "imported", ...described(snapshot) };
    } catch (error) {
      const isRefusal = error instanceof SkippedError;
      if (!isRefusal && !(error instanceof DamageError) && !(error instanceof MalformedTree)) throw error;
      if (isRefusal && error.code === "empty-source") emptied.add(from);
      return { status: isRefusal ? "refused" : "failed", error: error.message };
    }
  }

  const uploadedBefore = repository.blobs.bytesUploaded;
  const results = new Map<ResticSnapshot, SnapshotImport>();
  async function attempt(from: ResticSnapshot): Promise<void> {
    context.signal.throwIfAborted();
    results.set(from, { resticId: from.id, time: timeOf(from), ...await importOne(from) });
  }
  const tell = (from: ResticSnapshot): void => context.emit({ kind: "snapshot", ...results.get(from)! });
  for (const from of chosen) {
    await attempt(from);
    if (!emptied.has(from)) tell(from);
  }
  // An empty snapshot must not become the latest. Once one with files follows it, it is only history.
  for (const from of emptied) {
    const isPast = chosen.slice(chosen.indexOf(from) + 1)
      .some((later) => isSameBackup(later, from) && results.get(later)!.bytes);
    if (isPast) await attempt(from);
    tell(from);
  }
  const snapshots = [...results.values()];
  const bytesUploaded = repository.blobs.bytesUploaded - uploadedBefore;
  return { snapshots, bytesRead: importer?.bytesRead ?? 0, bytesUploaded };
}

export async function importRestic(
  context: JobContext<ImportEvent>,
  connection: Connection,
  request: ResticRequest,
): Promise<ResticImported> {
  using cleanUp = new DisposableStack();
  const restic = await openRestic(context, connection, request, cleanUp);
  startPhase(context, "Reading restic's snapshots");
  const unreadable: SnapshotImport[] = [];
  const all = await restic.snapshots((resticId, { message }) =>
    unreadable.push({ resticId, status: "failed", error: message })
  );
  const chosen = all.filter((snapshot) => isChosen(request, snapshot));
  if (chosen.length === 0 && all.length > 0) {
    throw new SkippedError(
      "no-snapshot",
      `None of restic's ${
        formatCount(all.length)
      } snapshots has that host, path and tag. \`restic snapshots\` lists them.`,
    );
  }
  for (const result of unreadable) context.emit({ kind: "snapshot", ...result });
  const creation = new Creation(context, connection, request);
  const done = await connection.withRepository(
    context,
    { whenEmpty: creation.whenEmpty, warmUp: [readTasks, frameTasks] },
    (repository) => importAll(context, repository, request, restic, chosen),
  );
  const snapshots = [...unreadable, ...done.snapshots];
  const [, outcome] = OUTCOMES.find(([status]) => snapshots.some((one) => one.status === status)) ?? [];
  const { dryRun = false } = request;
  return {
    ...done,
    snapshots,
    outcome: outcome ?? "success",
    dryRun,
    repositoryCreated: creation.hasCreated,
  };
}
