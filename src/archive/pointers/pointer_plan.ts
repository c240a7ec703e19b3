import { baseName, parentPath, type RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import { pointedName, pointerLine } from "../../format/pointer.ts";
import type { LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";
import type { FileItem } from "../items.ts";
import type { FileIdentity } from "../read/source_file.ts";
import { obstacleTo } from "./removable.ts";

const FILES_PER_GROUP = 1000;

/** A file that is to get a pointer once the snapshot is committed. It is deleted if its entry is `cloudOnly`. */
export interface PlannedPointer extends FileIdentity {
  path: RelativePath;
  entry: Entry;
  /** Why it cannot have one. */
  obstacle?: string;
  /** Set if it was to be deleted. */
  remove?: true;
}

export class PointerPlan {
  #database?: Database;

  constructor(private readonly local: LocalState) {}

  add(item: FileItem): void {
    const { path, entry, ctime, inode, remove } = item;
    if (pointedName(baseName(path)) !== undefined || (!remove && item.pointer === pointerLine(entry))) return;
    const { size, mtime } = entry;
    const planned: PlannedPointer = {
      path,
      entry,
      size,
      mtime,
      ctime,
      inode,
      obstacle: obstacleTo(item),
      remove,
    };
    this.#database ??= this.local.scratch("CREATE TABLE planned (file TEXT)");
    this.#database.run("INSERT INTO planned VALUES (?)", JSON.stringify(planned));
  }

  /** Files of one folder at a time, which share the cost of syncing it. */
  *groups(): Generator<PlannedPointer[]> {
    let group: PlannedPointer[] = [];
    for (const { file } of this.#database?.iterate<{ file: string }>("SELECT file FROM planned") ?? []) {
      const planned: PlannedPointer = JSON.parse(file);
      const isElsewhere = group.length > 0 && parentPath(group[0].path) !== parentPath(planned.path);
      if (isElsewhere || group.length === FILES_PER_GROUP) {
        yield group;
        group = [];
      }
      group.push(planned);
    }
    if (group.length > 0) yield group;
  }

  files(): IteratorObject<PlannedPointer> {
    return this.groups().flatMap((group) => group);
  }

  close(): void {
    this.#database?.close();
  }
}
