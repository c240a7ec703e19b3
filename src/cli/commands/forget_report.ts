import { forgetJson, type ForgetResult } from "../../api/forget.ts";
import { EXIT_CODES } from "../../api/outcome.ts";
import { formatCount, formatTable, formatTime, plural } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import type { Fate } from "../../maintain/forget/retention.ts";
import { historiesOf } from "../../repository/select_snapshot.ts";
import type { Report } from "../command.ts";
import { pruneReport } from "./prune_report.ts";

function fateLines(fates: readonly Fate[], onlyForgotten: boolean): string[] {
  const showsHost = historiesOf(fates.map(({ snapshot }) => snapshot)).length > 1;
  const rows = fates.filter(({ keep }) => !keep || !onlyForgotten).map(({ snapshot, keep, reasons }) => [
    keep ? "  keep" : "  forget",
    shortId(snapshot.id),
    formatTime(snapshot.time),
    ...showsHost ? [snapshot.host] : [],
    reasons.join(", "),
  ]);
  return formatTable(rows, "lllll");
}

/** A `brief` report is for a nightly run, where what stays is the same night after night. */
export function forgetReport(result: ForgetResult, brief = false): Report {
  const { dryRun, kept, forgotten, prune, failure } = result;
  const section = (lines: string[], heading?: string): string[] =>
    brief ? lines : [...heading === undefined ? [] : [heading], ...lines, ""];
  const byName = [...Map.groupBy(result.fates, ({ snapshot }) => snapshot.name)];
  const unreadable = result.unreadable.filter(({ keep }) => !keep);
  const keeping = kept > 0 ? ` and ${dryRun ? "keep" : "kept"} ${formatCount(kept)}` : "";
  const next = dryRun
    ? " Nothing was changed."
    : forgotten > 0 && !prune && !failure
    ? " `firn prune` frees the space."
    : "";
  return {
    exitCode: failure?.exitCode ?? EXIT_CODES[result.outcome],
    json: forgetJson(result),
    lines: [
      ...byName.flatMap(([name, fates]) => section(fateLines(fates, brief), name)),
      ...unreadable.flatMap(({ id }) => section([`  forget  ${shortId(id)}  named, unreadable`])),
      `${dryRun ? "Would forget" : "Forgot"} ${plural(forgotten, "snapshot")}${keeping}.${next}`,
      ...prune ? [...brief ? [] : [""], ...pruneReport(prune).lines] : [],
    ],
  };
}
