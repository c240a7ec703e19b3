// Keeps a `Browser` open for each repository that somebody looks at, so that a click lists nothing anew.
import { type Browser, withBrowser } from "../api/browser.ts";
import { FirnError } from "../base/errors.ts";
import { sqliteCode } from "../base/sqlite.ts";
import { MINUTE } from "../base/time.ts";
import type { Machine } from "./machine.ts";

/** After this, a prune or a lifecycle rule may have changed too much. */
const LIFETIME_MS = 10 * MINUTE;

/** The browser stays open until its lease is disposed of. */
export interface Lease extends Disposable {
  browser: Browser;
  /** Hands a fault of the cache to the connection, which mends it as it would for any job, and opens anew. */
  reopenAfter(error: unknown): void;
}

class SharedBrowser {
  #opened = Promise.withResolvers<Browser>();
  #fault = Promise.withResolvers<void>();
  readonly #unused = Promise.withResolvers<void>();
  readonly #timer: ReturnType<typeof setTimeout>;
  #leases = 0;
  isRetired = false;

  constructor(machine: Machine, location: string) {
    const hold = (browser: Browser): Promise<void> => {
      this.#opened.resolve(browser);
      return Promise.race([this.#unused.promise, this.#fault.promise]);
    };
    withBrowser(machine.context(), machine.connection(location), hold)
      .catch((error) => this.#opened.reject(error)).finally(() => this.retire());
    this.#timer = setTimeout(() => this.retire(), LIFETIME_MS);
  }

  async lease(): Promise<Lease> {
    const held = new DisposableStack();
    this.#leases++;
    held.defer(() => --this.#leases === 0 && this.isRetired ? this.#unused.resolve() : undefined);
    const [opened, fault] = [this.#opened, this.#fault];
    const reopenAfter = (error: unknown): void => {
      if (this.#opened !== opened) return;
      [this.#opened, this.#fault] = [Promise.withResolvers(), Promise.withResolvers()];
      // Nobody may be left to wait for it.
      this.#opened.promise.catch(() => {});
      fault.reject(error);
    };
    return { browser: await opened.promise, reopenAfter, [Symbol.dispose]: () => held.dispose() };
  }

  /** It closes once its last lease has ended. */
  retire(): void {
    this.isRetired = true;
    clearTimeout(this.#timer);
    if (this.#leases === 0) this.#unused.resolve();
  }
}

export class Browsers {
  readonly #open = new Map<string, SharedBrowser>();

  constructor(private readonly machine: Machine) {}

  lease(location: string): Promise<Lease> {
    if (this.#open.get(location)?.isRetired) this.#open.delete(location);
    return this.#open.getOrInsertComputed(location, () => new SharedBrowser(this.machine, location)).lease();
  }

  async use<Result>(location: string, work: (browser: Browser) => Result | Promise<Result>): Promise<Result> {
    for (let isLast = false;; isLast = true) {
      using lease = await this.lease(location);
      try {
        return await work(lease.browser);
      } catch (error) {
        if (error instanceof FirnError || error instanceof DOMException) throw error;
        if (sqliteCode(error) === undefined) this.forget(location);
        else lease.reopenAfter(error);
        if (isLast) throw error;
      }
    }
  }

  /** The next lease sees the repository as it is then. */
  forget(location: string): void {
    this.#open.get(location)?.retire();
  }

  close(): void {
    for (const shared of this.#open.values()) shared.retire();
  }
}
