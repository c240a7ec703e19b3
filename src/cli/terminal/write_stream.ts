import type { ByteStream } from "../../browse/read_content.ts";
import { MiB } from "../../base/buffers.ts";
import type { Session } from "../session.ts";
import { interruptible } from "../../base/concurrency.ts";

/** Waits for a slow reader without blocking the thread, so that downloads go on and an interrupt is heard. */
async function writeOut({ output, signal }: Session, bytes: Uint8Array): Promise<void> {
  signal.throwIfAborted();
  output.bytes(new Uint8Array());
  try {
    while (bytes.length > 0) {
      bytes = bytes.subarray(await interruptible(() => Deno.stdout.write(bytes), signal));
    }
  } catch {
    signal.throwIfAborted();
    // This meets the same trouble, and knows what to make of it.
    output.bytes(bytes);
  }
}

/** Gathers small parts into large ones. What came before a failure is still passed on. */
async function* inLargeParts(parts: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const buffer = new Uint8Array(MiB);
  let used = 0;
  try {
    for await (let part of parts) {
      while (used + part.length >= buffer.length) {
        const room = buffer.length - used;
        buffer.set(part.subarray(0, room), used);
        [used, part] = [0, part.subarray(room)];
        yield buffer;
      }
      buffer.set(part, used);
      used += part.length;
    }
  } finally {
    if (used > 0) yield buffer.subarray(0, used);
  }
}

export async function writeStream(
  session: Session,
  { bytes, finish }: ByteStream,
  written = { bytes: 0 },
): Promise<void> {
  for await (const part of inLargeParts(bytes)) {
    await writeOut(session, part);
    written.bytes += part.length;
  }
  await finish();
}
