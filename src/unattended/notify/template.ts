import { didYouMean, nearest } from "../../settings/config/nearest.ts";
import { BadValue } from "../../settings/config/values.ts";
import { FIELDS, type Message } from "./message.ts";

const PLACEHOLDER = /\{\{\s*([\w.-]+)\s*\}\}/g;

function entities(text: string, characters: RegExp): string {
  const names: Record<string, string> = { "&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "#39" };
  return text.replace(characters, (character) => `&${names[character]};`);
}

function inJsonString(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

/** How a value is made harmless in each kind of body, and the body's content type. */
export const FORMATS = {
  json: { type: "application/json", escape: inJsonString },
  // In Slack, a file named <!channel> would otherwise call everyone.
  slack: {
    type: "application/json",
    escape: (text: string): string => inJsonString(entities(text, /[&<>]/g)),
  },
  form: { type: "application/x-www-form-urlencoded", escape: encodeURIComponent },
  html: { type: "text/html; charset=utf-8", escape: (text: string): string => entities(text, /[&<>"']/g) },
  text: { type: "text/plain; charset=utf-8", escape: (text: string): string => text },
};
export type Format = keyof typeof FORMATS;

export function checkPlaceholders(template: string): string {
  for (const [, name] of template.matchAll(PLACEHOLDER)) {
    if ((FIELDS as readonly string[]).includes(name)) continue;
    const advice = didYouMean(nearest(name, FIELDS)) || ` They are: ${FIELDS.join(", ")}.`;
    throw new BadValue(`{{${name}}} is not a placeholder.${advice}`);
  }
  return template;
}

/** In one pass, so that a value that looks like a placeholder stays as it is. */
export function fill(template: string, message: Message, escape: (text: string) => string): string {
  return template.replace(
    PLACEHOLDER,
    (_, name: keyof Message) => escape([message[name] ?? ""].flat().join("\n").toWellFormed()),
  );
}

/** A placeholder outside quotes becomes a whole JSON value, so the result is valid whatever the message. */
export function fillJson(template: string, message: Message, escape: (text: string) => string): string {
  const token = new RegExp(`"(?:[^"\\\\]|\\\\.)*"|${PLACEHOLDER.source}`, "g");
  const asJson = (value: unknown): string =>
    Array.isArray(value)
      ? `[${value.map(asJson)}]`
      : typeof value === "string"
      ? `"${escape(value)}"`
      : String(value ?? null);
  return template.replace(
    token,
    (quoted, name?: keyof Message) => name ? asJson(message[name]) : fill(quoted, message, escape),
  );
}
