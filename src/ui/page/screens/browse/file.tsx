// One file: its preview and its versions.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { EntryView } from "../../../routes/browse.ts";
import { type Input, post, useGet, useLoad } from "../../api.ts";
import { Dialog } from "../../components/forms.tsx";
import { Badge, Banner, Empty, Loaded } from "../../components/states.tsx";
import { dateAndTime, formatBytes } from "../../words.ts";
import { Download } from "./download.tsx";
import { Tier } from "./entry.tsx";
import { type BrowsePlace, linkFrom, linkToEntry, nameOf, parentOf } from "./place.ts";
import { RestoreButton } from "./restore.tsx";

function FilePreview({ at }: { at: Input<"preview"> }): VNode {
  const preview = useLoad(at, (signal) => post("preview", at, signal));
  const [isBroken, setBroken] = useState(false);
  return (
    <Loaded from={preview}>
      {(shown) =>
        shown.kind === "image" && !isBroken
          ? <img src={shown.url} alt={nameOf(at.path)} onError={() => setBroken(true)} />
          : shown.kind === "text" && shown.text !== ""
          ? (
            <>
              <pre tabIndex={0}>{shown.text}</pre>
              {shown.isCut && <small>This is only the start of the file.</small>}
            </>
          )
          : (
            <Empty
              icon="file"
              title={shown.kind === "text" ? "This file is empty" : "No preview for this file"}
            />
          )}
    </Loaded>
  );
}

function Content({ at, entry }: { at: Input<"preview">; entry: EntryView }): VNode {
  const { kind, state, target } = entry;
  if (kind !== "file") {
    return (
      <Empty
        icon={target ? "link" : "file"}
        title={target ? `A link to ${target}` : "This is no regular file"}
      />
    );
  }
  if (state === "missing") {
    return (
      <Empty icon="bad" title="Its content is lost">
        <p>Another version may be intact. A check tells more.</p>
      </Empty>
    );
  }
  if (state === "rehydrating") return <Empty icon="clock" title="On its way back from the Archive tier" />;
  if (state !== "offline") return <FilePreview key={at.snapshot} at={at} />;
  return (
    <Empty icon="store" title="In the Archive tier">
      <p>Restore it to bring it back. You will see the price and the wait first.</p>
    </Empty>
  );
}

function Versions({ place, path, shown }: { place: BrowsePlace; path: string; shown: string }): VNode {
  const { repository, backup: { snapshots }, snapshot } = place;
  const found = useGet("versions", { repository, snapshot: snapshot.id, path });
  const time = snapshots.find(({ id }) => id === shown)?.time ?? "";
  return (
    <nav class="timeline versions" aria-label="Versions">
      <h3>Versions</h3>
      <Loaded from={found} label="Searching…">
        {({ versions, leftOut }) => {
          const newestFirst = versions.toSorted((a, b) => b.last.localeCompare(a.last));
          // A content that came back spans those in between, which end sooner.
          const current = newestFirst.findLast(({ first, last }) => first <= time && time <= last);
          return (
            <>
              {newestFirst.map((version) => (
                <a
                  key={version.snapshot}
                  href={linkToEntry(place, version, version.snapshot)}
                  aria-current={version === current ? "true" : undefined}
                >
                  {dateAndTime(version.first)}
                  <small>{version.bytes === undefined ? version.kind : formatBytes(version.bytes)}</small>
                  {version.isCurrent && <Badge tone="good">Latest</Badge>}
                </a>
              ))}
              {leftOut.length > 0 && <Banner tone="warn">{leftOut[0]}</Banner>}
            </>
          );
        }}
      </Loaded>
    </nav>
  );
}

export function FileDialog({ place, path }: { place: BrowsePlace; path: string }): VNode {
  const snapshot = place.backup.snapshots.find(({ id }) => id === place.params.version) ?? place.snapshot;
  const at = { repository: place.repository, snapshot: snapshot.id, path };
  const found = useGet("entry", at);
  const entry = found.data;
  const close = (): void => location.assign(linkFrom(place, { file: undefined, version: undefined }));
  return (
    <Dialog title={nameOf(path)} isWide onClose={close}>
      <div class="file-view">
        <div class="preview">
          <Loaded from={found}>{(entry) => <Content at={at} entry={entry} />}</Loaded>
        </div>
        <Versions place={place} path={path} shown={snapshot.id} />
        <footer class="stack">
          {entry?.unreadableSince && (
            <Banner tone="warn">
              {`firn could not read this file from ${
                dateAndTime(entry.unreadableSince)
              } on. This is how it was before.`}
            </Banner>
          )}
          {entry?.isChanging && (
            <Banner tone="warn">This file changed while it was read, so it may be inconsistent.</Banner>
          )}
          <div class="row spread">
            <dl class="facts">
              <div>
                <dt>Folder</dt>
                <dd>
                  <a href={linkFrom({ ...place, snapshot, params: {} }, { path: parentOf(path) })}>
                    {parentOf(path) ?? "The top folder"}
                  </a>
                </dd>
              </div>
              {entry?.bytes !== undefined && (
                <div>
                  <dt>Size</dt>
                  <dd>{formatBytes(entry.bytes)}</dd>
                </div>
              )}
              {entry && (
                <div>
                  <dt>Modified</dt>
                  <dd>{dateAndTime(entry.modified)}</dd>
                </div>
              )}
              {entry?.tier && (
                <div>
                  <dt>Tier</dt>
                  <dd>
                    <Tier entry={entry} />
                  </dd>
                </div>
              )}
            </dl>
            <div class="row">
              {(entry?.state === "online" || entry?.state === "rehydrated") && (
                <Download at={at} label="Download" />
              )}
              {entry && (
                <RestoreButton place={{ ...place, snapshot }} paths={[path]} label="Restore…" isPrimary />
              )}
            </div>
          </div>
        </footer>
      </div>
    </Dialog>
  );
}
