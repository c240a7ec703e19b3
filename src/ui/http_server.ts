// Turns Node's HTTP server into requests and responses. `Deno.serve` would print to the terminal by itself, both
// when a download breaks off and when a handler wants to know that the browser has gone.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { KiB } from "../base/buffers.ts";
import { interruptible } from "../base/concurrency.ts";
import { FirnError } from "../base/errors.ts";
import { MINUTE } from "../base/time.ts";
import { systemReason } from "../files/file_system.ts";
import type { Listening } from "./listening.ts";

export interface Exchange {
  request: Request;
  /** The address that the request came from. */
  client: string;
  /** Aborts when the browser no longer waits for the answer. */
  signal: AbortSignal;
}

/** A refusal with an HTTP status of its own. Any other `FirnError` is a 409, or a 400 if it is about usage. */
export class HttpError extends FirnError {
  constructor(readonly status: number, code: string, message: string) {
    super(code, message);
  }
}

/** The address counts as a header. */
const LIMITS = { maxHeaderSize: 64 * KiB, headersTimeout: MINUTE, requestTimeout: 2 * MINUTE };

function requestOf(incoming: IncomingMessage): Request {
  const { method, url } = incoming;
  // A route may stop reading, and must still be able to answer.
  const body = method === "POST"
    ? ReadableStream.from(incoming.iterator({ destroyOnReturn: false }))
    : undefined;
  return new Request(`http://firn${url}`, {
    method,
    body,
    headers: incoming.headers as Record<string, string>,
  });
}

async function respond(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  answer: (exchange: Exchange) => Promise<Response>,
): Promise<void> {
  const gone = new AbortController();
  outgoing.once("close", () => gone.abort());
  const client = incoming.socket.remoteAddress ?? "";
  const { status, headers, body } = await answer({
    request: requestOf(incoming),
    client,
    signal: gone.signal,
  });
  // The rest of a body that was refused is not worth reading.
  if (incoming.method === "POST" && !incoming.complete) headers.set("connection", "close");
  // A browser that has no answer yet when a download breaks off would ask again.
  outgoing.writeHead(status, Object.fromEntries(headers)).flushHeaders();
  // A part is sent before the next is asked for, so that a download can use its buffer again.
  for await (const part of body ?? []) {
    await interruptible(() => new Promise((sent) => outgoing.write(part, sent)), gone.signal);
  }
  outgoing.end();
}

/** Disposing of the server also ends the downloads that are under way. */
export async function startServer(
  { hostname, port, tls }: Listening,
  answer: (exchange: Exchange) => Promise<Response>,
): Promise<{ port: number } & Disposable> {
  const server = tls ? createTlsServer({ ...LIMITS, ...tls }) : createServer(LIMITS);
  server.on(
    "request",
    (incoming, outgoing) => respond(incoming, outgoing, answer).catch(() => outgoing.destroy()),
  );
  await once(server.listen(port, hostname), "listening").catch((error) => {
    const reason = error.code === "EADDRINUSE" ? "another program uses it" : systemReason(error);
    throw new FirnError(
      "listen-failed",
      `Cannot listen on ${hostname}, port ${port}: ${reason}. Choose another address with --listen.`,
    );
  });
  return {
    port: (server.address() as AddressInfo).port,
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}
