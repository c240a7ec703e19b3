// Writes and reads of one blob that stay right when a request is sent again.
import type { BlobClient } from "@azure/storage-blob";
import type { BodySink } from "../net/http.ts";
import { NetworkFailure } from "../net/pacing.ts";
import type { ByteRange, CreateResult } from "../store.ts";
import { isRefusal, Refusal } from "./failures.ts";

/** The options that make a request create its blob, or fail, and mark the blob as this write's. */
export interface CreateOptions {
  conditions: { ifNoneMatch: "*" };
  metadata: { writer: string };
}

/** How Azure says that the name is taken. */
const TAKEN = ["BlobAlreadyExists", "ConditionNotMet", "TargetConditionNotMet"];
/** Refusals that a blob already there may cause, before the condition is looked at. */
export const PERHAPS_TAKEN = [
  "BlobArchived",
  "BlobBeingRehydrated",
  "PendingCopyOperation",
  "BlobImmutableDueToPolicy",
  "BlobImmutableDueToLegalHold",
  "UnauthorizedBlobOverwrite",
  // A commit discards the blocks of all other uploads to its name.
  "InvalidBlockList",
];

const MOST_TRIES = 3;

/** Give every attempt at one write the same options. */
export function newCreateOptions(): CreateOptions {
  return { conditions: { ifNoneMatch: "*" }, metadata: { writer: crypto.randomUUID() } };
}

/**
 * One attempt at a write. An earlier attempt whose reply was lost looks just like a rival, even in its bytes,
 * so the mark on the blob decides. It can be read in any tier.
 */
export async function createOnce(
  blob: BlobClient,
  options: CreateOptions,
  write: () => Promise<unknown>,
): Promise<CreateResult> {
  for (let tries = 1;; tries++) {
    try {
      await write();
      return "created";
    } catch (error) {
      if (!isRefusal(error, ...TAKEN, ...PERHAPS_TAKEN)) throw error;
      const found = await blob.getProperties().catch((failure) => {
        if (!(failure instanceof Refusal && failure.status === 404)) throw failure;
      });
      if (found) return found.metadata?.writer === options.metadata.writer ? "created" : "exists";
      // Unless the refusal had another cause, the blob in the way has just been deleted.
      if (!TAKEN.includes(error.code) || tries === MOST_TRIES) throw error;
    }
  }
}

/** One read of a blob, which keeps what it has across attempts and asks only for the rest. */
export class Download {
  #bytes?: Uint8Array<ArrayBuffer>;
  #received = 0;
  #etag?: string;

  /** `checkSize` throws to refuse a body before any memory is taken for it. */
  constructor(
    private readonly range: ByteRange | undefined,
    private readonly checkSize: (size: number) => void,
  ) {}

  async attempt(blob: BlobClient): Promise<Uint8Array<ArrayBuffer>> {
    if (this.#bytes?.length === this.#received) return this.#bytes;
    const wanted = this.#bytes?.length ?? this.range?.length;
    try {
      await blob.download(this.#position, wanted && wanted - this.#received, {
        conditions: { ifMatch: this.#etag },
      });
    } catch (error) {
      if (isRefusal(error, "InvalidRange") && !this.#bytes) return new Uint8Array();
      if (!isRefusal(error, "ConditionNotMet", "InvalidRange")) throw error;
      this.#bytes = this.#etag = undefined;
      this.#received = 0;
      throw new NetworkFailure("the blob was replaced while it was read");
    }
    if (this.#bytes?.length !== this.#received) throw new NetworkFailure("the reply was cut short");
    return this.#bytes;
  }

  readonly sink: BodySink = (headers) => {
    const size = Number(headers["content-length"]);
    const start = Number(/^bytes (\d+)-/.exec(headers["content-range"] ?? "")?.[1] ?? 0);
    if (Number.isNaN(size) || start !== this.#position || size > (this.range?.length ?? size)) {
      throw new Error(
        "the reply is not the part of the blob that was asked for. A proxy may be changing it.",
      );
    }
    if (!this.#bytes) this.checkSize(size);
    const whole = this.#bytes ??= new Uint8Array(size);
    this.#etag = headers.etag;
    return (bytes) => {
      whole.set(bytes, this.#received);
      this.#received += bytes.length;
    };
  };

  get #position(): number {
    return (this.range?.offset ?? 0) + this.#received;
  }
}
