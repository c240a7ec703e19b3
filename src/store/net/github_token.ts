// The OIDC token by which a job of GitHub Actions proves to a cloud who it is.
import type { HttpReply, HttpRequest } from "./http.ts";

export type Send = (request: Omit<HttpRequest, "stallMs">) => Promise<HttpReply>;

/** A token lasts minutes, so each sign-in fetches its own. `need` gives a variable that must be set. */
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
