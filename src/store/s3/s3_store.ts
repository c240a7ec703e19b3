// A repository in a bucket of AWS, or of any server that speaks S3.
//
// `S3Session` signs in and sends, `Bucket` lists, reads and writes objects, and `Glacier` is the Archive tier. firn
// keeps no list of providers: it probes a server for create-only writes, and for archive classes.
import { GetObjectCommand, ListBucketsCommand, PutObjectCommand, type StorageClass } from "aws-sdk";
import { followPages } from "../net/network.ts";
import type { Traffic } from "../net/pacing.ts";
import { isRefusal, Refusal } from "../net/refusal.ts";
import {
  type BlobInfo,
  type ByteRange,
  type CreateResult,
  isStoreError,
  type Store,
  StoreError,
  type Upload,
} from "../store.ts";
import type { StoreOptions } from "../store_options.ts";
import type { Tier } from "../tariff.ts";
import { Bucket, md5, OWN_FOLDER } from "./bucket.ts";
import { isTransient } from "./failures.ts";
import { Glacier } from "./glacier.ts";
import { displayOf, isAws, type S3Location } from "./location.ts";
import { MultipartUpload, sweepUploads } from "./multipart.ts";
import { CLASS_OF_TIER } from "./prices.ts";
import { S3Session } from "./session.ts";

/** Written to Deep Archive with the repository. If it cannot be read, the server really has such a class. */
const CLASS_PROBE = `${OWN_FOLDER}archive-class`;

export class S3Store implements Store {
  readonly location: string;
  /** For a server other than AWS, it is known once any request has been answered. */
  tiers?: Glacier;
  /** Another server may be one disk. */
  readonly verifiesAtRest: boolean;
  readonly blockSize = 0;
  readonly connections: number;
  readonly traffic: Traffic;
  readonly #bucket: Bucket;
  #tiersKnown?: Promise<void>;

  constructor({ bucket, prefix, endpoint }: S3Location, options: StoreOptions) {
    const session = new S3Session(endpoint, options);
    this.location = displayOf({ bucket, prefix, endpoint: session.endpoint });
    this.connections = session.network.connections;
    this.traffic = session.network.traffic;
    this.#bucket = new Bucket(session, bucket, prefix, this.location);
    this.verifiesAtRest = isAws(session.endpoint);
    if (isAws(session.endpoint)) this.tiers = new Glacier(this.#bucket);
  }

  /** It never makes the bucket: its region, versioning and access are for its owner to choose. */
  async prepare(): Promise<void> {
    await this.#findTiers();
    await this.#bucket.condition();
    if (this.tiers) return;
    const Body = new Uint8Array(1);
    const request = { ...this.#bucket.address(CLASS_PROBE), Body, ContentMD5: md5(Body) };
    const command = new PutObjectCommand({ ...request, StorageClass: CLASS_OF_TIER.archive });
    await this.#bucket.run("try the Archive tier", (call) =>
      call(command).catch((error) => {
        if (!(error instanceof Refusal) || isTransient(error)) throw error;
      }));
    this.#tiersKnown = undefined;
    await this.#findTiers();
  }

  async *list(folder: string): AsyncGenerator<BlobInfo[]> {
    await this.#findTiers();
    for await (const page of this.#bucket.list(folder, this.tiers !== undefined)) {
      // Consoles and copy tools leave empty objects that stand for folders.
      const objects = page.filter(({ Key, Size }) =>
        !Key!.startsWith(OWN_FOLDER) && (Size || !/(^|\/)$/.test(Key!))
      );
      const states = await this.tiers?.describe(objects);
      const blobs = objects.map(({ Key, Size = 0, LastModified }, at): BlobInfo => (
        { name: Key!, size: Size, created: LastModified!.getTime(), access: "online", ...states?.[at] }
      ));
      if (blobs.length > 0) yield blobs;
    }
  }

  read(name: string, limit: number): Promise<Uint8Array<ArrayBuffer>> {
    return this.#read(name, undefined, limit);
  }

  async readRange(name: string, { offset, length }: ByteRange): Promise<Uint8Array<ArrayBuffer>> {
    // HTTP cannot ask for no bytes.
    const bytes = await this.#read(name, { offset, length: length || 1 }, length || 1);
    return length ? bytes : new Uint8Array();
  }

  async create(name: string, bytes: Uint8Array, tier?: Tier): Promise<CreateResult> {
    return await this.#bucket.put(name, bytes, await this.#classOf(tier));
  }

  upload(name: string, tier?: Tier): Upload {
    return new MultipartUpload(this.#bucket, name, () => this.#classOf(tier));
  }

  async hasCreateOnly(): Promise<boolean> {
    return await this.#bucket.condition() === "obeyed";
  }

  delete(name: string): Promise<void> {
    return this.#bucket.delete(name);
  }

  sweep(before: number): Promise<number> {
    return sweepUploads(this.#bucket, before);
  }

  async #read(name: string, range: ByteRange | undefined, limit: number): Promise<Uint8Array<ArrayBuffer>> {
    await this.#findTiers();
    let wasRestored = false;
    try {
      const bytes = await this.#bucket.read(
        name,
        range,
        limit,
        (headers) => wasRestored = "x-amz-restore" in headers,
      );
      if (wasRestored) await this.tiers?.finishMoves();
      return bytes;
    } catch (error) {
      if (this.tiers || !isStoreError(error, "offline")) throw error;
      throw new StoreError(
        "store-failed",
        `Cannot read ${name} in ${this.location}: the server has archived it, in a class that firn does not know ` +
          "there. Restore it with the provider's own tools, and turn off the lifecycle rule.",
      );
    }
  }

  async #classOf(tier: Tier = "hot"): Promise<StorageClass | undefined> {
    await this.#findTiers();
    return this.tiers && CLASS_OF_TIER[tier];
  }

  /** It only reads. It is the first request of a run, so its failures speak of the whole repository. */
  async #findTiers(): Promise<void> {
    if (this.tiers) return;
    const bucket = this.#bucket;
    const command = new GetObjectCommand(bucket.address(CLASS_PROBE));
    await (this.#tiersKnown ??= bucket.session.run(`open ${this.location}`, async (call) => {
      const isArchived = await call(command).then(({ Restore }) => Restore !== undefined, (error) => {
        // A key that is limited to the repository's folders may not read it. The next request tells the rest.
        if (!isRefusal(error, "InvalidObjectState", "NoSuchKey", "AccessDenied")) throw error;
        return error.code === "InvalidObjectState";
      });
      if (isArchived) this.tiers = new Glacier(bucket);
    }).catch((error) => {
      this.#tiersKnown = undefined;
      throw error;
    }));
  }
}

export async function listBuckets(options: StoreOptions): Promise<string[]> {
  const session = new S3Session(undefined, options);
  const pages = followPages(
    "the buckets",
    (ContinuationToken) =>
      session.run("list the buckets", async (call) => {
        const page = await call(new ListBucketsCommand({ ContinuationToken }));
        return { items: (page.Buckets ?? []).map(({ Name }) => Name!), marker: page.ContinuationToken };
      }),
  );
  return (await Array.fromAsync(pages)).flat();
}
