import { join } from "node:path";
import { type PackName, randomId } from "../format/ids.ts";
import type { ByteRange } from "../store/store.ts";
import type { Bytes } from "../base/buffers.ts";

/** Local copies of `meta/` packs, still sealed. Any failure here only means a download. */
export class MetaPackCache {
  constructor(private readonly directory: string) {}

  /** Undefined if the pack is not here. The bytes are not to be trusted until they open. */
  read(pack: PackName, { offset, length }: ByteRange): Bytes | undefined {
    try {
      using file = Deno.openSync(join(this.directory, pack));
      const bytes = new Uint8Array(length);
      file.seekSync(offset, Deno.SeekMode.Start);
      file.readSync(bytes);
      return bytes;
    } catch {
      return undefined;
    }
  }

  save(pack: PackName, ...parts: Uint8Array[]): void {
    const temporary = `${pack}.${randomId()}`;
    try {
      for (const part of parts) Deno.writeFileSync(join(this.directory, temporary), part, { append: true });
      Deno.renameSync(join(this.directory, temporary), join(this.directory, pack));
    } catch {
      this.remove(temporary);
    }
  }

  remove(name: string): void {
    try {
      Deno.removeSync(join(this.directory, name));
    } catch {
      // Most packs were never here.
    }
  }
}
