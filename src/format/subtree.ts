// What a folder came to, with all below it, and the evidence that lets a later run take it whole. It is kept in the
// cache and in `stats/`, without the names of its fields, which would take a third of the room.
import * as v from "valibot";
import type { Entry } from "./entry.ts";
import type { ChunkId } from "./ids.ts";
import { Count, Hex32 } from "./json.ts";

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

export interface Subtree extends FolderEvidence, SubtreeTotals {
  entry: Entry;
  /** New each time that the record changes. */
  stamp: string;
  /** The subfolders that were entered, each with the stamp that it had. */
  subfolders: [name: string, stamp: string][];
  /** This, like the exclusions and the owners, counts all below the folder. */
  regularFiles: number;
  uids: number[];
  gids: number[];
}

const [Text, Texts, Ids] = [v.string(), v.array(v.string()), v.array(Count)];
const Pairs = v.array(v.tuple([Text, Text]));

export const StoredSubtree = v.tuple([
  v.tuple([Text, Text, Text, Pairs]),
  v.tuple([Count, Count, Count, v.number(), Count, Count, Ids, Ids]),
  v.tuple([Text, Count, Count, Count, v.tuple([v.number(), Count]), Count, v.nullable(Hex32), Count]),
  v.object({ attributes: v.optional(Pairs), usedRules: v.optional(Texts), warnings: v.optional(Texts) }),
]);

type SubtreeFields = v.InferOutput<typeof StoredSubtree>;

export function encodeSubtree(subtree: Subtree): string {
  const { signature, context, stamp, subfolders, files, regularFiles, directories, bytes } = subtree;
  const { uids, gids, excluded, excludedByRules, usedRules, warnings } = subtree;
  const { name, mode, uid, gid, mtime, size, content, attributes } = subtree.entry;
  return JSON.stringify([
    [signature, context, stamp, subfolders],
    [files, regularFiles, directories, bytes, excluded, excludedByRules, uids, gids],
    [name, mode, uid, gid, mtime, size, content?.id ?? null, content?.depth ?? 0],
    { attributes, usedRules, warnings },
  ]);
}

/** The text must be from `encodeSubtree`, or have passed `StoredSubtree`. */
export function decodeSubtree(text: string): Subtree {
  const [
    [signature, context, stamp, subfolders],
    [files, regularFiles, directories, bytes, excluded, excludedByRules, uids, gids],
    [name, mode, uid, gid, mtime, size, id, depth],
    { attributes, usedRules, warnings },
  ]: SubtreeFields = JSON.parse(text);
  const content = id === null ? undefined : { id: id as ChunkId, depth };
  const entry: Entry = { name, kind: "directory", mode, uid, gid, mtime, size, content, attributes };
  return {
    signature,
    context,
    stamp,
    subfolders,
    files,
    regularFiles,
    directories,
    bytes,
    excluded,
    excludedByRules,
    uids,
    gids,
    usedRules,
    warnings,
    entry,
  };
}
