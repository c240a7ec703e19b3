// Looking for a name in all snapshots of a backup.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useGet } from "../../api.ts";
import { Icon } from "../../components/icon.tsx";
import { Badge, Banner, Empty, Loaded } from "../../components/states.tsx";
import { dateOf, formatBytes, plural } from "../../words.ts";
import { EntryLink, moveByArrows } from "./entry.tsx";
import { type BrowsePlace, linkFrom, linkToEntry } from "./place.ts";

export function SearchBox({ place }: { place: BrowsePlace }): VNode {
  const [text, setText] = useState(place.params.search ?? "");
  const search = (event: Event): void => {
    event.preventDefault();
    location.assign(linkFrom(place, { search: text.trim() || undefined }));
  };
  return (
    <form class="search" role="search" onSubmit={search}>
      <Icon name="search" />
      <input
        type="search"
        placeholder="Search all snapshots"
        aria-label="Search all snapshots"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
    </form>
  );
}

export function SearchResults({ place }: { place: BrowsePlace }): VNode {
  const { repository, backup, snapshot, params: { search: text = "" } } = place;
  const found = useGet("search", { repository, snapshot: snapshot.id, text });
  return (
    <section class="card flush">
      <header class="row spread toolbar">
        <h2>“{text}” in {plural(backup.snapshots.length, "snapshot")} of {backup.name}</h2>
        <a href={linkFrom(place, { search: undefined })}>Back to the files</a>
      </header>
      <Loaded from={found} label="Searching…">
        {({ versions, hasMore, leftOut }) => (
          <>
            {leftOut.map((message) => <Banner key={message} tone="warn">{message}</Banner>)}
            {hasMore && (
              <Banner tone="info">
                These are only the first matches. Type more of the name to find the others.
              </Banner>
            )}
            {versions.length === 0
              ? (
                <Empty icon="search" title="No name matches">
                  <p>Try a part of the name, or a pattern such as *.pdf.</p>
                </Empty>
              )
              : (
                <table class="files" onKeyDown={moveByArrows}>
                  <thead>
                    <tr>
                      <th>Name</th>
                      <th class="date">Versions</th>
                      <th class="size">Size</th>
                      <th class="state">Last seen</th>
                    </tr>
                  </thead>
                  <tbody>
                    {[...Map.groupBy(versions, ({ path }) => path)].map(([path, all]) => {
                      const newest = all.reduce((a, b) => a.last > b.last ? a : b);
                      return (
                        <tr key={path}>
                          <td>
                            <EntryLink
                              entry={newest}
                              href={linkToEntry(place, newest, newest.snapshot)}
                              showsFolder
                            />
                          </td>
                          <td class="date">{all.length}</td>
                          <td class="size">{newest.bytes !== undefined && formatBytes(newest.bytes)}</td>
                          <td class="state">
                            {newest.isCurrent
                              ? <Badge tone="good">Latest</Badge>
                              : <Badge>{dateOf(newest.last)}</Badge>}
                          </td>
                        </tr>
                      );
                    })}
                  </tbody>
                </table>
              )}
          </>
        )}
      </Loaded>
    </section>
  );
}
