import { diff, type PathChange } from "../../api/diff.ts";
import { EXIT } from "../../api/outcome.ts";
import { formatCount } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import type { Change } from "../../repository/tree/tree_diff.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { CHANGE_WORDS, entryJson, printJob, shownPath, withNotes } from "../terminal/entries.ts";

function toJson({ path, change, before, after, aspects }: PathChange): object {
  return {
    path: path || ".",
    change,
    kind: (after ?? before)!.entry.kind,
    metadata: aspects,
    before: before && entryJson(before.entry),
    after: after && entryJson(after.entry),
  };
}

function toText({ path, change, before, after, aspects }: PathChange): string {
  const line = `${CHANGE_WORDS[change].padEnd(8)}  ${shownPath(path, (after ?? before)!.entry.kind)}`;
  return withNotes(line, change === "metadataOnly" ? aspects : []);
}

async function printDiff(
  session: Session,
  flags: SettingsOf<"diff">,
  from: string,
  to?: string,
): Promise<number> {
  const { output } = session;
  const counts = { added: 0, modified: 0, metadataOnly: 0, deleted: 0 };
  let compared = "";
  await printJob(
    session,
    flags,
    (...job) => diff(...job, { ...flags, from, to }),
    ({ before, after, changes }) => {
      compared = `From ${shortId(before.id)} to ${shortId(after.id)}`;
      for (const change of changes) {
        counts[change.change]++;
        output.row(() => toJson(change), () => toText(change));
      }
    },
  );
  const tally = Object.entries(counts).map(([change, count]) =>
    `${formatCount(count)} ${CHANGE_WORDS[change as Change]}`
  );
  if (!output.flags.json) {
    output.note(`${compared}: ${Object.values(counts).some(Boolean) ? tally.join(", ") : "no change"}.`);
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
