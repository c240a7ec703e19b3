import type { DamageError } from "../base/errors.ts";
import { type RelativePath, splitPath } from "../files/names.ts";
import type { TreeReader, Visit } from "../repository/tree/tree_reader.ts";

export interface ListOptions {
  /** How many levels below the start to list. */
  depth: number;
  /** Told of a listing that cannot be read to its end. The rest is still listed. */
  onDamage(directory: RelativePath, error: DamageError): void;
}

/** What a folder holds, in walk order. Anything else lists as itself. */
export async function* listSnapshot(
  trees: TreeReader,
  start: Visit,
  { depth, onDamage }: ListOptions,
): AsyncGenerator<Visit[]> {
  const deepest = splitPath(start.path).length + depth;
  const walk = trees.walk(start, {
    enter: ({ path }) => splitPath(path).length < deepest,
    onDamage: ({ path }, error) => onDamage(path, error),
  });
  for await (const visits of walk) {
    yield visits[0] === start && start.entry.kind === "directory" ? visits.slice(1) : visits;
  }
}
