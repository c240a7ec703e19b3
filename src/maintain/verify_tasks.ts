import { DamageError } from "../errors.ts";
import { type FramePlace, openFrame, takeChunk } from "../format/frame.ts";
import { Keyring } from "../format/keyring.ts";
import type { Secrets } from "../format/secrets.ts";
import { decodeTable, encodeTable, type TableOfContents } from "../format/table_of_contents.ts";
import { type FrameRun, sealedFrame } from "../repository/frame_runs.ts";
import { type Bytes, release } from "../streams/buffers.ts";
import type { TaskSet } from "../streams/tasks.ts";

/** A frame with its chunks still encoded: as objects, those of tiny files swell the heap of every thread. */
export interface CompactFrame extends FramePlace {
  /** A table of contents of this frame alone. */
  table: Bytes;
}

export function compactFrames(table: TableOfContents): CompactFrame[] {
  return table.frames.map((frame) => {
    const { chunks: _, ...place } = frame;
    return { ...place, table: encodeTable({ ...table, frames: [frame] }) };
  });
}

export interface VerifyTasks {
  /** The offsets of the frames that do not open, or hold a chunk that does not match its id. */
  badFrames(request: { run: FrameRun<CompactFrame>; bytes: Bytes }): Promise<number[]>;
}

export const verifyTasks: TaskSet<Secrets, VerifyTasks> = {
  name: "verify",
  create(secrets): VerifyTasks {
    const keys = new Keyring(secrets);
    return {
      async badFrames({ run, bytes }) {
        const bad: number[] = [];
        for (const frame of run.frames) {
          const { kind, frames: [{ chunks }] } = decodeTable(frame.table);
          try {
            const plain = await openFrame(keys, kind, frame, sealedFrame(run.range, bytes, frame));
            for (const chunk of chunks) takeChunk(keys, kind, plain, chunk);
            release(plain);
          } catch (error) {
            if (!(error instanceof DamageError)) throw error;
            bad.push(frame.offset);
          }
        }
        release(bytes);
        return bad;
      },
    };
  },
};
