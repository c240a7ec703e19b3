import type { PackName } from "../../format/ids.ts";
import type { CopyFault } from "../../repository/key_copies.ts";

/** Something wrong with one blob. */
export interface Problem {
  kind:
    | "damaged-pack"
    | "missing-pack"
    /** Its table of contents is nowhere to be read, so nobody knows what it holds. */
    | "unknown-pack"
    | "damaged-table"
    | "missing-table"
    | "damaged-index"
    /** Also one that is missing. */
    | "damaged-snapshot"
    | "damaged-spare"
    /** There are packs, but no snapshot and no receipt. */
    | "no-snapshots"
    | CopyFault["kind"]
    | "damaged-notice"
    /** A pending snapshot, a verdict or a record of accepted loss. */
    | "damaged-record";
  blob: string;
  /** A sentence that names the blob. */
  reason: string;
  /** Whether no snapshot is the worse for it, or its loss has been accepted. */
  harmless: boolean;
  /** Set where it is harmless only for the latter reason. */
  accepted?: boolean;
}

export function idOf({ blob }: Pick<Problem, "blob">): PackName {
  return blob.slice(blob.lastIndexOf("/") + 1) as PackName;
}
