// What a snapshot records of how it was taken, beside its tree. All of it is optional, and none of it is needed
// to read the tree.
import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { Count } from "./json.ts";

/** A rule that a later version adds stays in the object, so that a reader can tell that it does not know all. */
export const RecordedRules = v.looseObject({
  /** The paths that were listed, relative to the source. Without it, the whole source was. */
  paths: v.optional(v.array(v.string())),
  scope: v.optional(v.array(v.object({ path: v.string(), include: v.boolean() }))),
  /** The patterns that are left out by default, in any letter case. They come before `exclude`. */
  defaults: v.array(v.string()),
  /** In order, and relative to the source. The last match wins. */
  exclude: v.optional(v.array(v.object({ pattern: v.string(), ignoreCase: v.optional(v.boolean()) }))),
  gitignore: v.optional(v.boolean()),
  excludeCaches: v.optional(v.boolean()),
  excludeIfPresent: v.optional(v.array(v.string())),
  excludeLargerThan: v.optional(Count),
  oneFileSystem: v.optional(v.boolean()),
  skipSymlinks: v.optional(v.boolean()),
  /** The names of the lists above that were too long to record. */
  omitted: v.optional(v.array(v.string())),
});
export type RecordedRules = v.InferOutput<typeof RecordedRules>;

const NamesByNumber = v.record(v.string(), v.string());

/** The names of the users and groups that own something in the snapshot, by their numbers in decimal. */
export const OwnerNames = v.object({ users: NamesByNumber, groups: NamesByNumber });
export type OwnerNames = v.InferOutput<typeof OwnerNames>;

/** Retention, schedule and the like, by their keys in the config file, and as they are written there. */
export const RecordedSettings = v.record(v.string(), v.unknown());
export type RecordedSettings = v.InferOutput<typeof RecordedSettings>;

/** Whether the record holds every rule that the snapshot was taken with, and this version knows them all. */
export function isComplete(rules: RecordedRules): boolean {
  return !rules.omitted && Object.keys(rules).every((key) => Object.hasOwn(RecordedRules.entries, key));
}

/** Compares rules or settings as they would be stored. */
export function isSameRecord(a: object = {}, b: object = {}): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(a)), JSON.parse(JSON.stringify(b)));
}
