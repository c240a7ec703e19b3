// The one way to any server: a store, a sign-in, a webhook or a release. All share its rules for proxies and trust.
import { Buffer } from "node:buffer";
import http from "node:http";
import https from "node:https";
import { unzipSync } from "node:zlib";
import { countSpentBytes } from "../../base/allocator.ts";
import { fromUtf8, KiB } from "../../base/buffers.ts";
import { messageOf } from "../../base/errors.ts";
import { formatCount } from "../../base/text.ts";
import type { StoreOptions } from "../store_options.ts";
import { NetworkFailure, Traffic, Watchdog } from "./pacing.ts";
import { askProxy, proxyFor, TunnelAgent } from "./proxy.ts";
import { trustedAuthorities } from "./trust.ts";

export type HttpOptions = Pick<StoreOptions, "env" | "signal" | "caFile" | "uploadLimit" | "downloadLimit">;

type HeaderMap = Record<string, string>;

/** Given the headers of a successful reply, gives what takes its body piece by piece. */
export type BodySink = (headers: HeaderMap) => (bytes: Uint8Array) => void | Promise<void>;

export interface HttpRequest {
  method: string;
  url: string;
  headers: HeaderMap;
  body?: string | Uint8Array;
  /** Without it, the reply's body comes as text. */
  sink?: BodySink;
  /** The longest text to accept, once it is decompressed. Without it or a sink, only the headers are read. */
  maxBytes?: number;
  /** Never through a proxy. */
  direct?: boolean;
  onHeaders?: (headers: HeaderMap) => void;
  /** How long no byte may move. */
  stallMs: number;
}

export interface HttpReply {
  status: number;
  headers: HeaderMap;
  text: string;
}

/** Small enough that the watchdog sees a slow link move. */
const WRITE_SIZE = 64 * 1024;
/** No more than this is read of an error's text. */
const MAX_ERROR_BYTES = 64 * KiB;
/** Some load balancers drop an idle connection, in silence, after four minutes. */
const POOLING = { keepAlive: true, timeout: 30_000 };

/**
 * HTTP with rate limits, a watchdog, a proxy and a private CA. It uses `node:https` because `fetch` cannot
 * show an upload's progress and send its length too.
 */
export class Http {
  readonly #plain = new http.Agent(POOLING);
  /** By the URL of their proxy, or "" for none. */
  readonly #secure = new Map<string, https.Agent>();
  #authorities?: string[];

  constructor(private readonly options: HttpOptions, readonly traffic = new Traffic(options)) {}

  /** Fails with a `UsageError` if the proxy or a CA file for this URL cannot be used. It makes no request. */
  checkSettings(url: string): void {
    const proxy = proxyFor(new URL(url), this.options.env);
    if (url.startsWith("https:") || this.options.caFile !== undefined) this.#secureAgent(proxy);
  }

  /** Fails with a `NetworkFailure`, with what the sink throws, or with the signal's reason. */
  async send(request: HttpRequest): Promise<HttpReply> {
    using watchdog = new Watchdog(request.stallMs, this.options.signal);
    const body = typeof request.body === "string" ? Buffer.from(request.body) : request.body;
    const outgoing = this.#start(request);
    if (body) outgoing.setHeader("content-length", body.length);
    // Deno would repeat a request that fails on a reused connection by itself, from a copy of its body.
    outgoing.on("socket", () => outgoing.reusedSocket = false);
    const reply = new Promise<HttpReply>((resolve, reject) => {
      outgoing.on("error", (error) => reject(networkFailure(error)));
      outgoing.on("response", (incoming) => {
        // A server may refuse without reading the body, which leaves the connection unfit for another request.
        if (body && incoming.statusCode! >= 300) outgoing.shouldKeepAlive = false;
        this.#receive(incoming, request, watchdog).then(resolve, reject);
      });
      this.#write(outgoing, body ?? new Uint8Array(), watchdog).catch(reject);
    });
    try {
      const result = await Promise.race([reply, watchdog.fired]);
      if (!outgoing.writableFinished) outgoing.destroy();
      return result;
    } catch (error) {
      outgoing.destroy();
      throw error;
    }
  }

