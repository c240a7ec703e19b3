// How a job records what it has paid for, so that its next run carries on and other jobs leave its copies alone.
import { runForEach } from "../base/concurrency.ts";
import type { DiskSet, Scratch } from "../base/scratch.ts";
import { DAY, HOUR, MINUTE } from "../base/time.ts";
import type { PackName } from "../format/ids.ts";
import { decodeClaim, encodeClaim, inParts, MAX_CLAIM_BYTES } from "../format/records.ts";
import { blobName, listFolder } from "../repository/layout.ts";
import type { Repository } from "../repository/repository.ts";
import { deleteIfAllowed } from "../repository/sealed_blobs.ts";
import { type BlobInfo, isStoreError, StoreError } from "../store/store.ts";
import { reportRetrieval, type RetrievalOptions } from "./options.ts";
import type { PackStates } from "./pack_states.ts";

/** Prune deletes copies and claims that are older. */
export const COPY_LIFETIME = 14 * DAY;

/** How far an unfinished job has come with its archived packs. */
export interface ClaimedPacks {
  awaited: DiskSet<PackName>;
  finished: DiskSet<PackName>;
}

interface Claim extends ClaimedPacks {
  created: number;
  job: string;
  sequence: number;
  /** The ids of its blobs, and the names of those that have been read. It counts only once all have. */
  parts: string[];
  blobs: Set<string>;
}

/**
 * The blobs in `claims/`, by which a job keeps others from deleting the copies that it has paid for.
 * They only save money, so one that cannot be read or written is passed over.
 */
export class Claims {
  #claims: Claim[] = [];

  constructor(
    private readonly repository: Repository,
    private readonly job: string,
    private readonly scratch: Scratch,
    private readonly packsPerPart?: number,
  ) {}

  async refresh(): Promise<void> {
    const known = [...this.#claims];
    const listed = [...await listFolder(this.repository.store, "claims")]
      .filter(([, { created }]) => Date.now() - created <= COPY_LIFETIME);
    for (const [id, blob] of listed) {
      if (!this.#claims.some(({ blobs }) => blobs.has(blob.name))) await this.#read(id, blob);
    }
    const names = new Set(listed.map(([, { name }]) => name));
    for (const claim of known) if (!claim.blobs.isSubsetOf(names)) this.#drop(claim);
  }

  get own(): Claim | undefined {
    return this.#current(this.job);
  }

  isAwaitedByOthers(pack: PackName): boolean {
    return this.#claims.some((claim) =>
      claim.job !== this.job && claim === this.#current(claim.job) && claim.awaited.has(pack)
    );
  }

  /** Replaces this job's claim. A pack that is awaited does not count as finished. */
  async record(awaited: Iterable<PackName>, finished: Iterable<PackName>): Promise<void> {
    const earlier = this.#ofJob;
    await this.#write(awaited, finished);
    await this.#delete(earlier);
  }

  /** Ends this job's claim. */
  async withdraw(): Promise<void> {
    if (this.own?.awaited.size && !await this.#delete(this.#ofJob)) await this.#write([], []);
  }

  /** The latest first. */
  get #ofJob(): Claim[] {
    return this.#claims.filter(({ job }) => job === this.job);
  }

  #current(job: string): Claim | undefined {
    return this.#claims.find((claim) => claim.job === job && claim.blobs.size >= claim.parts.length);
  }

