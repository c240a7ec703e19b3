import { FirnError } from "../base/errors.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { machineOf, type Snapshot } from "../format/snapshot.ts";
import { Commit, stillStored } from "../repository/commit.ts";
import { mendKeysAndConfig } from "../repository/key_copies.ts";
import type { Repository } from "../repository/repository.ts";
import { saveIndex } from "../repository/save_index.ts";
import { readSnapshot } from "../repository/snapshots.ts";
import { completeSpares } from "../repository/spares.ts";
import { writePacks } from "../repository/write/write_packs.ts";
import { totalLength } from "../base/buffers.ts";
import type { ArchiveOptions, ArchiveResult } from "./archive_options.ts";
import { capture } from "./capture.ts";
import { draftOf, repeats } from "./draft.ts";
import { dryRun } from "./dry_run.ts";
import { checkSameSource, lookForEarlierName } from "./moved_source.ts";
import { offlineBytes } from "./offline_bytes.ts";
import { forgetPartials } from "./partial_snapshots.ts";
import { Pass, type Run } from "./pass.ts";
import { leavePointers } from "./pointers/leave_pointers.ts";
import { verifyRemovable } from "./pointers/verify_removable.ts";
import { startRun } from "./start_run.ts";
import { classifyChanges } from "./tree/changes.ts";

const MAX_TRIES = 3;

/** Where the cache notes a name's last snapshot, with the packs that were good when all of it was stored. */
function storedKey({ options }: Run): string {
  return `stored ${options.name}`;
}

/** Whether no pack has gone since every chunk of the last snapshot was known to have a good copy. */
function parentIsStored(run: Run): boolean {
  const [id, stamp] = run.repository.local.recall(storedKey(run))?.split("/") ?? [];
  return id !== undefined && id === run.parent?.id && run.repository.index.holds(stamp);
}

function store(pass: Pass): Promise<void> {
  const { repository, counts, options: { workers, signal, tier, packSize, compression } } = pass;
  return capture(pass, (chunks) =>
    chunks.pipeTo(writePacks(repository, {
      workers,
      signal,
      tier: tier ?? repository.config.dataTier,
      packSize,
      compression,
      onPack({ pack, kind, chunks }): void {
        pass.run.soundPacks.add(pack);
        if (kind === "data") counts.bytesNew += totalLength(chunks);
      },
    })));
}

/** The snapshot that now stands for the source. Undefined if a chunk of it turns out to have no good copy. */
async function attempt(pass: Pass, commit: Commit, checkedAt: number): Promise<Snapshot | undefined> {
  const { repository, counts, run: { parent } } = pass;
  const uploadedBefore = repository.blobs.bytesUploaded;
  await store(pass);
  if (!await verifyRemovable(pass)) return undefined;
  Object.assign(pass.progress, { phase: "Committing", files: undefined, bytes: undefined });
  if (!await classifyChanges(pass, repository.metadata)) return undefined;
  const draft = draftOf(pass, pass.root!, counts);
  // The last snapshot may have been forgotten while this run went on.
  const stillHolds = parent && repeats(draft, parent) &&
    typeof (await readSnapshot(repository, parent.id)).stored === "object";
  if (!stillHolds) return await commit.attempt(draft, checkedAt);
  if (repository.blobs.bytesUploaded === uploadedBefore && repository.index.losses === checkedAt) {
    return parent;
  }
  await saveIndex(repository);
  return await stillStored(repository, draft, checkedAt) ? parent : undefined;
}

/** Stores the source and commits a snapshot of it, unless the last one still holds. */
export async function archive(repository: Repository, options: ArchiveOptions): Promise<ArchiveResult> {
  if (options.removeLocal) repository.keys.requireFullKey("use --remove-local");
  const run = await startRun(repository, options);
  await checkSameSource(run);
  if (options.source.kind === "folder" && openFileSystem().lacksAttributes) {
    options.onEvent?.({
      kind: "note",
      message: "On this system firn does not archive ACLs or other extended attributes.",
    });
  }
  await lookForEarlierName(run);
  if (options.dryRun) return { ...await dryRun(run), machine: machineOf(run.origin) };
  const { index, blobs, local } = repository;
  const commit = new Commit(repository);
  const uploadedBefore = blobs.bytesUploaded;
  const work = { bytesRead: 0, bytesNew: 0 };
  if (repository.lacksCopies) await mendKeysAndConfig(repository);
  await completeSpares(repository, run.snapshots);
  const trusting = parentIsStored(run);
  // A command is not run twice. A pass that took the cache on trust does not count as a try.
  const tries = options.source.kind === "command" ? 1 : MAX_TRIES + Number(trusting);
  try {
    for (let tried = 0; tried < tries; tried++) {
      using pass = new Pass(run, tried > 0 || !trusting);
      const counts = Object.assign(pass.counts, work);
      const snapshot = await attempt(pass, commit, index.losses);
      Object.assign(work, { bytesRead: counts.bytesRead, bytesNew: counts.bytesNew });
      if (!snapshot) continue;
      local.remember(storedKey(run), `${snapshot.id}/${index.stamp()}`);
      if (pass.verdict.warning) run.warn(pass.verdict.warning);
      if (snapshot !== run.parent) await forgetPartials(run, snapshot.id);
      await leavePointers(pass);
      counts.bytesUploaded = blobs.bytesUploaded - uploadedBefore;
      counts.bytesOffline = await offlineBytes(repository, snapshot);
      return {
        status: snapshot === run.parent ? "unchanged" : "created",
        snapshot,
        counts,
        skippedMounts: pass.skippedMounts,
        massChange: pass.verdict.massChange,
      };
    }
  } finally {
    if (!options.signal?.aborted) await commit.finish();
  }
  throw new FirnError(
    "commit-failed",
    "Packs that this run needs went from the repository before it could commit, so no snapshot was made. " +
      "Run the archive again; if this repeats, run `firn check`.",
  );
}
