import { S3Client } from "aws-sdk";
import { MINUTE } from "../../base/time.ts";
import { type Send, sendSignIn } from "../net/sign_in.ts";
import { type BodySink, Http } from "../net/http.ts";
import { Network, type RequestAttempt } from "../net/network.ts";
import { NetworkFailure } from "../net/pacing.ts";
import { explainFailure, isRefusal, redact, Refusal } from "../net/refusal.ts";
import { advancing } from "../net/transfers.ts";
import { authMethodFor, type StoreOptions } from "../store_options.ts";
import { type Credentials, SignIn } from "./credentials.ts";
import { isTransient, MEANINGS } from "./failures.ts";
import { isAws } from "./location.ts";
import { CLIENT_SETTINGS, type Sending } from "./sdk_client.ts";
import { AwsSettings, isRegion } from "./settings.ts";

const RENEW_BEFORE = 4 * MINUTE;

/** Sends one of the SDK's commands. An error status comes as a `Refusal`. */
export type Call = <Output>(
  command: { resolveMiddleware(...args: never[]): (...args: never[]) => Promise<{ output: Output }> },
) => Promise<Output>;

/** The signed-in way to one server. The SDK builds, signs and parses requests; the network layer sends them. */
export class S3Session {
  readonly network: Network;
  /** Undefined for AWS's own. */
  readonly endpoint?: string;
  /** The user's, until the server names the bucket's. */
  region: string;
  readonly #settings: AwsSettings;
  readonly #method: Parameters<SignIn["by"]>[0];
  readonly #http: Http;
  readonly #secrets = new Set<string>();
  #credentials?: Credentials;
  #renewal?: Promise<Credentials>;
  #client?: { client: S3Client; region: string; credentials: Credentials };

  constructor(endpoint: string | undefined, private readonly options: StoreOptions) {
    const settings = this.#settings = new AwsSettings(options.env);
    this.#method = authMethodFor("S3", options);
    this.endpoint = endpoint ?? settings.endpoint("s3");
    this.region = settings.region ?? "us-east-1";
    this.network = new Network(options, {
      isTransient,
      retryAfter: (error) => error instanceof Refusal ? error.retryAfterMs : 0,
      redact: (message) => redact(message, this.#secrets),
      firstContactAdvice: "Check AWS_ENDPOINT_URL or AWS_REGION, the network and HTTPS_PROXY.",
    });
    this.#http = new Http({ ...options, caFile: options.caFile ?? settings.caFile }, this.network.traffic);
    this.#http.checkSettings(this.endpoint ?? `https://s3.${this.region}.amazonaws.com`);
  }

  /**
   * Runs `work` until it succeeds or fails for good. The caller sees only `StoreError`s, free of secrets.
   * `action` completes "Cannot …". `sink` takes the body of a successful reply.
   */
  async run<T>(action: string, work: (call: Call) => Promise<T>, sink?: BodySink): Promise<T> {
    try {
      return await this.network.run(
        action,
        (attempt) => work((command) => this.#call(command, attempt, sink)),
      );
    } catch (error) {
      this.options.signal.throwIfAborted();
      throw explainFailure(action, error, MEANINGS, this.#secrets);
    }
  }

  async #call<Output>(
    command: unknown,
    attempt: RequestAttempt,
    sink?: BodySink,
    isFirstTry = true,
  ): Promise<Output> {
    const credentials = await this.#signIn(attempt);
    const { region } = this;
    let bucketRegion: string | undefined;
    let status = Infinity;
    const send: Send = async (request) => {
      const reply = await this.#http.send({
        ...request,
        sink: sink && advancing(sink, attempt),
        stallMs: attempt.stallMs,
        // A gateway's error page is not an answer from the store.
        onHeaders: (headers) => this.network.hasAnswered ||= "x-amz-request-id" in headers,
      });
      status = reply.status;
      this.network.hasAnswered ||= status < 500;
      if ([301, 307, 400].includes(status)) {
        bucketRegion = reply.headers["x-amz-bucket-region"] ?? /<Region>([^<]+)</.exec(reply.text)?.[1];
      }
      return reply;
    };
    try {
      return await this.#clientFor(region, credentials).send(command as never, { send } as Sending) as Output;
    } catch (error) {
      if (isFirstTry && bucketRegion && bucketRegion !== region && isRegion(bucketRegion)) {
        this.region = bucketRegion;
        return await this.#call(command, attempt, sink, false);
      }
      // They ran out on the way, or this machine's clock is behind.
      if (isRefusal(error, "ExpiredToken") && credentials.expiration && isFirstTry) {
        if (this.#credentials === credentials) this.#credentials = undefined;
        return await this.#call(command, attempt, sink, false);
      }
      // Once a good status has come, what the SDK throws is about the body.
      throw status < 300 && !(error instanceof Refusal)
        ? new NetworkFailure("the reply is not one of S3, or was cut short")
        : error;
    }
  }

  async #signIn({ stallMs }: RequestAttempt): Promise<Credentials> {
    const left = (this.#credentials?.expiration?.getTime() ?? Infinity) - Date.now();
    if (this.#credentials && left > RENEW_BEFORE) return this.#credentials;
    const send: Send = (request) => sendSignIn(this.#http, { ...request, stallMs });
    this.#renewal ??= new SignIn(this.#settings, this.options, send, this.#secrets).by(this.#method)
      .finally(() => this.#renewal = undefined);
    return this.#credentials = await this.#renewal;
  }

  #clientFor(region: string, credentials: Credentials): S3Client {
    if (this.#client?.region === region && this.#client.credentials === credentials) {
      return this.#client.client;
    }
    const style = this.#settings.profile()?.["s3.addressing_style"];
    const client = new S3Client({
      ...CLIENT_SETTINGS,
      region,
      credentials: { ...credentials, expiration: undefined },
      endpoint: this.endpoint,
      forcePathStyle: style ? style === "path" : !isAws(this.endpoint),
      // Some servers refuse the SDK's own checksums. Each write has its MD5, and its SHA-256 is signed.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      expectContinueHeader: false,
      disableS3ExpressSessionAuth: true,
      useArnRegion: false,
    });
    this.#client = { client, region, credentials };
    return client;
  }
}
