// Keeps one session to the server, and makes it again when it breaks. Every request goes through `Server.run`.
import { ChildFailure } from "../../base/child_process.ts";
import { interruptible } from "../../base/concurrency.ts";
import { MINUTE } from "../../base/time.ts";
import { Network, type RequestAttempt } from "../net/network.ts";
import type { RateLimit } from "../net/pacing.ts";
import { StoreError } from "../store.ts";
import type { StoreOptions } from "../store_options.ts";
import type { SftpLocation } from "./location.ts";
import { BadReply, isSftpRefusal, PACKET, type SftpRefusal, STATUS } from "./packets.ts";
import { SftpSession } from "./session.ts";
import { explainEnd, startSsh } from "./ssh.ts";

/** A login may have to wake the server's disks. */
const FIRST_CONTACT_MS = MINUTE;
/** How long a person has to answer ssh. By default sshd waits no longer either. */
const ANSWER_MS = 2 * MINUTE;
const TIDY_MS = 1500;

export class Server {
  readonly network: Network;
  readonly #attempts = new Set<RequestAttempt>();
  /** The latest, which may still be logging in. */
  #session?: SftpSession;
  #ready?: Promise<SftpSession>;
  /** A login that was refused is not tried again, because servers ban those who insist. */
  #fatal?: StoreError;

  constructor(readonly location: SftpLocation, private readonly options: StoreOptions) {
    this.network = new Network(
      { ...options, timing: { firstContact: FIRST_CONTACT_MS, ...options.timing } },
      {
        firstContactAdvice: "Check the host's name and port, and that ssh can log in there.",
      },
    );
  }

  get signal(): AbortSignal {
    return this.options.signal;
  }

  /** `action` completes "Cannot …". After a break, `work` is called again with a new session. */
  run<T>(action: string, work: (session: SftpSession, advance: () => void) => Promise<T>): Promise<T> {
    const subject = `${action} in ${this.location.display}`;
    return this.network.run(subject, async (attempt) => {
      const session = await this.#connect(attempt.stallMs);
      // All requests share the session, so the most patient one says when it has stalled.
      this.#attempts.add(attempt);
      session.stallMs = Math.max(...this.#attempts.values().map(({ stallMs }) => stallMs));
      return await interruptible(async () => {
        try {
          return await work(session, attempt.advance);
        } catch (error) {
          throw isSftpRefusal(error) ? await this.#explain(session, subject, error) : error;
        }
      }, this.signal).finally(() => this.#attempts.delete(attempt));
    }).catch((error) => {
      if (!(error instanceof BadReply)) throw error;
      throw new StoreError("store-failed", `Cannot ${subject}: the server ${error.message}.`);
    });
  }

  /** Cleans up if there is a session, even after an interrupt. It never fails: a sweep gets what is left. */
  async tidy(work: (session: SftpSession) => Promise<unknown>): Promise<void> {
    if (!this.#ready || this.#session?.hasEnded) return;
    const done = this.#ready.then(work);
    await interruptible(() => done, this.signal)
      .catch(() => interruptible(() => done, AbortSignal.timeout(TIDY_MS)))
      .catch(() => {});
  }

  /** Moves `length` bytes in pieces, many at once. It settles only when no piece is under way. */
  async transfer(
    session: SftpSession,
    { length, limit }: { length: number; limit: RateLimit },
    move: (start: number, end: number) => Promise<void>,
  ): Promise<void> {
    const size = Math.min(session.pieceSize, limit.sliceSize);
    let failure: { error: unknown } | undefined;
    await Promise.all(
      Array.from({ length: Math.ceil(length / size) }, (_, index) =>
        session.window.run(async () => {
          if (failure) return;
          const [start, end] = [index * size, Math.min(length, (index + 1) * size)];
          await limit.take(end - start, this.signal);
          this.signal.throwIfAborted();
          await move(start, end);
        }).catch((error) => void (failure ??= { error }))),
    );
    if (failure) throw failure.error;
  }

  close(): void {
    this.#fatal ??= new StoreError("store-failed", `The connection to ${this.location.display} is closed.`);
    this.#session?.end(this.#fatal);
  }

  #connect(stallMs: number): Promise<SftpSession> {
    if (this.#fatal) throw this.#fatal;
    if (this.#ready && !this.#session?.hasEnded) return this.#ready;
    const { lendTerminal } = this.options;
    const greeting = this.#logIn(lendTerminal ? Math.max(stallMs, ANSWER_MS) : stallMs);
    return this.#ready = lendTerminal ? lendTerminal(() => greeting) : greeting;
  }

  async #logIn(limitMs: number): Promise<SftpSession> {
    const { signal } = this;
    this.#session = undefined;
    let session: SftpSession | undefined;
    try {
      const ssh = startSsh(this.location, this.options);
      session = this.#session = new SftpSession(
        ssh,
        async () => explainEnd(this.location, await ssh.ending()),
      );
      await interruptible(() => session!.greet(limitMs), signal);
      this.network.hasAnswered = true;
      return session;
    } catch (caught) {
      const error = caught instanceof ChildFailure ? explainEnd(this.location, caught) : caught;
      if (error instanceof StoreError) this.#fatal = error;
      // ssh may be at a prompt, and must give the terminal back as it was.
      await session?.end(error);
      throw error;
    }
  }

  async #explain(session: SftpSession, subject: string, refusal: SftpRefusal): Promise<StoreError> {
    const { status, message, request } = refusal;
    const cannot = `Cannot ${subject}:`;
    const says = `${cannot} the server says "${message.replace(/\.$/, "")}".`;
    if (status === STATUS.denied) {
      return new StoreError(
        "denied",
        `${says} Check the folder's permissions, and what this user may do there.`,
      );
    }
    if (status === STATUS.failure && request === PACKET.read) {
      return new StoreError("unreadable-blob", `${says} Check its disk.`);
    }
    const writes = /^(write|create) /.test(subject);
    const isFull = status === STATUS.noSpace || status === STATUS.overQuota ||
      writes && (/no space left|quota exceeded/i.test(message) ||
          status === STATUS.failure && (await session.disk(this.location.path || "/"))?.isFull);
    if (isFull) {
      return new StoreError(
        "store-full",
        `${cannot} the server's disk is full. Free some space and run again.`,
      );
    }
    const advice = writes
      ? "Check the path, your quota, and that its disk can be written."
      : "Check the path and its disk.";
    return new StoreError("store-failed", `${says} ${advice}`);
  }
}
