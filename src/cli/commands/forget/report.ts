import { formatCount, formatTable, formatTime, plural } from "../../../base/text.ts";
import { shortId } from "../../../format/ids.ts";
import { type ForgetResult, forgottenIds } from "../../../maintain/forget/forget.ts";
import { historiesOf } from "../../../repository/select_snapshot.ts";
import type { ForgetFlags } from "./job.ts";

function tally(result: ForgetResult): { kept: number; forgotten: number } {
  return { kept: result.fates.filter(({ keep }) => keep).length, forgotten: forgottenIds(result).length };
}

export function forgetJson(result: ForgetResult, { dryRun = false }: ForgetFlags): object {
  const fateOf = (keep: boolean): string => keep ? "keep" : "forget";
  const counts = tally(result);
  return {
    status: counts.forgotten > 0 ? "forgotten" : "unchanged",
    dryRun,
    ...counts,
    snapshots: result.fates.map(({ snapshot: { id, name, host, time }, keep, reasons }) => ({
      id,
      name,
      host,
      time,
      fate: fateOf(keep),
      reasons,
    })),
    unreadable: result.unreadable.map(({ id, keep }) => ({ id, fate: fateOf(keep) })),
  };
}

export function forgetLines(result: ForgetResult, { dryRun, prune }: ForgetFlags): string[] {
  const lines = [...Map.groupBy(result.fates, ({ snapshot }) => snapshot.name)].flatMap(([name, fates]) => {
    const showsHost = historiesOf(fates.map(({ snapshot }) => snapshot)).length > 1;
    const rows = fates.map(({ snapshot, keep, reasons }) => [
      keep ? "  keep" : "  forget",
      shortId(snapshot.id),
      formatTime(snapshot.time),
      ...showsHost ? [snapshot.host] : [],
      reasons.join(", "),
    ]);
    return [name, ...formatTable(rows, "lllll"), ""];
  });
  for (const { id, keep } of result.unreadable) {
    if (!keep) lines.push(`  forget  ${shortId(id)}  named, unreadable`, "");
  }
  const { kept, forgotten } = tally(result);
  const keeping = kept > 0 ? ` and ${dryRun ? "keep" : "kept"} ${formatCount(kept)}` : "";
  const next = dryRun
    ? " Nothing was changed."
    : forgotten > 0 && !prune
    ? " `firn prune` frees the space."
    : "";
  return [
    ...lines,
    `${dryRun ? "Would forget" : "Forgot"} ${plural(forgotten, "snapshot")}${keeping}.${next}`,
  ];
}
