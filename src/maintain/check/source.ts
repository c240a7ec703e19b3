import type { RelativePath } from "../../files/names.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Bytes } from "../../base/buffers.ts";
import type { OnUnreadable } from "../../local/find_chunks.ts";

/** A folder of this machine that may still hold what the repository has lost. */
export interface Source {
  /** Absolute, with no symlink in it. */
  folder: string;
  /** Calls `onChunk` with each listing and chunk list that archiving the folder would make. */
  rebuildListings(onChunk: (id: ChunkId, bytes: Bytes) => void): Promise<void>;
  /** Calls `onPath` with each path that archiving the folder would leave out. */
  findExcluded(onPath: (path: RelativePath) => void): Promise<void>;
  onUnreadable?: OnUnreadable;
}
