import { copyJson, copyProblem, type CopyResult, countOf } from "../../api/copy.ts";
import { EXIT_CODES } from "../../api/outcome.ts";
import { formatBytes, formatCount, formatTable, formatTime, plural, wrap } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import { offerLines, pendingText } from "../../retrieval/price_text.ts";
import type { Report } from "../command.ts";

function headline(result: CopyResult): string {
  const { dryRun, destination, bytes, bytesUploaded, outcome } = result;
  const copied = countOf(result, "copied");
  if (copied === 0) {
    return `${outcome === "success" ? "Nothing to copy" : "No snapshot was copied"} to ${destination}.`;
  }
  const snapshots = `${plural(copied, "snapshot")} to ${destination}`;
  return dryRun
    ? `Would copy ${snapshots}: ${formatBytes(bytes)} of new content.`
    : `Copied ${snapshots}: ${formatBytes(bytes)} of new content, ${formatBytes(bytesUploaded)} sent.`;
}

export function copyReport(result: CopyResult, { verbose }: { verbose?: boolean }): Report {
  const { dryRun, localBytes, retrieval: { quote, pending } } = result;
  const line = (state: Parameters<typeof countOf>[1], text: string): string[] =>
    countOf(result, state) > 0 ? [`  ${formatCount(countOf(result, state))} ${text}`] : [];
  const rows = (verbose ? result.snapshots : []).map((
    { snapshot: { id, time, name }, ...fate },
  ) => [
    shortId(id),
    formatTime(time),
    name,
    fate.state,
    "copy" in fate && fate.copy ? `as ${shortId(fate.copy)}` : "",
  ]);
  return {
    exitCode: EXIT_CODES[result.outcome],
    json: copyJson(result),
    problem: copyProblem(result)?.message,
    lines: [
      ...formatTable(rows, "lllll"),
      headline(result),
      ...localBytes > 0 ? [`  ${formatBytes(localBytes)} of it from local files`] : [],
      ...line("present", "there already"),
      ...line("forgotten", "left out as forgotten"),
      ...line("lost", "left out as wholly lost at the source"),
      ...line("waiting", "waiting for content in the Archive tier"),
      ...line("failed", "failed"),
      ...dryRun ? offerLines(quote) : pending ? wrap(pendingText(pending)) : [],
    ],
  };
}
