// Addresses that open one download each, with no token. They end soon, since browsers keep them in their history.
import { MINUTE } from "../base/time.ts";
import { randomToken } from "./gate.ts";
import { HttpError } from "./http_server.ts";

const LIFETIME_MS = 60 * MINUTE;
const MAX_LINKS = 1000;

export class Links {
  readonly #links = new Map<string, { ends: number; respond(request: Request): Response }>();

  /** Returns the address, relative to the page. */
  add(respond: (request: Request) => Response): string {
    const key = randomToken();
    this.#links.set(key, { ends: Date.now() + LIFETIME_MS, respond });
    if (this.#links.size > MAX_LINKS) this.#links.delete(this.#links.keys().next().value!);
    return `api/download?key=${key}`;
  }

  open(key: string, request: Request): Response {
    const link = this.#links.get(key);
    if (link && Date.now() < link.ends) return link.respond(request);
    throw new HttpError(
      404,
      "link-ended",
      "This link has expired. Start the download again on firn's page.",
    );
  }
}
