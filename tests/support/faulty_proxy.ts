// A loopback proxy that records requests, delays them and makes them fail. Each cloud adds a model of its own.
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { errorReply, type Message, type ProxiedRequest, type Reply } from "./proxy_wire.ts";

/**
 * `reset-during` strikes at the first bytes of the request's body. `reset-after`, `cut` and `stall` strike once
 * the request has taken effect; the last two halfway through the reply. `flip` changes one bit of it.
 */
export type Fault =
  | "500"
  | "503"
  | "429"
  | "reset-during"
  | "reset-before"
  | "reset-after"
  | "cut"
  | "stall"
  | "flip";

/** Without `stall`, which costs a minute unless the store is opened with a shorter `timing`. */
const QUICK_FAULTS: Fault[] = ["500", "503", "429", "reset-during", "reset-before", "reset-after", "cut"];
const FAULT_CODES = { 500: "InternalError", 503: "ServerBusy", 429: "TooManyRequests" };
const SLICE = 256 * 1024;

export interface FaultSettings {
  /** The share of requests that fail, drawn from the seed. */
  faults?: { rate: number; seed: number; kinds?: Fault[] };
  /** The Retry-After header of a 429 or 503. */
  retryAfter?: string;
  latencyMs?: number;
  /** For each connection, in each direction. */
  bytesPerSecond?: number;
  /** Awaited before a request is passed on. */
  onRequest?: (request: ProxiedRequest) => void | Promise<void>;
  /** Serve https. Read only at the start. */
  tls?: { cert: string; key: string };
}

export async function listen({ tls }: FaultSettings): Promise<http.Server> {
  const server = tls ? https.createServer(tls) : http.createServer();
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

export abstract class FaultyProxy<Settings extends FaultSettings> implements AsyncDisposable {
  readonly origin: string;
  /** Every request so far, in order of arrival. Set its `length` to 0 to count afresh. */
  readonly requests: ProxiedRequest[] = [];
  /** The most requests that were under way at once. */
  peakConcurrency = 0;
  readonly #planned: { fault: Fault; matches: (request: ProxiedRequest) => boolean; times: number }[] = [];
  #active = 0;
  #draws = 0;

  constructor(readonly settings: Settings, private readonly server: http.Server) {
    const { port } = server.address() as AddressInfo;
    this.origin = `${settings.tls ? "https" : "http"}://127.0.0.1:${port}`;
    server.on("request", (incoming, outgoing) => {
      this.peakConcurrency = Math.max(this.peakConcurrency, ++this.#active);
      this.#serve(incoming, outgoing).catch(() => outgoing.destroy()).finally(() => this.#active--);
    });
  }

  protected abstract describe(
    message: Message,
  ): Pick<ProxiedRequest, "operation" | "container" | "name" | "source">;
  protected abstract answer(request: ProxiedRequest, message: Message): Promise<Reply>;

  /** Fails the next `times` requests that match. */
  failNext(fault: Fault, matches: (request: ProxiedRequest) => boolean = () => true, times = 1): void {
    this.#planned.push({ fault, matches, times });
  }

  async stop(): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve));
    this.server.closeAllConnections();
    await closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #serve(incoming: http.IncomingMessage, outgoing: http.ServerResponse): Promise<void> {
    const message: Message = {
      method: incoming.method!,
      url: new URL(incoming.url!, this.origin),
      headers: { ...incoming.headers } as Message["headers"],
      body: [],
    };
    const request = {
      ...this.describe(message),
      method: message.method,
      headers: { ...message.headers },
      arrivedAt: performance.now(),
      bytesIn: 0,
      bytesOut: 0,
    } as ProxiedRequest;
    this.requests.push(request);
    const fault = request.fault = this.#chooseFault(request);
    const pace = this.#pacer();
    for await (const bytes of incoming) {
      if (fault === "reset-during") break;
      message.body.push(bytes);
      await pace(request.bytesIn += bytes.length);
    }
    await this.settings.onRequest?.(request);
    if (this.settings.latencyMs) await delay(this.settings.latencyMs);
    if (fault === "reset-before" || fault === "reset-during") return void outgoing.destroy();
    const reply = fault === "500" || fault === "503" || fault === "429"
      ? this.#busyReply(fault)
      : await this.answer(request, message);
    request.status = reply.status;
    const body = message.method === "HEAD" ? Buffer.alloc(0) : reply.body;
    if (fault === "flip") body[20] ^= 1;
    const broken = fault === "cut" || fault === "stall";
    if (fault === "reset-after" || (fault === "cut" && body.length === 0)) return void outgoing.destroy();
    if (fault === "stall" && body.length === 0) return;
    if (message.method !== "HEAD") reply.headers["content-length"] = String(body.length);
    outgoing.writeHead(reply.status, reply.headers);
    await this.#sendBody(outgoing, broken ? body.subarray(0, body.length >> 1) : body, request);
    if (fault === "cut") outgoing.socket?.end();
    else if (!broken) outgoing.end();
  }

  async #sendBody(outgoing: http.ServerResponse, body: Buffer, request: ProxiedRequest): Promise<void> {
    const pace = this.#pacer();
    const size = Math.min(SLICE, Math.ceil((this.settings.bytesPerSecond ?? Infinity) / 50));
    for (let offset = 0; offset < body.length && !outgoing.destroyed; offset += size) {
      const slice = body.subarray(offset, offset + size);
      await pace(request.bytesOut += slice.length);
      outgoing.write(slice);
    }
  }

  /** Gives what waits until so many bytes in all are due. */
  #pacer(): (bytes: number) => Promise<void> {
    const start = performance.now();
    return async (bytes) => {
      const wait = start + bytes / (this.settings.bytesPerSecond ?? Infinity) * 1000 - performance.now();
      if (wait >= 1) await delay(wait);
    };
  }

  #busyReply(fault: "500" | "503" | "429"): Reply {
    const reply = errorReply(Number(fault), FAULT_CODES[fault], "The server cannot take the request now.");
    if (fault !== "500" && this.settings.retryAfter) reply.headers["retry-after"] = this.settings.retryAfter;
    return reply;
  }

  #chooseFault(request: ProxiedRequest): Fault | undefined {
    const planned = this.#planned.find(({ times, matches }) => times > 0 && matches(request));
    if (planned) {
      planned.times--;
      return planned.fault;
    }
    if (!this.settings.faults) return undefined;
    const { rate, seed, kinds = QUICK_FAULTS } = this.settings.faults;
    const draw = createHash("md5").update(`${seed} ${this.#draws++}`).digest();
    return draw.readUInt32LE() / 2 ** 32 < rate ? kinds[draw.readUInt32LE(4) % kinds.length] : undefined;
  }
}
