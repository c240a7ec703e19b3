import { DamageError } from "../base/errors.ts";
import type { RelativePath } from "../files/names.ts";
import { type FramePlace, openFrame, takeChunk } from "../format/frame.ts";
import { randomId } from "../format/ids.ts";
import { Keyring } from "../format/keyring.ts";
import type { Secrets } from "../format/secrets.ts";
import { sealedFrame } from "../repository/read/frame_runs.ts";
import type { ByteRange } from "../store/store.ts";
import { type Bytes, release } from "../base/buffers.ts";
import type { TaskSet } from "../base/workers.ts";
import { tryOnPath } from "./file_failure.ts";
import { PieceMatcher, type Stretch } from "./match_pieces.ts";
import { parseWrites } from "./packed_writes.ts";
import type { ChunkWrite, Outcome, Placement } from "./placement.ts";
import { temporaryName } from "./side_names.ts";
import { TargetWriter, type WriteSetup } from "./target_writer.ts";

/** A frame, and JSON arrays of the `PackedWrite`s that it serves. Only the worker has to parse them. */
export interface FrameWrites {
  frame: FramePlace;
  writes: string[];
}

export interface FramesOutcome extends Outcome {
  /** For each part of a larger file: the file's row, the part's length, and the reason if it could not be written. */
  parts: { file: number; length: number; reason?: string }[];
  damaged: { write: ChunkWrite; frame: FramePlace; reason: string }[];
}

/** Work that needs no download. */
export type LocalWork =
  | { action: "make" | "update"; file: Placement }
  | { action: "finish"; file: Placement; temporary: RelativePath }
  | { action: "link"; file: Placement; existing: RelativePath };

export interface RestoreTasks {
  match(stretches: Stretch[]): boolean[][];
  writeFrames(run: { range: ByteRange; bytes: Bytes; frames: FrameWrites[] }): Promise<FramesOutcome>;
  writeLocal(work: LocalWork[]): Outcome;
}

export const restoreTasks: TaskSet<WriteSetup & { secrets: Secrets }, RestoreTasks> = {
  name: "restore",
  create(setup): RestoreTasks {
    const keys = new Keyring(setup.secrets);
    const temporary = temporaryName(setup.token, randomId());
    let matcher: PieceMatcher | undefined;
    return {
      match: (stretches) => stretches.map((stretch) => (matcher ??= new PieceMatcher(keys)).match(stretch)),

      async writeFrames({ range, bytes, frames }) {
        const outcome: Pick<FramesOutcome, "parts" | "damaged"> = { parts: [], damaged: [] };
        const writer = new TargetWriter(setup, temporary);
        for (const { frame, writes } of frames) {
          const plain = await openFrame(keys, "data", frame, sealedFrame(range, bytes, frame)).catch(
            onlyDamage,
          );
          for (const write of parseWrites(writes)) {
            const chunk = plain instanceof DamageError ? plain : verified(keys, plain, write);
            if (chunk instanceof DamageError) outcome.damaged.push({ write, frame, reason: chunk.message });
            else if ("whole" in write) writer.writeWhole(write.whole, chunk);
            else {
              const reason = tryOnPath(() => writer.writePart(write.part, chunk));
              outcome.parts.push({ file: write.part.file, length: chunk.length, reason });
            }
          }
          if (!(plain instanceof DamageError)) release(plain);
        }
        release(bytes);
        return { ...writer.outcome, ...outcome };
      },

      writeLocal(work) {
        const writer = new TargetWriter(setup, temporary);
        for (const item of work) {
          if (item.action === "finish") writer.finishParts(item.file, item.temporary);
          else if (item.action === "link") writer.link(item.file, item.existing);
          else if (item.action === "update") writer.updateMetadata(item.file);
          else if (item.file.entry.kind === "file") writer.writeWhole(item.file);
          else writer.makeSpecial(item.file);
        }
        return writer.outcome;
      },
    };
  },
};

function onlyDamage(error: unknown): DamageError {
  if (error instanceof DamageError) return error;
  throw error;
}

function verified(keys: Keyring, plain: Bytes, write: ChunkWrite): Bytes | DamageError {
  try {
    const length = "whole" in write ? write.whole.entry.size : write.part.length;
    if (write.chunk.length !== length) throw new DamageError("A chunk is not as long as its file says.");
    return takeChunk(keys, "data", plain, write.chunk);
  } catch (error) {
    return onlyDamage(error);
  }
}
