// The parts of a row that stands for a file or a folder.
import type { VNode } from "preact";
import type { EntryView } from "../../../routes/browse.ts";
import { Icon } from "../../components/icon.tsx";
import { Badge } from "../../components/states.tsx";
import { capitalized } from "../../words.ts";
import { iconOf, nameOf, parentOf } from "./place.ts";

export function Tier({ entry: { state, tier } }: { entry: EntryView }): VNode | null {
  if (state === "rehydrating") return <Badge tone="warn">On its way</Badge>;
  if (state === "rehydrated") return <Badge tone="good">Brought back</Badge>;
  return tier ? <Badge tone={state === "offline" ? "info" : undefined}>{capitalized(tier)}</Badge> : null;
}

export function EntryLink(
  { entry, href, showsFolder }: { entry: EntryView; href: string; showsFolder?: boolean },
): VNode {
  const { path, target, state, unreadableSince, isChanging } = entry;
  return (
    <a class="entry" href={href}>
      <Icon name={iconOf(entry)} />
      <span>
        <bdi>{path === "." ? "The top folder" : nameOf(path)}</bdi>
        {target && <span class="muted">{` → ${target}`}</span>}
        {showsFolder && <small>{parentOf(path)}</small>}
      </span>
      {state === "missing"
        ? <Badge tone="bad">Lost</Badge>
        : unreadableSince
        ? <Badge tone="warn">Was unreadable</Badge>
        : isChanging && <Badge tone="warn">Was changing</Badge>}
    </a>
  );
}

/** Lets the arrow keys move between the rows of a table, within the same column. */
export function moveByArrows(event: KeyboardEvent): void {
  const cell = (event.target as Element).closest("td");
  const row = event.key === "ArrowDown"
    ? cell?.parentElement?.nextElementSibling
    : event.key === "ArrowUp"
    ? cell?.parentElement?.previousElementSibling
    : null;
  const next = row?.children[cell!.cellIndex]?.querySelector<HTMLElement>("a, input");
  if (!next) return;
  event.preventDefault();
  next.focus();
}
