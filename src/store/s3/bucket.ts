// The objects below a repository's prefix: listing, reading, and writing only where a name is free.
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  type ListedObject,
  ListObjectsV2Command,
  PutObjectCommand,
  type StorageClass,
} from "aws-sdk";
import { createHash } from "node:crypto";
import type { BodySink } from "../net/http.ts";
import { followPages } from "../net/network.ts";
import { ignoring, isRefusal, Refusal } from "../net/refusal.ts";
import { createOnce, Download, findOutcome, newWriterMark, type WriterMark } from "../net/transfers.ts";
import { blobTooLarge, type ByteRange, type CreateResult, isStoreError } from "../store.ts";
import type { Call, S3Session } from "./session.ts";

/** The store's own objects. They are no blobs of the repository, and its listings leave them out. */
export const OWN_FOLDER = ".firn/";
/** It stays for good, so the probe needs no right to delete, and is then one request that writes nothing. */
const PROBE = `${OWN_FOLDER}create-only`;

/** `ignored` also stands for a server that these credentials could not probe. */
type Condition = "obeyed" | "ignored" | "refused";

/** Sends a write. `IfNoneMatch` is its condition, where the server takes one. */
type Write = (call: Call, IfNoneMatch: "*" | undefined) => Promise<unknown>;

export function md5(bytes: Uint8Array): string {
  return createHash("md5").update(bytes).digest("base64");
}

function isUnsupported(error: unknown): boolean {
  return error instanceof Refusal && (error.status === 501 || error.code === "NotImplemented");
}

export class Bucket {
  #condition?: Promise<Condition>;

  constructor(
    readonly session: S3Session,
    readonly name: string,
    readonly prefix: string,
    readonly location: string,
  ) {}

  address(name: string): { Bucket: string; Key: string } {
    return { Bucket: this.name, Key: this.prefix + name };
  }

  /** `action` is such as "read config". */
  run<T>(action: string, work: (call: Call) => Promise<T>, sink?: BodySink): Promise<T> {
    return this.session.run(`${action} in ${this.location}`, work, sink);
  }

  /** Each `Key` starts after the repository's prefix. */
  list(folder: string, withRestores = false): AsyncGenerator<ListedObject[]> {
    const subject = folder || "the blobs";
    return followPages(
      `${subject} in ${this.location}`,
      (ContinuationToken) =>
        this.run(`list ${subject}`, async (call) => {
          const { IsTruncated, NextContinuationToken: marker, Contents = [] } = await call(
            new ListObjectsV2Command({
              Bucket: this.name,
              Prefix: this.prefix + folder || undefined,
              ContinuationToken,
              OptionalObjectAttributes: withRestores ? ["RestoreStatus"] : undefined,
            }),
          );
          // Prune would take what a short listing lacks for gone.
          if (IsTruncated === undefined || (IsTruncated && !marker)) {
            throw new Error(
              "the reply is not a complete S3 list of files. Check that the endpoint is the server's S3 address.",
            );
          }
          const items = Contents.map((object) => ({ ...object, Key: object.Key!.slice(this.prefix.length) }));
          return { items, marker: IsTruncated ? marker : undefined };
        }),
    );
  }

  /** `onHeaders` sees those of a successful reply. */
  read(
    name: string,
    range: ByteRange | undefined,
    limit: number,
    onHeaders?: (headers: Record<string, string>) => void,
  ): Promise<Uint8Array<ArrayBuffer>> {
    const download = new Download(range, (size) => {
      if (size > limit) throw blobTooLarge(this.location, name, limit);
    });
    return this.run(`read ${name}`, (call) =>
      download.attempt((offset, length, IfMatch) => {
        const Range = length ? `bytes=${offset}-${offset + length - 1}` : undefined;
        return call(new GetObjectCommand({ ...this.address(name), Range, IfMatch }));
      }), (headers) => {
      onHeaders?.(headers);
      return download.sink(headers);
    });
  }

  /** In one request, because some servers obey the condition only there. */
  put(name: string, Body: Uint8Array, StorageClass?: StorageClass): Promise<CreateResult> {
    const mark = newWriterMark();
    const request = { ...this.address(name), Body, StorageClass, ContentMD5: md5(Body), Metadata: mark };
    return this.create(
      name,
      mark,
      (call, IfNoneMatch) => call(new PutObjectCommand({ ...request, IfNoneMatch })),
    );
  }

  /** With `looksFirst` it does not count on the condition, even where the probe has found it obeyed. */
  async create(name: string, mark: WriterMark, write: Write, looksFirst = false): Promise<CreateResult> {
    const condition = await this.condition();
    return await this.run(`write ${name}`, async (call) => {
      const readMark = async (): Promise<Partial<WriterMark> | undefined> =>
        (await call(new HeadObjectCommand(this.address(name)))).Metadata;
      const earlier = (looksFirst || condition !== "obeyed") && await findOutcome(mark, readMark);
      return earlier || await createOnce({
        mark,
        readMark,
        write: () =>
          write(call, condition === "refused" ? undefined : "*").catch((error) => {
            if (!isUnsupported(error) || !looksFirst) throw error;
            return write(call, undefined);
          }),
        taken: ["PreconditionFailed"],
        // A commit that has taken effect ends its upload.
        perhapsTaken: ["NoSuchUpload"],
      });
    });
  }

  async delete(name: string): Promise<void> {
    await this.run(
      `delete ${name}`,
      (call) => call(new DeleteObjectCommand(this.address(name))).catch(ignoring("NoSuchKey")),
    );
  }

  /** What the server does with a write that may only create. Only writers ask. */
  condition(): Promise<Condition> {
    return this.#condition ??= this.#probe().catch((error) => {
      if (isStoreError(error, "denied", "immutable")) return "ignored";
      this.#condition = undefined;
      // A full store still has to be pruned.
      if (isStoreError(error, "store-full")) return "ignored";
      throw error;
    });
  }

  #probe(): Promise<Condition> {
    const Body = new Uint8Array(1);
    const request = { ...this.address(PROBE), Body, ContentMD5: md5(Body), IfNoneMatch: "*" };
    return this.session.run(`write to ${this.location}`, async (call) => {
      try {
        for (let write = 0; write < 2; write++) await call(new PutObjectCommand(request));
        return "ignored";
      } catch (error) {
        if (isRefusal(error, "PreconditionFailed")) return "obeyed";
        if (isUnsupported(error)) return "refused";
        throw error;
      }
    });
  }
}
