// Keeps a `Browser` open for each repository that somebody looks at, so that a click lists nothing anew.
import { type Browser, withBrowser } from "../api/browser.ts";
import { FirnError } from "../base/errors.ts";
import { MINUTE } from "../base/time.ts";
import type { Machine } from "./machine.ts";

/** After this, a prune or a lifecycle rule may have changed too much. */
const LIFETIME_MS = 10 * MINUTE;

/** The browser stays open until its lease is disposed of. */
export interface Lease extends Disposable {
  browser: Browser;
}

class SharedBrowser {
  readonly #opened = Promise.withResolvers<Browser>();
  readonly #unused = Promise.withResolvers<void>();
  readonly #timer: ReturnType<typeof setTimeout>;
  #leases = 0;
  isRetired = false;

  constructor(machine: Machine, location: string) {
    const hold = (browser: Browser): Promise<void> => {
      this.#opened.resolve(browser);
      return this.#unused.promise;
    };
    withBrowser(machine.context(), machine.connection(location), hold)
      .catch(this.#opened.reject).finally(() => this.retire());
    this.#timer = setTimeout(() => this.retire(), LIFETIME_MS);
  }

  async lease(): Promise<Lease> {
    const held = new DisposableStack();
    this.#leases++;
    held.defer(() => --this.#leases === 0 && this.isRetired ? this.#unused.resolve() : undefined);
    return { browser: await this.#opened.promise, [Symbol.dispose]: () => held.dispose() };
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
    using lease = await this.lease(location);
    try {
      return await work(lease.browser);
    } catch (error) {
      // Opening anew is what mends a broken cache.
      if (!(error instanceof FirnError || error instanceof DOMException)) this.forget(location);
      throw error;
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
