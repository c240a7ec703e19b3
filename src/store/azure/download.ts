import type { BlobClient } from "@azure/storage-blob";
import type { BodySink } from "../net/http.ts";
import { NetworkFailure } from "../net/watchdog.ts";
import type { ByteRange } from "../store.ts";
import { isRefusal } from "./failures.ts";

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
