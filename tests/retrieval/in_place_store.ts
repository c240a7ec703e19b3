// A cloud that shares nothing with Azure. It rehydrates a blob under its own name for some days, and then lets it
// go offline again. It charges in dollars, and its priorities depend on the blob's class.
import { Connection, type Questions } from "../../src/api/open.ts";
import { DAY, HOUR, MINUTE } from "../../src/base/time.ts";
import { blobNotFound, type Tiers } from "../../src/store/store.ts";
import type { Tariff } from "../../src/store/tariff.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { MemoryStore } from "../support/memory_store.ts";

/** A request costs whole dollars, so that a test can add them up. */
const CLASSES = {
  shallow: {
    bulk: { perRequest: 1, perGiB: 0, wait: 12 * HOUR },
    standard: { perRequest: 2, perGiB: 0.01, wait: 5 * HOUR },
    expedited: { perRequest: 10, perGiB: 0.03, wait: 5 * MINUTE },
  },
  deep: {
    bulk: { perRequest: 1, perGiB: 0.0025, wait: 48 * HOUR },
    standard: { perRequest: 3, perGiB: 0.02, wait: 12 * HOUR },
  },
};

function tariff(region?: string): Tariff {
  return {
    provider: "Icebox",
    currency: { code: "USD", symbol: "$", name: "dollar" },
    region: "north-1",
    assumed: region === "north1" ? undefined : { named: region, margin: 1.5 },
    date: "2026-05",
    basis: "before tax",
    priorities: ["bulk", "standard", "expedited"],
    defaultPriority: "standard",
    egress: 0.09,
    storage: ({ tier }) => ({
      month: tier === "archive" ? 0.001 : 0.023,
      minimumStayDays: tier === "archive" ? 90 : 0,
      read: { perRequest: 0, perGiB: 0 },
    }),
    rehydration({ storageClass = "shallow" }, asked) {
      const priority = asked in CLASSES[storageClass] ? asked : "standard";
      return { priority, ...CLASSES[storageClass][priority] };
    },
  };
}

export class Icebox extends MemoryBox {
  /** Every rehydration that was asked for, by any job. `extends` if the blob was online. */
  readonly requests: { name: string; priority: string; extends: boolean }[] = [];
  readonly #keep = new Map<string, "for-good" | { days: number }>();
  readonly #tiers: Tiers = {
    tariff,
    lifecycleFilter: (folder) => `the prefix ${folder}`,
    rehydrateInPlace: (name, priority, keep) => {
      const blob = this.store.blobs.get(name);
      if (!blob) return Promise.reject(blobNotFound("memory", name));
      if (!(priority in CLASSES[blob.storageClass ?? "shallow"])) throw new Error(`No ${priority} here.`);
      this.requests.push({ name, priority, extends: !!blob.onlineUntil });
      this.#keep.set(name, keep);
      if (blob.onlineUntil) this.#comeOnline(name);
      else blob.rehydrating = priority;
      return Promise.resolve();
    },
  };

  override connect({ hook, cold, ask }: Parameters<MemoryBox["connect"]>[0] = {}) {
    return new Connection({ cacheDir: cold ? this.path(`cache-${crypto.randomUUID()}`) : this.cache }, {
      env: this.env,
      ask: ask as Questions,
      openStore: (_, { signal }) =>
        Object.assign(new MemoryStore({ blobs: this.store.blobs, hasTiers: true, hook, signal }), {
          tiers: this.#tiers,
        }),
    });
  }

  /** Ends the rehydration of these blobs, if it is under way. */
  arrive(names = this.names()) {
    for (const name of names) if (this.store.blobs.get(name)!.rehydrating) this.#comeOnline(name);
  }

  expire(names = this.names()) {
    for (const name of names) delete this.store.blobs.get(name)!.onlineUntil;
  }

  change(names: string[], properties: object) {
    for (const name of names) Object.assign(this.store.blobs.get(name)!, properties);
  }

  #comeOnline(name: string) {
    const [blob, keep] = [this.store.blobs.get(name)!, this.#keep.get(name)!];
    delete blob.rehydrating;
    if (keep === "for-good") blob.tier = "hot";
    else blob.onlineUntil = Date.now() + keep.days * DAY;
  }
}
