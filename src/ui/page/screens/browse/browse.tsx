// The Browse screen: a backup's timeline, beside the files of one snapshot, its changes, or a search.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { goTo, linkTo, type Params } from "../../address.ts";
import { type Result, useGet } from "../../api.ts";
import { ArchivedMetadata, isMetadataArchived } from "../../components/archived_metadata.tsx";
import { Dialog } from "../../components/forms.tsx";
import { Icon } from "../../components/icon.tsx";
import { Banner, Empty, Loaded } from "../../components/states.tsx";
import { Unlock } from "../../components/unlock.tsx";
import { useShared } from "../../shared.ts";
import { dateAndTime, plural } from "../../words.ts";
import { Changes } from "./changes.tsx";
import { FileDialog } from "./file.tsx";
import { Files } from "./files.tsx";
import { type BrowsePlace, linkFrom } from "./place.ts";
import { SearchBox, SearchResults } from "./search.tsx";
import { Timeline } from "./timeline.tsx";

function SnapshotView({ place }: { place: BrowsePlace }): VNode {
  const { snapshot, params: { since } } = place;
  const [isChoosing, setChoosing] = useState(false);
  const tab = (title: string, isCurrent: boolean, since?: string): VNode => (
    <a href={linkFrom(place, { since })} aria-current={isCurrent ? "page" : undefined}>{title}</a>
  );
  return (
    <div class="browse">
      <aside class="card flush">
        <Timeline place={place} />
      </aside>
      <section class="card flush">
        <header class="row spread tabs">
          <h2>{dateAndTime(snapshot.time)}</h2>
          <button type="button" class="quiet" onClick={() => setChoosing(true)}>
            <Icon name="clock" />
            {dateAndTime(snapshot.time)}
            <Icon name="down" />
          </button>
          <nav aria-label="View">
            {tab("Files", since === undefined)}
            {tab("Changes", since !== undefined, "previous")}
          </nav>
        </header>
        {snapshot.partial && (
          <Banner tone="warn">This snapshot is partial: it holds only what its run had finished.</Banner>
        )}
        {since === undefined
          ? <Files key={`${snapshot.id} ${place.params.path}`} place={place} />
          : <Changes place={place} />}
      </section>
      {isChoosing && (
        <Dialog title="Snapshots" onClose={() => setChoosing(false)}>
          <Timeline place={place} onChoose={() => setChoosing(false)} />
        </Dialog>
      )}
    </div>
  );
}

function placeIn(
  { backups, hasTiers }: Result<"snapshots">,
  repository: string,
  params: Params,
): BrowsePlace | undefined {
  for (const backup of backups) {
    const snapshot = params.snapshot
      ? backup.snapshots.find(({ id }) => id === params.snapshot)
      : backup.snapshots.find(({ partial }) => !partial) ?? backup.snapshots[0];
    if (snapshot) return { repository, backup, snapshot, hasTiers, params };
  }
}

function BackupChoice(
  { place, backups }: { place: BrowsePlace; backups: Result<"snapshots">["backups"] },
): VNode {
  const choose = (at: number): void => {
    const { snapshots } = backups[at];
    goTo("browse", {
      repository: place.repository,
      snapshot: (snapshots.find(({ partial }) => !partial) ?? snapshots[0]).id,
    });
  };
  return (
    <select
      aria-label="Backup"
      value={backups.indexOf(place.backup)}
      onChange={(event) => choose(Number(event.currentTarget.value))}
    >
      {backups.map(({ name, host }, at) => (
        <option key={at} value={at}>
          {backups.filter((other) => other.name === name).length > 1 ? `${name} on ${host}` : name}
        </option>
      ))}
    </select>
  );
}

function Repository({ repository, params }: { repository: string; params: Params }): VNode {
  const { session: { repositories }, version } = useShared();
  const list = useGet("snapshots", { repository }, version);
  const place = list.data && placeIn(list.data, repository, params);
  return (
    <>
      <header class="row wrap browse-bar">
        <h1>Browse</h1>
        {repositories.length > 1 && (
          <select
            aria-label="Repository"
            value={repository}
            onChange={(event) => goTo("browse", { repository: event.currentTarget.value })}
          >
            {repositories.map((location) => <option key={location}>{location}</option>)}
          </select>
        )}
        {place && <BackupChoice place={place} backups={list.data!.backups} />}
        {place && <SearchBox key={params.search} place={place} />}
      </header>
      {list.error?.code === "no-passphrase"
        ? (
          <div class="card">
            <Unlock repository={repository} />
          </div>
        )
        : isMetadataArchived(list.error)
        ? (
          <div class="card stack">
            <ArchivedMetadata repository={repository} />
          </div>
        )
        : (
          <Loaded from={list} label="Listing the snapshots…">
            {({ backups, unreadable }) => (
              <>
                {unreadable.length > 0 && (
                  <Banner tone="bad">
                    {`${plural(unreadable.length, "snapshot")} cannot be read. A check tells more.`}
                  </Banner>
                )}
                {place
                  ? params.search ? <SearchResults place={place} /> : <SnapshotView place={place} />
                  : (
                    <div class="card">
                      {backups.length === 0
                        ? (
                          <Empty icon="clock" title="No snapshots yet">
                            <p>Your files will be here after the first backup.</p>
                          </Empty>
                        )
                        : (
                          <Empty icon="clock" title="This snapshot is no longer there">
                            <a href={linkTo("browse", { repository })}>Show the latest</a>
                          </Empty>
                        )}
                    </div>
                  )}
                {place && params.file && <FileDialog key={params.file} place={place} path={params.file} />}
              </>
            )}
          </Loaded>
        )}
    </>
  );
}

export function BrowseScreen({ params }: { params: Params }): VNode {
  const { repositories } = useShared().session;
  return <Repository repository={params.repository ?? repositories[0]} params={params} />;
}
