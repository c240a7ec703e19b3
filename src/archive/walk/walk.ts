import { type FileStat, isFileError } from "../../files/file_system.ts";
import { baseName, childPath, type RelativePath, ROOT } from "../../files/names.ts";
import { pointerPath } from "../../format/pointer.ts";
import { MARKER_NAME } from "../../local/restore_marker.ts";
import type { Subtree } from "../hashcache/subtree_cache.ts";
import { type Batch, entryOf, type Item, ITEMS_PER_BATCH } from "../items.ts";
import type { Pass } from "../pass.ts";
import { ariusWarning, fileOnlyInArius } from "../pointers/arius.ts";
import { readPointer, standIn } from "../pointers/read_pointer.ts";
import { dropUnfinishedPointer, isUnfinishedPointer } from "../pointers/temporary_names.ts";
import { addAttributes, fileItem, specialItem } from "./entry_items.ts";
import { Exclusions } from "./exclusions.ts";
import { isTaggedCache, rootContext, RULE_FILES } from "./folder_rules.ts";
import { LISTED_BUT_MISSING } from "./missing_names.ts";
import { isMountPoint, Mounts } from "./mounts.ts";
import {
  doubted,
  expectEarlierNames,
  expectNames,
  listFolder,
  type OpenFolder,
  openFolder,
} from "./open_folder.ts";
import { ownFolders } from "./own_folders.ts";
import { isProbeOf, type Probe, probe } from "./probe.ts";

const SKIPPED_BECAUSE = {
  "one-file-system": "what is in it is on another file system (--one-file-system)",
  "kernel": "what is in it is made up by the kernel",
};

/** Everything that the rules let through, each folder's names in the order of their bytes. */
export function walk(pass: Pass, root: string): ReadableStream<Batch> {
  return ReadableStream.from(new Walk(pass, root).batches());
}

class Walk {
  readonly #open: OpenFolder[] = [];
  readonly #items: Item[] = [];
  readonly #exclusions: Exclusions;
  readonly #mounts: Mounts;
  readonly #whichOwnFolder: ReturnType<typeof ownFolders>;
  #steps = 0;

  constructor(private readonly pass: Pass, private readonly root: string) {
    this.#exclusions = new Exclusions(pass);
    this.#mounts = new Mounts(pass, root);
    this.#whichOwnFolder = ownFolders(pass, root);
  }

