import type { ReadableFile } from "../../files/file_system.ts";
import type { Entry } from "../../format/entry.ts";
import type { View } from "../../repository/repository.ts";
import { MiB, release } from "../../base/buffers.ts";
import { openRegular, readAt } from "../../local/find_chunks.ts";

async function isBlank(
  file: ReadableFile,
  offset: number,
  end: number,
  pause: () => Promise<void>,
): Promise<boolean> {
  while ((offset = file.nextData(offset)?.start ?? end) < end) {
    const bytes = readAt(file, offset, Math.min(MiB, end - offset));
    if (bytes.length === 0 || bytes.some((byte) => byte !== 0)) return false;
    offset += bytes.length;
    release(bytes);
    await pause();
  }
  return true;
}

/** Whether a local file of the entry's size has its content. Chunk ids stand for that, so no data pack is read. */
export async function holdsContent(
  { trees, keys }: View,
  path: string,
  entry: Entry,
  pause: () => Promise<void>,
): Promise<boolean> {
  using file = openRegular(path);
  if (!file) return false;
  let offset = 0;
  for await (const pieces of trees.pieces(entry)) {
    for (const { id, length } of pieces) {
      if (id) {
        const bytes = readAt(file, offset, length);
        if (keys.chunkId("data", bytes) !== id) return false;
        release(bytes);
      } else if (!await isBlank(file, offset, offset + length, pause)) return false;
      offset += length;
      await pause();
    }
  }
  return true;
}
