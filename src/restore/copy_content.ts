import type { WritableFile } from "../files/file_system.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { MiB } from "../base/buffers.ts";

/** The part of a new file that takes its content. */
export type Content = Pick<WritableFile, "write" | "setSize">;

/** For a file that can only be written from start to end. Its holes are filled with zeros. */
export function inOrder(out: Content): Content {
  let end = 0;
  const fillTo = (offset: number): void => {
    const zeros = new Uint8Array(Math.min(offset - end, MiB));
    for (; end < offset; end = Math.min(offset, end + MiB)) out.write(zeros.subarray(0, offset - end), end);
  };
  return {
    write(bytes, offset): void {
      fillTo(offset);
      out.write(bytes, offset);
      end += bytes.length;
    },
    setSize: fillTo,
  };
}

/** Copies a local file of `size` bytes, keeping its holes. */
export function copyContent(from: string, out: Content, size: number): void {
  const source = openFileSystem().open(from);
  try {
    const buffer = new Uint8Array(Math.min(size, MiB));
    for (let run, at = 0; at < size && (run = source.nextData(at));) {
      const count = source.read(buffer.subarray(0, run.end - run.start), run.start);
      out.write(buffer.subarray(0, count), run.start);
      at = run.start + Math.max(1, count);
    }
    out.setSize(size);
  } finally {
    source.close();
  }
}
