// Each file's write goes through JSON and SQLite on its way to a worker. A tuple takes half the time.
import { baseName, type RelativePath } from "../files/names.ts";
import type { ChunkPlace } from "../format/bundle.ts";
import type { Entry } from "../format/entry.ts";
import type { ChunkId } from "../format/ids.ts";
import type { ChunkUse, ChunkWrite } from "./placement.ts";

type PlainWrite = [
  path: RelativePath,
  mode: number,
  uid: number,
  gid: number,
  seconds: number,
  nanoseconds: number,
  id: ChunkId,
  offset: number,
  length: number,
];

export type PackedWrite = PlainWrite | ChunkWrite;

/** Those that every entry with content has. */
const ENTRY_FIELDS = 8;

export function packWrite(use: ChunkUse, { id, offset, length }: ChunkPlace): PackedWrite {
  // Fields are counted, so that whatever the tuple has no place for keeps a write out of it.
  if ("whole" in use && Object.keys(use).length === 1 && Object.keys(use.whole).length === 2) {
    const { path, entry } = use.whole;
    if (Object.keys(entry).length === ENTRY_FIELDS && entry.size === length) {
      return [path, entry.mode, entry.uid, entry.gid, entry.mtime[0], entry.mtime[1], id, offset, length];
    }
  }
  return { ...use, chunk: { id, offset, length } };
}

function unpack([path, mode, uid, gid, seconds, nanoseconds, id, offset, length]: PlainWrite): ChunkWrite {
  const entry: Entry = {
    name: baseName(path),
    kind: "file",
    mode,
    uid,
    gid,
    mtime: [seconds, nanoseconds],
    size: length,
    content: { id, depth: 0 },
  };
  return { whole: { path, entry }, chunk: { id, offset, length } };
}

/** Parses JSON arrays of packed writes one at a time, so that few are in memory at once. */
export function* parseWrites(arrays: readonly string[]): Generator<ChunkWrite> {
  for (const json of arrays) {
    for (const write of JSON.parse(json) as PackedWrite[]) yield Array.isArray(write) ? unpack(write) : write;
  }
}