  #blank(fields: Pick<Claim, "created" | "job" | "sequence" | "parts">): Claim {
    return { ...fields, blobs: new Set(), awaited: this.scratch.set(), finished: this.scratch.set() };
  }

  #add(claim: Claim): Claim {
    this.#claims = [claim, ...this.#claims].sort((a, b) => b.sequence - a.sequence);
    return claim;
  }

  #drop(claim: Claim): void {
    this.#claims = this.#claims.filter((known) => known !== claim);
    claim.awaited.clear();
    claim.finished.clear();
  }

  async #read(id: string, { name, created }: BlobInfo): Promise<void> {
    const record = await this.repository.blobs.decode(name, MAX_CLAIM_BYTES, decodeClaim)
      .catch((error) => isStoreError(error, "offline") ? undefined : Promise.reject(error));
    if (!record || record === "damaged") return;
    const { job, sequence, parts = [id] } = record;
    const claim = this.#claims.find((other) => other.parts.includes(id)) ??
      this.#add(this.#blank({ created, job, sequence, parts }));
    claim.blobs.add(name);
    claim.awaited.addAll(record.awaited);
    claim.finished.addAll(record.finished);
  }

  async #write(awaited: Iterable<PackName>, finished: Iterable<PackName>): Promise<void> {
    const { job, packsPerPart } = this;
    const sequence = (this.#ofJob[0]?.sequence ?? 0) + 1;
    const claim = this.#blank({ created: Date.now(), job, sequence, parts: [] });
    claim.awaited.addAll(awaited);
    for (const pack of finished) if (!claim.awaited.has(pack)) claim.finished.add(pack);
    const count = claim.awaited.size + claim.finished.size;
    for (const { id, items, parts } of inParts(chain(claim.awaited, claim.finished), count, packsPerPart)) {
      const { awaited = [], finished = [] } = Object.groupBy(
        items,
        (pack) => claim.awaited.has(pack) ? "awaited" : "finished",
      );
      const name = blobName("claims", id);
      try {
        await this.repository.blobs.create(name, encodeClaim({ job, sequence, awaited, finished, parts }));
      } catch (error) {
        if (!isStoreError(error, "denied")) throw error;
      }
      claim.parts.push(id);
      claim.blobs.add(name);
    }
    this.#add(claim);
  }

  async #delete(claims: readonly Claim[]): Promise<boolean> {
    for (const claim of claims.toReversed()) {
      for (const name of claim.blobs) if (!await deleteIfAllowed(this.repository.store, name)) return false;
      this.#drop(claim);
    }
    return true;
  }
}

function* chain(...lists: (Iterable<PackName> | undefined)[]): Generator<PackName> {
  for (const list of lists) yield* list ?? [];
}

const CLAIMS_FRESH_FOR = MINUTE;
/** A long run records its progress this often, which also keeps its claim from expiring. */
const RECORD_EVERY = 6 * HOUR;

/** Keeps a job's copies for as long as it or another job needs them, and no longer. */
export class CopyKeeper {
  readonly #claims: Claims;
  readonly #awaited: DiskSet<PackName>;
  readonly #finished: DiskSet<PackName>;
  /** Delivered, but not done with: their copies stay, though the job no longer waits for them. */
  readonly #delivered: DiskSet<PackName>;
  readonly #none: ClaimedPacks;
  #reading?: { at: number; done: Promise<void> };
  #nextReading?: Promise<void>;
  #mayDelete = true;

  constructor(
    private readonly repository: Repository,
    private readonly states: PackStates,
    job: string,
    private readonly options: RetrievalOptions,
    private readonly scratch: Scratch,
  ) {
    this.#claims = new Claims(repository, job, scratch);
    this.#awaited = scratch.set();
    this.#finished = scratch.set();
    this.#delivered = scratch.set();
    this.#none = { awaited: scratch.set(), finished: scratch.set() };
  }

  /** The result is good until this job records its progress. */
  async earlier(): Promise<ClaimedPacks> {
    if (this.states.hasArchived) await this.#readClaims();
    return this.#claims.own ?? this.#none;
  }

  /** Notes archived packs that this job needs. */
  want(packs: Iterable<PackName>): void {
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
    const isCovered = own && this.#awaited.values().every((pack) => own.awaited.has(pack));
    if (isCovered && Date.now() - own.created <= RECORD_EVERY) return;
    await this.#record(chain(this.#awaited, own?.awaited).filter((pack) => !this.#finished.has(pack)));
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
      const { scratch } = this;
      const claimed = (this.#claims.own ?? this.#none).awaited;
      const isNeeded = (pack: PackName): boolean =>
        complete ? this.#awaited.has(pack) : !this.#finished.has(pack);
      const spare = scratch.set<PackName>().addAll(
        chain(claimed, this.#finished).filter((pack) => !isNeeded(pack)),
      );
      // A claim also stands for consent, so it must not gain the packs of a run that was refused.
      const awaited = scratch.list<PackName>()
        .addAll(claimed.values().filter((pack) => isNeeded(pack) && !this.#delivered.has(pack)));
      const deleteSpare = (): Promise<void> =>
        runForEach(spare, this.repository.store.connections, (pack) => this.#deleteCopies(pack));
      await deleteSpare();
      if (awaited.isEmpty) await this.#claims.withdraw();
      else if (awaited.length < claimed.size) await this.#record(awaited);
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
    return this.states.makesCopies ? this.states.hasAnyCopies : this.states.hasArchived;
  }

  #shared(packs: DiskSet<PackName>): boolean {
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

  #record(awaited: Iterable<PackName>): Promise<void> {
    return this.#claims.record(awaited, chain(this.#finished, this.#claims.own?.finished));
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
