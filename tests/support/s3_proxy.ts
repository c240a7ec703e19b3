/**
 * A loopback proxy that adds to radosgw what AWS has, or takes away what some providers lack.
 *
 *     await using proxy = await startS3Proxy({ glacier: true });
 *     const { location, env, name } = await proxy.bucket();
 *     proxy.reclass(name, "data/0f3a", "GLACIER");   // as a lifecycle rule would
 *     proxy.advance(12 * HOUR);                      // restores arrive and expire, and blobs grow older
 */
import { Buffer } from "node:buffer";
import { createHash, createHmac } from "node:crypto";
import http from "node:http";
import { DAY, HOUR, MINUTE } from "../../src/base/time.ts";
import { type FaultSettings, FaultyProxy, listen } from "./faulty_proxy.ts";
import { errorReply, forward, type Message, type ProxiedRequest, type Reply } from "./proxy_wire.ts";
import { KEY, newBucket, sharedRadosgw } from "./radosgw.ts";

const WAITS = {
  DEEP_ARCHIVE: { Bulk: 48 * HOUR, Standard: 12 * HOUR },
  GLACIER: { Bulk: 12 * HOUR, Standard: 5 * HOUR, Expedited: 5 * MINUTE },
};

export interface S3Settings extends FaultSettings {
  /** AWS's storage classes, with restores. */
  glacier?: boolean;
  /** Only a request for one object tells of its restore. */
  silentListings?: boolean;
  /** `If-None-Match` on a write is dropped, as Google does, or gets 501, as at Backblaze. */
  conditions?: "ignored" | "refused";
  /** Requests that are signed for another region are refused. */
  region?: string;
  pageSize?: number;
  /** These requests get 403. */
  denies?: (request: ProxiedRequest) => boolean;
  /** May answer a request in the server's place. */
  replies?: (request: ProxiedRequest) => Reply | undefined;
}

interface Stored {
  storageClass: string;
  /** By the test clock. */
  restore?: { dueAt: number; days: number };
}

export async function startS3Proxy(settings: S3Settings = {}) {
  return new S3Proxy(await sharedRadosgw(), settings, await listen(settings));
}

export class S3Proxy extends FaultyProxy<S3Settings> {
  /** The restores that were started, and so paid for. */
  readonly restores: { name: string; tier: string }[] = [];
  readonly #objects = new Map<string, Stored>();
  readonly #uploads = new Map<string, string>();
  readonly #agent = new http.Agent({ keepAlive: true });
  #clock = 0;

  constructor(private readonly gateway: string, settings: S3Settings, server: http.Server) {
    super(settings, server);
  }

  bucket() {
    return newBucket(this.origin);
  }

  advance(ms: number) {
    this.#clock += ms;
  }

  reclass(bucket: string, name: string, storageClass: string) {
    this.#objects.set(`${bucket}/${name}`, { storageClass });
  }

  classOf(bucket: string, name: string) {
    return this.#objects.get(`${bucket}/${name}`)?.storageClass;
  }

  override async stop() {
    this.#agent.destroy();
    await super.stop();
  }

  protected describe({ method, url, headers }: Message) {
    const [, container, ...path] = url.pathname.split("/").map(decodeURIComponent);
    const has = (name: string) => url.searchParams.has(name);
    const name = path.join("/");
    const operation = has("restore")
      ? "tier"
      : has("uploadId") || has("uploads")
      ? method === "PUT" ? "block" : method === "POST" && has("uploadId") ? "commit" : "uploads"
      : !name
      ? has("list-type") ? "list" : "container"
      : {
        GET: "read",
        HEAD: "properties",
        DELETE: "delete",
        PUT: headers["x-amz-copy-source"] ? "copy" : "put",
      }[method];
    return { operation, container, name: name || (url.searchParams.get("prefix") ?? "") };
  }

  protected async answer(request: ProxiedRequest, message: Message): Promise<Reply> {
    const { settings } = this;
    const own = settings.replies?.(request);
    if (own) return own;
    if (settings.denies?.(request)) return errorReply(403, "AccessDenied", "Access Denied");
    if (settings.region && !message.headers.authorization.includes(`/${settings.region}/s3/`)) {
      const reply = errorReply(301, "PermanentRedirect", "Use the bucket's own endpoint.");
      return { ...reply, headers: { ...reply.headers, "x-amz-bucket-region": settings.region } };
    }
    if (message.headers["if-none-match"] && settings.conditions) {
      if (settings.conditions === "refused") {
        return errorReply(501, "NotImplemented", "A header is not implemented.");
      }
      delete message.headers["if-none-match"];
    }
    if (request.operation === "list" && settings.pageSize) {
      message.url.searchParams.set("max-keys", String(settings.pageSize));
    }
    // Wherever the request is as firn sent it, the gateway checks firn's own signature.
    const reply = settings.glacier
      ? await this.#withClasses(request, message)
      : await this.#forward(settings.conditions || settings.pageSize ? signed(message) : message);
    if (request.operation !== "list") return reply;
    const aged = (_, time) => `<LastModified>${new Date(Date.parse(time) - this.#clock).toISOString()}`;
    return { ...reply, body: Buffer.from(reply.body.toString().replace(/<LastModified>([^<]+)/g, aged)) };
  }

  #forward({ url, ...message }: Message) {
    return forward({ ...message, url: new URL(this.gateway + url.pathname + url.search) }, this.#agent);
  }

