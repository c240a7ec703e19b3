// What a worker has found in a batch of small files, on its way to the main thread. Nearly every file is of the usual
// kind, and goes as bare values in one list, which crosses threads several times as fast as objects do.
import type { Attributes } from "../../files/file_system.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { FileReading, ReadFailure } from "./source_file.ts";

/** "large" says that the file has outgrown its place, or has holes. */
export type SmallReading = FileReading | ReadFailure | { outcome: "large" };

/** For each file its id, and then its reading or the values of that. */
export type PackedReadings = (string | number | SmallReading)[];

const NO_ATTRIBUTES: Attributes = [];

function isUsual(reading: SmallReading): reading is FileReading {
  return reading.outcome === "read" && reading.attributes.length === 0 &&
    reading.attributeFault === undefined;
}

/** `ids` has an empty text for a file with no content. */
export function packReadings(readings: readonly SmallReading[], ids: readonly string[]): PackedReadings {
  const packed: PackedReadings = [];
  readings.forEach((reading, place) => {
    if (!isUsual(reading)) return packed.push(ids[place], reading);
    const { mode, uid, gid, size, mtime, ctime, inode, fingerprint } = reading;
    packed.push(ids[place], mode, uid, gid, size, mtime[0], mtime[1], ctime[0], ctime[1], inode, fingerprint);
  });
  return packed;
}

/** Returns a function that gives what was found of the next file. An empty file has no id. */
export function unpackReadings(packed: PackedReadings): () => { reading: SmallReading; id?: ChunkId } {
  let at = 0;
  const next = <Value>(): Value => packed[at++] as Value;
  return () => ({
    id: next<ChunkId>() || undefined,
    reading: typeof packed[at] === "object" ? next() : {
      outcome: "read",
      mode: next(),
      uid: next(),
      gid: next(),
      size: next(),
      mtime: [next(), next()],
      ctime: [next(), next()],
      inode: next(),
      attributes: NO_ATTRIBUTES,
      attributeFault: undefined,
      fingerprint: next(),
    },
  });
}
