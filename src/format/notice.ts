import * as v from "valibot";
import { type Bytes, MiB, utf8 } from "../base/buffers.ts";
import type { PackName } from "./ids.ts";
import { BlobId, parseJson } from "./json.ts";

/** Room for about 1.9 million packs. */
export const MAX_NOTICE_BYTES = 64 * MiB;

const Notice = v.object({ requires: v.array(v.string()), packs: v.array(BlobId) });

/** A notice names the packs that a prune may be about to delete. */
export function encodeNotice(packs: readonly PackName[]): Bytes {
  return utf8(JSON.stringify({ requires: [], packs }));
}

export function decodeNotice(bytes: Uint8Array, name: string): PackName[] {
  return parseJson(Notice, bytes, name).packs as PackName[];
}
