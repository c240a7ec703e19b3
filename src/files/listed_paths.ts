import { baseName, childPath, compareNames, isWithin, parentPath, type RelativePath, ROOT } from "./names.ts";

/** The files and folders of a source that were named one by one. A folder stands for all that is in it. */
export class ListedPaths {
  /** For each folder on the way to a listed path: its names that lead there, and whether each is itself listed. */
  readonly #ways = new Map<RelativePath, Map<string, boolean>>();
  #listsRoot = false;

  constructor(paths: Iterable<RelativePath> = []) {
    for (const path of paths) this.add(path);
  }

  add(listed: RelativePath): void {
    if (listed === ROOT) this.#listsRoot = true;
    for (let path = listed; path !== ROOT; path = parentPath(path)) {
      const names = this.#ways.getOrInsertComputed(parentPath(path), () => new Map());
      const isKnown = names.has(baseName(path));
      if (!isKnown || path === listed) names.set(baseName(path), path === listed);
      if (isKnown) return;
    }
  }

  /** Whether this very path is listed. */
  has(path: RelativePath): boolean {
    return path === ROOT ? this.#listsRoot : this.#ways.get(parentPath(path))?.get(baseName(path)) === true;
  }

  /** Whether the path is listed, or lies in a folder that is. */
  covers(path: RelativePath): boolean {
    for (; !this.has(path); path = parentPath(path)) if (path === ROOT) return false;
    return true;
  }

  /** Whether the path is listed, or is a folder on the way to one that is. */
  leadsTo(path: RelativePath): boolean {
    return this.has(path) || this.#ways.has(path);
  }

  /** The names in a folder that are listed or lead to a listed path. Undefined if there is none. */
  namesIn(folder: RelativePath): Iterable<string> | undefined {
    return this.#ways.get(folder)?.keys();
  }

  /** Returns the deepest path that is, or holds, every listed one. */
  common(): RelativePath {
    let path = ROOT;
    for (let names; !this.has(path) && (names = this.#ways.get(path))?.size === 1;) {
      path = childPath(path, names!.keys().next().value!);
    }
    return path;
  }

  /** Returns those in a folder, relative to it. The two share their memory, so add to neither afterwards. */
  below(folder: RelativePath): ListedPaths {
    const below = new ListedPaths();
    below.#listsRoot = this.has(folder);
    for (const [way, names] of this.#ways) {
      if (isWithin(way, folder)) {
        below.#ways.set(way.slice(folder === ROOT ? 0 : folder.length + 1) as RelativePath, names);
      }
    }
    return below;
  }

  /** The listed paths, in the order of a walk. */
  *values(folder = ROOT): Generator<RelativePath> {
    if (this.has(folder)) yield folder;
    for (const name of [...this.namesIn(folder) ?? []].sort(compareNames)) {
      yield* this.values(childPath(folder, name));
    }
  }
}
