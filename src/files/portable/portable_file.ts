import fs from "node:fs";
import {
  type Attributes,
  type FileError,
  type FileStat,
  type ReadableFile,
  type Timestamp,
  unlessFileError,
  type WritableFile,
} from "../file_system.ts";
import { attempt, PortableMetadata, toFileStat } from "./portable_metadata.ts";
import { whileWritable, WINDOWS } from "./windows.ts";

/** An open file. Its metadata is set by path, because `futimes` rounds times and refuses early ones. */
export class PortableFile extends PortableMetadata implements ReadableFile, WritableFile {
  /** A failed close may mean a failed write, so `close` tells of it, and not the call that closed early. */
  #closeError?: FileError;

  constructor(private descriptor: number, path: string) {
    super(path);
  }

  stat(): FileStat {
    return attempt("examine", this.path, () => toFileStat(fs.fstatSync(this.descriptor, { bigint: true })));
  }

  read(into: Uint8Array, offset: number): number {
    return attempt("read", this.path, () => {
      let done = 0;
      while (done < into.length) {
        const count = fs.readSync(this.descriptor, into, done, into.length - done, offset + done);
        if (count === 0) break;
        done += count;
      }
      return done;
    });
  }

  hasWriter(): boolean {
    return false;
  }

  /** Holes cannot be seen from here, so they are read as the zeros that they stand for. */
  nextData(offset: number): { start: number; end: number } | undefined {
    const { size } = this.stat();
    return offset < size ? { start: offset, end: size } : undefined;
  }

  attributes(): Attributes {
    return [];
  }

  write(bytes: Uint8Array, offset: number): void {
    attempt("write", this.path, () => {
      for (let done = 0; done < bytes.length;) {
        done += fs.writeSync(this.descriptor, bytes, done, bytes.length - done, offset + done);
      }
    });
  }

  setSize(size: number): void {
    attempt("set the size of", this.path, () => fs.ftruncateSync(this.descriptor, size));
  }

  /** On Windows this ends the writing: a later close of the file could overwrite the time. */
  override setMtime(mtime: Timestamp): void {
    if (WINDOWS) unlessFileError(() => this.close(), (error) => this.#closeError = error);
    super.setMtime(mtime);
  }

  sync(): void {
    attempt("sync", this.path, () => {
      if (this.descriptor >= 0) return fs.fsyncSync(this.descriptor);
      whileWritable(this.path, () => {
        using file = Deno.openSync(this.path, { write: true });
        file.syncSync();
      });
    });
  }

  close(): void {
    if (this.#closeError) throw this.#closeError;
    const descriptor = this.descriptor;
    this.descriptor = -1;
    if (descriptor >= 0) attempt("close", this.path, () => fs.closeSync(descriptor));
  }
}
