import { diff, type PathChange } from "../../api/diff.ts";
import { EXIT } from "../../api/outcome.ts";
import { formatBytes, formatCount } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import type { Change } from "../../repository/tree/tree_diff.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { CHANGE_WORDS, entryJson, printJob, shownPath, sizeOf, withNotes } from "../terminal/entries.ts";

/** How much larger the path has become. */
function growthOf({ before, after }: PathChange): number {
  return (after ? sizeOf(after.entry) : 0) - (before ? sizeOf(before.entry) : 0);
}

function signed(bytes: number): string {
  return `${bytes < 0 ? "-" : "+"}${formatBytes(Math.abs(bytes))}`;
}

function toJson(difference: PathChange): object {
  const { path, change, before, after, aspects } = difference;
  return {
    path: path || ".",
    change,
    kind: (after ?? before)!.entry.kind,
    metadata: aspects,
    sizeChange: growthOf(difference),
    before: before && entryJson(before.entry),
    after: after && entryJson(after.entry),
  };
}

function toText(difference: PathChange): string {
  const { path, change, before, after, aspects } = difference;
  const { kind, size } = (after ?? before)!.entry;
  const line = `${CHANGE_WORDS[change].padEnd(8)}  ${shownPath(path, kind)}`;
  if (change === "metadataOnly") return withNotes(line, aspects);
  const growth = change === "modified" && growthOf(difference) !== 0 && signed(growthOf(difference));
  return withNotes(line, [kind === "file" && formatBytes(size), growth]);
}

async function printDiff(
  session: Session,
  flags: SettingsOf<"diff">,
  from: string,
  to?: string,
): Promise<number> {
  const { output } = session;
  const counts = { added: 0, modified: 0, metadataOnly: 0, deleted: 0 };
  const bytes = { ...counts };
  let [compared, growth] = ["", 0];
  await printJob(
    session,
    flags,
    (...job) => diff(...job, { ...flags, from, to }),
    ({ before, after, changes }) => {
      compared = `From ${shortId(before.id)} to ${shortId(after.id)}`;
      for (const change of changes) {
        counts[change.change]++;
        if (change.change !== "metadataOnly") {
          bytes[change.change] += sizeOf((change.after ?? change.before)!.entry);
        }
        growth += growthOf(change);
        output.row(() => toJson(change), () => toText(change));
      }
    },
  );
  const tally = (Object.keys(counts) as Change[]).map((change) =>
    `${formatCount(counts[change])} ${CHANGE_WORDS[change]}${
      bytes[change] ? ` (${formatBytes(bytes[change])})` : ""
    }`
  );
  const inAll = growth === 0
    ? ""
    : ` The backup ${growth > 0 ? "grew" : "shrank"} by ${formatBytes(Math.abs(growth))}.`;
  if (!output.flags.json) {
    output.note(
      `${compared}: ${Object.values(counts).some(Boolean) ? tally.join(", ") : "no change"}.${inAll}`,
    );
  }
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description("List the paths that differ between two snapshots. It reads no file content.")
    .argument("<from>", "latest~N, an id, or a date such as 2026-06")
    .argument("[to]", "the same (default: latest)");
  addFlags(command, "diff");
  setAction<SettingsOf<"diff">>(
    command,
    session,
    ["firn diff latest~1 latest", "firn diff 2026-05 2026-06 --name photos --json"],
    (flags, [from, to]) => printDiff(session, flags, from, to),
  );
};
