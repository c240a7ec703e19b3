// The web page of `firn ui`. This file serves it. A request passes the gate (gate.ts), finds its row in the
// route table (routes.ts), and is answered by a function of src/api, so that every guard holds here too.
//
//   site.ts        what routes work with; machine.ts is its config file and its repositories
//   listening.ts   where the server listens, and under which names; http_server.ts does the listening
//   jobs.ts        work that outlives a request; restores.ts and schedule.ts add to it
//   browsers.ts    the repositories that are kept open; links.ts has the addresses of downloads
//   page/          what runs in the browser; page_files.ts builds it
import { once } from "node:events";
import type { Watcher } from "../api/job.ts";
import { failureOf } from "../api/outcome.ts";
import { FirnError, UsageError } from "../base/errors.ts";
import type { Runner } from "../unattended/run.ts";
import { Gate } from "./gate.ts";
import { type Exchange, HttpError, startServer } from "./http_server.ts";
import { listeningFor } from "./listening.ts";
import type { UiRequest } from "./machine.ts";
import { loadPageFiles, type PageFiles } from "./page_files.ts";
import { readInput, type Route } from "./route.ts";
import { ROUTES } from "./routes.ts";
import { Site } from "./site.ts";

/** Sent once the page can be opened. The address holds the token, if there is one. */
export interface UiListening {
  kind: "listening";
  address: string;
}

/** A route's own headers win, so that archived content can have a stricter policy. */
const HEADERS = {
  "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
    "require-trusted-types-for 'script'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "cache-control": "no-store",
};

function failureResponse(site: Site, thrown: unknown): Response {
  const { error } = failureOf({ signal: site.signal, env: site.runner.env }, thrown);
  const status = thrown instanceof HttpError
    ? thrown.status
    : thrown instanceof UsageError
    ? 400
    : thrown instanceof FirnError
    ? 409
    : 500;
  return Response.json({ status: "failed", error }, { status });
}

async function answer(site: Site, files: PageFiles, exchange: Exchange): Promise<Response> {
  const { request } = exchange;
  site.gate.checkOrigin(request);
  const { pathname } = new URL(request.url);
  if (Object.hasOwn(files, pathname) && ["GET", "HEAD"].includes(request.method)) {
    return new Response(files[pathname].text, { headers: { "content-type": files[pathname].type } });
  }
  const name = pathname.startsWith("/api/") ? pathname.slice("/api/".length) : "";
  const route: Route | undefined = Object.hasOwn(ROUTES, name)
    ? ROUTES[name as keyof typeof ROUTES]
    : undefined;
  if (!route) throw new HttpError(404, "not-found", "There is nothing at this address.");
  if (!route.isOpen) site.gate.checkToken(request);
  if (request.method !== route.method) {
    throw new HttpError(405, "wrong-method", `${pathname} takes only ${route.method}.`);
  }
  const result = await route.handle(site, await readInput(route, request), exchange);
  return result instanceof Response ? result : Response.json(result ?? {});
}

/** Serves the page until the watcher's signal aborts, and then lets the running jobs stop. */
export async function serveUi(
  watcher: Watcher<UiListening>,
  runner: Runner,
  request: UiRequest,
): Promise<void> {
  const listening = listeningFor(request);
  const gate = new Gate(listening);
  await using site = new Site(watcher, runner, request, gate);
  const files = await loadPageFiles(runner);
  using server = await startServer(listening, async (exchange) => {
    const response = await answer(site, files, exchange).catch((thrown) => failureResponse(site, thrown));
    for (const [name, value] of Object.entries(HEADERS)) {
      if (!response.headers.has(name)) response.headers.set(name, value);
    }
    return response;
  });
  watcher.emit({ kind: "listening", address: gate.address(server.port) });
  site.start();
  if (!watcher.signal.aborted) await once(watcher.signal, "abort");
}
