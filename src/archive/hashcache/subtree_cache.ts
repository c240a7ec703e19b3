// What each folder came to, with all below it. A subtree in which no name or stat has changed is taken whole.
import { crc32 } from "node:zlib";
import type { Database } from "../../base/sqlite.ts";
import type { RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import { randomId } from "../../format/ids.ts";
import { type OwnerIds, Owners } from "../owners.ts";
import { type CachedFile, sameCtimeAndInode } from "./hashcache.ts";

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

/** These count all below a folder. */
export interface SubtreeTotals {
  files: number;
  directories: number;
  bytes: number;
}

export interface Subtree extends FolderEvidence, SubtreeTotals, OwnerIds {
  entry: Entry;
  /** New each time that the folder is walked. */
  stamp: string;
  /** The subfolders that were entered, each with the stamp that it had. */
  subfolders: [name: string, stamp: string][];
  /** This, like the exclusions, counts all below the folder. */
  regularFiles: number;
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

/** A scan holds what it learns of each, so a folder with more is walked. Its subfolders still need not be. */
const MAX_SUBFOLDERS = 10_000;

/** Gathers one folder's record. It writes one only if every name in the folder was sound and came through. */
export class SubtreeRecorder {
  readonly #totals = { files: 0, regularFiles: 0, directories: 0, bytes: 0 };
  readonly #subfolders: Subtree["subfolders"] = [];
  readonly #owners = new Owners();
  #sound = 0;

  constructor(private readonly cache: SubtreeCache, private readonly folder: RelativePath) {
    // This walk may learn better, and be cut short before the folder ends.
    cache.write(folder, undefined);
  }

  addFile(item: CachedFile): void {
    if (!item.record || !sameCtimeAndInode(item.record, item)) return;
    this.#totals.regularFiles++;
    this.addEntry(item.entry);
  }

  addEntry(entry: Entry): void {
    const { size, unreadableSince, cloudOnly } = entry;
    this.#owners.add(entry);
    if (!unreadableSince && !cloudOnly) this.#sound++;
    this.#totals.files++;
    this.#totals.bytes += size;
  }

  addSubtree(subtree: Subtree): void {
    const { entry, stamp, files, regularFiles, directories, bytes } = subtree;
    if (this.#subfolders.length === MAX_SUBFOLDERS) return;
    this.#owners.addAll(subtree);
    this.#sound++;
    this.#subfolders.push([entry.name, stamp]);
    this.#totals.files += files;
    this.#totals.regularFiles += regularFiles;
    this.#totals.directories += directories + 1;
    this.#totals.bytes += bytes;
  }

  finish(entry: Entry, evidence: FolderEvidence | undefined, items: number | undefined): Subtree | undefined {
    if (!evidence || items !== this.#sound) return undefined;
    this.#owners.add(entry);
    const subtree = {
      ...evidence,
      ...this.#totals,
      ...this.#owners.ids(),
      entry,
      stamp: randomId(),
      subfolders: this.#subfolders,
    };
    this.cache.write(this.folder, subtree);
    return subtree;
  }
}
