import type { Workers } from "../../base/workers.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import type { Tier } from "../../store/tariff.ts";
import type { Source } from "../check/source.ts";
import type { SurveyOptions } from "../check/survey.ts";

export interface RepairOptions extends Omit<SurveyOptions, "trees"> {
  workers: Workers;
  retrieval: Retrieval;
  source?: Source;
  /** For the file content that is stored again. */
  tier?: Tier;
  acceptLoss?: boolean;
  dryRun?: boolean;
}

/** One thing done to one blob, or that a dry run would do. */
export interface Mend {
  action:
    | "table-written"
    | "index-written"
    | "snapshot-put-back"
    | "snapshot-copied"
    | "spare-written"
    /** Of a key or of `config`. */
    | "copy-written"
    | "mark-lifted"
    | "removed";
  blob: string;
}
