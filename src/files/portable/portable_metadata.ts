import fs from "node:fs";
import type { MetadataTarget, Timestamp } from "../file_system.ts";
import { attempt, unsupported } from "./attempt.ts";
import { isLink } from "./portable_stat.ts";
import { setReadOnly, whileWritable, WINDOWS } from "./windows.ts";

/** Sets metadata by path, on a symlink itself and never on its target. */
export class PortableMetadata implements MetadataTarget {
  constructor(protected readonly path: string) {}

  setOwner(uid: number, gid: number): void {
    if (WINDOWS) throw unsupported("set the owner of", this.path);
    attempt("set the owner of", this.path, () => fs.lchownSync(this.path, uid, gid));
  }

  setAttribute(name: string): void {
    throw unsupported(`set the attribute ${name} of`, this.path);
  }

  removeAttribute(name: string): void {
    throw unsupported(`remove the attribute ${name} of`, this.path);
  }

  setMode(mode: number): void {
    attempt("set the mode of", this.path, () => {
      const stats = fs.lstatSync(this.path);
      // On a folder, the read-only flag of Windows means only that it has an icon or a view of its own.
      if (WINDOWS && stats.isFile()) setReadOnly(this.path, (mode & 0o200) === 0);
      else if (!WINDOWS && !isLink(stats)) fs.chmodSync(this.path, mode);
    });
  }

  setMtime([seconds, nanoseconds]: Timestamp): void {
    const mtime = new Date(seconds * 1000 + Math.floor(nanoseconds / 1e6));
    const set = (): void => {
      // The call that spares a symlink's target takes no time before 1970.
      if (seconds >= 0) fs.lutimesSync(this.path, new Date(), mtime);
      else if (isLink(fs.lstatSync(this.path))) {
        throw unsupported("set a time before 1970 on", this.path);
      } else Deno.utimeSync(this.path, new Date(), mtime);
    };
    attempt("set the time of", this.path, () => whileWritable(this.path, set));
  }
}
