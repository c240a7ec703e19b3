import { type FileStat, isFileError } from "../../files/file_system.ts";
import { baseName, childPath, type RelativePath, ROOT } from "../../files/names.ts";
import { pointerPath } from "../../format/pointer.ts";
import { MARKER_NAME } from "../../restore/marker.ts";
import type { Subtree } from "../hashcache/subtree_cache.ts";
import { type Batch, entryOf, type Item, ITEMS_PER_BATCH } from "../items.ts";
import type { Pass } from "../pass.ts";
import { readPointer, standIn } from "../pointers/read_pointer.ts";
import { dropUnfinishedPointer, isUnfinishedPointer } from "../pointers/temporary_names.ts";
import { fileItem, specialItem } from "./entry_items.ts";
import { Exclusions } from "./exclusions.ts";
import { isTaggedCache, rootContext, RULE_FILES } from "./folder_rules.ts";
import { isMountPoint, namesIn, type OpenFolder, openFolder } from "./open_folder.ts";
import { ownFolders } from "./own_folders.ts";
import { isProbeOf, type Probe, probe } from "./probe.ts";

/** Everything that the rules let through, each folder's names in the order of their bytes. */
export function walk(pass: Pass, root: string): ReadableStream<Batch> {
  return ReadableStream.from(new Walk(pass, root).batches());
}

class Walk {
  readonly #open: OpenFolder[] = [];
  readonly #items: Item[] = [];
  readonly #exclusions: Exclusions;
  readonly #whichOwnFolder: ReturnType<typeof ownFolders>;
  #steps = 0;

  constructor(private readonly pass: Pass, private readonly root: string) {
    this.#exclusions = new Exclusions(pass);
    this.#whichOwnFolder = ownFolders(pass, root);
  }

  *batches(): Generator<Batch> {
    try {
      yield* this.#enter(undefined, ROOT, this.pass.files.stat(this.root));
    } catch (error) {
      if (!isFileError(error) || !this.pass.run.parent) throw error;
      this.#items.push({ type: "unreadable", path: ROOT, reason: error.reason });
    }
    for (let folder; (folder = this.#open.at(-1));) {
      const name = folder.names.pop();
      if (name === undefined) this.#leave();
      else if (!folder.spentPointers.delete(name)) {
        const path = childPath(folder.path, name);
        let stat: FileStat | undefined;
        try {
          stat = folder.stats?.get(name);
          // A file is examined again when it is read. Anything else needs a fresh look now.
          if (stat?.kind !== "file") stat = this.pass.files.find(this.pass.locate(path));
          if (stat?.kind !== "directory") this.#visit(folder, path, name, stat);
          else if (!this.#exclusions.drop(folder.rules, path, true)) yield* this.#enter(folder, path, stat);
        } catch (error) {
          if (!isFileError(error)) throw error;
          folder.evidence = undefined;
          if (error.errno === "ENOENT") this.pass.sawVanishing = true;
          else if (stat || !this.#exclusions.drop(folder.rules, path, true)) {
            this.#emit(folder, { type: "unreadable", path, reason: error.reason });
          }
        }
      }
      if (++this.#steps % ITEMS_PER_BATCH === 0) yield { items: this.#items.splice(0) };
    }
    yield { items: this.#items };
  }

  #emit(folder: OpenFolder | undefined, item: Item): void {
    if (folder) folder.items++;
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
      if (!item) pass.sawVanishing = true;
      else if (!exclusions.drop(folder.rules, path, false) && !exclusions.dropPointer(folder.rules, path)) {
        this.#emit(folder, item);
      }
    } else if (exclusions.drop(folder.rules, path, false)) return;
    else if (name === MARKER_NAME) exclusions.add(path, "it marks an unfinished restore");
    else if (isUnfinishedPointer(name)) dropUnfinishedPointer(pass, path);
    else if (stat.kind === "file") this.#emit(folder, fileItem(pass, folder, path, name, stat, pointer));
    else if (stat.kind === "socket") exclusions.add(path, "it is a socket");
    else if (stat.kind === "symlink" && pass.options.skipSymlinks) {
      exclusions.add(path, "it is a symlink (--skip-symlinks)");
    } else this.#emit(folder, specialItem(pass, path, name, stat));
  }

  *#enter(parent: OpenFolder | undefined, path: RelativePath, stat: FileStat): Generator<Batch> {
    const { pass, pass: { options } } = this;
    // A subfolder may take any time, after which the probe's stats are too old.
    if (parent) parent.stats = undefined;
    const entry = entryOf(baseName(path), stat);
    const own = this.#whichOwnFolder(pass.locate(path), stat);
    if (parent && (own || isMountPoint(parent, stat))) parent.evidence = undefined;
    if (own) return this.#exclusions.add(path, `it is ${own}`);
    if (parent && options.oneFileSystem && stat.volume !== parent.volume) {
      this.#items.push({ type: "enter", path, entry }, { type: "leave" });
      return this.#exclusions.add(path, "what is in it is on another file system (--one-file-system)");
    }
    if (isMountPoint(parent, stat)) pass.mounts.set(path, stat.volume);
    let probed = parent?.probed?.get(entry.name) ?? (yield* this.#probe(parent, path));
    if (!isProbeOf(probed, stat)) probed = {};
    if (probed.unchanged) return this.#takeWhole(parent, probed.unchanged);
    const names = namesIn(pass, parent, path, stat, probed);
    if (parent && options.excludeCaches && isTaggedCache(pass, path, names)) {
      parent.evidence = undefined;
      return this.#exclusions.add(path, "it is tagged as a cache (--exclude-caches)");
    }
    entry.attributes = pass.files.attributes(pass.locate(path));
    this.#open.push(openFolder(pass, parent, path, stat, names, probed));
    this.#emit(parent, { type: "enter", path, entry, passedThrough: this.#exclusions.isPassedThrough(path) });
  }

  *#probe(parent: OpenFolder | undefined, path: RelativePath): Generator<Batch, Probe> {
    const { files, subtrees, options, takesSubtrees } = this.pass;
    if (parent?.remote) return {};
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
    this.#emit(parent, { type: "subtree", subtree });
  }

  #leave(): void {
    const { evidence, items } = this.#open.pop()!;
    if (evidence) {
      evidence.excluded = this.pass.counts.excluded - evidence.excluded;
      evidence.excludedByRules = this.pass.excludedByRules - evidence.excludedByRules;
    }
    this.#items.push({ type: "leave", evidence, items });
  }
}
