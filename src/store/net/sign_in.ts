// What the clouds' sign-ins share: their requests, the words of a program that failed, and GitHub's OIDC token.
import { MiB } from "../../base/buffers.ts";
import type { ChildFailure } from "../../base/child_process.ts";
import type { Http, HttpReply, HttpRequest } from "./http.ts";
import { NetworkFailure } from "./pacing.ts";
import { isBusy, Refusal } from "./refusal.ts";

export type Send = (request: Omit<HttpRequest, "stallMs">) => Promise<HttpReply>;

/** A token has a few kilobytes. */
const MAX_REPLY_BYTES = MiB;

/** Fails if another try may help. Any other reply is returned, whatever its status. */
export async function sendSignIn(http: Http, request: HttpRequest): Promise<HttpReply> {
  try {
    const reply = await http.send({ ...request, maxBytes: MAX_REPLY_BYTES });
    const refusal = new Refusal(reply.status, reply.headers, "");
    if (isBusy(refusal)) throw refusal;
    return reply;
  } catch (error) {
    if (error instanceof NetworkFailure || isBusy(error)) {
      error.message = `signing in at ${new URL(request.url).host}: ${error.message}`;
    }
    throw error;
  }
}

/** Completes a sentence that starts with the program's name. */
export function complaintOf({ stderr, message }: ChildFailure): string {
  const complaint = stderr.trim().split("\n")[0].slice(0, 300).replace(/\.\s*$/, "");
  return complaint ? `says: ${complaint}` : message;
}

/**
 * Returns the token by which a job of GitHub Actions proves who it is. A token lasts minutes, so each sign-in fetches
 * its own. `need` gives a variable that must be set.
 */
export async function askGitHub(
  audience: string,
  { need, send, fail }: { need(name: string): string; send: Send; fail(reason: string): Error },
  secrets: Set<string>,
): Promise<string> {
  const url = new URL(need("ACTIONS_ID_TOKEN_REQUEST_URL"));
  url.searchParams.set("audience", audience);
  const requestToken = need("ACTIONS_ID_TOKEN_REQUEST_TOKEN");
  secrets.add(requestToken);
  const headers = { authorization: `Bearer ${requestToken}` };
  const { status, text } = await send({ method: "GET", url: url.href, headers });
  const token = /"value"\s*:\s*"([^"]+)"/.exec(text)?.[1];
  if (!token) throw fail(`GitHub gave no OIDC token (status ${status}). The job needs "id-token: write".`);
  secrets.add(token);
  return token;
}
