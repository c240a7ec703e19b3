// How a job records what it has paid for, so that its next run carries on and other jobs leave its copies alone.
import { runForEach } from "../base/concurrency.ts";
import { DAY, HOUR, MINUTE } from "../base/time.ts";
import { type PackName, randomId } from "../format/ids.ts";
import { decodeClaim, encodeClaim, MAX_CLAIM_BYTES } from "../format/records.ts";
import { blobName, listFolder } from "../repository/layout.ts";
import type { Repository } from "../repository/repository.ts";
import { deleteIfAllowed, isDamage } from "../repository/sealed_blobs.ts";
import { isStoreError, StoreError } from "../store/store.ts";
import { reportRetrieval, type RetrievalOptions } from "./options.ts";
import type { PackStates } from "./pack_states.ts";

/** Prune deletes copies and claims that are older. */
export const COPY_LIFETIME = 14 * DAY;

/** How far an unfinished job has come with its archived packs. */
export interface ClaimedPacks {
  awaited: ReadonlySet<PackName>;
  finished: ReadonlySet<PackName>;
}

interface Claim extends ClaimedPacks {
  name: string;
  created: number;
  job: string;
  sequence: number;
}

/**
 * The blobs in `claims/`, by which a job keeps others from deleting the copies that it has paid for.
 * They only save money, so one that cannot be read or written is passed over.
 */
class Claims {
  #claims: Claim[] = [];

  constructor(private readonly repository: Repository, private readonly job: string) {}

  async refresh(): Promise<void> {
    const claims: Claim[] = [];
    for (const { name, created } of (await listFolder(this.repository.store, "claims")).values()) {
      if (Date.now() - created > COPY_LIFETIME) continue;
      const claim = this.#claims.find((known) => known.name === name) ?? await this.#read(name, created);
      if (claim) claims.push(claim);
    }
    this.#claims = claims.sort((a, b) => b.sequence - a.sequence);
  }

  get own(): Claim | undefined {
    return this.#current(this.job);
  }

  isAwaitedByOthers(pack: PackName): boolean {
    return this.#claims.some((claim) =>
      claim.job !== this.job && claim.awaited.has(pack) && claim === this.#current(claim.job)
    );
  }

  /** Replaces this job's claim. */
  async record(progress: ClaimedPacks): Promise<void> {
    const earlier = this.#claims.filter(({ job }) => job === this.job);
    await this.#write(progress);
    await this.#delete(earlier);
  }

  /** Ends this job's claim. */
  async withdraw(): Promise<void> {
    if (!this.own?.awaited.size) return;
    if (await this.#delete(this.#claims.filter(({ job }) => job === this.job))) return;
    await this.#write({ awaited: new Set(), finished: new Set() });
  }

  #current(job: string): Claim | undefined {
    return this.#claims.find((claim) => claim.job === job);
  }

  async #read(name: string, created: number): Promise<Claim | undefined> {
    try {
      const bytes = await this.repository.blobs.read(name, MAX_CLAIM_BYTES);
      if (!bytes) return undefined;
      const { job, sequence, awaited, finished } = decodeClaim(bytes, name);
      const progress = { awaited: new Set(awaited), finished: new Set(finished) };
      return { name, created, job, sequence, ...progress };
    } catch (error) {
      if (isDamage(error) || isStoreError(error, "offline")) return undefined;
      throw error;
    }
  }

  async #write(progress: ClaimedPacks): Promise<void> {
    const awaited = [...progress.awaited];
    const finished = [...progress.finished];
    const fields = { job: this.job, sequence: (this.own?.sequence ?? 0) + 1 };
    const name = blobName("claims", randomId());
    try {
      await this.repository.blobs.create(name, encodeClaim({ ...fields, awaited, finished }));
    } catch (error) {
      if (!isStoreError(error, "denied")) throw error;
    }
    this.#claims.unshift({
      name,
      created: Date.now(),
      ...fields,
      awaited: new Set(awaited),
      finished: new Set(finished),
    });
  }

  async #delete(claims: readonly Claim[]): Promise<boolean> {
    for (const claim of claims.toReversed()) {
      if (!await deleteIfAllowed(this.repository.store, claim.name)) return false;
      this.#claims = this.#claims.filter((known) => known !== claim);
    }
    return true;
  }
}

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
    private readonly options: RetrievalOptions,
  ) {
    this.#claims = new Claims(repository, job);
  }

  async earlier(): Promise<ClaimedPacks> {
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
    if (!this.states.makesCopies) return;
    await this.#readClaimsAgain();
    await this.#deleteCopies(pack);
  }

  /** `complete` says that this run has named all the packs that the job still needs. */
  async close(complete: boolean): Promise<void> {
    if (this.options.context?.signal?.aborted) return;
    if (!this.#reading && !(complete && this.#mayHaveLeftovers)) return;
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
      if (!this.states.makesCopies || !this.#shared(spare)) return;
      // Two jobs that end together would each leave the copies to the other.
      await this.#claims.refresh();
      await deleteSpare();
      if (this.#shared(spare)) reportRetrieval(this.options, { kind: "copy-kept", reason: "shared" });
    } catch (error) {
      // The job's result stands either way, and prune clears what is left.
      if (!(error instanceof StoreError)) throw error;
    }
  }

  get #mayHaveLeftovers(): boolean {
    return this.states.makesCopies ? this.states.copies.size > 0 : this.states.hasArchived;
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
    if (this.options.keepRehydrated || this.#claims.isAwaitedByOthers(pack)) return;
    if (!this.#mayDelete || await this.states.deleteCopies(pack)) return;
    // Several may be refused at once, and one notice speaks for all.
    if (this.#mayDelete) {
      this.#mayDelete = false;
      reportRetrieval(this.options, { kind: "copy-kept", reason: "cannot-delete" });
    }
  }
}
