// What a worker has found in a batch of small files, on its way to the main thread. Nearly every file is of the usual
// kind, and goes as numbers and three words, which cross threads in a fifth of the time that JSON takes.
import type { Attributes } from "../../files/file_system.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { FileReading, ReadFailure } from "./source_file.ts";

/** "large" says that the file has outgrown its place, or has holes. */
export type SmallReading = FileReading | ReadFailure | { outcome: "large" };

export interface PackedReadings {
  numbers: Float64Array;
  /** Each file's id, inode and fingerprint, with commas between them. */
  words: string;
  /** JSON: the readings that are not of the usual kind, by their place. */
  others: string;
}

const [NUMBERS, WORDS] = [8, 3];
const NO_ATTRIBUTES: Attributes = [];

function isUsual(reading: SmallReading): reading is FileReading {
  return reading.outcome === "read" && reading.attributes.length === 0 &&
    reading.attributeFault === undefined;
}

/** `ids` has an empty text for a file with no content. */
export function packReadings(readings: readonly SmallReading[], ids: readonly string[]): PackedReadings {
  const numbers = new Float64Array(readings.length * NUMBERS);
  const others: Record<number, SmallReading> = {};
  const words = readings.map((reading, place) => {
    if (!isUsual(reading)) {
      others[place] = reading;
      return `${ids[place]},,`;
    }
    const { mode, uid, gid, size, mtime, ctime, inode, fingerprint } = reading;
    numbers.set([mode, uid, gid, size, mtime[0], mtime[1], ctime[0], ctime[1]], place * NUMBERS);
    return `${ids[place]},${inode},${fingerprint}`;
  });
  return { numbers, words: words.join(), others: JSON.stringify(others) };
}

/** Returns a function that gives what was found of the file at each place. An empty file has no id. */
export function unpackReadings(
  packed: PackedReadings,
): (place: number) => { reading: SmallReading; id?: ChunkId } {
  const [{ numbers }, words] = [packed, packed.words.split(",")];
  const others: Record<number, SmallReading> = JSON.parse(packed.others);
  return (place) => {
    const [at, word] = [place * NUMBERS, place * WORDS];
    const reading = others[place] ?? {
      outcome: "read",
      mode: numbers[at],
      uid: numbers[at + 1],
      gid: numbers[at + 2],
      size: numbers[at + 3],
      mtime: [numbers[at + 4], numbers[at + 5]],
      ctime: [numbers[at + 6], numbers[at + 7]],
      inode: words[word + 1],
      attributes: NO_ATTRIBUTES,
      attributeFault: undefined,
      fingerprint: words[word + 2],
    };
    return { reading, id: words[word] as ChunkId || undefined };
  };
}
