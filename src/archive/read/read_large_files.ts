import { release } from "../../base/buffers.ts";
import { generatorStage, type Stage } from "../../base/stages.ts";
import type { Batch, FileItem, Item } from "../items.ts";
import type { Pass } from "../pass.ts";
import { applyReading } from "./apply_reading.ts";
import type { ReadPosition } from "./file_segments.ts";
import type { FileSegment } from "./hash_segments.ts";
import { reuseHardLink } from "./reuse_hard_link.ts";
import { type FileReading, type ReadFailure, readingOf, REREADS } from "./source_file.ts";

/** One read from start to end. Gives up, with undefined, at the first sign of change unless it is the last try. */
async function* readOnce(
  pass: Pass,
  { path, lane, remove }: FileItem,
  lastTry: boolean,
): AsyncGenerator<FileSegment, FileReading | ReadFailure | undefined> {
  let position: ReadPosition | undefined;
  while (true) {
    const first = position === undefined;
    const request = { path: pass.locate(path), position, patient: remove === true };
    const result = await pass.tasks.run("readSegment", request, position ? [position.sample.buffer] : []);
    if (result.outcome === "replaced") {
      return lastTry
        ? { outcome: "failed", reason: "It was replaced again and again while it was read" }
        : undefined;
    }
    if (result.outcome !== "segment") return result;
    const { segment, fingerprint } = result;
    position = result.position;
    const { stat, attributes, settled, changed, offset } = position;
    if (changed && !lastTry) {
      release(segment.bytes);
      return undefined;
    }
    yield { segment, first, lane };
    if (fingerprint === undefined) continue;
    return readingOf(
      stat,
      changed ? "changing" : settled ? "read" : "unsettled",
      offset,
      attributes,
      fingerprint,
    );
  }
}

/** Cuts each file that is still unread into chunks. Only the cutting goes in turn; all that follows is parallel. */
export function readLargeFiles(pass: Pass): Stage<Batch, Batch | FileSegment> {
  return generatorStage(async function* (batches) {
    for await (const { items, spent } of batches) {
      const ready: Item[] = [];
      for (const item of items) {
        if (item.type !== "file" || item.state !== "unread" || reuseHardLink(pass, item)) {
          ready.push(item);
          continue;
        }
        if (ready.length > 0) yield { items: ready.splice(0) };
        let reading: FileReading | ReadFailure | undefined;
        for (let tries = 0; !reading; tries++) reading = yield* readOnce(pass, item, tries === REREADS);
        item.inPieces = true;
        const result = applyReading(pass, item, reading);
        if (result) ready.push(result);
      }
      yield { items: ready, spent };
    }
  });
}
