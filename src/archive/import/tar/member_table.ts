// The members of a tar file come in any order. This table holds them on disk, and gives them back as a tree.
import type { Scratch } from "../../../base/scratch.ts";
import type { Database } from "../../../base/sqlite.ts";
import {
  baseName,
  childPath,
  isWithin,
  nameFromBytes,
  nameToBytes,
  parentPath,
  type RelativePath,
  ROOT,
  splitPath,
} from "../../../files/names.ts";
import type { Entry } from "../../../format/entry.ts";
import type { HardLinks } from "../../hashcache/backup_cache.ts";
import type { Item, Known } from "../../items.ts";
import type { Reporter } from "../../report.ts";

/** A hard link is a second name for a file. A later member takes over a name, and leaves the other names alone. */
const SCHEMA = `
  CREATE TABLE tar_files (id INTEGER PRIMARY KEY, entry TEXT);
  CREATE TABLE tar_names (key BLOB PRIMARY KEY, file INT) WITHOUT ROWID`;

/** With NUL in place of the slash, the order of the bytes is that of a walk. The root's key must not be empty. */
function keyOf(path: RelativePath): Uint8Array {
  return nameToBytes(`/${path.replaceAll("/", "\0")}`);
}

function pathOf(key: Uint8Array): RelativePath {
  return nameFromBytes(key).slice(1).replaceAll("\0", "/") as RelativePath;
}

export class MemberTable {
  readonly #database: Database;
  /** The files that are on their way through the chain, to get their content. */
  readonly #awaited = new WeakMap<Entry, number>();
  #files = 0;

  constructor(scratch: Scratch, private readonly hardLinks: HardLinks, private readonly report: Reporter) {
    this.#database = scratch.sql(SCHEMA);
  }

  /** Gives the path to a new file. `complete` must follow. */
  add(path: RelativePath, entry: Entry): void {
    this.#awaited.set(entry, ++this.#files);
    this.#name(path, this.#files);
  }

  complete(entry: Entry): void {
    this.#database.run(
      "INSERT INTO tar_files VALUES (?, ?)",
      this.#awaited.get(entry)!,
      JSON.stringify(entry),
    );
  }

  /** Returns false if no earlier member is at `target`. */
  link(path: RelativePath, target: RelativePath): boolean {
    const found = this.#database.get<{ file: number }>(
      "SELECT file FROM tar_names WHERE key = ?",
      keyOf(target),
    );
    if (found) this.#name(path, found.file);
    return found !== undefined;
  }

  #name(path: RelativePath, file: number): void {
    this.#database.run("INSERT OR REPLACE INTO tar_names VALUES (?, ?)", keyOf(path), file);
  }

  *#members(): Generator<{ path: RelativePath; entry: Entry; file: number; links: number }, void> {
    this.#database.exec(
      `CREATE TABLE tar_links (file INTEGER PRIMARY KEY, links INT);
       INSERT INTO tar_links SELECT file, count(*) FROM tar_names GROUP BY file HAVING count(*) > 1`,
    );
    type Row = { key: Uint8Array; entry: string; file: number; links: number };
    const page = (after: Uint8Array): Row[] =>
      this.#database.all(
        `SELECT key, entry, file, coalesce(links, 1) AS links
         FROM tar_names JOIN tar_files ON id = file LEFT JOIN tar_links USING (file)
         WHERE key > ? ORDER BY key LIMIT 64`,
        after,
      );
    for (let rows = page(Uint8Array.of(0)); rows.length > 0; rows = page(rows.at(-1)!.key)) {
      for (const { key, entry, ...row } of rows) {
        yield { ...row, path: pathOf(key), entry: JSON.parse(entry) };
      }
    }
  }

  /** Yields the tree in walk order. A folder that no member describes is made up by `folderLike`. */
  *items(folderLike: (firstInside?: Entry) => Entry): Generator<Item<Known>> {
    const { hardLinks, report } = this;
    /** The innermost folder that has been entered. */
    let open: RelativePath | undefined;
    function* enter(path: RelativePath, entry: Entry): Generator<Item<Known>> {
      yield { type: "enter", path: open = path, entry: { ...entry, name: baseName(path) } };
    }
    function* goTo(folder: RelativePath, first?: Entry): Generator<Item<Known>> {
      if (open === undefined) yield* enter(ROOT, folderLike(first));
      for (; !isWithin(folder, open!); open = parentPath(open!)) yield { type: "leave" };
      if (folder === open) return;
      for (const name of splitPath(folder).slice(splitPath(open!).length)) {
        yield* enter(childPath(open!, name), folderLike(first));
      }
    }

    const members = this.#members();
    for (let member = members.next().value, next; member; member = next) {
      const { path, entry, file, links } = member;
      next = members.next().value;
      if (entry.kind !== "directory" && (path === ROOT || (next && isWithin(next.path, path)))) {
        // Unpacking would fail here, or write through a symlink.
        report.problem(
          path,
          `it is left out, because it is a ${entry.kind} where other members need a folder`,
        );
        continue;
      }
      if (path !== ROOT) yield* goTo(parentPath(path), entry);
      if (entry.kind === "directory") yield* enter(path, entry);
      else {
        if (links > 1) entry.hardLink = hardLinks.groupOf(path, { volume: 0, inode: String(file) });
        yield { type: "entry", path, entry: { ...entry, name: baseName(path) }, trusted: true };
      }
    }
    yield* goTo(ROOT);
    yield { type: "leave" };
  }
}
