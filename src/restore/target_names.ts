// The names in one folder of the target, set against the snapshot's. The target may ignore letter case or
// Unicode form, so a name that the snapshot seems to lack can be another spelling of one that it has.
import { MAX_NAMES } from "../files/file_operations.ts";
import { type FileStat, identityOf } from "../files/file_system.ts";
import { compareNames, localPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";

/** The same for names that some file system cannot tell apart. */
export function foldedName(name: string): string {
  return name.normalize().toUpperCase().toLowerCase();
}

export class TargetNames {
  readonly all: readonly string[];
  /** Set if the folder finds a name of the snapshot, but it is unknown under which of its own. */
  isAmbiguous = false;
  readonly #unmatched: Set<string>;
  /** The snapshot's names that the folder finds, but does not list. */
  readonly #respelled: { name: string; stat: FileStat }[] = [];
  #foldsCase?: boolean;

  constructor(readonly location: string) {
    this.all = openFileSystem().names(location, MAX_NAMES);
    this.#unmatched = new Set(this.all);
  }

  find(name: string): FileStat | undefined {
    return openFileSystem().find(localPath(this.location, name as RelativePath));
  }

  /** Takes one name of the snapshot. Returns whether the folder has it. */
  match(name: string): boolean {
    if (this.#unmatched.delete(name)) return true;
    const stat = this.find(name);
    if (stat) this.#respelled.push({ name, stat });
    return stat !== undefined;
  }

  /** The names that the snapshot lacks, sorted. Call it after the last `match`. */
  unmatched(): string[] {
    const left = this.#unmatched;
    if (this.#respelled.length > 0 && left.size > 0) {
      const listed = Map.groupBy(this.all, foldedName);
      let byIdentity: Map<string | undefined, string[]> | undefined;
      const identityOfName = (name: string): string | undefined => {
        const stat = this.find(name);
        return stat && identityOf(stat);
      };
      for (const { name, stat } of this.#respelled) {
        // Inodes come second, because a FUSE mount gives each spelling its own.
        const spellings = listed.get(foldedName(name)) ??
          (identityOf(stat) && (byIdentity ??= Map.groupBy(left, identityOfName)).get(identityOf(stat)));
        if (spellings) spellings.forEach((spelling) => left.delete(spelling));
        else this.isAmbiguous = true;
      }
    }
    return [...left].sort(compareNames);
  }

  get foldsCase(): boolean {
    if (this.#foldsCase !== undefined) return this.#foldsCase;
    const name = this.all.find((name) => /[a-z]/i.test(name)) ??
      this.all.find((name) => /\p{Cased}/u.test(name));
    const other = name?.replace(
      /[a-z]/i.test(name) ? /[a-z]/i : /\p{Cased}/u,
      (letter) => letter === letter.toLowerCase() ? letter.toUpperCase() : letter.toLowerCase(),
    );
    return this.#foldsCase = other !== undefined && !this.all.includes(other) &&
      this.find(other) !== undefined;
  }
}
