import { Buffer } from "node:buffer";
import http from "node:http";
import https from "node:https";
import {
  AccountSASPermissions,
  BlobServiceClient,
  type BlockBlobClient,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import { HOUR } from "../../src/base/time.ts";
import { errorReply, forward, type Message, type ProxiedRequest, type Reply } from "./proxy_wire.ts";
import type { Azurite } from "./azurite.ts";

const REHYDRATION_TIME: Record<string, number> = { Standard: 15 * HOUR, High: HOUR };

export interface ModelSettings {
  /** Copies of archived blobs arrive at once. Otherwise they take 15 hours of `advance`, or one at high priority. */
  instantRehydration?: boolean;
  /** An empty page comes before each page of a listing. */
  emptyPages?: boolean;
  pageSize?: number;
  /** Listings show directories too. */
  hierarchicalNamespace?: boolean;
  /** Nothing can be deleted or overwritten. */
  immutable?: boolean;
  /** 403 for all writes, or for those that match. */
  refuseWrites?: boolean | ((request: ProxiedRequest) => boolean);
  refuseDeletes?: boolean;
  noArchiveTier?: boolean;
  /** Which bearer tokens give full access. */
  acceptsToken?: (token: string) => boolean;
}

interface BlobState {
  /** These three are readings of the test clock. */
  writtenAt: number;
  retieredAt?: number;
  pending?: { dueAt: number; priority: string; fails: boolean };
}

/** Azure's behaviour, laid over Azurite's. Azurite holds each copy in Hot from the start; it is only shown as pending. */
export class AzureModel {
  clock = 0;
  copiesToFail = 0;
  readonly #blobs = new Map<string, BlobState>();
  readonly #agent: http.Agent;
  readonly #service: BlobServiceClient;
  #settling = Promise.resolve();
  #settledAt = 0;

  constructor(private readonly azurite: Azurite, private readonly settings: ModelSettings) {
    this.#agent = new (azurite.endpoint.startsWith("https:") ? https : http).Agent({ keepAlive: true });
    this.#service = new BlobServiceClient(
      azurite.endpoint,
      new StorageSharedKeyCredential(azurite.account, azurite.key),
    );
  }

  async answer(request: ProxiedRequest, message: Message): Promise<Reply> {
    await (this.#settling = this.#settling.then(() => this.#settle()));
    const path = `${request.container}/${request.name}`;
    const refusal = this.#authorize(message) ?? await this.#refuse(request, path);
    if (refusal) return refusal;
    if (request.operation === "copy") return await this.#copy(request, message, path);
    if (request.operation === "tier") return await this.#setTier(request, message, path);
    const reply = await forward(message, this.#agent);
    if (reply.status >= 300) return reply;
    const pending = this.#blobs.get(path)?.pending;
    if (request.operation === "list" && request.container) this.#rewriteListing(reply, request, message.url);
    else if (request.operation === "delete") this.#blobs.delete(path);
    else if (["put", "commit"].includes(request.operation)) this.#blobs.set(path, { writtenAt: this.clock });
    else if (pending && request.operation === "properties") {
      reply.headers["x-ms-access-tier"] = "Archive";
      reply.headers["x-ms-archive-status"] = "rehydrate-pending-to-hot";
      reply.headers["x-ms-rehydrate-priority"] = pending.priority;
    }
    return reply;
  }

  async retier(container: string, name: string, tier: string): Promise<void> {
    const path = `${container}/${name}`;
    await this.#blob(path).setAccessTier(tier);
    this.#blobs.set(path, { writtenAt: this.#blobs.get(path)?.writtenAt ?? 0, retieredAt: this.clock });
  }

  close(): void {
    this.#agent.destroy();
  }

  /**
   * Azurite takes no tokens over http, so a good one is swapped for an account SAS. So is any key's signature
   * on its way to a real account, since it covers the proxy's path.
   */
  #authorize({ headers, url }: Message): Reply | undefined {
    const token = /^Bearer (.*)/.exec(headers.authorization ?? "")?.[1];
    if (token === undefined && !(this.azurite.isReal && headers.authorization)) return;
    if (token !== undefined && !this.settings.acceptsToken?.(token)) {
      return errorReply(401, "InvalidAuthenticationInfo", "Server failed to authenticate the request.");
    }
    delete headers.authorization;
    const sas = new URL(
      this.#service.generateAccountSasUrl(undefined, AccountSASPermissions.parse("rwdlac")),
    );
    for (const [name, value] of sas.searchParams) url.searchParams.set(name, value);
  }

  async #refuse(request: ProxiedRequest, path: string): Promise<Reply | undefined> {
    const { refuseWrites, refuseDeletes, immutable, noArchiveTier } = this.settings;
    const { method, operation, headers } = request;
    const writesBlob = ["put", "block", "commit", "copy"].includes(operation);
    const refusesWrite = typeof refuseWrites === "function"
      ? () => refuseWrites(request)
      : () => refuseWrites;
    if ((method === "PUT" && refusesWrite()) || (method === "DELETE" && refuseDeletes)) {
      return errorReply(403, "AuthorizationPermissionMismatch", "This request is not authorized.");
    }
    if (method === "PUT" && headers["content-length"] === undefined) {
      return errorReply(411, "MissingContentLengthHeader", "Content-Length is missing.");
    }
    if (noArchiveTier && headers["x-ms-access-tier"] === "Archive") {
      return errorReply(400, "BlobAccessTierNotSupportedForAccountType", "The tier is not supported.");
    }
    if (immutable && (writesBlob || operation === "delete") && await this.#blob(path).exists()) {
      return errorReply(409, "BlobImmutableDueToPolicy", "The blob is immutable due to a policy.");
    }
    if (this.#blobs.get(path)?.pending && (writesBlob || operation === "read")) {
      return errorReply(409, writesBlob ? "BlobBeingRehydrated" : "BlobArchived", "The blob is offline.");
    }
  }

  async #copy(request: ProxiedRequest, message: Message, path: string): Promise<Reply> {
    const source = new URL(message.headers["x-ms-copy-source"]);
    if (!request.headers.authorization) {
      // Under a SAS, Azure wants the source signed. Azurite refuses an archived source that is.
      if (!source.searchParams.has("sig")) {
        return errorReply(401, "CannotVerifyCopySource", "The source is not signed.");
      }
      message.headers["x-ms-copy-source"] = source.origin + source.pathname;
    }
    const fromArchive = await this.#isArchived(`${request.container}/${request.source}`);
    const reply = await forward(message, this.#agent);
    if (reply.status >= 300) return reply;
    const state: BlobState = { writtenAt: this.clock };
    this.#blobs.set(path, state);
    if (!fromArchive) return reply;
    const priority = request.headers["x-ms-rehydrate-priority"] ?? "Standard";
    const fails = this.copiesToFail > 0;
    if (fails) this.copiesToFail--;
    state.pending = { dueAt: this.clock + REHYDRATION_TIME[priority], priority, fails };
    return reply;
  }

  async #setTier({ headers }: ProxiedRequest, message: Message, path: string): Promise<Reply> {
    const wasArchived = await this.#isArchived(path);
    const reply = await forward(message, this.#agent);
    if (reply.status >= 300) return reply;
    const state = { writtenAt: 0, ...this.#blobs.get(path), retieredAt: this.clock };
    this.#blobs.set(path, state);
    const priority = headers["x-ms-rehydrate-priority"] ?? "Standard";
    const dueAt = this.clock + REHYDRATION_TIME[priority];
    if (state.pending && priority === "High") {
      Object.assign(state.pending, { priority, dueAt: Math.min(state.pending.dueAt, dueAt) });
    } else if (wasArchived && headers["x-ms-access-tier"] !== "Archive") {
      state.pending = { dueAt, priority, fails: false };
    }
    return reply;
  }

  #isArchived(path: string): Promise<boolean> {
    return this.#blob(path).getProperties().then(({ accessTier }) => accessTier === "Archive", () => false);
  }

  async #settle(): Promise<void> {
    const { instantRehydration } = this.settings;
    if (this.#settledAt === this.clock && !instantRehydration) return;
    this.#settledAt = this.clock;
    for (const [path, state] of this.#blobs) {
      if (!state.pending || (state.pending.dueAt > this.clock && !instantRehydration)) continue;
      if (state.pending.fails) await this.#blob(path).upload("", 0);
      delete state.pending;
    }
  }

  #rewriteListing(reply: Reply, { container, name: prefix }: ProxiedRequest, url: URL): void {
    const { emptyPages, pageSize = Infinity, hierarchicalNamespace } = this.settings;
    const xml = reply.body.toString();
    const nameOf = (blob: string) => /<Name>(.*?)<\/Name>/.exec(blob)![1];
    let blobs = [...xml.matchAll(/<Blob>.*?<\/Blob>/gs)].map(([blob]) => blob);
    let next = /<NextMarker>(.*?)<\/NextMarker>/.exec(xml)?.[1] ?? "";
    // Azurite's marker is the last name listed, and no name sorts between that and itself with a "!".
    const marker = url.searchParams.get("marker") ?? "";
    if (emptyPages && !marker.endsWith("!")) [blobs, next] = [[], `${marker}!`];
    else if (blobs.length > pageSize) [blobs, next] = [blobs.slice(0, pageSize), nameOf(blobs[pageSize - 1])];
    const folders = new Set(blobs.map((blob) => nameOf(blob).replace(/\/?[^/]*$/, "")));
    const entries = [
      ...hierarchicalNamespace
        ? [...folders].filter((name) => name && name.startsWith(prefix)).map(folderXml)
        : [],
      ...blobs.map((blob) => this.#rewriteBlob(blob, this.#blobs.get(`${container}/${nameOf(blob)}`))),
    ];
    const head = xml.slice(0, xml.search(/<Blobs\/?>/));
    reply.body = Buffer.from(
      `${head}<Blobs>${entries.join("")}</Blobs><NextMarker>${next}</NextMarker></EnumerationResults>`,
    );
  }

  #rewriteBlob(
    xml: string,
    { writtenAt, retieredAt = writtenAt, pending }: BlobState = { writtenAt: 0 },
  ): string {
    const aged = xml.replace(
      /<(Creation-Time|Last-Modified|AccessTierChangeTime)>([^<]+)/g,
      (_, tag, time) => {
        const age = this.clock - (tag === "AccessTierChangeTime" ? retieredAt : writtenAt);
        return `<${tag}>${new Date(Date.parse(time) - age).toUTCString()}`;
      },
    );
    if (!pending) return aged;
    const status = "<AccessTier>Archive</AccessTier><ArchiveStatus>rehydrate-pending-to-hot</ArchiveStatus>" +
      `<RehydratePriority>${pending.priority}</RehydratePriority>`;
    return aged.replace(/<AccessTier>.*?<\/AccessTier>/, status);
  }

  #blob(path: string): BlockBlobClient {
    const [container, ...name] = path.split("/");
    return this.#service.getContainerClient(container).getBlockBlobClient(name.join("/"));
  }
}

function folderXml(name: string): string {
  return `<Blob><Name>${name}</Name><Properties><Last-Modified>${new Date().toUTCString()}</Last-Modified>` +
    "<ResourceType>directory</ResourceType><Content-Length>0</Content-Length></Properties>" +
    "<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob>";
}
