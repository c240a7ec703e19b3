// A repository in a container of Azure Blob Storage. location.ts parses its URL. account.ts chooses how to sign in,
// with entra.ts and tokens.ts for Entra ID. session.ts sends the requests, and failures.ts says what a refusal
// means. prices.ts holds the tariff.
import {
  type BlobItem,
  BlobServiceClient,
  BlockBlobClient,
  ContainerClient,
  type Pipeline,
  type ServiceListContainersSegmentResponse,
} from "@azure/storage-blob";
import { createHash } from "node:crypto";
import type { BodySink } from "../net/http.ts";
import { followPages } from "../net/network.ts";
import type { Traffic } from "../net/pacing.ts";
import { ignoring } from "../net/refusal.ts";
import { createOnce, Download, newWriterMark, type WriterMark } from "../net/transfers.ts";
import {
  type BlobInfo,
  blobNotFound,
  blobTooLarge,
  type ByteRange,
  type CreateResult,
  isStoreError,
  type Store,
  StoreError,
  type Tiers,
  type Upload,
} from "../store.ts";
import type { StoreOptions } from "../store_options.ts";
import { type Priority, type Tier, TIERS } from "../tariff.ts";
import type { AzureLocation } from "./location.ts";
import { azureTariff } from "./prices.ts";
import { AzureSession } from "./session.ts";

const TIER_NAMES = { hot: "Hot", cool: "Cool", cold: "Cold", archive: "Archive" } as const;
const PRIORITY_NAMES: Record<Priority, "Standard" | "High"> = { standard: "Standard", high: "High" };

/** The options that make a request create its blob, or fail, and mark the blob as this write's. */
interface CreateOptions {
  conditions: { ifNoneMatch: "*" };
  metadata: WriterMark;
}

/** How Azure says that the name is taken. */
const TAKEN = ["BlobAlreadyExists", "ConditionNotMet", "TargetConditionNotMet"];
const PERHAPS_TAKEN = [
  "BlobArchived",
  "BlobBeingRehydrated",
  "PendingCopyOperation",
  "BlobImmutableDueToPolicy",
  "BlobImmutableDueToLegalHold",
  "UnauthorizedBlobOverwrite",
  // A commit discards the blocks of all other uploads to its name.
  "InvalidBlockList",
];

/** Blobs in a container of Azure Blob Storage, perhaps below a prefix. */
export class AzureStore implements Store {
  readonly location: string;
  readonly verifiesAtRest = true;
  readonly tiers: Tiers = {
    tariff: azureTariff,
    lifecycleFilter: (folder) => `"prefixMatch": ["${this.#container}/${this.#prefix}${folder}"]`,
    rehydrateInPlace: (name, priority) => this.#moveToHot(name, priority),
    rehydrateAsCopy: (name, copy, priority) => this.#copyToHot(name, copy, priority),
  };
  readonly blockSize = 4 * 1024 * 1024;
  readonly connections: number;
  readonly traffic: Traffic;
  readonly #session: AzureSession;
  readonly #container: string;
  readonly #prefix: string;
  /** Once the container has been seen, its absence is a failure and no longer an empty location. */
  #containerSeen = false;

  constructor(location: AzureLocation, options: StoreOptions) {
    this.location = location.display;
    this.#session = new AzureSession(location, options);
    this.connections = this.#session.network.connections;
    this.traffic = this.#session.network.traffic;
    this.#container = location.container;
    this.#prefix = location.prefix;
  }

