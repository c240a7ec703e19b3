// A snapshot that was purged lacks files that its source had. It keeps short hashes of their names, so that
// `restore --delete` does not take those files for extra ones. The names themselves may be secret.
import { hash } from "node:crypto";
import * as v from "valibot";

const MAX_NAMES = 1000;

/** "many" stands for more names than a snapshot records. */
export const PurgedNames = v.union([v.literal("many"), v.array(v.string())]);
export type PurgedNames = v.InferOutput<typeof PurgedNames>;

/** The same in any letter case and Unicode form, which a target may ignore. */
export function purgedHash(name: string): string {
  return hash("sha256", name.normalize().toUpperCase().toLowerCase(), "hex").slice(0, 8);
}

export function purgedNames(names: Iterable<string>): PurgedNames {
  const hashes = new Set<string>();
  for (const name of names) if (hashes.add(purgedHash(name)).size > MAX_NAMES) return "many";
  return [...hashes];
}

export function joinPurged(a: PurgedNames = [], b: PurgedNames): PurgedNames {
  if (a === "many" || b === "many") return "many";
  const hashes = new Set([...a, ...b]);
  return hashes.size > MAX_NAMES ? "many" : [...hashes].sort();
}
