import {
  type IHttpClient,
  newPipeline,
  type Pipeline,
  type RequestPolicyFactory,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import { Readable } from "node:stream";
import { MiB } from "../../base/buffers.ts";
import { type BodySink, Http, type HttpReply, type HttpRequest } from "../net/http.ts";
import { Network, type RequestAttempt } from "../net/network.ts";
import { NetworkFailure } from "../net/pacing.ts";
import { explainFailure, redact, Refusal } from "../net/refusal.ts";
import { advancing } from "../net/transfers.ts";
import type { StoreOptions } from "../store_options.ts";
import { type AccountAddress, findAccount, NO_SDK_PROXY, type StorageAccount } from "./account.ts";
import { isTransient, MEANINGS } from "./failures.ts";
import { Tokens } from "./tokens.ts";

/** A page of 5,000 long names is smaller. */
const MAX_REPLY_BYTES = 64 * MiB;

/** The SDK asks for the newest version of the API, which reaches some regions and clouds months late. */
const PIN_API_VERSION: RequestPolicyFactory = {
  create: (next) => ({
    sendRequest(request) {
      request.headers.set("x-ms-version", "2023-11-03");
      return next.sendRequest(request);
    },
  }),
};

/** The signed-in way to one storage account. The SDK builds and parses requests; the network layer sends them. */
export class AzureSession {
  readonly network: Network;
  readonly #account: StorageAccount;
  readonly #http: Http;
  readonly #tokens?: Tokens;
  readonly #secrets = new Set<string>();

  constructor(address: AccountAddress, private readonly options: StoreOptions) {
    this.#account = findAccount(address, options);
    this.network = new Network(options, {
      isTransient,
      retryAfter: (error) => error instanceof Refusal ? error.retryAfterMs : 0,
      redact: (message) => redact(message, this.#secrets),
      firstContactAdvice: "Check the account's name, the network and HTTPS_PROXY.",
    });
    this.#http = new Http(options, this.network.traffic);
    const { credential, endpoint } = this.#account;
    this.#http.checkSettings(endpoint);
    if (credential.method === "sas") this.#secrets.add(new URLSearchParams(credential.sas).get("sig")!);
    else if (credential.method !== "key") {
      this.#tokens = new Tokens(credential.method, {
        options,
        http: this.#http,
        endpoint,
        secrets: this.#secrets,
      });
    }
  }

  /** Holds the SAS, if there is one. `path` is not yet encoded. */
  url(path: string): string {
    const { endpoint, credential } = this.#account;
    const query = credential.method === "sas" ? `?${credential.sas}` : "";
    return `${endpoint}/${path.split("/").map(encodeURIComponent).join("/")}${query}`;
  }

  /**
   * Runs `work` until it succeeds or fails for good. It sees an error status as a `Refusal`; the caller sees
   * only `StoreError`s, free of secrets. `action` completes "Cannot …".
   */
  async run<T>(action: string, work: (pipeline: Pipeline) => Promise<T>, sink?: BodySink): Promise<T> {
    try {
      return await this.network.run(
        action,
        (attempt) =>
          work(this.#pipeline(attempt, sink)).catch((error) => {
            throw error?.code === "PARSE_ERROR" ? new NetworkFailure("the reply was cut short") : error;
          }),
      );
    } catch (error) {
      this.options.signal.throwIfAborted();
      throw explainFailure(action, error, MEANINGS, this.#secrets);
    }
  }

  #pipeline(attempt: RequestAttempt, sink?: BodySink): Pipeline {
    const httpClient: IHttpClient = {
      sendRequest: async (request) => {
        const { method, url, body } = request;
        const reply = await this.#send({
          method,
          url,
          body,
          headers: request.headers.toJson(),
          sink: sink && advancing(sink, attempt),
          stallMs: attempt.stallMs,
          maxBytes: MAX_REPLY_BYTES,
        });
        // The SDK does not export its class for headers, so a copy of the request's is filled anew.
        const headers = request.headers.clone();
        for (const name of headers.headerNames()) headers.remove(name);
        for (const [name, value] of Object.entries(reply.headers)) headers.set(name, value);
        // The sink has had the body. The SDK still wants a stream, which nobody reads.
        const readableStreamBody = sink && new Readable({ read() {} });
        return { request, status: reply.status, headers, bodyAsText: reply.text, readableStreamBody };
      },
    };
    const { name, credential } = this.#account;
    const key = credential.method === "key"
      ? new StorageSharedKeyCredential(name, credential.key)
      : undefined;
    const pipeline = newPipeline(key, {
      httpClient,
      proxyOptions: NO_SDK_PROXY,
      retryOptions: { maxTries: 1 },
    });
    pipeline.factories.push(PIN_API_VERSION);
    return pipeline;
  }

  async #send(request: HttpRequest): Promise<HttpReply> {
    const token = await this.#tokens?.get(request.stallMs);
    if (token) request.headers.authorization = `Bearer ${token}`;
    const reply = await this.#http.send({
      ...request,
      // A gateway's error page is not an answer from Azure.
      onHeaders: (headers) => this.network.hasAnswered ||= "x-ms-request-id" in headers,
    });
    if (reply.status === 401 && token && this.#tokens?.dropIfProven(token)) {
      throw new NetworkFailure("the access token has expired");
    }
    if (reply.status !== 401 && token) this.#tokens?.prove(token);
    if (reply.status >= 300) throw new Refusal(reply.status, reply.headers, reply.text);
    return reply;
  }
}
