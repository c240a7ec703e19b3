// Writes and reads of one blob over HTTP that stay right when a request is sent again.
import type { ByteRange, CreateResult } from "../store.ts";
import type { BodySink } from "./http.ts";
import type { RequestAttempt } from "./network.ts";
import { NetworkFailure } from "./pacing.ts";
import { isRefusal, Refusal } from "./refusal.ts";

/** A blob's metadata. Give every attempt at one write the same. */
export type WriterMark = { writer: string };

export function newWriterMark(): WriterMark {
  return { writer: crypto.randomUUID() };
}

/** Gives the metadata of the blob that is being written. It can be read in any tier. */
type ReadMark = () => Promise<Partial<WriterMark> | undefined>;

export interface CreateOnlyWrite {
  mark: WriterMark;
  write(): Promise<unknown>;
  readMark: ReadMark;
  /** The codes by which the server says that the name is taken. */
  taken: readonly string[];
  /** Refusals that a blob already there may cause, before the condition is looked at. */
  perhapsTaken: readonly string[];
}

const MOST_TRIES = 3;

/** For `catch`: a blob that is not there gives `undefined`. */
export function ignoringAbsence(error: unknown): undefined {
  if (!(error instanceof Refusal && error.status === 404)) throw error;
}

/** Returns how a write has come out by the blob under its name, or undefined if there is none. */
export async function findOutcome(mark: WriterMark, readMark: ReadMark): Promise<CreateResult | undefined> {
  return await readMark().then(
    (found) => found?.writer === mark.writer ? "created" : "exists",
    ignoringAbsence,
  );
}

/**
 * One attempt at a write. An earlier attempt whose reply was lost looks just like a rival, even in its bytes,
 * so the mark on the blob decides.
 */
export async function createOnce(
  { mark, write, readMark, taken, perhapsTaken }: CreateOnlyWrite,
): Promise<CreateResult> {
  for (let tries = 1;; tries++) {
    try {
      await write();
      return "created";
    } catch (error) {
      if (!isRefusal(error, ...taken, ...perhapsTaken)) throw error;
      const outcome = await findOutcome(mark, readMark);
      if (outcome) return outcome;
      // Unless the refusal had another cause, the blob in the way has just been deleted.
      if (!taken.includes(error.code) || tries === MOST_TRIES) throw error;
    }
  }
}

/** Counts each byte that a `Download` keeps as the end of an outage. */
export function advancing(sink: BodySink, attempt: RequestAttempt): BodySink {
  return (headers) => {
    const take = sink(headers);
    return (bytes) => {
      take(bytes);
      attempt.advance();
    };
  };
}

/** Asks for a blob's bytes, to its end if there is no `length`. With an `etag`, the blob must still have it. */
type RequestBytes = (
  offset: number,
  length: number | undefined,
  etag: string | undefined,
) => Promise<unknown>;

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

  async attempt(request: RequestBytes): Promise<Uint8Array<ArrayBuffer>> {
    if (this.#bytes?.length === this.#received) return this.#bytes;
    const wanted = this.#bytes?.length ?? this.range?.length;
    try {
      await request(this.#position, wanted && wanted - this.#received, this.#etag);
    } catch (error) {
      if (isRefusal(error, "InvalidRange") && !this.#bytes) return new Uint8Array();
      if (!isRefusal(error, "ConditionNotMet", "PreconditionFailed", "InvalidRange")) throw error;
      this.#bytes = this.#etag = undefined;
      this.#received = 0;
      throw new NetworkFailure("the file was replaced while it was read");
    }
    if (this.#bytes?.length !== this.#received) throw new NetworkFailure("the reply was cut short");
    return this.#bytes;
  }

  readonly sink: BodySink = (headers) => {
    const size = Number(headers["content-length"]);
    const start = Number(/^bytes (\d+)-/.exec(headers["content-range"] ?? "")?.[1] ?? 0);
    if (Number.isNaN(size) || start !== this.#position || size > (this.range?.length ?? size)) {
      throw new Error(
        "the reply is not the part of the file that was asked for. A proxy may be changing it.",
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
