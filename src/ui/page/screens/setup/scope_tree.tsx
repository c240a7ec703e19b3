// A backup's scope as a tree of three-state boxes. A folder loads when it opens, and firn works out each state.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { printable } from "../../../../base/text.ts";
import { type Input, type Loading, post, type Result, useLoad } from "../../api.ts";
import { Icon } from "../../components/icon.tsx";
import { formatCount } from "../../words.ts";

export type Draft = Input<"setup/save">;
type Level = Result<"setup/scope">;
type TreeRow = Pick<Level["children"][number], "state" | "name" | "isFolder"> & { path: string };

interface TreeProps {
  /** With only the fields that say where the source is, so that a slip in another does not stop the tree. */
  draft: Draft;
  onChange(path: string, include: boolean): void;
}

const ROWS_AT_ONCE = 200;
const MAX_ROWS = 10_000;

function useLevel(draft: Draft, path: string, limit: number): Loading<Level> {
  const load = (signal: AbortSignal): Promise<Level> =>
    post("setup/scope", { ...draft, path: `./${path}`, limit }, signal);
  return useLoad([draft.values, path], load, `${draft.scope.length} ${limit}`);
}

function Box(
  { row: { path, name, state, isFolder }, onChange }: { row: TreeRow } & Pick<TreeProps, "onChange">,
): VNode {
  return (
    <label class={state}>
      <input
        type="checkbox"
        checked={state === "included"}
        indeterminate={state === "mixed"}
        onClick={(event) => {
          // The box changes once firn has answered.
          event.preventDefault();
          onChange(path, state !== "included");
        }}
      />
      <Icon name={isFolder ? "folder" : "file"} />
      {printable(name)}
    </label>
  );
}

function Rows(
  { level: { data, error }, onMore, ...tree }: TreeProps & { level: Loading<Level>; onMore(): void },
): VNode {
  const hidden = data ? data.total - data.children.length : 0;
  const note = error?.message ??
    (!data ? "Loading…" : data.note ?? (data.total === 0 ? "This folder is empty." : ""));
  return (
    <ul>
      {data?.children.map((row) => <Branch key={row.path} row={row} {...tree} />)}
      {note && (
        <li>
          <small>{note}</small>
        </li>
      )}
      {hidden > 0 && (
        <li>
          <button type="button" class="quiet" disabled={data!.children.length >= MAX_ROWS} onClick={onMore}>
            {formatCount(hidden)} more
          </button>
        </li>
      )}
    </ul>
  );
}

function useLimit(): [limit: number, more: () => void] {
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  return [limit, () => setLimit(Math.min(MAX_ROWS, limit * 4))];
}

function Folder({ path, ...tree }: TreeProps & { path: string }): VNode {
  const [limit, more] = useLimit();
  return <Rows level={useLevel(tree.draft, path, limit)} onMore={more} {...tree} />;
}

function Branch({ row, ...tree }: TreeProps & { row: TreeRow }): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <li>
      <div class="row">
        {row.isFolder
          ? (
            <button
              type="button"
              class="quiet twist"
              aria-expanded={isOpen}
              aria-label={`Open ${row.name}`}
              onClick={() => setOpen(!isOpen)}
            >
              <Icon name={isOpen ? "down" : "right"} />
            </button>
          )
          : <span class="twist" />}
        <Box row={row} onChange={tree.onChange} />
      </div>
      {isOpen && <Folder path={row.path} {...tree} />}
    </li>
  );
}

export function ScopeTree(tree: TreeProps): VNode {
  const [limit, more] = useLimit();
  const level = useLevel(tree.draft, "", limit);
  const state = level.data?.state;
  return (
    <fieldset class="scope-field">
      <legend>What to include</legend>
      <div class="scope">
        {state && (
          <Box
            row={{ path: "", name: "Everything", isFolder: true, state }}
            onChange={tree.onChange}
          />
        )}
        <Rows level={level} onMore={more} {...tree} />
      </div>
    </fieldset>
  );
}
