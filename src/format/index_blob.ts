// An index blob holds copies of small blobs, so that a cold start takes few requests.
import { DamageError } from "../base/errors.ts";
import { type Bytes, concat, MiB, viewOf } from "../base/buffers.ts";

export const MAX_INDEX_BYTES = 64 * MiB;

export type IndexRecord =
  /** A table of contents, encoded but not sealed. */
  | { kind: "table"; bytes: Bytes }
  /** The bytes of `snapshots/<id>`. */
  | { kind: "snapshot"; id: string; bytes: Bytes };

const TABLE = 1;
const SNAPSHOT = 2;
const HEADER_BYTES = 5;
const ID_BYTES = 16;

export function encodeIndex(records: readonly IndexRecord[]): Bytes {
  return concat(records.flatMap((record) => {
    const id = Uint8Array.fromHex(record.kind === "snapshot" ? record.id : "");
    const header = new Uint8Array(HEADER_BYTES);
    header[0] = record.kind === "table" ? TABLE : SNAPSHOT;
    viewOf(header).setUint32(1, id.length + record.bytes.length, true);
    return [header, id, record.bytes];
  }));
}

/** The records are views of `bytes`. Those of other kinds are passed over: an index is never needed. */
export function decodeIndex(bytes: Bytes): IndexRecord[] {
  const view = viewOf(bytes);
  const records: IndexRecord[] = [];
  for (let at = 0; at < bytes.length;) {
    const start = at + HEADER_BYTES;
    const end = start > bytes.length ? Infinity : start + view.getUint32(at + 1, true);
    if (end > bytes.length) throw new DamageError("An index file is cut short.");
    const body = bytes.subarray(start, end);
    if (bytes[at] === TABLE) records.push({ kind: "table", bytes: body });
    if (bytes[at] === SNAPSHOT) {
      records.push({
        kind: "snapshot",
        id: body.subarray(0, ID_BYTES).toHex(),
        bytes: body.subarray(ID_BYTES),
      });
    }
    at = end;
  }
  return records;
}