  /** Looks by listing, because a container SAS may neither create the container nor read its properties. */
  async prepare(): Promise<void> {
    if (await this.#listPage("", undefined, 1)) return;
    await this.#session.run(`create the container of ${this.location}`, async (pipeline) => {
      await this.#containerClient(pipeline).create().catch(ignoring("ContainerAlreadyExists"));
    }).catch((error) => {
      if (!isStoreError(error, "denied", "credentials")) throw error;
      const reason = "it does not exist, and these credentials may not create it";
      throw new StoreError(
        "denied",
        `Cannot use the container of ${this.location}: ${reason}. Create it first.`,
      );
    });
    this.#containerSeen = true;
  }

  list(folder: string): AsyncGenerator<BlobInfo[]> {
    return followPages(
      `${folder || "the blobs"} in ${this.location}`,
      (marker) => this.#listPage(folder, marker),
    );
  }

  read(name: string, limit: number): Promise<Uint8Array<ArrayBuffer>> {
    return this.#download(name, undefined, limit);
  }

  readRange(name: string, range: ByteRange): Promise<Uint8Array<ArrayBuffer>> {
    // HTTP cannot ask for no bytes.
    if (range.length === 0) return this.readRange(name, { ...range, length: 1 }).then(() => new Uint8Array());
    return this.#download(name, range, range.length);
  }

  async create(name: string, bytes: Uint8Array, tier?: Tier): Promise<CreateResult> {
    if (bytes.length > this.blockSize) return await this.#createInBlocks(name, bytes, tier);
    // Put Blob checks the body against this header.
    const blobHTTPHeaders = { blobContentMD5: md5(bytes) };
    return await this.#create(`write ${name}`, name, (blob, options) => {
      return blob.upload(bytes, bytes.length, {
        ...options,
        blobHTTPHeaders,
        tier: tier && TIER_NAMES[tier],
      });
    });
  }

  upload(name: string, tier?: Tier): Upload {
    // Azure pools the blocks of all uploads to one name, so ours get ids of their own.
    const upload = crypto.randomUUID();
    const ids: string[] = [];
    return {
      put: async ({ index, bytes }) => {
        if (bytes.length === 0) return;
        const id = ids[index] = btoa(upload + String(index).padStart(6, "0"));
        const options = { transactionalContentMD5: md5(bytes) };
        await this.#onBlob(`write ${name}`, name, async (blob) => {
          // The commit will find the blob that is in the way, or miss this block.
          await blob.stageBlock(id, bytes, bytes.length, options).catch(ignoring(...PERHAPS_TAKEN));
        });
      },
      commit: () =>
        this.#create(`write ${name}`, name, (blob, options) => {
          return blob.commitBlockList(ids.filter(Boolean), { ...options, tier: tier && TIER_NAMES[tier] });
        }),
      // Azure drops uncommitted blocks after a week.
      abort: () => Promise.resolve(),
    };
  }

  async delete(name: string): Promise<void> {
    await this.#onBlob(`delete ${name}`, name, (blob) => {
      return this.#unlessNoContainer(blob.delete().catch(ignoring("BlobNotFound")));
    });
  }

  #copyToHot(name: string, copy: string, priority: Priority): Promise<CreateResult> {
    // A SAS does not cover the source unless the source's own URL carries it, as this one does.
    const source = this.#blobUrl(name);
    return this.#create(`rehydrate ${name}`, copy, (blob, options) => {
      return blob.beginCopyFromURL(source, {
        ...options,
        tier: "Hot",
        rehydratePriority: PRIORITY_NAMES[priority],
      });
    });
  }

  async #moveToHot(name: string, priority: Priority): Promise<void> {
    await this.#onBlob(`rehydrate ${name}`, name, (blob) => {
      // The refusal means that it is on its way already, to another tier.
      return blob.setAccessTier("Hot", { rehydratePriority: PRIORITY_NAMES[priority] })
        .catch(ignoring("BlobBeingRehydrated"));
    });
  }

  sweep(): Promise<number> {
    return Promise.resolve(0);
  }

  /** Gives nothing if there is no container. */
  #listPage(
    folder: string,
    continuationToken?: string,
    maxPageSize?: number,
  ): Promise<{ items: BlobInfo[]; marker?: string } | undefined> {
    return this.#session.run(`list ${folder || "the blobs"} in ${this.location}`, async (pipeline) => {
      const pages = this.#containerClient(pipeline)
        .listBlobsFlat({ prefix: this.#prefix + folder || undefined, includeMetadata: true })
        .byPage({ continuationToken, maxPageSize });
      const page = (await this.#unlessNoContainer(pages.next()))?.value;
      if (!page) return undefined;
      this.#containerSeen = true;
      return { items: describeBlobs(page.segment.blobItems, this.#prefix), marker: page.continuationToken };
    });
  }

  async #download(
    name: string,
    range: ByteRange | undefined,
    limit: number,
  ): Promise<Uint8Array<ArrayBuffer>> {
    const download = new Download(range, (size) => {
      if (size > limit) throw blobTooLarge(this.location, name, limit);
    });
    return await this.#onBlob(`read ${name}`, name, async (blob) => {
      const bytes = await this.#unlessNoContainer(
        download.attempt((offset, length, ifMatch) =>
          blob.download(offset, length, { conditions: { ifMatch } })
        ),
      );
      if (!bytes) throw blobNotFound(this.location, name);
      this.#containerSeen = true;
      return bytes;
    }, download.sink);
  }

  /** A cut connection then costs one block, and not all of them. */
  async #createInBlocks(name: string, bytes: Uint8Array, tier?: Tier): Promise<CreateResult> {
    const upload = this.upload(name, tier);
    const puts = Array.from({ length: Math.ceil(bytes.length / this.blockSize) }, (_, index) => {
      const offset = index * this.blockSize;
      return upload.put({ index, offset, bytes: bytes.subarray(offset, offset + this.blockSize) });
    });
    await Promise.allSettled(puts);
    await Promise.all(puts);
    return await upload.commit();
  }

  async #create(
    action: string,
    name: string,
    write: (blob: BlockBlobClient, options: CreateOptions) => Promise<unknown>,
  ): Promise<CreateResult> {
    const mark = newWriterMark();
    const result = await this.#onBlob(
      action,
      name,
      (blob) =>
        createOnce({
          mark,
          write: () => write(blob, { conditions: { ifNoneMatch: "*" }, metadata: mark }),
          readMark: async () => (await blob.getProperties()).metadata,
          taken: TAKEN,
          perhapsTaken: PERHAPS_TAKEN,
        }),
    );
    this.#containerSeen = true;
    return result;
  }

  #onBlob<T>(
    action: string,
    name: string,
    work: (blob: BlockBlobClient) => Promise<T>,
    sink?: BodySink,
  ): Promise<T> {
    return this.#session.run(
      `${action} in ${this.location}`,
      (pipeline) => work(new BlockBlobClient(this.#blobUrl(name), pipeline)),
      sink,
    );
  }

  #unlessNoContainer<T>(request: Promise<T>): Promise<T | undefined> {
    return this.#containerSeen ? request : request.catch(ignoring("ContainerNotFound"));
  }

  #containerClient(pipeline: Pipeline): ContainerClient {
    return new ContainerClient(this.#session.url(this.#container), pipeline);
  }

  #blobUrl(name: string): string {
    return this.#session.url(`${this.#container}/${this.#prefix}${name}`);
  }
}

