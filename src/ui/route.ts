// What a row of the route table is, and how its input is read and checked.
import * as v from "valibot";
import { MiB } from "../base/buffers.ts";
import { type Exchange, HttpError } from "./http_server.ts";
import type { Site } from "./site.ts";

export interface Route<
  Method = "GET" | "POST",
  Schema extends v.GenericSchema = v.GenericSchema,
  Result = unknown,
> {
  method: Method;
  input: Schema;
  /** Needs no token, because it checks a secret of its own. */
  isOpen?: boolean;
  /** The result goes out as JSON, unless it is a `Response`. */
  handle(site: Site, input: v.InferOutput<Schema>, exchange: Exchange): Result | Promise<Result>;
}

type InputSchema<Entries extends v.ObjectEntries> = v.StrictObjectSchema<Entries, undefined>;

function routeFor<Method>(method: Method) {
  return <Entries extends v.ObjectEntries, Result>(
    entries: Entries,
    handle: Route<Method, InputSchema<Entries>, Result>["handle"],
  ): Route<Method, InputSchema<Entries>, Result> => ({ method, input: v.strictObject(entries), handle });
}

/** A route that changes nothing and spends no money. Its input is the query, so each value is text. */
export const get = routeFor("GET" as const);
/** A route whose input is a JSON body. A field that `entries` lacks is refused. */
export const post = routeFor("POST" as const);

const MAX_BODY_BYTES = MiB;

/** A name, a path or an id. */
export const Text = v.pipe(v.string(), v.maxLength(16_384));

/** A whole number in a query. */
export const Count = v.pipe(v.string(), v.digits(), v.transform(Number));

async function readJson(request: Request): Promise<unknown> {
  // A form on another site cannot send this type.
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? "")) {
    throw new HttpError(415, "bad-request", "Send the request as application/json.");
  }
  const parts: Uint8Array<ArrayBuffer>[] = [];
  let length = 0;
  for await (const part of request.body ?? []) {
    if ((length += part.length) > MAX_BODY_BYTES) {
      throw new HttpError(413, "too-large", `A request may hold up to ${MAX_BODY_BYTES / MiB} MiB.`);
    }
    parts.push(part);
  }
  try {
    return JSON.parse(await new Blob(parts).text());
  } catch {
    throw new HttpError(400, "bad-request", "The request is not valid JSON.");
  }
}

/** An error names the field but never its value, which may be a secret. */
export async function readInput({ method, input }: Route, request: Request): Promise<unknown> {
  const { token: _, ...query } = Object.fromEntries(new URL(request.url).searchParams);
  const checked = v.safeParse(input, method === "GET" ? query : await readJson(request), {
    abortEarly: true,
  });
  if (checked.success) return checked.output;
  const [issue] = checked.issues;
  const field = v.getDotPath(issue)?.slice(0, 100);
  const fault = issue.type === "max_length"
    ? `is too long: the limit is ${issue.requirement}`
    : issue.expected === "never"
    ? "is not known"
    : "is missing or wrong";
  throw new HttpError(400, "bad-request", field ? `The field "${field}" ${fault}.` : "Send a JSON object.");
}
