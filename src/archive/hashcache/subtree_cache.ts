// What each folder came to, with all below it. A subtree in which no name or stat has changed is taken whole.
import { crc32 } from "node:zlib";
import type { RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { Database } from "../../base/sqlite.ts";

/** What a run has to say about a folder, also when it does not walk it. */
export interface FolderFindings {
  /** The keys of the watched rules from above the folder that match in it. */
  usedRules?: string[];
  warnings?: string[];
}

/** What the walk saw of a folder. */
export interface FolderEvidence extends FolderFindings {
  signature: string;
  /** Stands for the options and the rules above it. */
  context: string;
  excluded: number;
  excludedByRules: number;
}

export interface Subtree extends FolderEvidence {
  entry: Entry;
  /** New each time that the folder is walked. */
  stamp: string;
  /** The subfolders that were entered, each with the stamp that it had. */
  subfolders: [name: string, stamp: string][];
  /** These, like the exclusions, count all below the folder. */
  files: number;
  regularFiles: number;
  directories: number;
  bytes: number;
}

const UNSAVED_RECORDS = 1000;

export class SubtreeCache {
  readonly #unsaved = new Map<RelativePath, string | undefined>();

  constructor(
    private readonly database: Database,
    private readonly backup: string,
    private readonly readOnly: boolean,
  ) {}

  read(folder: RelativePath): Subtree | undefined {
    const row = this.database.get<{ checksum: number; record: string }>(
      "SELECT checksum, record FROM subtrees WHERE backup = ? AND folder = ?",
      this.backup,
      JSON.stringify(folder),
    );
    return typeof row?.record === "string" && crc32(row.record) === row.checksum
      ? JSON.parse(row.record)
      : undefined;
  }

  /** Undefined forgets the folder. */
  write(folder: RelativePath, subtree: Subtree | undefined): void {
    if (this.readOnly) return;
    if (this.#unsaved.set(folder, JSON.stringify(subtree)).size >= UNSAVED_RECORDS) this.save();
  }

  save(): void {
    if (this.#unsaved.size === 0) return;
    this.database.transaction(() => {
      for (const [folder, record] of this.#unsaved) {
        const key = [this.backup, JSON.stringify(folder)];
        if (record === undefined) {
          this.database.run("DELETE FROM subtrees WHERE backup = ? AND folder = ?", ...key);
        } else {
          this.database.run(
            "INSERT OR REPLACE INTO subtrees VALUES (?, ?, ?, ?)",
            ...key,
            crc32(record),
            record,
          );
        }
      }
    });
    this.#unsaved.clear();
  }
}
