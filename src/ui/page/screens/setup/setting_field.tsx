// One row of the settings table as a field. It shows what it inherits, and can go back to that.
import type { VNode } from "preact";
import { useId } from "preact/hooks";
import type { FormField, FormValue } from "../../../../settings/config/form.ts";
import { FolderField } from "../../components/folder_field.tsx";
import { capitalized } from "../../words.ts";
import { describeSchedule } from "./schedule.tsx";

export interface SettingProps {
  field: FormField;
  /** Null while it is inherited. */
  value: FormValue | null;
  onChange(value: FormValue | null): void;
}

/** Where a key's own name would puzzle. */
const LABELS: Partial<Record<string, string>> = {
  "path": "Folder to back up",
  "paths": "Files and folders to back up",
  "exclude": "Leave out",
  "iexclude": "Leave out, in any letter case",
  "prune": "Then free the space",
  "yes": "Agree to prices",
  "ca-file": "CA file",
};

/** Where the help of a flag leans on the flags around it. */
const HINTS: Partial<Record<string, string>> = {
  "exclude": "Patterns as in .gitignore, such as *.tmp or node_modules/.",
  "keep-last": "This many of the newest.",
  "keep-within": "All from this span, such as 30d or 6mo.",
  "keep-hourly": "One an hour, for this many hours.",
  "keep-daily": "One a day, for this many days.",
  "keep-weekly": "One a week, for this many weeks.",
  "keep-monthly": "One a month, for this many months.",
  "keep-yearly": "One a year, for this many years.",
  "create": "Create the repository if the location is empty.",
  "limit-upload": "Such as 5MB/s or 20Mbit.",
  "limit-download": "Such as 5MB/s or 20Mbit.",
  "iexclude": "Patterns that match in upper and lower case alike.",
  "prune": "Delete the data that only forgotten snapshots held.",
};

/** What a flag's help says only of the command line. */
const FOR_FLAGS = /; may be repeated| \(FIRN_\w+\)/g;

export function isNone(value: FormValue | null | undefined): boolean {
  return Array.isArray(value) && value.length === 0;
}

function wordsFor(value: FormValue): string {
  if (typeof value === "boolean") return value ? "on" : "off";
  if (Array.isArray(value)) return value.join(", ") || "none";
  return typeof value === "string"
    ? value
    : describeSchedule(value.archive).replace(/^./, (c) => c.toLowerCase());
}

/** Says where the value comes from, and offers the way back. */
export function Inheritance({ field: { inherited, kind }, value, onChange }: SettingProps): VNode | null {
  if (!inherited) return null;
  const isBuiltIn = inherited.from === "built-in";
  const words = wordsFor(inherited.value);
  const origin = isBuiltIn
    ? "the default"
    : inherited.from === "defaults"
    ? "from [defaults]"
    : `from ${inherited.from}`;
  if (value !== null) {
    return (
      <small class="inheritance">
        {isNone(value) ? "Turned off here." : "Set here."}{" "}
        <button type="button" class="link" onClick={() => onChange(null)}>
          Go back to {words} ({origin})
        </button>
      </small>
    );
  }
  if (isBuiltIn) return null;
  const canBeNone = inherited.from === "defaults" && !["toggle", "schedule"].includes(kind) &&
    !isNone(inherited.value);
  return (
    <small class="inheritance">
      Inherits {words} {origin}.{" "}
      {canBeNone && <button type="button" class="link" onClick={() => onChange([])}>Turn off</button>}
    </small>
  );
}

function Control(
  { field: { kind, many, choices, inherited }, value, onChange, id }: SettingProps & { id: string },
): VNode {
  const fallback = isNone(value) ? "none" : inherited && wordsFor(inherited.value);
  const common = { id, "aria-describedby": `${id}-help` };
  const text = [value ?? []].flat().join("\n");
  if (kind === "choice") {
    return (
      <select {...common} value={text} onChange={(event) => onChange(event.currentTarget.value || null)}>
        <option value="">{fallback ? `(${fallback})` : "Not set"}</option>
        {[...new Set([...choices!, text].filter(Boolean))].map((choice) => (
          <option key={choice}>{choice}</option>
        ))}
      </select>
    );
  }
  const typing = { ...common, spellcheck: false, autocapitalize: "off", value: text } as const;
  if (!many) {
    return (
      <input
        {...typing}
        placeholder={fallback}
        onInput={(event) => onChange(event.currentTarget.value || null)}
      />
    );
  }
  return (
    <textarea
      {...typing}
      rows={Math.min(8, Math.max(2, text.split("\n").length))}
      placeholder={fallback ?? "One on each line"}
      onInput={({ currentTarget: { value } }) => onChange(value ? value.split("\n") : null)}
    />
  );
}

export function SettingField(props: SettingProps): VNode {
  const { field: { key, kind, many, help, inherited, isLocked, own }, value, onChange } = props;
  const id = useId();
  const label = LABELS[key] ?? capitalized(key.replaceAll("-", " "));
  const hint = HINTS[key] ?? `${capitalized(help.replace(FOR_FLAGS, ""))}.`;
  if (isLocked) {
    return (
      <div class="field setting">
        <strong>{label}</strong>
        <code>{wordsFor(own ?? inherited!.value)}</code>
        <small>{hint}</small>
      </div>
    );
  }
  if (key === "path") {
    return (
      <FolderField
        label={label}
        value={String(value ?? "")}
        onChange={(text) => onChange(text || null)}
      />
    );
  }
  return (
    <div class={many ? "field setting whole" : "field setting"}>
      {kind === "toggle"
        ? (
          <label class="toggle">
            <input
              type="checkbox"
              aria-describedby={`${id}-help`}
              checked={(value ?? inherited?.value) === true}
              onChange={(event) => onChange(event.currentTarget.checked)}
            />
            <span>{label}</span>
          </label>
        )
        : (
          <>
            <label for={id}>
              <span>{label}</span>
            </label>
            <Control {...props} id={id} />
          </>
        )}
      <small id={`${id}-help`}>{hint}</small>
      <Inheritance {...props} />
    </div>
  );
}
