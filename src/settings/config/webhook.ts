// Webhooks: how the `notify` key is read, and how a message becomes a request.
import { unescape } from "node:querystring";
import { utf8 } from "../../base/buffers.ts";
import { ACTIONS } from "./schedule.ts";
import { isTable } from "./toml.ts";
import { BadValue, choice, didYouMean, list, nearest, type PathBase, table, text } from "./values.ts";

export const EVENTS = ["start", "success", "partial", "skipped", "failure"] as const;
export type NotifyEvent = typeof EVENTS[number];

/** The placeholders of a template. */
export const FIELDS = [
  "event",
  "command",
  "name",
  "host",
  "time",
  "message",
  "exitCode",
  "seconds",
  "error",
  "errorCode",
  "errorDetail",
  "warningCount",
  "warnings",
  "status",
  "snapshot",
  "files",
  "bytes",
  "added",
  "modified",
  "deleted",
  "unreadable",
  "massChange",
  "bytesUploaded",
] as const;

/** These can name files, so they are sent only where a template asks for them. */
const PRIVATE_FIELDS: readonly string[] = ["errorDetail", "warnings"];

export type Message =
  & Partial<Record<typeof FIELDS[number], string | number | boolean | string[] | null>>
  & { event: NotifyEvent | "test" };

const PLACEHOLDER = /\{\{\s*([\w.-]+)\s*\}\}/g;

function entities(text: string, characters: RegExp): string {
  const names: Record<string, string> = { "&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "#39" };
  return text.replace(characters, (character) => `&${names[character]};`);
}

function inJsonString(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

/** How a value is made harmless in each kind of body, and the body's content type. */
const FORMATS = {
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
type Format = keyof typeof FORMATS;

function checkPlaceholders(template: string): string {
  for (const [, name] of template.matchAll(PLACEHOLDER)) {
    if ((FIELDS as readonly string[]).includes(name)) continue;
    const advice = didYouMean(nearest(name, FIELDS)) || ` They are: ${FIELDS.join(", ")}.`;
    throw new BadValue(`{{${name}}} is not a placeholder.${advice}`);
  }
  return template;
}

/** In one pass, so that a value that looks like a placeholder stays as it is. */
function fill(template: string, message: Message, escape: (text: string) => string): string {
  return template.replace(
    PLACEHOLDER,
    (_, name: keyof Message) => escape([message[name] ?? ""].flat().join("\n").toWellFormed()),
  );
}

/** A placeholder outside quotes becomes a whole JSON value, so the result is valid whatever the message. */
function fillJson(template: string, message: Message, escape: (text: string) => string): string {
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

const COMMANDS = [...ACTIONS, "restore"] as const;

/** The URL, the headers and the template may all hold secrets. Only `host` is fit to show. */
export interface Webhook {
  url: string;
  host: string;
  on: NotifyEvent[];
  commands: readonly typeof COMMANDS[number][];
  method: "post" | "put" | "get";
  headers: Record<string, string>;
  template?: string;
  format: Format;
}

const MAX_HEADER_CHARACTERS = 500;

function readUrl(value: unknown): string {
  const written = checkPlaceholders(text(value).trim());
  const url = URL.parse(written);
  if (!url || !/^https?:$/.test(url.protocol)) throw new BadValue("it is not an http:// or https:// URL.");
  if (url.host.includes("{")) throw new BadValue("a placeholder cannot be part of the host.");
  return written;
}

function readHeaders(value: unknown): Record<string, string> {
  if (!isTable(value)) throw new BadValue('it takes a table, such as { Title = "{{name}}: {{event}}" }.');
  return Object.fromEntries(
    Object.entries(value).map(([name, content]) => {
      if (!/^[\w-]+$/.test(name)) throw new BadValue("a header's name has only letters, digits and hyphens.");
      return [name.toLowerCase(), checkPlaceholders(text(content))];
    }),
  );
}

const readFields = table(
  {
    url: readUrl,
    on: list(choice(EVENTS)),
    commands: list(choice(COMMANDS)),
    method: choice(["post", "put", "get"]),
    headers: readHeaders,
    template: (value: unknown): string => checkPlaceholders(text(value)),
    format: choice(Object.keys(FORMATS) as Format[]),
  },
  '{ url = "https://example.com/hook", on = ["failure"] }',
  { body: "template", events: "on", when: "on", "content-type": "format" },
);

function inferredFormat(host: string, contentType = "", template = "{}"): Format {
  if (host === "hooks.slack.com") return "slack";
  if (/urlencoded/i.test(contentType)) return "form";
  if (/html|xml/i.test(contentType)) return "html";
  return /json/i.test(contentType) || /^\s*(\[\s*\{\s*"|\{\s*["}])/.test(template) ? "json" : "text";
}

export function readWebhook(value: unknown, base: PathBase): Webhook {
  const { url, on, commands = COMMANDS, method = "post", headers = {}, template, format } = readFields(
    value,
    base,
  );
  if (url === undefined) throw new BadValue("a webhook needs a url.");
  if (method === "get" && template) throw new BadValue("a GET request has no body for a template.");
  const { host } = new URL(url);
  const webhook: Webhook = {
    url,
    host,
    on: on ?? EVENTS.filter((event) => event !== "start"),
    commands,
    method,
    headers,
    template,
    format: format ?? inferredFormat(host, headers["content-type"], template),
  };
  try {
    if (isJson(webhook)) JSON.parse(bodyOf(webhook, { event: "start" }));
  } catch {
    throw new BadValue('it is not valid JSON. If it is not meant to be, add format = "text".', ["template"]);
  }
  return webhook;
}

function isJson({ template, format }: Webhook): boolean {
  return template === undefined || FORMATS[format].type === FORMATS.json.type;
}

function bodyOf(webhook: Webhook, message: Message): string {
  const { template, format } = webhook;
  if (template !== undefined) {
    return (isJson(webhook) ? fillJson : fill)(template, message, FORMATS[format].escape);
  }
  return format === "slack"
    ? fillJson('{"text":{{message}}}', message, FORMATS.slack.escape)
    : JSON.stringify(message, (field, value) => PRIVATE_FIELDS.includes(field) ? undefined : value);
}

/** One line of ASCII. Other characters travel as RFC 2047 has it. */
function headerValue(template: string, message: Message): string {
  const line = fill(template, message, (value) => value.slice(0, MAX_HEADER_CHARACTERS))
    .replace(/\p{Cc}+/gu, " ").trim();
  return /^[ -~]*$/.test(line) ? line : `=?UTF-8?B?${utf8(line).toBase64()}?=`;
}

export function requestFor(webhook: Webhook, message: Message): Request {
  const url = new URL(fill(webhook.url, message, encodeURIComponent));
  const headers = new Headers();
  const body = webhook.method === "get" ? undefined : bodyOf(webhook, message);
  if (body !== undefined) {
    headers.set("content-type", FORMATS[isJson(webhook) ? "json" : webhook.format].type);
  }
  if (url.username || url.password) {
    const login = utf8(unescape(`${url.username}:${url.password}`)).toBase64();
    headers.set("authorization", `Basic ${login}`);
    url.username = url.password = "";
  }
  for (const [name, value] of Object.entries(webhook.headers)) headers.set(name, headerValue(value, message));
  // A redirect would turn the POST into a GET, and could carry the headers to another host.
  return new Request(url, { method: webhook.method.toUpperCase(), headers, body, redirect: "manual" });
}
