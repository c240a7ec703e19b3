// The repositories that this machine has accepted at each location. They tell an unmounted or swapped disk
// from a new one. A location can have several, so that disks can take turns on one mount point.
import { join } from "node:path";
import { FirnError } from "../base/errors.ts";
import { BLOB_ID_PATTERN } from "../format/ids.ts";
import { digestOf, RELEASED_CACHE_FOLDER } from "./local_state.ts";
import { Memory, MEMORY_FOLDER, memoryOf } from "./memory.ts";

const ACCEPTED = "accepted";

interface KnownLocation {
  store: { location: string };
  cacheDirectory: string;
  stateDirectory?: string;
}

/** Version 0.1 kept one id for each location in the cache, under the location's digest. */
function recordsInCache(cacheDirectory: string): Map<string, string> {
  const folder = join(cacheDirectory, RELEASED_CACHE_FOLDER, "locations");
  try {
    const names = Deno.readDirSync(folder).map(({ name }) => name).filter((name) => !name.includes("."));
    const records = names.map((name) => [name, Deno.readTextFileSync(join(folder, name))] as const);
    return new Map(records.filter(([, id]) => BLOB_ID_PATTERN.test(id)));
  } catch {
    return new Map();
  }
}

/** Empty where this machine has never used the location. */
export function acceptedRepositories({ store, cacheDirectory, stateDirectory }: KnownLocation): Set<string> {
  const records = recordsInCache(cacheDirectory);
  // Every location's record is taken over at once, because the cache may be cleared before its next use.
  for (const [digest, id] of records) {
    const memory = new Memory(stateDirectory && join(stateDirectory, MEMORY_FOLDER, digest));
    if (memory.all(ACCEPTED).size === 0) memory.add(ACCEPTED, [id]);
  }
  const accepted = memoryOf(stateDirectory, store.location).all(ACCEPTED);
  const recorded = records.get(digestOf(store.location));
  return recorded && accepted.size === 0 ? new Set([recorded]) : accepted;
}

export function acceptRepository({ store, stateDirectory }: KnownLocation, id: string): void {
  memoryOf(stateDirectory, store.location).add(ACCEPTED, [id]);
}

/** Fails if this machine has used the location, and never with this repository. */
export function refuseStranger(place: KnownLocation, id: string): void {
  const accepted = acceptedRepositories(place);
  if (accepted.size === 0 || accepted.has(id)) return;
  throw new FirnError(
    "repository-changed",
    `This machine knew a repository at ${place.store.location}, which now holds another. ` +
      "Check that the right disk is mounted. To use this repository too, run `firn init` once.",
  );
}
