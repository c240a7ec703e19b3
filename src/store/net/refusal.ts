// What a cloud's error replies mean. Azure and S3 both give a status, and a code and a message in XML.
import { FirnError, messageOf } from "../../base/errors.ts";
import { StoreError, type StoreErrorCode } from "../store.ts";

/** A reply with an error status. Unlike the SDK's errors, it holds no part of the request. */
export class Refusal extends Error {
  /** The cloud's name for the error, or "" where the reply gives none. */
  readonly code: string;
  readonly retryAfterMs: number;

  constructor(readonly status: number, headers: Record<string, string>, body: string) {
    const element = (name: string): string => new RegExp(`<${name}>([^<\\n]{0,300})`).exec(body)?.[1] ?? "";
    const code = headers["x-ms-error-code"] ?? element("Code");
    // Other details of a failed sign-in quote the signature.
    const expiry = /^(Request date header|Signature not valid|Signed expiry).*/.exec(
      element("AuthenticationErrorDetail"),
    );
    const words = expiry?.[0] ?? element("Message").replace(/\.( Make sure .*)?\s*$/, "");
    const name = [status, code, element("HeaderName")].filter(Boolean).join(" ");
    super(words ? `${words} (${name})` : `the server answered ${name}`);
    this.code = code;
    const retryAfter = headers["retry-after"];
    this.retryAfterMs = Number(retryAfter) * 1000 || Date.parse(retryAfter) - Date.now() || 0;
  }
}

export function isRefusal(error: unknown, ...codes: string[]): error is Refusal {
  return error instanceof Refusal && codes.includes(error.code);
}

/** For `catch`: these refusals give `undefined`. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!isRefusal(error, ...codes)) throw error;
  };
}

/** Returns whether the server has only asked for patience. */
export function isBusy(error: unknown): error is Refusal {
  return error instanceof Refusal && [408, 429, 500, 502, 503, 504].includes(error.status);
}

/** The first pattern to match a refusal's message gives its code and its advice. */
export type Meanings = readonly [RegExp, StoreErrorCode, string][];

/** Turns any failure of a request into a `StoreError` that is free of secrets. `action` completes "Cannot …". */
export function explainFailure(
  action: string,
  error: unknown,
  meanings: Meanings,
  secrets: Iterable<string>,
): StoreError {
  if (error instanceof FirnError) {
    return new StoreError(error.code as StoreErrorCode, redact(error.message, secrets));
  }
  if (!(error instanceof Refusal)) {
    return new StoreError(
      "store-failed",
      `Cannot ${action}: ${redact(messageOf(error), secrets).slice(0, 300)}`,
    );
  }
  const [, code, advice] = meanings.find(([pattern]) => pattern.test(error.message)) ??
    [undefined, "store-failed", ""];
  return new StoreError(code, redact(`Cannot ${action}: ${error.message}. ${advice}`.trim(), secrets));
}

/** Makes words from a server or a library fit to print. */
export function redact(text: string, secrets: Iterable<string>): string {
  for (const secret of secrets) text = text.replaceAll(secret, "…");
  return text.replace(/\bsig=[^&\s]+/gi, "sig=…").replace(/\/\/[^/\s]*@/g, "//").replace(/\p{Cc}+/gu, " ");
}
