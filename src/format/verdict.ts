import * as v from "valibot";
import { type Bytes, utf8 } from "../base/buffers.ts";
import type { PackName } from "./ids.ts";
import { BlobId, parseJson } from "./json.ts";

/** Which of a notice's packs are to be deleted. Whoever creates it first decides, for good. */
export type Verdict = PackName[] | "abort";

const StoredVerdict = v.object({
  requires: v.array(v.string()),
  packs: v.union([v.array(BlobId), v.literal("abort")]),
});

export function encodeVerdict(verdict: Verdict): Bytes {
  return utf8(JSON.stringify({ requires: [], packs: verdict }));
}

export function decodeVerdict(bytes: Uint8Array, name: string): Verdict {
  return parseJson(StoredVerdict, bytes, name).packs as Verdict;
}
