// The restores that the page starts. Each has a file in the state folder until it ends, with what was asked and
// what may still be spent. So it carries on after a restart of firn, and never past the price that was agreed.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { type RestoreMilestone, type RestoreResult, restoreSnapshot } from "../api/restore.ts";
import { Locks } from "../api/runs/locks.ts";
import { sleep } from "../base/concurrency.ts";
import { FirnError, messageOf, OfflineError } from "../base/errors.ts";
import { DAY, MINUTE, SECOND } from "../base/time.ts";
import { OwnersDiffer } from "../restore/owners.ts";
import { stateDirectory } from "../settings/directories.ts";
import { RESTORING } from "../settings/table.ts";
import { notifyOfRestore } from "../unattended/notify/restore_notice.ts";
import { STORE_IS_AWAY } from "../unattended/run.ts";
import type { Job, JobPlan, Jobs } from "./jobs.ts";
import type { Machine } from "./machine.ts";

export const Conflict = v.picklist(
  RESTORING.rows.conflict.choices as readonly ("skip" | "overwrite" | "keep-both")[],
);

export const Owners = v.picklist(RESTORING.rows.owners.choices as readonly ("name" | "number" | "none")[]);

const Order = v.object({
  repository: v.string(),
  name: v.string(),
  snapshot: v.string(),
  paths: v.array(v.string()),
  target: v.string(),
  conflict: Conflict,
  owners: v.optional(Owners),
  /** What is left of the agreed price. */
  terms: v.optional(v.object({ priority: v.string(), maxCost: v.number() })),
});
export type Order = v.InferOutput<typeof Order>;

/** After so long a stop, nobody expects firn to write into that folder any more. */
const CARRIES_ON_FOR = 14 * DAY;
const STORE_RETRY_MS = 5 * MINUTE;
const UNLOCK_POLL_MS = SECOND;

function planOf({ name, repository, target }: Order): JobPlan {
  return { command: "restore", name, repository, target };
}

export class Restores {
  readonly #state: string;
  readonly #folder: string;

  constructor(private readonly machine: Machine, private readonly jobs: Jobs) {
    this.#state = stateDirectory(machine.runner.env);
    this.#folder = join(this.#state, "restores");
  }

  start(order: Order): Job {
    return this.jobs.start(planOf(order), (job) => this.#run(job, order, crypto.randomUUID(), false));
  }

  /** Takes up the restores that a stop of firn has cut off. Those of other repositories are left alone. */
  resume(): void {
    if (!existsSync(this.#folder)) return;
    const locations = this.machine.locations();
    for (const id of readdirSync(this.#folder).filter((name) => /^[\da-f-]+$/.test(name))) {
      const path = join(this.#folder, id);
      try {
        const order = v.parse(Order, JSON.parse(readFileSync(path, "utf8")));
        if (!locations.includes(order.repository)) continue;
        this.jobs.start(planOf(order), (job) => this.#run(job, order, id, true));
      } catch (error) {
        this.machine.watcher.emit({
          kind: "warning",
          message: `Cannot carry on with the restore in ${path}: ${messageOf(error)}`,
        });
      }
    }
  }

  async #run(job: Job, order: Order, id: string, isResumed: boolean): Promise<void> {
    const path = join(this.#folder, id);
    using locks = new Locks(this.#state);
    // Another `firn ui` of this user may have it.
    if (isResumed && !locks.take(["page-restore", id])) return;
    const save = (): void => this.#save(job, path, order);
    try {
      if (isResumed && Date.now() - Deno.statSync(path).mtime!.getTime() > CARRIES_ON_FOR) {
        throw new FirnError(
          "too-old",
          "This restore was cut off over two weeks ago. Start it again if you still want it.",
        );
      }
      if (!isResumed) this.#keep(job, () => locks.take(["page-restore", id]));
      save();
      await this.#restore(job, order, save, isResumed);
    } finally {
      if (!this.machine.signal.aborted || job.isCancelled) {
        this.#keep(job, () => [rmSync(path, { force: true }), locks.remove(["page-restore", id])]);
      }
    }
  }

  async #restore(job: Job, order: Order, save: () => void, isResumed: boolean): Promise<void> {
    const { signal } = job.watcher;
    for (;;) {
      try {
        if (isResumed) await this.#awaitPassphrase(job, order.repository);
        const terms = await job.askIfPriced(this.#attempt(job, order, save));
        if (!terms) return;
        order.terms = terms;
        save();
      } catch (error) {
        if (error instanceof OwnersDiffer) {
          order.owners = await job.askOwners(error.lines);
          save();
          continue;
        }
        // A NAS may start before its network does, and what was paid for must not lapse over that.
        const isAway = error instanceof FirnError && STORE_IS_AWAY.includes(error.code);
        if (!isAway || signal.aborted || !(isResumed || order.terms)) throw error;
        job.watcher.emit({ kind: "warning", message: `${error.message} Trying again in 5 minutes.` });
        Object.assign(job.view.progress, { phase: "Waiting for the repository" });
        await sleep(STORE_RETRY_MS, signal);
      }
    }
  }

  /** A passphrase that was typed into the page has gone with the restart. */
  async #awaitPassphrase({ view, watcher: { signal } }: Job, location: string): Promise<void> {
    const { machine } = this;
    const connection = machine.connection(location);
    try {
      await connection.withRepository(machine.context({ signal }), {}, () => {});
    } catch (error) {
      // The restore itself deals with metadata in the Archive tier.
      if (error instanceof OfflineError) return;
      if (!(error instanceof FirnError) || error.code !== "no-passphrase") throw error;
      view.state = "locked";
      while (machine.connection(location) === connection) await sleep(UNLOCK_POLL_MS, signal);
      view.state = "running";
    }
  }

  async #attempt(job: Job, order: Order, save: () => void): Promise<RestoreResult> {
    const { machine } = this;
    const { repository, snapshot, paths, target, conflict, owners, terms } = order;
    const { values } = machine.settings("restore", repository);
    const onSpent = (capLeft: number): void => {
      order.terms = { ...terms!, maxCost: Math.max(0, capLeft) };
      save();
    };
    const request = {
      region: values.region,
      snapshot,
      path: paths.length > 0 ? paths : undefined,
      target,
      conflict,
      owners,
      ...terms,
      wait: true,
      onSpent,
    };
    let told: Promise<void> | undefined;
    try {
      return await machine.work<RestoreResult, RestoreMilestone>(job, values, (context) => {
        const emit: typeof context.emit = (event) => {
          if (event.kind !== "ended-after-waiting") return context.emit(event);
          if (machine.configPath && !machine.signal.aborted) {
            told = notifyOfRestore(
              machine.runner,
              (message) => machine.watcher.emit({ kind: "warning", message }),
              values,
              event.run,
            );
          }
        };
        return restoreSnapshot(
          { ...context, emit },
          machine.jobConnection("restore", repository),
          request,
        );
      });
    } finally {
      await told;
    }
  }

  #save(job: Job, path: string, order: Order): void {
    this.#keep(job, () => {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      try {
        writeFileSync(`${path}.new`, JSON.stringify(order), { mode: 0o600, flush: true });
        renameSync(`${path}.new`, path);
      } catch (error) {
        // The old file would let a restart spend the same money again.
        rmSync(path, { force: true });
        throw error;
      }
    });
  }

  /** A state folder that cannot be written must not stop a restore. */
  #keep(job: Job, change: () => unknown): void {
    try {
      change();
    } catch (error) {
      const message = `This restore will not carry on after a restart of firn. ${messageOf(error)}`;
      job.watcher.emit({ kind: "warning", message });
    }
  }
}
