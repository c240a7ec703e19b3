// A backup's snapshots by month. Only the months that are open are drawn, since there may be thousands.
import type { VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { SnapshotView } from "../../../routes/browse.ts";
import { Icon } from "../../components/icon.tsx";
import { Badge } from "../../components/states.tsx";
import { dayAndTime, formatBytes, formatCount, monthOf, plural } from "../../words.ts";
import { type BrowsePlace, linkFrom } from "./place.ts";

/** Tab passes over the snapshots, which may be thousands, so the arrows lead through them. */
function moveInTimeline(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>("a, button")];
  stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
}

export function Timeline({ place, onChoose }: { place: BrowsePlace; onChoose?(): void }): VNode {
  const { backup: { snapshots }, snapshot: current } = place;
  const months = useMemo(() => [...Map.groupBy(snapshots, ({ time }) => monthOf(time))], [snapshots]);
  const [toggled, setToggled] = useState<Record<string, boolean>>({});
  const box = useRef<HTMLElement>(null);
  useEffect(() => {
    setToggled((old) => ({ ...old, [monthOf(current.time)]: true }));
    box.current!.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }, [current.id]);
  const row = ({ id, time, bytes, files, tags, partial, massChange }: SnapshotView): VNode => (
    <a
      key={id}
      href={linkFrom(place, { snapshot: id, since: place.params.since && "previous" })}
      aria-current={id === current.id ? "true" : undefined}
      tabIndex={id === current.id ? undefined : -1}
      onClick={onChoose}
    >
      {dayAndTime(time)}
      <small>{formatBytes(bytes)} · {plural(files, "file")}</small>
      {massChange && <Badge tone="warn">Mass change</Badge>}
      {partial && <Badge>Partial</Badge>}
      {tags.map((tag) => <Badge key={tag} tone="info">{tag}</Badge>)}
    </a>
  );
  return (
    <nav class="timeline" aria-label="Snapshots" ref={box} onKeyDown={moveInTimeline}>
      {months.map(([month, within]) => {
        const isOpen = toggled[month] ?? (within.includes(current) || snapshots.length <= 20);
        return (
          <div key={month}>
            <button
              type="button"
              class="quiet"
              aria-expanded={isOpen}
              tabIndex={within.includes(current) ? undefined : -1}
              onClick={() => setToggled({ ...toggled, [month]: !isOpen })}
            >
              <Icon name={isOpen ? "down" : "right"} />
              <span class="grow">{month}</span>
              <small>{formatCount(within.length)}</small>
            </button>
            {isOpen && within.map(row)}
          </div>
        );
      })}
    </nav>
  );
}