  async *batches(): AsyncGenerator<Batch> {
    const { pass } = this;
    try {
      yield* this.#enter(undefined, ROOT, pass.files.stat(this.root));
    } catch (error) {
      if (!isFileError(error) || !pass.run.parent) throw error;
      this.#items.push({ type: "unreadable", path: ROOT, reason: error.reason });
    }
    for (let folder; (folder = this.#open.at(-1));) {
      if (folder.unreliable && !folder.earlier) await expectEarlierNames(pass, this.#open.at(-2), folder);
      const name = folder.names.pop();
      if (name === undefined) this.#leave();
      else if (!folder.spentPointers.delete(name)) {
        const path = childPath(folder.path, name);
        let stat: FileStat | undefined;
        try {
          stat = folder.stats?.get(name);
          // A file is examined again when it is read. Anything else needs a fresh look now.
          if (stat?.kind !== "file") stat = pass.files.find(pass.locate(path));
          const doubt = this.#mounts.doubtAbout(folder, path, stat);
          if (doubt) {
            if (!this.#exclusions.drop(folder, path, true)) throw doubted(doubt, path);
            folder.evidence = undefined;
          } else if (stat?.kind !== "directory") this.#visit(folder, path, name, stat);
          else if (!this.#exclusions.drop(folder, path, true)) {
            // `yield*` would wait a turn for each folder.
            for (const batch of this.#enter(folder, path, stat)) yield batch;
          }
        } catch (error) {
          if (!isFileError(error)) throw error;
          folder.evidence = undefined;
          if (error.errno === "ENOENT") this.#visitMissing(folder, path, name);
          else if (stat || !this.#exclusions.drop(folder, path, true)) {
            this.#emit(folder, { type: "unreadable", path, reason: error.reason });
          }
        }
      }
      if (++this.#steps % ITEMS_PER_BATCH === 0) yield { items: this.#items.splice(0) };
    }
    yield { items: this.#items };
  }

  /** A name that cannot be found counts as deleted only if a listing that can be trusted agrees. */
  #visitMissing(folder: OpenFolder, path: RelativePath, name: string): void {
    const { pass } = this;
    pass.sawVanishing = true;
    const reason = pass.missingNames.isStillListed(path)
      ? LISTED_BUT_MISSING
      : folder.earlier?.has(name) && !pass.options.force
      ? doubted("It is missing from a mount that lists names wrongly", path).reason
      : undefined;
    if (reason && !this.#exclusions.drop(folder, path, true)) {
      this.#emit(folder, { type: "unreadable", path, reason });
    }
  }

  #emit(folder: OpenFolder | undefined, item: Item): void {
    if (folder) folder.items++;
    if (item.type === "unreadable") folder?.findings.skip(item.path);
    this.#items.push(item);
  }

  #visit(folder: OpenFolder, path: RelativePath, name: string, stat: FileStat | undefined): void {
    const { pass } = this;
    const exclusions = this.#exclusions;
    // Another run may have swapped the file for a pointer since the folder was listed.
    const pointer = !stat || (stat.kind === "file" && folder.pointed.has(name))
      ? readPointer(pass, path)
      : undefined;
    if (pointer?.entry) folder.spentPointers.add(pointerPath(name));
    // These depend on something outside the folder, which its signature does not cover.
    if (!stat || stat.links > 1 || (stat.kind === "symlink" && RULE_FILES.includes(name))) {
      folder.evidence = undefined;
    }
    if (!stat) {
      const item = standIn(path, pointer!);
      if (!item) this.#visitMissing(folder, path, name);
      else if (!exclusions.drop(folder, path, false) && !exclusions.dropPointer(folder, path)) {
        this.#emit(folder, item);
      }
    } else if (exclusions.drop(folder, path, false)) return;
    else if (name === MARKER_NAME) exclusions.add(path, "it marks an unfinished restore");
    else if (isUnfinishedPointer(name)) dropUnfinishedPointer(pass, path);
    else if (stat.placeholder && !pass.options.downloadPlaceholders) {
      const reason = "its content is only in the cloud (--download-placeholders)";
      this.#emit(folder, { type: "unreadable", path, reason, placeholder: entryOf(name, stat) });
    } else if (stat.kind === "file") {
      const absent = fileOnlyInArius(pass, path);
      if (absent) folder.onlyInArius.push(absent);
      this.#emit(folder, fileItem(pass, folder, path, name, stat, pointer));
    } else if (stat.kind === "socket") exclusions.add(path, "it is a socket");
    else if (stat.kind === "symlink" && pass.options.skipSymlinks) {
      exclusions.add(path, "it is a symlink (--skip-symlinks)");
    } else this.#emit(folder, specialItem(pass, folder, path, name, stat));
  }

  *#enter(parent: OpenFolder | undefined, path: RelativePath, stat: FileStat): Generator<Batch> {
    const { pass, pass: { options } } = this;
    // A subfolder may take any time, after which the probe's stats are too old.
    if (parent) parent.stats = undefined;
    const entry = entryOf(baseName(path), stat);
    const own = this.#whichOwnFolder(pass.locate(path), stat);
    if (parent && (own || isMountPoint(parent, stat))) parent.evidence = undefined;
    if (own) return this.#skip(parent, path, `it is ${own}`);
    const reason = parent && this.#mounts.skipping(parent, path, stat);
    if (reason) {
      pass.skippedMounts.push({ path, reason });
      this.#items.push({ type: "enter", path, entry }, { type: "leave" });
      return this.#skip(parent, path, SKIPPED_BECAUSE[reason]);
    }
    this.#mounts.note(parent, path, stat);
    const expected = this.#mounts.namesExpectedIn(path);
    let probed = parent?.probed?.get(entry.name) ?? (yield* this.#probe(parent, path));
    if (!isProbeOf(probed, stat)) probed = {};
    if (probed.unchanged && !expected) return this.#takeWhole(parent, probed.unchanged);
    const listing = listFolder(pass, parent, path, probed);
    if (parent && options.excludeCaches && isTaggedCache(pass, path, listing.names)) {
      parent.evidence = undefined;
      return this.#skip(parent, path, "it is tagged as a cache (--exclude-caches)");
    }
    const folder = openFolder(pass, parent, path, stat, listing, probed);
    if (expected) expectNames(folder, expected);
    const passedThrough = this.#exclusions.isPassedThrough(path);
    const item = addAttributes(pass, folder, { type: "enter", path, entry, passedThrough });
    this.#open.push(folder);
    this.#emit(parent, item);
  }

  #skip(parent: OpenFolder | undefined, path: RelativePath, reason: string): void {
    parent?.findings.skip(path);
    this.#exclusions.add(path, reason);
  }

  *#probe(parent: OpenFolder | undefined, path: RelativePath): Generator<Batch, Probe> {
    const { files, subtrees, options, takesSubtrees } = this.pass;
    if (parent?.remote || parent?.unreliable) return {};
    const context = parent ? parent.rules.context : rootContext(options);
    // A pass that takes no subtrees still needs the signature, to record it.
    const fits = (record: Subtree): boolean => takesSubtrees && record.context === context;
    const begun = parent ? undefined : options.headStart?.take();
    const steps = begun && takesSubtrees ? begun : probe({ files, subtrees, root: this.root }, path, fits);
    while (true) {
      const step = steps.next();
      if (step.done) return step.value;
      if (++this.#steps % ITEMS_PER_BATCH === 0) yield { items: this.#items.splice(0) };
    }
  }

  #takeWhole(parent: OpenFolder | undefined, subtree: Subtree): void {
    this.pass.counts.excluded += subtree.excluded;
    this.pass.excludedByRules += subtree.excludedByRules;
    for (const message of subtree.warnings ?? []) this.pass.run.warn(message);
    parent?.findings.add(subtree);
    this.#emit(parent, { type: "subtree", subtree });
  }

  #leave(): void {
    const folder = this.#open.pop()!;
    if (folder.onlyInArius.length > 0) folder.findings.warn(ariusWarning(folder.onlyInArius));
    const findings = folder.findings.finish();
    const evidence = folder.evidence && findings && Object.assign(folder.evidence, findings);
    if (evidence) {
      evidence.excluded = this.pass.counts.excluded - evidence.excluded;
      evidence.excludedByRules = this.pass.excludedByRules - evidence.excludedByRules;
    }
    this.#items.push({ type: "leave", evidence, items: folder.items });
  }
}
