// The file manager: one folder of one snapshot, a page at a time.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Size } from "../../../../browse/folder_sizes.ts";
import type { EntryView } from "../../../routes/browse.ts";
import { post, useGet } from "../../api.ts";
import { Icon } from "../../components/icon.tsx";
import { Banner, Empty, Loaded } from "../../components/states.tsx";
import { useShared } from "../../shared.ts";
import { dateAndTime, formatBytes, formatCount, plural } from "../../words.ts";
import { Download } from "./download.tsx";
import { EntryLink, moveByArrows, Tier } from "./entry.tsx";
import { type BrowsePlace, linkFrom, linkToEntry, nameOf } from "./place.ts";
import { RestoreButton } from "./restore.tsx";

type SortColumn = "Name" | "Size" | "Modified";

const TYPING_PAUSE_MS = 250;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** What is ticked stays so from folder to folder, within one snapshot. */
let ticked = { snapshot: "", paths: [] as string[] };

function useTicked(snapshot: string): [string[], (paths: string[]) => void] {
  const [paths, setPaths] = useState(ticked.snapshot === snapshot ? ticked.paths : []);
  return [paths, (paths) => setPaths((ticked = { snapshot, paths }).paths)];
}

/** Folder sizes take a walk, so they arrive after the names. Null stands for one that is not known. */
function useFolderSizes(
  { repository, snapshot }: BrowsePlace,
  entries: EntryView[],
): Map<string, Size | null> {
  const [sizes, setSizes] = useState(new Map<string, Size | null>());
  useEffect(() => {
    const paths = entries.filter(({ kind, path }) => kind === "directory" && !sizes.has(path)).map((
      { path },
    ) => path);
    if (paths.length === 0) return;
    const stop = new AbortController();
    post("sizes", { repository, snapshot: snapshot.id, paths }, stop.signal).catch(() =>
      paths.map(() => null)
    )
      .then((found) =>
        stop.signal.aborted ||
        setSizes(new Map([...sizes, ...found.map((size, at) => [paths[at], size] as const)]))
      );
    return () => stop.abort();
  }, [entries, sizes]);
  return sizes;
}

function Crumbs({ place }: { place: BrowsePlace }): VNode {
  const names = place.params.path?.split("/") ?? [];
  return (
    <nav class="crumbs grow" aria-label="Folder">
      <a href={linkFrom(place, { path: undefined })}>
        {place.snapshot.source?.split(/[\\/]/).at(-1) || place.backup.name}
      </a>
      {names.map((name, at) => (
        <span key={at}>
          <Icon name="right" />
          <a href={linkFrom(place, { path: names.slice(0, at + 1).join("/") })}>{name}</a>
        </span>
      ))}
    </nav>
  );
}

interface TableProps {
  place: BrowsePlace;
  entries: EntryView[];
  /** Only a folder that fits on one page can be sorted. */
  isWhole: boolean;
  chosen: string[];
  onChoose(paths: string[]): void;
}

