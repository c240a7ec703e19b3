// What this machine remembers about repositories. The guards against a missing disk and a lost snapshot
// depend on it, so it lives in the state folder, where clearing the cache cannot reach it.
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { digestOf } from "./local_state.ts";

/** The one folder that the memory takes in the state folder. */
export const MEMORY_FOLDER = "repositories";

/** Values are file names, so they are limited to what every file system keeps apart. */
const VALUE = /^[0-9a-z_-]{1,200}$/;

/**
 * Named sets of ids. Each value is an empty file, which needs no lock, cannot be half written, and
 * usually still fits on a full disk. What cannot be written lasts as long as this object, and fails no job.
 */
export class Memory {
  readonly #folder?: string;
  /** By set and value: whether a change that did not reach the disk added the value or removed it. */
  readonly #unsaved = new Map<string, Map<string, boolean>>();
  readonly #notes = new Map<string, Uint8Array>();

  constructor(folder?: string) {
    this.#folder = folder;
  }

  all(set: string): Set<string> {
    const values = new Set(this.#saved(set));
    for (const [value, isAdded] of this.#unsaved.get(set) ?? []) {
      if (isAdded) values.add(value);
      else values.delete(value);
    }
    return values;
  }

  has(set: string, value: string): boolean {
    return this.all(set).has(value);
  }

  add(set: string, values: Iterable<string>): void {
    const known = this.all(set);
    for (const value of values) {
      if (!VALUE.test(value)) throw new TypeError(`"${value}" is not an id.`);
      if (!known.has(value)) this.#change(set, value, true);
    }
  }

  remove(set: string, values: Iterable<string>): void {
    const known = this.all(set);
    for (const value of values) if (known.has(value)) this.#change(set, value, false);
  }

  /** Returns a file that `setNote` has written, if it can be read. */
  note(name: string): Uint8Array | undefined {
    try {
      return this.#notes.get(name) ??
        (this.#folder ? Deno.readFileSync(join(this.#folder, name)) : undefined);
    } catch {
      return undefined;
    }
  }

  /** Writes or removes a file, for what is too much for a set. A reader may find it half written. */
  setNote(name: string, bytes: Uint8Array | undefined): void {
    if (bytes) this.#notes.set(name, bytes);
    else this.#notes.delete(name);
    if (!this.#folder) return;
    try {
      if (bytes) {
        Deno.mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
        Deno.writeFileSync(join(this.#folder, name), bytes);
        this.#notes.delete(name);
      } else rmSync(join(this.#folder, name), { force: true });
    } catch {
      // The note stays in `#notes`.
    }
  }

  #saved(set: string): string[] {
    try {
      return this.#folder ? readdirSync(join(this.#folder, set)).filter((name) => VALUE.test(name)) : [];
    } catch {
      return [];
    }
  }

  #change(set: string, value: string, isAdded: boolean): void {
    const unsaved = this.#unsaved.getOrInsert(set, new Map()).set(value, isAdded);
    if (!this.#folder) return;
    const folder = join(this.#folder, set);
    try {
      if (isAdded) {
        Deno.mkdirSync(folder, { recursive: true, mode: 0o700 });
        Deno.writeFileSync(join(folder, value), new Uint8Array());
      } else rmSync(join(folder, value), { force: true });
      unsaved.delete(value);
    } catch {
      // The change stays in `#unsaved`.
    }
  }
}

/** The memory of a location or, with `repositoryId`, of one repository there. */
export function memoryOf(stateDirectory: string | undefined, location: string, repositoryId = ""): Memory {
  return new Memory(stateDirectory && join(stateDirectory, MEMORY_FOLDER, digestOf(location), repositoryId));
}
