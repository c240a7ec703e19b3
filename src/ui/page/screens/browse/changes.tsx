// What changed between two snapshots.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Change } from "../../../../repository/tree/tree_diff.ts";
import { useGet } from "../../api.ts";
import { Badge, Empty, Loaded, type Tone } from "../../components/states.tsx";
import { dateAndTime, formatBytes, formatCount } from "../../words.ts";
import { EntryLink, moveByArrows } from "./entry.tsx";
import { type BrowsePlace, linkFrom, linkToEntry } from "./place.ts";

const CHANGES: Record<Change, [words: string, tone?: Tone]> = {
  added: ["Added", "good"],
  modified: ["Changed", "info"],
  deleted: ["Deleted", "bad"],
  metadataOnly: ["Details only"],
};

function ChangeList({ place, from, to }: { place: BrowsePlace; from: string; to: string }): VNode {
  /** `skips` has how many changes came before each page so far. */
  const [{ only, skips }, setQuery] = useState<{ only?: Change; skips: number[] }>({ skips: [0] });
  const found = useGet("changes", {
    repository: place.repository,
    from,
    to,
    only,
    skip: String(skips.at(-1)),
  });
  return (
    <Loaded from={found} label="Comparing…">
      {({ counts, changes, hasMore }) =>
        changes.length === 0 ? <Empty icon="changes" title="Nothing changed" /> : (
          <>
            <div class="row wrap toolbar filters">
              {(Object.keys(CHANGES) as Change[]).filter((change) => counts[change] > 0).map((change) => (
                <button
                  key={change}
                  type="button"
                  aria-pressed={only === change}
                  onClick={() => setQuery({ only: only === change ? undefined : change, skips: [0] })}
                >
                  {formatCount(counts[change])} {CHANGES[change][0].toLowerCase()}
                </button>
              ))}
            </div>
            <table class="files" onKeyDown={moveByArrows}>
              <thead>
                <tr>
                  <th>Name</th>
                  <th class="size">Size</th>
                  <th class="state">Change</th>
                </tr>
              </thead>
              <tbody>
                {changes.map((entry) => (
                  <tr key={`${entry.change} ${entry.path}`}>
                    <td>
                      <EntryLink
                        entry={entry}
                        href={linkToEntry(place, entry, entry.change === "deleted" ? from : to)}
                        showsFolder
                      />
                    </td>
                    <td class="size">{entry.bytes !== undefined && formatBytes(entry.bytes)}</td>
                    <td class="state">
                      <Badge tone={CHANGES[entry.change][1]}>{CHANGES[entry.change][0]}</Badge>
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
            {(hasMore || skips.length > 1) && (
              <div class="row end toolbar">
                <small class="grow">Page {formatCount(skips.length)}</small>
                <button
                  type="button"
                  disabled={skips.length === 1}
                  onClick={() => setQuery({ only, skips: skips.slice(0, -1) })}
                >
                  Previous
                </button>
                <button
                  type="button"
                  disabled={!hasMore}
                  onClick={() => setQuery({ only, skips: [...skips, skips.at(-1)! + changes.length] })}
                >
                  Next
                </button>
              </div>
            )}
          </>
        )}
    </Loaded>
  );
}

export function Changes({ place }: { place: BrowsePlace }): VNode {
  const { backup: { snapshots }, snapshot, params: { since } } = place;
  const older = snapshots.slice(snapshots.indexOf(snapshot) + 1);
  const from = older.find(({ id }) => id === since) ?? older.find(({ partial }) => !partial) ?? older.at(0);
  if (!from) {
    return (
      <Empty icon="changes" title="This is the oldest snapshot">
        <p>Choose a later one to see what changed.</p>
      </Empty>
    );
  }
  return (
    <>
      <label class="row toolbar since">
        Since
        <select
          value={from.id}
          onChange={(event) => location.assign(linkFrom(place, { since: event.currentTarget.value }))}
        >
          {older.map(({ id, time, partial }) => (
            <option key={id} value={id}>{dateAndTime(time)}{partial && " (partial)"}</option>
          ))}
        </select>
      </label>
      <ChangeList key={`${from.id} ${snapshot.id}`} place={place} from={from.id} to={snapshot.id} />
    </>
  );
}
