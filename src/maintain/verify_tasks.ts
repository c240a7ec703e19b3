import { DamageError } from "../base/errors.ts";
import { openFrame, takeChunk } from "../format/frame.ts";
import { idAt, placeChunks } from "../format/frame_chunks.ts";
import type { PackKind } from "../format/ids.ts";
import { Keyring } from "../format/keyring.ts";
import type { Secrets } from "../format/secrets.ts";
import type { FrameOutline } from "../format/table_of_contents.ts";
import { type FrameRun, sealedFrame } from "../repository/frame_runs.ts";
import { type Bytes, release } from "../base/buffers.ts";
import type { TaskSet } from "../base/workers.ts";

export interface VerifyTasks {
  /** The offsets of the frames that do not open, or hold a chunk that does not match its id. Releases its input. */
  badFrames(request: { kind: PackKind; run: FrameRun<FrameOutline>; bytes: Bytes }): Promise<number[]>;
}

export const verifyTasks: TaskSet<Secrets, VerifyTasks> = {
  name: "verify",
  create(secrets): VerifyTasks {
    const keys = new Keyring(secrets);
    return {
      async badFrames({ kind, run, bytes }) {
        const bad: number[] = [];
        for (const frame of run.frames) {
          try {
            const plain = await openFrame(keys, kind, frame, sealedFrame(run.range, bytes, frame));
            placeChunks(
              frame,
              (idStart, offset, length) =>
                takeChunk(keys, kind, plain, { id: idAt(frame, idStart), offset, length }),
            );
            release(plain);
          } catch (error) {
            if (!(error instanceof DamageError)) throw error;
            bad.push(frame.offset);
          }
          release(frame.refs);
        }
        release(bytes);
        return bad;
      },
    };
  },
};
