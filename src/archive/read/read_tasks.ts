// The work on source files that runs on workers.
import { collectRarely } from "../../base/allocator.ts";
import { type Bytes, release } from "../../base/buffers.ts";
import type { TaskSet } from "../../base/workers.ts";
import { type AttributeReading, hasHoles, tryAttributes } from "../../files/file_operations.ts";
import type { ReadableFile } from "../../files/file_system.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import { cutChunks } from "../../format/chunker.ts";
import type { ChunkId } from "../../format/ids.ts";
import { Keyring } from "../../format/keyring.ts";
import type { Secrets } from "../../format/secrets.ts";
import type { Segment } from "../items.ts";
import { addToSample, emptySample, loadFingerprinter, readSample, UNSAMPLED_BYTES } from "./fingerprint.ts";
import { type PackedReadings, packReadings, type SmallReading } from "./small_readings.ts";
import {
  isSettled,
  isUnchanged,
  type ReadFailure,
  readingOf,
  type ReadPosition,
  readSegment,
  REREADS,
  startReading,
  withSourceFile,
} from "./source_file.ts";

type SegmentReading =
  | {
    outcome: "segment";
    segment: Segment;
    position: ReadPosition;
    fingerprint?: string;
    transfer: ArrayBuffer[];
  }
  | { outcome: "replaced" }
  | { outcome: "changed" }
  | ReadFailure;

interface Moved {
  bytes: Bytes;
  transfer: ArrayBuffer[];
}

export interface ReadTasks {
  /** Reads files of under `limit` bytes, end to end, into one buffer of `room` bytes. */
  readSmall(
    request: { paths: string[]; room: number; limit: number; patient: boolean },
  ): Moved & { readings: PackedReadings };
  /** The last segment of a file comes with its fingerprint. Only the `lastTry` reads on in a file that has changed. */
  readSegment(
    request: { path: string; position?: ReadPosition; patient: boolean; lastTry: boolean },
  ): SegmentReading;
  cut(request: { bytes: Bytes; last: boolean }): Moved & { lengths: number[] };
  hash(segment: Segment): Moved & { ids: ChunkId[] };
  /** For each file, its attributes if it still has that size and fingerprint. */
  confirm(
    files: { path: string; size: number; id?: ChunkId; fingerprint: string }[],
  ): (AttributeReading | undefined)[];
}

function attributesOf(file: ReadableFile): AttributeReading {
  return tryAttributes(() => file.attributes());
}

export const readTasks: TaskSet<Secrets, ReadTasks> = {
  name: "read",
  async create(secrets): Promise<ReadTasks> {
    collectRarely();
    const files = openFileSystem();
    const keys = new Keyring(secrets);
    const gear = keys.gearTable();
    const fingerprintOf = await loadFingerprinter();

    function fingerprintAndRelease(sample: Bytes): string {
      const fingerprint = fingerprintOf(sample);
      release(sample);
      return fingerprint;
    }

    function readInto(
      room: Bytes,
      path: string,
      patient: boolean,
      lastTry: boolean,
    ): SmallReading | undefined {
      return withSourceFile(files, path, (file, stat): SmallReading | undefined => {
        if (stat.size >= room.length || hasHoles(file, stat)) return { outcome: "large" };
        const settled = isSettled(files, file, path, stat, patient);
        const size = file.read(room, 0);
        if (size === room.length) return { outcome: "large" };
        const attributes = attributesOf(file);
        const changed = !isUnchanged(stat, file.stat());
        if (changed && !lastTry) return undefined;
        const bytes = room.subarray(0, size);
        // The size of a file that the kernel makes up, as in /proc, says nothing of its content.
        const outcome = changed ? "changing" : settled && size === stat.size ? "read" : "unsettled";
        const fingerprint = size > UNSAMPLED_BYTES
          ? fingerprintAndRelease(addToSample(emptySample(size), size, bytes, 0))
          : "";
        return readingOf(stat, outcome, size, attributes, fingerprint);
      });
    }

    return {
      readSmall({ paths, room, limit, patient }) {
        const bytes = new Uint8Array(room);
        let used = 0;
        const readings = paths.map((path) => {
          for (let tries = 0;; tries++) {
            const reading = readInto(bytes.subarray(used, used + limit), path, patient, tries === REREADS);
            if (!reading) continue;
            if ("size" in reading) used += reading.size;
            return reading;
          }
        });
        // Hashing is quicker in one go than between system calls, which push its code out of the processor's caches.
        let at = 0;
        const ids = readings.map((reading) =>
          "size" in reading && reading.size > 0
            ? keys.chunkId("data", bytes.subarray(at, at += reading.size))
            : ""
        );
        return { readings: packReadings(readings, ids), bytes, transfer: [bytes.buffer] };
      },

      readSegment: ({ path, position, patient, lastTry }) =>
        withSourceFile(files, path, (file, stat): SegmentReading => {
          if (position && position.stat.inode !== stat.inode) return { outcome: "replaced" };
          position ??= startReading(file, stat, isSettled(files, file, path, stat, patient));
          const { done, ...segment } = readSegment(file, position, gear);
          if (position.changed && !lastTry) {
            release(segment.bytes);
            return { outcome: "changed" };
          }
          const fingerprint = done ? fingerprintOf(position.sample) : undefined;
          const transfer = [segment.bytes.buffer, position.sample.buffer];
          return { outcome: "segment", segment, position, fingerprint, transfer };
        }),

      cut: ({ bytes, last }) => ({ lengths: cutChunks(gear, bytes, last), bytes, transfer: [bytes.buffer] }),

      hash({ bytes, lengths }) {
        let at = 0;
        const ids = lengths.map((length) => keys.chunkId("data", bytes.subarray(at, at += length)));
        return { ids, bytes, transfer: [bytes.buffer] };
      },

      confirm: (candidates) =>
        candidates.map(({ path, size, id, fingerprint }) => {
          const result = withSourceFile(files, path, (file, stat) => {
            if (stat.size !== size) return undefined;
            if (size > UNSAMPLED_BYTES) {
              return fingerprintAndRelease(readSample(file, size)) === fingerprint
                ? attributesOf(file)
                : undefined;
            }
            const bytes = new Uint8Array(size);
            file.read(bytes, 0);
            return size === 0 || keys.chunkId("data", bytes) === id ? attributesOf(file) : undefined;
          });
          return result && "attributes" in result ? result : undefined;
        }),
    };
  },
};
