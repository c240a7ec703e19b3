// The form of one backup. Its fields come from the settings table, and it sends only those that were changed.
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { FormField, FormValue } from "../../../../settings/config/form.ts";
import type { Schedule } from "../../../../settings/config/schedule.ts";
import { goTo } from "../../address.ts";
import { post, type Result, useAction, useGet } from "../../api.ts";
import { Dialog, Field, Form } from "../../components/forms.tsx";
import { Loaded } from "../../components/states.tsx";
import { useShared } from "../../shared.ts";
import { ForecastDialog, isWorthAsking } from "./forecast.tsx";
import { RepositorySteps } from "./repository.tsx";
import { SchedulePicker, SchedulerNotice } from "./schedule.tsx";
import { type Draft, ScopeTree } from "./scope_tree.tsx";
import { Inheritance, isNone, SettingField, type SettingProps } from "./setting_field.tsx";

type FormValues = Record<string, FormValue | null>;

interface BackupFormProps {
  /** Absent for a new backup. */
  name?: string;
  setup: Result<"setup">;
  onCancel?(): void;
}

const SOURCE_KEYS = ["path", "paths", "root"];
const ACTIONS = [["archive", "Back up", 3], ["check", "Check for damage", 5], [
  "prune",
  "Free unused space",
  6,
]] as const;
const BROWSER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** For a new backup, unless [defaults] says otherwise. */
const SUGGESTED: FormValues = {
  schedule: { archive: "0 3 * * *", check: "0 5 * * 0", timezone: BROWSER_ZONE },
  prune: true,
};

function Section(
  { title, hint, children }: { title: string; hint?: string; children: ComponentChildren },
): VNode {
  return (
    <section class="card stack" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {hint && <small>{hint}</small>}
      </header>
      {children}
    </section>
  );
}

function ScheduleFields({ isScheduling, ...props }: SettingProps & { isScheduling: boolean }): VNode {
  const { field: { inherited }, value, onChange } = props;
  const current = value ?? inherited?.value;
  const schedule = current && !isNone(current) ? current as Schedule : { timezone: BROWSER_ZONE };
  const change = (action: string, cron: string | undefined): void => {
    const next = { ...schedule, [action]: cron };
    onChange(ACTIONS.some(([each]) => next[each] !== undefined) ? next : inherited ? [] : null);
  };
  return (
    <>
      {ACTIONS.map(([action, label, usualHour]) => (
        <SchedulePicker
          key={action}
          {...{ label, usualHour }}
          cron={schedule[action]}
          timezone={schedule.timezone}
          onChange={(cron) => change(action, cron)}
        />
      ))}
      <small>
        {schedule.timezone === BROWSER_ZONE
          ? `Times are in ${BROWSER_ZONE}.`
          : `You pick times in ${
            schedule.timezone ?? "the time zone of firn's machine"
          }. The next times are on your own clock.`}
      </small>
      <Inheritance {...props} />
      {!isScheduling && ACTIONS.some(([action]) => schedule[action]) && <SchedulerNotice />}
    </>
  );
}

/** Drops the spaces and the empty lines that typing leaves. */
function tidied(value: FormValue | null): FormValue | null {
  if (typeof value === "string") return value.trim() || null;
  if (!Array.isArray(value) || isNone(value)) return value;
  const lines = value.map((line) => line.trim()).filter(Boolean);
  return lines.length > 0 ? lines : null;
}

function nameFor(folder: FormValue | null): string {
  const last = String(folder ?? "").split(/[\\/]/).findLast(Boolean) ?? "";
  return last.toLowerCase().replace(/[^\p{L}\d_]+/gu, "-").replace(/^-|-$/g, "");
}

function RemoveDialog({ name, onClose }: { name: string; onClose(): void }): VNode {
  const [action, { refresh }] = [useAction(), useShared()];
  const remove = async (): Promise<void> => {
    await post("setup/remove", { name });
    refresh();
    goTo("setup");
  };
  return (
    <Dialog title={`Remove ${name}?`} onClose={onClose}>
      <Form action={action} submit="Remove" onSubmit={remove} onCancel={onClose}>
        <p>
          firn stops backing it up, and its settings leave the config file. Your files and its snapshots stay.
        </p>
      </Form>
    </Dialog>
  );
}