function md5(bytes: Uint8Array): Uint8Array {
  return createHash("md5").update(bytes).digest();
}

export async function listAzureContainers(account: string, options: StoreOptions): Promise<string[]> {
  const session = new AzureSession({ account }, options);
  const subject = `the containers of ${account}`;
  const pages = followPages(
    subject,
    (continuationToken) =>
      session.run(`list ${subject}`, async (pipeline) => {
        const containers = new BlobServiceClient(session.url(""), pipeline).listContainers();
        const page: ServiceListContainersSegmentResponse =
          (await containers.byPage({ continuationToken }).next()).value;
        return { items: page.containerItems.map(({ name }) => name), marker: page.continuationToken };
      }),
  );
  return (await Array.fromAsync(pages)).flat();
}

/** The blobs of a page, named from the repository's `prefix` on. */
function describeBlobs(items: BlobItem[], prefix: string): BlobInfo[] {
  return items.filter((item) => !isFolder(item)).map(({ name, properties }) => {
    const blob: BlobInfo = {
      name: name.slice(prefix.length),
      size: properties.contentLength ?? 0,
      created: (properties.createdOn ?? properties.lastModified).getTime(),
      access: properties.accessTier?.toLowerCase() === "archive" ? "offline" : "online",
      // Premium accounts name no tier, and all their blobs are online.
      tier: TIERS.find((tier) => tier === properties.accessTier?.toLowerCase()) ?? "hot",
    };
    const changed = properties.accessTierChangedOn?.getTime() ?? 0;
    if (changed > blob.created) blob.tierChanged = changed;
    if (properties.archiveStatus?.startsWith("rehydrate-pending")) {
      blob.tier = "archive";
      blob.access = "rehydrating";
      blob.rehydrating = properties.rehydratePriority === "High" ? "high" : "standard";
      blob.rehydratingSince = blob.tierChanged ?? blob.created;
    }
    return blob;
  });
}

/** A hierarchical namespace lists its directories, and copy tools leave empty blobs that stand for them. */
function isFolder({ name, metadata, properties }: BlobItem): boolean {
  return !properties.contentLength && (name.endsWith("/") || metadata?.hdi_isfolder === "true");
}
