import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { useGet } from "../api.ts";
import { Field } from "./forms.tsx";
import { Icon } from "./icon.tsx";
import { Loaded } from "./states.tsx";

interface FolderFieldProps {
  label: string;
  hint?: ComponentChildren;
  value: string;
  onChange(path: string): void;
}

function FolderList({ start, onChange }: Pick<FolderFieldProps, "onChange"> & { start: string }): VNode {
  const [path, setPath] = useState(start);
  const listing = useGet("local-folders", { path });
  const box = useRef<HTMLDivElement>(null);
  const enter = (folder: string): void => {
    setPath(folder);
    onChange(folder);
    // The button that was pressed goes with the old list.
    box.current!.focus();
  };
  return (
    <div class="folder-list" ref={box} tabIndex={-1} role="group" aria-label="Folders">
      <Loaded from={listing}>
        {({ path, parent, folders, problem }) => (
          <>
            <small>{path}</small>
            {parent && (
              <button type="button" class="quiet" onClick={() => enter(parent)}>
                <Icon name="up" />Up one folder
              </button>
            )}
            {folders.map(({ name, path }) => (
              <button
                key={name}
                type="button"
                class="quiet"
                onClick={() => enter(path)}
              >
                <Icon name="folder" />
                {name}
              </button>
            ))}
            {(problem || folders.length === 0) && <small>{problem ?? "There are no folders in it."}</small>}
          </>
        )}
      </Loaded>
    </div>
  );
}

/** A folder of the machine that runs firn. It can be typed, or picked from a list. */
export function FolderField({ label, hint, value, onChange }: FolderFieldProps): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <div class="field folder-field">
      <Field label={label} hint={hint}>
        <input
          required
          autocapitalize="off"
          spellcheck={false}
          value={value}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      </Field>
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>Choose…</button>
      {isOpen && <FolderList start={value} onChange={onChange} />}
    </div>
  );
}