function Editor({ name, setup, fields, onCancel }: BackupFormProps & { fields: FormField[] }): VNode {
  const isNew = name === undefined;
  const byKey = new Map<string, FormField>(fields.map((field) => [field.key, field]));
  const saved = setup.backups.find((backup) => backup.name === name);
  const suggested = Object.entries(SUGGESTED).filter(([key]) =>
    isNew && byKey.get(key)!.inherited?.from !== "defaults"
  );
  const [values, setValues] = useState<FormValues>(Object.fromEntries(suggested));
  const [scope, setScope] = useState<Draft["scope"]>([]);
  const [typedName, setTypedName] = useState<string>();
  const [repository, setRepository] = useState(isNew ? setup.repositories[0] : undefined);
  const [dialog, setDialog] = useState<"repository" | "remove" | Result<"setup/forecast">>();
  const [action, { refresh }] = [useAction(), useShared()];

  const valueOf = (key: string): FormValue | null =>
    key in values ? values[key] : byKey.get(key)?.own ?? null;
  const propsOf = (field: FormField): SettingProps => ({
    field,
    value: valueOf(field.key),
    onChange(value): void {
      setValues((old) => ({ ...old, [field.key]: value }));
      // The boxes that were ticked belong to the other folder.
      if (SOURCE_KEYS.includes(field.key)) setScope([]);
    },
  });
  const show = (some: FormField[]): VNode[] =>
    some.map((field) => <SettingField key={field.key} {...propsOf(field)} />);
  const draftOf = (keys: string[]): Draft => ({
    ...{ name: name ?? (typedName ?? nameFor(valueOf("path"))).trim(), isNew, scope, repository },
    values: Object.fromEntries(keys.map((key) => [key, tidied(values[key])])),
    seen: Object.fromEntries(keys.map((key) => [key, byKey.get(key)!.own ?? null])),
  });
  const draft = draftOf(Object.keys(values));
  // The tree has to show before the backup has a name that is free.
  const isNamed = !isNew || (draft.name !== "" && !setup.backups.some((other) => other.name === draft.name));
  const source = {
    ...draftOf(SOURCE_KEYS.filter((key) => key in values)),
    ...{ name: isNamed ? draft.name : "(unnamed)", repository: undefined },
  };

  const save = async (force?: boolean): Promise<void> => {
    await post("setup/save", draft);
    // The backup is saved either way, and the overview shows whether it ran.
    if (isNew || force) await post("backup", { name: draft.name, force }).catch(() => {});
    refresh();
    goTo(isNew || force ? "overview" : "setup");
  };
  const submit = async (): Promise<void> => {
    const forecast = await post("setup/forecast", draft);
    if (isWorthAsking(forecast)) setDialog(forecast);
    else await save();
  };

  const isCommand = byKey.get("command")!.own !== undefined;
  const sourceKey = byKey.get("paths")?.own
    ? "paths"
    : byKey.get("files-from")?.own || isCommand
    ? ""
    : "path";
  const retention = fields.filter(({ heading }) => heading === "Retention");
  const isMainRule = ({ key, own, inherited }: FormField): boolean =>
    !["keep-tag", "require-all"].includes(key) || own !== undefined || inherited?.from === "defaults";
  const placed = [
    "path",
    sourceKey,
    "exclude",
    "schedule",
    "repo",
    ...retention.filter(isMainRule).map(({ key }) => key),
  ];
  const rest = fields.filter(({ key }) => !placed.includes(key));
  const locked = rest.filter(({ isLocked, own, inherited }) =>
    isLocked && (own !== undefined || inherited?.from === "defaults")
  );
  const more = Map.groupBy(
    rest.filter(({ isLocked }) => !isLocked),
    ({ heading }) => heading === "Options" ? "Other" : heading,
  );
  const locations = [
    ...new Set([saved?.repository, ...setup.repositories, repository].filter((one) => one !== undefined)),
  ];
  const close = (): void => setDialog(undefined);
  return (
    <>
      <div class="no-print backup-form">
        <Form
          action={action}
          submit={isNew ? "Save and back up now" : "Save"}
          onSubmit={submit}
          onCancel={onCancel}
        >
          <Section title="What to back up">
            {sourceKey && show([byKey.get(sourceKey)!])}
            {isCommand && <p>The output of a command, which only the config file can change.</p>}
            {!isCommand && (!sourceKey || valueOf(sourceKey)) && (
              <ScopeTree
                draft={source}
                onChange={(path, include) => setScope((old) => [...old, { path: `./${path}`, include }])}
              />
            )}
            {!isCommand && show([byKey.get("exclude")!])}
            {isNew && (
              <Field label="Name" hint="Its snapshots go by this name.">
                <input
                  required
                  value={typedName ?? draft.name}
                  onInput={(event) => setTypedName(event.currentTarget.value)}
                />
              </Field>
            )}
          </Section>
          <Section title="Where it goes">
            <div class="row wrap bottom">
              <div class="grow repository">
                <Field label="Repository">
                  <select
                    value={repository ?? saved?.repository}
                    onChange={({ currentTarget: { value } }) =>
                      setRepository(value === saved?.repository ? undefined : value)}
                  >
                    {locations.map((location) => (
                      <option key={location} value={location}>{location || "None"}</option>
                    ))}
                  </select>
                </Field>
              </div>
              <button type="button" onClick={() => setDialog("repository")}>Another place…</button>
            </div>
            {saved && repository !== undefined && repository !== saved.repository && (
              <small>Its snapshots so far stay in {saved.repository}.</small>
            )}
          </Section>
          <Section
            title="When"
            hint={saved?.groups.length
              ? `It also runs with the group ${saved.groups.join(", ")}.`
              : undefined}
          >
            <ScheduleFields {...propsOf(byKey.get("schedule")!)} isScheduling={setup.isScheduling} />
          </Section>
          <Section
            title="Which snapshots to keep"
            hint="With no rule, firn keeps them all. Otherwise a snapshot stays if any rule keeps it."
          >
            <div class="settings">{show(retention.filter(isMainRule))}</div>
          </Section>
          <details class="card flush more">
            <summary>
              <h2>More settings</h2>
            </summary>
            {[...more].sort(([a], [b]) => Number(a === "Other") - Number(b === "Other")).map(
              ([heading, some]) => {
                const count = some.filter(({ key }) => valueOf(key) !== null).length;
                return (
                  <details key={heading} class="more">
                    <summary>{heading}{count > 0 && <span class="badge info">{count} set</span>}</summary>
                    <div class="settings">{show(some)}</div>
                  </details>
                );
              },
            )}
            <details class="more">
              <summary>Only in the config file</summary>
              <p class="muted">
                Commands, webhooks and settings that name a file can only be changed in {setup.path}.
              </p>
              <div class="settings">{show(locked)}</div>
            </details>
          </details>
          {!isNew && (
            <button type="button" class="link wrong" onClick={() => setDialog("remove")}>
              Remove this backup…
            </button>
          )}
        </Form>
      </div>
      {dialog === "remove" && <RemoveDialog name={name!} onClose={close} />}
      {dialog === "repository" && (
        <Dialog title="Another place" isWide onClose={close}>
          <div class="stack">
            <RepositorySteps
              onCancel={close}
              onDone={(location) => {
                setRepository(location);
                close();
              }}
            />
          </div>
        </Dialog>
      )}
      {typeof dialog === "object" && <ForecastDialog forecast={dialog} onSave={save} onClose={close} />}
    </>
  );
}

export function BackupForm(props: BackupFormProps): VNode {
  return (
    <Loaded from={useGet("setup/form", { name: props.name })}>
      {({ fields }) => <Editor {...props} fields={fields} />}
    </Loaded>
  );
}
