import { nameFromBytes, nameToBytes, type RelativePath, ROOT } from "../../files/names.ts";
import type { LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";
import type { Visit } from "../../repository/tree/tree_reader.ts";
import type { Wanted } from "../read_content.ts";

/** A path of the tar stream. Its size and content are those of the bytes that follow its header. */
export interface Member extends Visit, Wanted {
  /** The earlier member of which it is a hard link. */
  sameAs?: RelativePath;
}

const SCHEMA = `
  CREATE TABLE links (file TEXT PRIMARY KEY, path BLOB) WITHOUT ROWID;
  CREATE TABLE leftOut (path BLOB PRIMARY KEY, reason TEXT) WITHOUT ROWID`;

/** Decides which name of a file carries its content. Asked again, it answers the same. */
export class TarMembers {
  readonly #database: Database;

  constructor(local: LocalState) {
    this.#database = local.scratch(SCHEMA);
  }

  /** The root is no member, or unpacking would change the mode and owner of the folder that it happens in. */
  of(visits: readonly Visit[]): Member[] {
    return visits.filter(({ path }) => path !== ROOT).map((visit) => {
      const { kind, size, content, hardLink } = visit.entry;
      const first = hardLink && kind !== "directory" ? this.#firstName(visit) : visit.path;
      if (first !== visit.path) return { ...visit, size: 0, sameAs: first };
      return kind === "file" ? { ...visit, size, content } : { ...visit, size: 0 };
    });
  }

  leaveOut({ path, entry }: Member, reason: string): void {
    if (entry.hardLink) this.#database.run("INSERT INTO leftOut VALUES (?, ?)", nameToBytes(path), reason);
  }

  /** Why the member that this one links to was left out, if it was. */
  brokenLink({ sameAs }: Member): string | undefined {
    const sql = "SELECT reason FROM leftOut WHERE path = ?";
    return sameAs && this.#database.get<{ reason: string }>(sql, nameToBytes(sameAs))?.reason;
  }

  #firstName({ path, entry: { hardLink, kind, content, target, mode, mtime } }: Visit): RelativePath {
    // A name that was unreadable keeps its group, but an older content.
    const file = JSON.stringify([hardLink, kind, content?.id, target, mode, mtime]);
    const sql = "INSERT INTO links VALUES (?, ?) ON CONFLICT DO UPDATE SET path = path RETURNING path";
    const first = this.#database.get<{ path: Uint8Array }>(sql, file, nameToBytes(path))!;
    return nameFromBytes(first.path) as RelativePath;
  }
}