function Table({ place, entries, isWhole, chosen, onChoose }: TableProps): VNode {
  const sizes = useFolderSizes(place, entries);
  const [{ column, isReversed }, setOrder] = useState({ column: "Name" as SortColumn, isReversed: false });
  const bytesOf = ({ bytes, path }: EntryView): number | undefined => bytes ?? sizes.get(path)?.bytes;
  const compare = (a: EntryView, b: EntryView): number =>
    column === "Size"
      ? (bytesOf(b) ?? 0) - (bytesOf(a) ?? 0)
      : column === "Modified"
      ? b.modified - a.modified
      : Number(b.kind === "directory") - Number(a.kind === "directory") || byName(a.path, b.path);
  const rows = isWhole ? entries.toSorted((a, b) => isReversed ? compare(b, a) : compare(a, b)) : entries;
  const isChosen = new Set(chosen);
  const tick = (some: EntryView[], isOn: boolean): void => {
    const paths = new Set(some.map(({ path }) => path));
    onChoose([...isOn ? isChosen.union(paths) : isChosen.difference(paths)]);
  };
  const heading = (title: SortColumn, kind?: string): VNode => {
    const isRising = (title === "Name") !== isReversed;
    const isSorted = isWhole && title === column;
    return (
      <th class={kind} aria-sort={isSorted ? isRising ? "ascending" : "descending" : undefined}>
        {isWhole
          ? (
            <button
              type="button"
              onClick={() => setOrder({ column: title, isReversed: isSorted && !isReversed })}
            >
              {title}
              {isSorted && <Icon name={isRising ? "up" : "down"} />}
            </button>
          )
          : title}
      </th>
    );
  };
  return (
    <table class="files" onKeyDown={moveByArrows}>
      <thead>
        <tr>
          <th class="tick">
            <label>
              <input
                type="checkbox"
                aria-label="Select all that are shown"
                checked={entries.every(({ path }) => isChosen.has(path))}
                onChange={(event) => tick(entries, event.currentTarget.checked)}
              />
            </label>
          </th>
          {heading("Name")}
          {place.hasTiers && <th class="tier">Tier</th>}
          {heading("Size", "size")}
          {heading("Modified", "date")}
        </tr>
      </thead>
      <tbody>
        {rows.map((entry) => {
          const { path, kind, modified } = entry;
          const [bytes, size] = [bytesOf(entry), sizes.get(path)];
          return (
            <tr key={path}>
              <td class="tick">
                <label>
                  <input
                    type="checkbox"
                    aria-label={`Select ${nameOf(path)}`}
                    checked={isChosen.has(path)}
                    onChange={(event) => tick([entry], event.currentTarget.checked)}
                  />
                </label>
              </td>
              <td>
                <EntryLink entry={entry} href={linkToEntry(place, entry)} />
              </td>
              {place.hasTiers && (
                <td class="tier">
                  <Tier entry={entry} />
                </td>
              )}
              <td class="size" title={size ? plural(size.files, "file") : undefined}>
                {bytes !== undefined
                  ? formatBytes(bytes)
                  : kind === "directory" && (size === null ? "unknown" : "…")}
              </td>
              <td class="date">{dateAndTime(modified)}</td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

export function Files({ place }: { place: BrowsePlace }): VNode {
  const { repository, snapshot: { id: snapshot }, params: { path = "." } } = place;
  const [chosen, setChosen] = useTicked(snapshot);
  const [typed, setTyped] = useState("");
  /** `starts` has the name behind which each page so far began. */
  const [{ containing, starts }, setQuery] = useState({ containing: "", starts: [] as string[] });
  const folder = useGet(
    "folder",
    { repository, snapshot, path, containing, after: starts.at(-1) },
    useShared().version,
  );
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const timer = setTimeout(
      () => typed.trim() === containing || setQuery({ containing: typed.trim(), starts: [] }),
      TYPING_PAUSE_MS,
    );
    return () => clearTimeout(timer);
  }, [typed]);
  // The link or button that led here has gone, and the keyboard would start again from the top of the page.
  useEffect(() => {
    if (document.activeElement === document.body) box.current!.focus({ preventScroll: true });
    if (box.current!.getBoundingClientRect().top < 0) scrollTo(0, 0);
  }, [starts]);
  const turnTo = (starts: string[]): void => setQuery({ containing, starts });
  // The button is behind all the rows, so Enter on a box presses it, as it would send a form.
  const restoreOnEnter = (event: KeyboardEvent): void => {
    if (event.key !== "Enter" || !(event.target as Element).matches(".tick input")) return;
    event.preventDefault();
    box.current!.querySelector<HTMLElement>(".selection .primary")?.click();
  };
  return (
    <div class="file-manager" ref={box} tabIndex={-1} onKeyDown={restoreOnEnter}>
      <div class="row wrap toolbar">
        <Crumbs place={place} />
        <input
          type="search"
          placeholder="Filter this folder"
          aria-label="Filter this folder"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <Download at={{ repository, snapshot, path }} label="Download as tar" />
        <RestoreButton place={place} paths={[path]} label="Restore folder…" />
      </div>
      <Loaded from={folder}>
        {({ entries, hasMore, damage }) => (
          <>
            {damage && <Banner tone="bad" title="Not all of this folder can be listed">{damage}</Banner>}
            {entries.length > 0
              ? (
                <Table
                  place={place}
                  entries={entries}
                  isWhole={!hasMore && starts.length === 0}
                  chosen={chosen}
                  onChoose={setChosen}
                />
              )
              : !damage && (
                <Empty
                  icon={containing ? "search" : "folder"}
                  title={containing ? "No name here matches" : "This folder is empty"}
                />
              )}
            {(hasMore || starts.length > 0) && (
              <div class="row end toolbar">
                <small class="grow">Page {formatCount(starts.length + 1)}, by name</small>
                <button
                  type="button"
                  disabled={starts.length === 0}
                  onClick={() => turnTo(starts.slice(0, -1))}
                >
                  Previous
                </button>
                <button
                  type="button"
                  disabled={!hasMore}
                  onClick={() => turnTo([...starts, nameOf(entries.at(-1)!.path)])}
                >
                  Next
                </button>
              </div>
            )}
          </>
        )}
      </Loaded>
      {chosen.length > 0 && (
        <div class="row selection">
          <strong class="grow" role="status">{formatCount(chosen.length)} selected</strong>
          <button type="button" class="quiet" onClick={() => setChosen([])}>Clear</button>
          <RestoreButton
            place={place}
            paths={chosen}
            label="Restore…"
            isPrimary
            onStarted={() => setChosen([])}
          />
        </div>
      )}
    </div>
  );
}
