import type { PackName } from "../format/ids.ts";
import type { Repository } from "../repository/repository.ts";
import { StoreError } from "../store/store.ts";
import { runForEach } from "../base/concurrency.ts";
import { HOUR, MINUTE } from "../base/time.ts";
import { Claims, type Progress } from "./claims.ts";
import type { PackStates } from "./pack_states.ts";
import type { Terms } from "./terms.ts";

const CLAIMS_FRESH_FOR = MINUTE;
/** A long run records its progress this often, which also keeps its claim from expiring. */
const RECORD_EVERY = 6 * HOUR;

/** Keeps a job's copies for as long as it or another job needs them, and no longer. */
export class CopyKeeper {
  readonly #claims: Claims;
  readonly #awaited = new Set<PackName>();
  readonly #finished = new Set<PackName>();
  /** Delivered, but not done with: their copies stay, though the job no longer waits for them. */
  readonly #delivered = new Set<PackName>();
  #reading?: { at: number; done: Promise<void> };
  #nextReading?: Promise<void>;
  #mayDelete = true;

  constructor(
    private readonly repository: Repository,
    private readonly states: PackStates,
    job: string,
    private readonly terms: Terms,
  ) {
    this.#claims = new Claims(repository, job);
  }

  async earlier(): Promise<Progress> {
    if (this.states.hasArchived) await this.#readClaims();
    return this.#claims.own ?? { awaited: new Set(), finished: new Set() };
  }

  /** Notes archived packs that this job needs. */
  want(packs: readonly PackName[]): void {
    for (const pack of packs) {
      this.#awaited.add(pack);
      this.#delivered.delete(pack);
    }
  }

  delivered(pack: PackName): void {
    if (this.#awaited.has(pack)) this.#delivered.add(pack);
  }

  /** Tells other jobs of them. Call it before a request. */
  async announce(): Promise<void> {
    if (this.#awaited.size === 0) return;
    await this.#readClaims();
    const { own } = this.#claims;
    if (!own || !this.#awaited.isSubsetOf(own.awaited) || Date.now() - own.created > RECORD_EVERY) {
      await this.#record(this.#awaited.union(own?.awaited ?? new Set<PackName>()).difference(this.#finished));
    }
  }

  async release(pack: PackName): Promise<void> {
    if (!this.#awaited.delete(pack)) return;
    this.#finished.add(pack);
    await this.#readClaimsAgain();
    await this.#deleteCopies(pack);
  }

  /** `complete` says that this run has named all the packs that the job still needs. */
  async close(complete: boolean): Promise<void> {
    if (this.terms.signal?.aborted) return;
    if (!this.#reading && !(complete && this.states.copies.size > 0)) return;
    try {
      await this.#claims.refresh();
      const claimed = this.#claims.own?.awaited ?? new Set<PackName>();
      const needed = complete ? this.#awaited : this.#awaited.union(claimed).difference(this.#finished);
      const spare = claimed.union(this.#finished).difference(needed);
      const deleteSpare = (): Promise<void> =>
        runForEach(spare, this.repository.store.connections, (pack) => this.#deleteCopies(pack));
      await deleteSpare();
      // A claim also stands for consent, so it must not gain the packs of a run that was refused.
      const awaited = needed.difference(this.#delivered).intersection(claimed);
      if (awaited.size === 0) await this.#claims.withdraw();
      else if (!claimed.isSubsetOf(awaited)) await this.#record(awaited);
      if (!this.#shared(spare)) return;
      // Two jobs that end together would each leave the copies to the other.
      await this.#claims.refresh();
      await deleteSpare();
      if (this.#shared(spare)) this.terms.onEvent?.({ kind: "copy-kept", reason: "shared" });
    } catch (error) {
      // The job's result stands either way, and prune clears what is left.
      if (!(error instanceof StoreError)) throw error;
    }
  }

  #shared(packs: ReadonlySet<PackName>): boolean {
    return packs.values().some((pack) => this.#claims.isAwaitedByOthers(pack));
  }

  #readClaims(): Promise<void> {
    const now = performance.now();
    if (!this.#reading || now - this.#reading.at > CLAIMS_FRESH_FOR) {
      this.#reading = { at: now, done: this.#claims.refresh() };
    }
    return this.#reading.done;
  }

  /** A listing costs far less than a copy that another job has just claimed. Callers that wait share one. */
  #readClaimsAgain(): Promise<void> {
    return this.#nextReading ??= Promise.resolve(this.#reading?.done).then(() => {
      this.#reading = this.#nextReading = undefined;
      return this.#readClaims();
    });
  }

  #record(awaited: ReadonlySet<PackName>): Promise<void> {
    const finished = this.#finished.union(this.#claims.own?.finished ?? new Set<PackName>());
    return this.#claims.record({ awaited, finished: finished.difference(awaited) });
  }

  async #deleteCopies(pack: PackName): Promise<void> {
    if (this.terms.keepRehydrated || this.#claims.isAwaitedByOthers(pack)) return;
    if (!this.#mayDelete || await this.states.deleteCopies(pack)) return;
    // Several may be refused at once, and one notice speaks for all.
    if (this.#mayDelete) {
      this.#mayDelete = false;
      this.terms.onEvent?.({ kind: "copy-kept", reason: "cannot-delete" });
    }
  }
}
