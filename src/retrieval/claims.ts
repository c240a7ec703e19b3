import * as v from "valibot";
import { type PackName, randomId } from "../format/ids.ts";
import { BlobId, Count, parseJson } from "../format/json.ts";
import { blobName, listFolder } from "../repository/layout.ts";
import type { Repository } from "../repository/repository.ts";
import { deleteIfAllowed, isDamage } from "../repository/sealed_blobs.ts";
import { isStoreError } from "../store/store.ts";
import { MiB, utf8 } from "../base/buffers.ts";
import { DAY } from "../base/time.ts";

/** Prune deletes copies and claims that are older. */
export const COPY_LIFETIME = 14 * DAY;
const MAX_CLAIM_BYTES = 64 * MiB;

const StoredClaim = v.object({
  requires: v.array(v.string()),
  job: v.string(),
  /** Of a job's claims, the highest counts: the others may be undeletable. */
  sequence: Count,
  awaited: v.array(BlobId),
  finished: v.array(BlobId),
});

/** How far an unfinished job has come with its archived packs. */
export interface Progress {
  awaited: ReadonlySet<PackName>;
  finished: ReadonlySet<PackName>;
}

interface Claim extends Progress {
  name: string;
  created: number;
  job: string;
  sequence: number;
}

/**
 * The blobs in `claims/`, by which a job keeps others from deleting the copies that it has paid for.
 * They only save money, so one that cannot be read or written is passed over.
 */
export class Claims {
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
  async record(progress: Progress): Promise<void> {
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
      const { job, sequence, awaited, finished } = parseJson(StoredClaim, bytes, name);
      const progress = { awaited: new Set(awaited as PackName[]), finished: new Set(finished as PackName[]) };
      return { name, created, job, sequence, ...progress };
    } catch (error) {
      if (isDamage(error) || isStoreError(error, "offline")) return undefined;
      throw error;
    }
  }

  async #write(progress: Progress): Promise<void> {
    const awaited = [...progress.awaited];
    const finished = [...progress.finished];
    const fields = { job: this.job, sequence: (this.own?.sequence ?? 0) + 1 };
    const name = blobName("claims", randomId());
    try {
      await this.repository.blobs.create(
        name,
        utf8(JSON.stringify({ requires: [], ...fields, awaited, finished })),
      );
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
