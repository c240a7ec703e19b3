import { azureTariff } from "../../src/store/azure/prices.ts";
import {
  type BlobInfo,
  blobNotFound,
  blobTooLarge,
  type ByteRange,
  type CreateResult,
  type Store,
  StoreError,
  type Tiers,
  type Upload,
} from "../../src/store/store.ts";
import type { Priority, Tier } from "../../src/store/tariff.ts";

export type MemoryBlob = Omit<BlobInfo, "name" | "size" | "access"> & { bytes: Uint8Array };

export interface MemoryRequest {
  /** `list` is one page. `create` is also an upload's commit; `put` is one of its blocks. */
  operation: "prepare" | "list" | "read" | "put" | "create" | "delete" | "rehydrate" | "thaw";
  /** The blob, or the folder of a listing. */
  name: string;
  phase: "before" | "after";
}

export interface MemoryStoreOptions {
  /** Give several stores the same map to make them clients of one repository. */
  blobs?: Map<string, MemoryBlob>;
  /** Awaited before and after each request. Throwing `after` is a lost reply: the request took effect. */
  hook?: (request: MemoryRequest) => void | Promise<void>;
  pageSize?: number;
  now?: () => number;
  hasTiers?: boolean;
  /** A write replaces a blob of its name. */
  overwrites?: boolean;
  signal?: AbortSignal;
}

/** Lists in name order with a marker, as Azure does: a page shows the blobs of its own moment. */
export class MemoryStore implements Store {
  location = "memory";
  blockSize = 0;
  connections = 4;
  readonly hasTiers: boolean;
  tiers?: Tiers;
  readonly verifiesAtRest: boolean;
  readonly blobs: Map<string, MemoryBlob>;
  hook: MemoryStoreOptions["hook"];
  pageSize: number;
  now: () => number;
  readonly #overwrites?: boolean;
  readonly #signal?: AbortSignal;

  constructor(options: MemoryStoreOptions = {}) {
    this.blobs = options.blobs ?? new Map();
    this.hook = options.hook;
    this.pageSize = options.pageSize ?? 5000;
    this.now = options.now ?? Date.now;
    this.hasTiers = options.hasTiers ?? false;
    this.verifiesAtRest = this.hasTiers;
    if (this.hasTiers) {
      this.tiers = {
        tariff: azureTariff,
        lifecycleFilter: (folder) => `"prefixMatch": ["${folder}"]`,
        rehydrateInPlace: (name, priority) => this.thaw(name, "hot", priority),
        rehydrateAsCopy: (name, copy, priority) => this.rehydrate(name, copy, priority),
      };
    }
    this.#overwrites = options.overwrites;
    this.#signal = options.signal;
  }

  prepare(): Promise<void> {
    return this.#request("prepare", "", () => {});
  }

  async *list(folder: string): AsyncGenerator<BlobInfo[]> {
    for (let marker = "", more = true; more;) {
      const page = await this.#request("list", folder, () => {
        const names = [...this.blobs.keys()].filter((name) => name.startsWith(folder) && name > marker)
          .sort();
        more = names.length > this.pageSize;
        return names.slice(0, this.pageSize).map((name) => {
          const { bytes, ...properties } = this.blobs.get(name)!;
          marker = name;
          const { rehydrating, tier, onlineUntil } = properties;
          const access: BlobInfo["access"] = rehydrating
            ? "rehydrating"
            : tier === "archive" && !onlineUntil
            ? "offline"
            : "online";
          return {
            name,
            size: bytes.length,
            access,
            ...rehydrating && { rehydratingSince: properties.created },
            ...properties,
          };
        });
      });
      if (page.length > 0) yield page;
    }
  }

  read(name: string, limit: number): Promise<Uint8Array<ArrayBuffer>> {
    return this.#request("read", name, () => {
      const bytes = this.#online(name);
      if (bytes.length > limit) throw blobTooLarge(this.location, name, limit);
      return new Uint8Array(bytes);
    });
  }

  readRange(name: string, { offset, length }: ByteRange): Promise<Uint8Array<ArrayBuffer>> {
    return this.#request(
      "read",
      name,
      () => new Uint8Array(this.#online(name).subarray(offset, offset + length)),
    );
  }

  create(name: string, bytes: Uint8Array, tier: Tier = "hot"): Promise<CreateResult> {
    return this.#request("create", name, () => {
      return this.#add(name, { bytes: new Uint8Array(bytes), ...this.hasTiers && { tier } });
    });
  }

  upload(name: string, tier?: Tier): Upload {
    const blocks = new Map<number, Uint8Array>();
    let size = 0;
    return {
      put: ({ offset, bytes }) =>
        this.#request("put", name, () => {
          blocks.set(offset, new Uint8Array(bytes));
          size = Math.max(size, offset + bytes.length);
        }),
      commit: () => {
        const whole = new Uint8Array(size);
        for (const [offset, bytes] of blocks) whole.set(bytes, offset);
        return this.create(name, whole, tier);
      },
      abort: () => Promise.resolve(blocks.clear()),
    };
  }

  delete(name: string): Promise<void> {
    return this.#request("delete", name, () => void this.blobs.delete(name));
  }

  /** The copy stays pending until `finishRehydration`. */
  rehydrate(name: string, copy: string, priority: Priority): Promise<CreateResult> {
    return this.#request("rehydrate", copy, () => {
      return this.#add(copy, { bytes: this.#find(name).bytes, tier: "archive", rehydrating: priority });
    });
  }

  /** It too stays pending until `finishRehydration`, and arrives in Hot. */
  thaw(name: string, _tier: Tier, priority: Priority): Promise<void> {
    return this.#request("thaw", name, () => {
      const blob = this.#find(name);
      if (blob.tier === "archive" && blob.rehydrating !== "high") blob.rehydrating = priority;
    });
  }

  sweep(): Promise<number> {
    return Promise.resolve(0);
  }

  finishRehydration(): void {
    for (const blob of this.blobs.values()) {
      if (!blob.rehydrating) continue;
      delete blob.rehydrating;
      blob.tier = "hot";
    }
  }

  #add(name: string, blob: Omit<MemoryBlob, "created">): CreateResult {
    if (this.blobs.has(name) && !this.#overwrites) return "exists";
    this.blobs.set(name, { ...blob, created: this.now() });
    return "created";
  }

  #find(name: string): MemoryBlob {
    const blob = this.blobs.get(name);
    if (!blob) throw blobNotFound(this.location, name);
    return blob;
  }

  #online(name: string): Uint8Array {
    const { tier, bytes, onlineUntil } = this.#find(name);
    if (tier === "archive" && !onlineUntil) {
      throw new StoreError("offline", `Cannot read ${name}: it is in the Archive tier.`);
    }
    return bytes;
  }

  async #request<T>(operation: MemoryRequest["operation"], name: string, work: () => T): Promise<T> {
    await this.hook?.({ operation, name, phase: "before" });
    this.#signal?.throwIfAborted();
    try {
      return work();
    } finally {
      await this.hook?.({ operation, name, phase: "after" });
    }
  }
}
