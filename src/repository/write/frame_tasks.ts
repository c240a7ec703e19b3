import { type Codec, frameContext, sealFrame } from "../../format/frame.ts";
import type { Layout } from "../../format/bundle.ts";
import type { PackKind } from "../../format/ids.ts";
import { Keyring } from "../../format/keyring.ts";
import { sealingKey } from "../../format/seal.ts";
import type { Secrets } from "../../format/secrets.ts";
import { type Bytes, release } from "../../base/buffers.ts";
import type { TaskSet } from "../../base/workers.ts";

interface SealRequest {
  kind: PackKind;
  layout: Layout;
  plain: Bytes;
  level: number;
}

export interface FrameTasks {
  /** Releases the buffers behind the requests. */
  seal(
    requests: SealRequest[],
  ): Promise<{ frames: { codec: Codec; sealed: Bytes }[]; transfer: ArrayBuffer[] }>;
}

export const frameTasks: TaskSet<{ secrets: Secrets; runKey: Bytes }, FrameTasks> = {
  name: "frames",
  async create({ secrets, runKey }): Promise<FrameTasks> {
    const keys = new Keyring(secrets);
    const keyOf = { data: await sealingKey(runKey), meta: await keys.frameKey(undefined) };
    return {
      async seal(requests) {
        const frames = [];
        for (const { kind, layout, plain, level } of requests) {
          frames.push(await sealFrame(keyOf[kind], frameContext(keys, kind), plain, level, layout));
        }
        for (const { plain } of requests) if (!plain.buffer.detached) release(plain);
        return { frames, transfer: frames.map(({ sealed }) => sealed.buffer) };
      },
    };
  },
};
