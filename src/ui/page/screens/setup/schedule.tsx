// Picking a schedule as hourly, daily or weekly. The config file holds it as a cron expression.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useGet } from "../../api.ts";
import { Field } from "../../components/forms.tsx";
import { Banner } from "../../components/states.tsx";
import { dateAndTime } from "../../words.ts";

const RHYTHMS = {
  never: "Never",
  hourly: "Every hour",
  daily: "Every day",
  weekly: "Every week",
  cron: "Cron expression",
};
const WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

interface When {
  rhythm: keyof typeof RHYTHMS;
  minute: number;
  hour: number;
  weekday: number;
}

function readCron(cron: string | undefined, usualHour = 3): When {
  const [, minute, hour, weekday] = /^(\d+) (\d+|\*) \* \* ([0-7]|\*)$/.exec(cron ?? "") ?? [];
  const isPlain = minute !== undefined && (hour !== "*" || weekday === "*");
  return {
    rhythm: cron === undefined
      ? "never"
      : !isPlain
      ? "cron"
      : hour === "*"
      ? "hourly"
      : weekday === "*"
      ? "daily"
      : "weekly",
    minute: Number(minute ?? 0),
    hour: /\d/.test(hour) ? Number(hour) : usualHour,
    weekday: /\d/.test(weekday) ? Number(weekday) % 7 : 0,
  };
}

function cronOf({ rhythm, minute, hour, weekday }: When): string | undefined {
  if (rhythm === "never") return undefined;
  return `${minute} ${rhythm === "hourly" ? "*" : hour} * * ${rhythm === "weekly" ? weekday : "*"}`;
}

function clockOf({ hour, minute }: When): string {
  return [hour, minute].map((part) => String(part).padStart(2, "0")).join(":");
}

export function describeSchedule(cron: string | undefined): string {
  const when = readCron(cron);
  return {
    never: "Only when you start it",
    hourly: "Every hour",
    daily: `Every day at ${clockOf(when)}`,
    weekly: `Every ${WEEKDAYS[when.weekday]} at ${clockOf(when)}`,
    cron: `At "${cron}"`,
  }[when.rhythm];
}

export function SchedulerNotice(): VNode {
  return (
    <Banner tone="info">
      {"This page does not run the schedules. Start it as `firn ui --schedule`, unless `firn schedule run` is running."}
    </Banner>
  );
}

function NextTimes({ cron, timezone }: { cron: string; timezone?: string }): VNode {
  const { data, error } = useGet("setup/times", { cron, timezone });
  if (error) return <small class="wrong" role="alert">{error.message}</small>;
  return <small>Next: {data ? data.times.map(dateAndTime).join(" · ") : "…"}</small>;
}

export function SchedulePicker({ label, cron, timezone, usualHour, onChange }: {
  label: string;
  cron?: string;
  timezone?: string;
  usualHour: number;
  onChange(cron: string | undefined): void;
}): VNode {
  // An expression that is being typed may look like a plain one for a moment.
  const [isTyping, setTyping] = useState(false);
  const when = readCron(cron, usualHour);
  const rhythm = isTyping && cron !== undefined ? "cron" : when.rhythm;
  const change = (part: Partial<When>): void => onChange(cronOf({ ...when, ...part }));
  const pick = (rhythm: When["rhythm"]): void => {
    setTyping(rhythm === "cron");
    change({ rhythm });
  };
  const setClock = (text: string): void => {
    const [hour, minute] = text.split(":").map(Number);
    if (text) change({ hour, minute });
  };
  return (
    <div class="when" role="group" aria-label={label}>
      <div class="row wrap">
        <Field label={label}>
          <select value={rhythm} onChange={(event) => pick(event.currentTarget.value as When["rhythm"])}>
            {Object.entries(RHYTHMS).map(([value, words]) => (
              <option key={value} value={value}>{words}</option>
            ))}
          </select>
        </Field>
        {rhythm === "weekly" && (
          <Field label="On">
            <select
              value={when.weekday}
              onChange={(event) => change({ weekday: Number(event.currentTarget.value) })}
            >
              {WEEKDAYS.map((day, value) => <option key={day} value={value}>{day}</option>)}
            </select>
          </Field>
        )}
        {(rhythm === "daily" || rhythm === "weekly") && (
          <Field label="At">
            <input
              type="time"
              required
              value={clockOf(when)}
              onChange={(event) => setClock(event.currentTarget.value)}
            />
          </Field>
        )}
        {rhythm === "hourly" && (
          <Field label="At minute">
            <input
              type="number"
              min={0}
              max={59}
              required
              value={when.minute}
              onChange={(event) =>
                change({ minute: Math.abs(Math.trunc(Number(event.currentTarget.value))) })}
            />
          </Field>
        )}
        {rhythm === "cron" && (
          <Field label="Minute, hour, day, month, weekday">
            <input
              required
              spellcheck={false}
              value={cron}
              onInput={(event) => {
                setTyping(true);
                onChange(event.currentTarget.value);
              }}
            />
          </Field>
        )}
      </div>
      {cron && <NextTimes cron={cron} timezone={timezone} />}
    </div>
  );
}
