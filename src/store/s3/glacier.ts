// S3's archive classes. A restore makes an object readable under its own name for some days, and its class stays.
import {
  CopyObjectCommand,
  HeadObjectCommand,
  type ListedObject,
  RestoreObjectCommand,
  type RestoreTier,
} from "aws-sdk";
import { runForEach } from "../../base/concurrency.ts";
import { ignoring } from "../net/refusal.ts";
import { ignoringAbsence } from "../net/transfers.ts";
import { type BlobInfo, isStoreError, type Tiers } from "../store.ts";
import type { Priority, Tariff } from "../tariff.ts";
import { type Bucket, OWN_FOLDER } from "./bucket.ts";
import { isAws } from "./location.ts";
import { awsTariff, tierOfClass } from "./prices.ts";

const SPEEDS: Record<Priority, RestoreTier> = { bulk: "Bulk", standard: "Standard", expedited: "Expedited" };
/** An empty object here stands for a blob that is to leave the archive once it has been restored. */
const TO_MOVE = `${OWN_FOLDER}to-move/`;
/** How long such a blob waits for a run that moves it. */
const MOVE_DAYS = 30;

type RestoreStatus = ListedObject["RestoreStatus"];

/** From the `x-amz-restore` header. */
function parseRestore(header: string | undefined): RestoreStatus {
  if (!header) return undefined;
  const expiry = /expiry-date="([^"]+)"/.exec(header)?.[1];
  return {
    IsRestoreInProgress: header.includes('ongoing-request="true"'),
    RestoreExpiryDate: expiry ? new Date(expiry) : undefined,
  };
}

function accessOf(status: RestoreStatus): Pick<BlobInfo, "access" | "onlineUntil"> {
  if (status?.IsRestoreInProgress) return { access: "rehydrating" };
  const onlineUntil = status?.RestoreExpiryDate?.getTime();
  return onlineUntil ? { access: "online", onlineUntil } : { access: "offline" };
}

export class Glacier implements Tiers {
  /** AWS's listings tell of restores. Another server's are trusted once they have told of one. */
  #listsRestores: boolean;
  #mayHaveMoves = true;
  #moving?: Promise<void>;

  constructor(private readonly bucket: Bucket) {
    this.#listsRestores = isAws(bucket.session.endpoint);
  }

  /** With no region named, it is the bucket's own. */
  tariff(region?: string): Tariff {
    const { session } = this.bucket;
    return awsTariff(region ?? (isAws(session.endpoint) ? session.region : undefined));
  }

  lifecycleFilter(folder: string): string {
    return `"Filter": {"Prefix": ${JSON.stringify(this.bucket.prefix + folder)}}`;
  }

  async rehydrateInPlace(
    name: string,
    priority: Priority,
    keep: "for-good" | { days: number },
  ): Promise<void> {
    const { bucket } = this;
    const Days = keep === "for-good" ? MOVE_DAYS : keep.days;
    const command = new RestoreObjectCommand({
      ...bucket.address(name),
      RestoreRequest: { Days, GlacierJobParameters: { Tier: SPEEDS[priority] } },
    });
    if (keep === "for-good") {
      // The restore takes hours, so it may be another machine that finds it done.
      await bucket.put(TO_MOVE + name, new Uint8Array()).catch(unlessDenied);
      this.#mayHaveMoves = true;
    }
    await bucket.run(
      `rehydrate ${name}`,
      (call) => call(command).catch(ignoring("RestoreAlreadyInProgress")),
    );
  }

  /** Returns the tier and the state of each listed object. */
  async describe(
    objects: ListedObject[],
  ): Promise<Pick<BlobInfo, "tier" | "storageClass" | "access" | "onlineUntil">[]> {
    const archived = objects.filter(({ StorageClass }) => tierOfClass(StorageClass) === "archive");
    this.#listsRestores ||= archived.some(({ RestoreStatus }) => RestoreStatus);
    await runForEach(
      this.#listsRestores ? [] : archived,
      this.bucket.session.network.connections,
      async (object) => {
        object.RestoreStatus = (await this.#look(object.Key!))?.status;
      },
    );
    if (archived.some(({ RestoreStatus }) => accessOf(RestoreStatus).access === "online")) {
      await this.finishMoves();
    }
    return objects.map(({ StorageClass: storageClass, RestoreStatus }) => {
      const tier = tierOfClass(storageClass);
      return tier === "archive"
        ? { tier, storageClass, ...accessOf(RestoreStatus) }
        : { tier, access: "online" };
    });
  }

  /** Call it on meeting a restored blob. It moves to Standard each one that was rehydrated for good. */
  async finishMoves(): Promise<void> {
    if (this.#mayHaveMoves) this.#moving ??= this.#moveAll().finally(() => this.#moving = undefined);
    await this.#moving;
  }

  async #moveAll(): Promise<void> {
    const { bucket } = this;
    this.#mayHaveMoves = false;
    try {
      for await (const page of bucket.list(TO_MOVE)) {
        await runForEach(
          page,
          bucket.session.network.connections,
          ({ Key }) => this.#move(Key!.slice(TO_MOVE.length)),
        );
      }
    } catch (error) {
      // A reader that may not write can use the blobs all the same.
      this.#mayHaveMoves = false;
      unlessDenied(error);
    }
  }

  async #move(name: string): Promise<void> {
    const { bucket } = this;
    const found = await this.#look(name);
    if (found?.isArchived) {
      const { access } = accessOf(found.status);
      this.#mayHaveMoves ||= access === "rehydrating";
      if (access !== "online") return;
      const address = bucket.address(name);
      const command = new CopyObjectCommand({
        ...address,
        CopySource: `${address.Bucket}/${address.Key}`.split("/").map(encodeURIComponent).join("/"),
        StorageClass: "STANDARD",
        // The copy must not bring back a blob that is deleted or replaced meanwhile.
        CopySourceIfMatch: found.etag,
        IfMatch: found.etag,
      });
      // S3 calls it an invalid request once another run, or an earlier try, has made the same move.
      const overtaken = ignoring("PreconditionFailed", "NoSuchKey", "InvalidObjectState", "InvalidRequest");
      if (
        !await bucket.run(`move ${name} out of the Archive tier`, (call) => call(command).catch(overtaken))
      ) return;
    }
    await bucket.delete(TO_MOVE + name).catch(unlessDenied);
  }

  async #look(
    name: string,
  ): Promise<{ isArchived: boolean; status: RestoreStatus; etag?: string } | undefined> {
    const command = new HeadObjectCommand(this.bucket.address(name));
    const head = await this.bucket.run(`look at ${name}`, (call) => call(command).catch(ignoringAbsence));
    return head &&
      {
        isArchived: tierOfClass(head.StorageClass) === "archive",
        status: parseRestore(head.Restore),
        etag: head.ETag,
      };
  }
}

function unlessDenied(error: unknown): void {
  if (!isStoreError(error, "denied", "immutable", "store-full")) throw error;
}
