import { hash } from "node:crypto";
import type { RelativePath } from "../files/names.ts";
import { encodeEntry, type Entry } from "../format/entry.ts";
import type { Database } from "../base/sqlite.ts";
import { destination, type Placement } from "./placement.ts";
import { DiskList } from "../base/scratch.ts";

/** Names share a file only if they agree in everything: one may have been kept from an earlier snapshot. */
export function linkGroupOf(entry: Entry): string {
  const shared = {
    ...entry,
    name: "",
    unreadableSince: undefined,
    changingSince: undefined,
    lastWhole: undefined,
    cloudOnly: undefined,
    lost: undefined,
  };
  return hash("sha256", encodeEntry(shared), "base64");
}

/** A group's first name is the one that holds its content. Each other is a link to it. */
export interface FirstName {
  state: "planned" | "restored" | "failed";
  path: RelativePath;
  /** For a file that was there already. */
  inode?: string;
}

export class LinkGroups {
  /** The names that the target lacks. */
  readonly members: DiskList<Placement>;

  constructor(private readonly database: Database) {
    database.exec("CREATE TABLE firstNames (linkGroup TEXT PRIMARY KEY, record TEXT) WITHOUT ROWID");
    this.members = new DiskList(database, "linkMembers");
  }

  firstName({ linkGroup }: Placement): FirstName | undefined {
    const row = this.database.get<{ record: string }>(
      "SELECT record FROM firstNames WHERE linkGroup = ?",
      linkGroup!,
    );
    return row && JSON.parse(row.record);
  }

  setFirstName(file: Placement, state: FirstName["state"], inode?: string): void {
    const record = JSON.stringify({ state, path: destination(file), inode });
    this.database.run("INSERT OR REPLACE INTO firstNames VALUES (?, ?)", file.linkGroup!, record);
  }
}