  async #withClasses({ operation, container, name }: ProxiedRequest, message: Message): Promise<Reply> {
    const key = `${container}/${name}`;
    const stored = this.#objects.get(key);
    const status = this.#restoreOf(stored);
    const storageClass = message.headers["x-amz-storage-class"] ?? "STANDARD";
    if (operation === "tier") return this.#restore(name, stored, Buffer.concat(message.body).toString());
    if (["read", "copy"].includes(operation) && stored?.storageClass in WAITS && !status?.until) {
      return errorReply(
        403,
        "InvalidObjectState",
        "The operation is not valid for the object's storage class",
      );
    }
    if (operation === "copy") {
      if (!stored) return errorReply(404, "NoSuchKey", "The specified key does not exist.");
      if (stored.storageClass === storageClass) {
        return errorReply(400, "InvalidRequest", "The copy changes nothing.");
      }
      this.#objects.set(key, { storageClass });
      return { status: 200, headers: {}, body: Buffer.from("<CopyObjectResult></CopyObjectResult>") };
    }
    delete message.headers["x-amz-storage-class"];
    const reply = await this.#forward(signed(message));
    if (reply.status >= 300) return reply;
    if (operation === "uploads" && message.method === "POST") this.#uploads.set(key, storageClass);
    if (operation === "put") this.#objects.set(key, { storageClass });
    if (operation === "commit") this.#objects.set(key, { storageClass: this.#uploads.get(key)! });
    if (operation === "delete") this.#objects.delete(key);
    if (stored && (operation === "read" || operation === "properties")) {
      reply.headers["x-amz-storage-class"] = stored.storageClass;
      const expiry = status?.until ? `, expiry-date="${status.until.toUTCString()}"` : "";
      if (status) reply.headers["x-amz-restore"] = `ongoing-request="${!status.until}"${expiry}`;
    }
    if (operation !== "list") return reply;
    const tells = !this.settings.silentListings &&
      message.headers["x-amz-optional-object-attributes"] === "RestoreStatus";
    const text = reply.body.toString().replace(
      /(<Key>(.*?)<\/Key>.*?)<StorageClass>\w+<\/StorageClass>/g,
      (_, start, name) => start + this.#listedState(this.#objects.get(`${container}/${name}`), tells),
    );
    return { ...reply, body: Buffer.from(text) };
  }

  #listedState(stored: Stored | undefined, tellsRestore: boolean) {
    const status = tellsRestore && this.#restoreOf(stored);
    const storageClass = `<StorageClass>${stored?.storageClass ?? "STANDARD"}</StorageClass>`;
    if (!status) return storageClass;
    const expiry = status.until ? `<RestoreExpiryDate>${status.until.toISOString()}</RestoreExpiryDate>` : "";
    return `${storageClass}<RestoreStatus><IsRestoreInProgress>${!status
      .until}</IsRestoreInProgress>${expiry}</RestoreStatus>`;
  }

  /** `until` is by the real clock, and is absent while the restore is under way. */
  #restoreOf(stored?: Stored): { until?: Date } | undefined {
    if (!stored?.restore) return undefined;
    const { dueAt, days } = stored.restore;
    const left = dueAt + days * DAY - this.#clock;
    return dueAt > this.#clock ? {} : left > 0 ? { until: new Date(Date.now() + left) } : undefined;
  }

  #restore(name: string, stored: Stored | undefined, body: string): Reply {
    if (!stored) return errorReply(404, "NoSuchKey", "The specified key does not exist.");
    const waits = WAITS[stored.storageClass];
    if (!waits) return errorReply(403, "InvalidObjectState", "Restore is not allowed for this storage class");
    const [tier, days] = [/<Tier>(\w+)/.exec(body)![1], Number(/<Days>(\d+)/.exec(body)![1])];
    if (!waits[tier]) return errorReply(400, "InvalidArgument", "That retrieval option is not offered.");
    const status = this.#restoreOf(stored);
    if (status && !status.until) {
      return errorReply(409, "RestoreAlreadyInProgress", "Object restore is in progress");
    }
    stored.restore = { dueAt: this.#clock + (status ? 0 : waits[tier]), days };
    if (!status) this.restores.push({ name, tier });
    return { status: status ? 200 : 202, headers: {}, body: Buffer.alloc(0) };
  }
}

/** Signs a request again, with the test's key, after the proxy has changed it. */
function signed(message: Message): Message {
  const { method, url, headers } = message;
  const names = Object.keys(headers).filter((name) => /^(host|x-amz-.*)$/.test(name)).sort();
  const query = [...url.searchParams].sort(([a], [b]) => a < b ? -1 : 1)
    .map((pair) => pair.map(encodeURIComponent).join("=")).join("&");
  const lines = [method, url.pathname, query, ...names.map((name) => `${name}:${headers[name]}`), ""];
  const digest = createHash("sha256").update(
    [...lines, names.join(";"), headers["x-amz-content-sha256"]].join("\n"),
  );
  const scope = [headers["x-amz-date"].slice(0, 8), "us-east-1", "s3", "aws4_request"];
  const text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope.join("/"), digest.digest("hex")].join("\n");
  const signature = [...scope, text].reduce(
    (key, part) => createHmac("sha256", key).update(part).digest(),
    Buffer.from(`AWS4${KEY.AWS_SECRET_ACCESS_KEY}`),
  ).toString("hex");
  const authorization = `AWS4-HMAC-SHA256 Credential=${KEY.AWS_ACCESS_KEY_ID}/${scope.join("/")}, ` +
    `SignedHeaders=${names.join(";")}, Signature=${signature}`;
  return {
    ...message,
    url: new URL(`${url.pathname}?${query}`, url),
    headers: { ...headers, authorization },
  };
}
