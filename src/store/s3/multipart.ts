// A pack goes up in parts as it fills, so that it is never whole in memory and a cut connection costs one part.
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  ListMultipartUploadsCommand,
  ListPartsCommand,
  type StorageClass,
  UploadPartCommand,
} from "aws-sdk";
import { type Bytes, MiB, release } from "../../base/buffers.ts";
import { followPages } from "../net/network.ts";
import { NetworkFailure } from "../net/pacing.ts";
import { ignoring } from "../net/refusal.ts";
import { newWriterMark } from "../net/transfers.ts";
import { type Block, type CreateResult, isStoreError, type Upload } from "../store.ts";
import { type Bucket, md5 } from "./bucket.ts";

/** The least that S3 takes. Some servers want all parts but the last to be of one size. */
const PART_BYTES = 5 * MiB;

/** Cuts blocks of any size into parts. A blob that does not fill one part goes up in one request. */
export class MultipartUpload implements Upload {
  readonly #mark = newWriterMark();
  /** The parts that are not full yet, by their index. */
  readonly #filling = new Map<number, { bytes: Bytes; filled: number }>();
  readonly #sent: { PartNumber: number; ETag?: string }[] = [];
  #id?: Promise<string | undefined>;
  #mayBeCommitted = false;

  constructor(
    private readonly bucket: Bucket,
    private readonly name: string,
    private readonly storageClass: () => Promise<StorageClass | undefined>,
  ) {}

  async begin(): Promise<void> {
    await (this.#id ??= this.#begin());
  }

  async put({ offset, bytes }: Block): Promise<void> {
    for (let done = 0; done < bytes.length;) {
      const [index, start] = [Math.floor((offset + done) / PART_BYTES), (offset + done) % PART_BYTES];
      const piece = bytes.subarray(done, done += PART_BYTES - start);
      const part = this.#filling.getOrInsertComputed(
        index,
        () => ({ bytes: new Uint8Array(PART_BYTES), filled: 0 }),
      );
      part.bytes.set(piece, start);
      if ((part.filled += piece.length) === PART_BYTES) await this.#send(index);
    }
  }

  async commit(): Promise<CreateResult> {
    const { bucket, name } = this;
    if (!this.#id) {
      const { bytes = new Uint8Array(), filled = 0 } = this.#filling.get(0) ?? {};
      const result = await bucket.put(name, bytes.subarray(0, filled), await this.storageClass());
      this.#filling.clear();
      release(bytes);
      return result;
    }
    for (const index of this.#filling.keys()) await this.#send(index);
    const request = {
      ...bucket.address(name),
      UploadId: await this.#id,
      MultipartUpload: { Parts: this.#sent },
    };
    this.#mayBeCommitted = true;
    // Ceph, for one, obeys the condition on a single write and ignores it here. Packs have random names, so a
    // look first is enough.
    const result = await bucket.create(name, this.#mark, async (call, IfNoneMatch) => {
      const { Key, ETag } = await call(new CompleteMultipartUploadCommand({ ...request, IfNoneMatch }));
      // The status comes before the work is done, so only the body tells of success. Ceph leaves its ETag empty.
      if (!Key && !ETag) throw new NetworkFailure("the reply was cut short");
    }, true);
    if (result === "exists") {
      this.#mayBeCommitted = false;
      await this.abort();
    }
    return result;
  }

  /** What it cannot drop is left for `sweepUploads`. */
  async abort(): Promise<void> {
    this.#filling.clear();
    if (this.#mayBeCommitted) return;
    await this.#id?.then((id) => abortUpload(this.bucket, this.name, id)).catch(() => {});
  }

  async #send(index: number): Promise<void> {
    const { bucket, name } = this;
    const { bytes, filled } = this.#filling.get(index)!;
    this.#filling.delete(index);
    const [Body, PartNumber] = [bytes.subarray(0, filled), index + 1];
    const UploadId = await (this.#id ??= this.#begin());
    const request = { ...bucket.address(name), UploadId, PartNumber, Body, ContentMD5: md5(Body) };
    const { ETag } = await bucket.run(`write ${name}`, (call) => call(new UploadPartCommand(request)));
    this.#sent[index] = { PartNumber, ETag };
    release(bytes);
  }

  async #begin(): Promise<string | undefined> {
    const { bucket, name } = this;
    const request = {
      ...bucket.address(name),
      Metadata: this.#mark,
      StorageClass: await this.storageClass(),
    };
    return (await bucket.run(`write ${name}`, (call) => call(new CreateMultipartUploadCommand(request))))
      .UploadId;
  }
}

async function abortUpload(bucket: Bucket, name: string, UploadId?: string): Promise<void> {
  const command = new AbortMultipartUploadCommand({ ...bucket.address(name), UploadId });
  await bucket.run(`drop the unfinished ${name}`, (call) => call(command).catch(ignoring("NoSuchUpload")));
}

/** Drops the uploads that began before `before`, whose parts are billed until then. Returns their bytes. */
export async function sweepUploads(bucket: Bucket, before: number): Promise<number> {
  const pages = followPages(`the unfinished uploads in ${bucket.location}`, async (marker = "[]") => {
    const [KeyMarker, UploadIdMarker] = JSON.parse(marker);
    const request = { Bucket: bucket.name, Prefix: bucket.prefix || undefined, KeyMarker, UploadIdMarker };
    const page = await bucket.run(
      "list the unfinished uploads",
      (call) => call(new ListMultipartUploadsCommand(request)),
    );
    const next = page.IsTruncated ? JSON.stringify([page.NextKeyMarker, page.NextUploadIdMarker]) : undefined;
    return { items: page.Uploads ?? [], marker: next };
  });
  let freed = 0;
  try {
    for await (const page of pages) {
      for (const { Key, UploadId, Initiated } of page) {
        const name = Key!.slice(bucket.prefix.length);
        // A folder below may be another repository's.
        if (!/^[^/]+\/[^/]+$/.test(name) || !(Initiated!.getTime() < before)) continue;
        const command = new ListPartsCommand({ ...bucket.address(name), UploadId });
        const listed = await bucket.run(
          `list the parts of ${name}`,
          (call) => call(command).catch(ignoring("NoSuchUpload", "NoSuchKey")),
        );
        await abortUpload(bucket, name, UploadId);
        for (const { Size = 0 } of listed?.Parts ?? []) freed += Size;
      }
    }
  } catch (error) {
    // Many keys may delete objects but not see uploads. A lifecycle rule can drop those.
    if (!isStoreError(error, "denied")) throw error;
  }
  return freed;
}
