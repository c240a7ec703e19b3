// What an unfinished restore keeps in its target: one line of JSON, with a note for whoever finds it.
import * as v from "valibot";
import { type Bytes, MiB, utf8 } from "../base/buffers.ts";
import { BlobId, parseJson } from "./json.ts";

export const MAX_MARKER_BYTES = 16 * MiB;
const NOTE = "A restore into this folder has not ended. Run the same `firn restore` again to carry on.";

const UnfinishedRestore = v.object({
  repository: BlobId,
  snapshot: BlobId,
  name: v.string(),
  chosenBy: v.optional(v.string()),
  /** The target's full path at the start, by which the restore finds its claim after the folder has moved. */
  folder: v.optional(v.string()),
  paths: v.array(v.string()),
  /** Stands for the subfolder and the patterns, if the restore has any. */
  narrowedBy: v.optional(v.string()),
});
export type UnfinishedRestore = v.InferOutput<typeof UnfinishedRestore>;

const Marker = v.object({
  /** Part of the name of each temporary file. */
  token: v.pipe(v.string(), v.regex(/^[0-9a-f]{12}$/)),
  /** Whether a restore made the target folder, which then takes the mode and owner of the snapshot's root. */
  madeTarget: v.boolean(),
  /** Oldest first. There are several when a restore of other paths ran before the first had ended. */
  restores: v.array(UnfinishedRestore),
});
export type Marker = v.InferOutput<typeof Marker>;

export function encodeMarker(marker: Marker): Bytes {
  return utf8(`${JSON.stringify({ note: NOTE, ...marker })}\n`);
}

export function decodeMarker(bytes: Uint8Array, path: string): Marker {
  return parseJson(Marker, bytes, path);
}
