import { formatCount } from "../base/text.ts";
import { FileError, type FileSystem } from "./file_system.ts";

/** A small regular file that the walk came upon. Anything else, such as a FIFO, fails and cannot hang. */
export function readWholeFile(files: FileSystem, path: string, limit: number): Uint8Array {
  const file = files.open(path);
  try {
    const { kind, size } = file.stat();
    if (kind !== "file") throw new FileError("EINVAL", "It is not a regular file", "read", path);
    if (size > limit) {
      throw new FileError("EFBIG", `It is larger than ${formatCount(limit)} bytes`, "read", path);
    }
    const bytes = new Uint8Array(size);
    return bytes.subarray(0, file.read(bytes, 0));
  } finally {
    file.close();
  }
}