  #start({ url, method, direct, headers: given }: HttpRequest): http.ClientRequest {
    const target = new URL(url);
    const proxy = direct ? undefined : proxyFor(target, this.options.env);
    // Some servers turn away a request that names no program.
    const headers = { "user-agent": "firn", ...given };
    if (target.protocol === "https:") {
      return https.request(url, { method, headers, agent: this.#secureAgent(proxy) });
    }
    if (!proxy) return http.request(url, { method, headers, agent: this.#plain });
    return askProxy(proxy, {
      method,
      path: `${target.origin}${target.pathname}${target.search}`,
      headers: { ...headers, host: target.host },
      agent: proxy.protocol === "https:" ? this.#secureAgent() : this.#plain,
    });
  }

  #secureAgent(proxy?: URL): https.Agent {
    return this.#secure.getOrInsertComputed(proxy?.href ?? "", () => {
      const ca = this.#authorities ??= trustedAuthorities(this.options.env, this.options.caFile);
      return proxy ? new TunnelAgent(proxy, { ...POOLING, ca }) : new https.Agent({ ...POOLING, ca });
    });
  }

  async #write(outgoing: http.ClientRequest, body: Uint8Array, watchdog: Watchdog): Promise<void> {
    const size = Math.min(WRITE_SIZE, this.traffic.upload.sliceSize);
    for (let offset = 0; offset < body.length; offset += size) {
      const slice = body.subarray(offset, offset + size);
      await watchdog.excuse(this.traffic.upload.take(slice.length, watchdog.signal));
      if (offset + size >= body.length) {
        outgoing.end(slice, () => watchdog.feed());
        return;
      }
      await new Promise((resolve) => outgoing.write(slice, resolve));
    }
    outgoing.end();
  }

  async #receive(
    incoming: http.IncomingMessage,
    { sink, maxBytes, onHeaders }: HttpRequest,
    watchdog: Watchdog,
  ): Promise<HttpReply> {
    watchdog.feed();
    const status = incoming.statusCode ?? 0;
    const headers = incoming.headers as HeaderMap;
    onHeaders?.(headers);
    const failed = status >= 300;
    const take = failed ? undefined : sink?.(headers);
    if (!take && maxBytes === undefined) {
      incoming.destroy();
      return { status, headers, text: "" };
    }
    const limit = failed ? MAX_ERROR_BYTES : maxBytes!;
    const pieces: Uint8Array[] = [];
    let size = 0;
    for await (const bytes of bodyOf(incoming)) {
      if (take) {
        await watchdog.excuse(take(bytes));
        countSpentBytes(bytes.length);
      } else {
        pieces.push(bytes);
        if ((size += bytes.length) > limit) break;
      }
      await watchdog.excuse(this.traffic.download.take(bytes.length, watchdog.signal));
    }
    const body = Buffer.concat(pieces);
    try {
      return { status, headers, text: textOf(body, headers["content-encoding"], limit) };
    } catch (error) {
      // The status of an error counts, however its text ends: a 503 is still worth another try.
      if (failed) return { status, headers, text: fromUtf8(body.subarray(0, limit)) };
      throw error;
    }
  }
}

function textOf(body: Uint8Array, encoding = "", limit: number): string {
  const tooLong = (): Error =>
    new Error(`the reply is longer than firn's limit of ${formatCount(limit / KiB)} KiB`);
  if (body.length > limit) throw tooLong();
  if (body.length === 0 || !/gzip|deflate/i.test(encoding)) return fromUtf8(body);
  try {
    return fromUtf8(unzipSync(body, { maxOutputLength: limit }));
  } catch (error) {
    throw error instanceof RangeError ? tooLong() : new NetworkFailure("the reply cannot be decompressed");
  }
}

async function* bodyOf(incoming: http.IncomingMessage): AsyncGenerator<Uint8Array> {
  try {
    yield* incoming;
  } catch {
    throw new NetworkFailure("the connection was cut during the reply");
  }
}

function networkFailure(error: Error): NetworkFailure {
  // A host with several addresses fails with one error for each, and no words of its own.
  return new NetworkFailure(messageOf(error instanceof AggregateError ? error.errors[0] : error));
}
