import { type Codec, frameContext, sealFrame } from "../../format/frame.ts";
import type { Layout } from "../../format/bundle.ts";
import type { PackKind } from "../../format/ids.ts";
import { Keyring } from "../../format/keyring.ts";
import { looksRandom } from "../../format/randomness.ts";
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

/** A chunk is sampled this often, so that a sample falls in any plain stretch of 3% of it. */
const SAMPLES = 48;
/** After a chunk that did not compress, this many more are not tried, as long as they look random. */
const UNTRIED_CHUNKS = 15;

export const frameTasks: TaskSet<{ secrets: Secrets; runKey: Bytes }, FrameTasks> = {
  name: "frames",
  async create({ secrets, runKey }): Promise<FrameTasks> {
    const keys = new Keyring(secrets);
    const keyOf = { data: await sealingKey(runKey), meta: await keys.frameKey(undefined) };
    // Photos and films are most of many backups. Now and then one is still tried, as samples cannot see what repeats.
    let untried = 0;
    return {
      async seal(requests) {
        const frames = [];
        for (const { kind, layout, plain, level } of requests) {
          const mayCompress = level > 0 && layout === "chunk";
          const skips = mayCompress && untried > 0 && looksRandom(plain, SAMPLES);
          if (skips) untried--;
          const frame = await sealFrame(
            keyOf[kind],
            frameContext(keys, kind),
            plain,
            skips ? 0 : level,
            layout,
          );
          if (mayCompress && !skips) untried = frame.codec === "raw" ? UNTRIED_CHUNKS : 0;
          frames.push(frame);
        }
        for (const { plain } of requests) if (!plain.buffer.detached) release(plain);
        return { frames, transfer: frames.map(({ sealed }) => sealed.buffer) };
      },
    };
  },
};
