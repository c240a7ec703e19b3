// Work that outlives a request, and so the browser's tab. This list holds what the page shows of each job while
// it runs or awaits a decision. How a job ended is in the history, like that of any other run.
import type { CommonEvent, Watcher } from "../api/job.ts";
import { failureOf, Interrupted } from "../api/outcome.ts";
import type { RetrievalState } from "../api/retrieval.ts";
import type { RunCommand } from "../api/runs/history.ts";
import { interruptible } from "../base/concurrency.ts";
import type { Notice, Progress } from "../base/context.ts";
import { SECOND } from "../base/time.ts";
import { type Pending, pendingBehind } from "../retrieval/options.ts";
import { retrievalNotice } from "../retrieval/price_text.ts";
import type { Values } from "../settings/setting.ts";
import type { RESTORING } from "../settings/table.ts";
import type { Environment } from "../store/store_options.ts";
import { type AgreedPrice, agreedPrice, type Price, priceOf } from "./price.ts";
import { HttpError } from "./http_server.ts";

export type OwnersChoice = NonNullable<Values<typeof RESTORING>["owners"]>;

export interface JobPlan {
  command: RunCommand | "download";
  /** The backup's name, if the job is about one. */
  name?: string;
  repository: string;
  /** The folder that a restore writes into. */
  target?: string;
}

export interface JobView extends JobPlan {
  id: string;
  started: number;
  /** A job is "waiting" for the Archive tier, "asking" for a decision, and "locked" for a passphrase. */
  state: "running" | "waiting" | "asking" | "locked" | "stopping" | "failed";
  progress: Progress;
  /** The latest few of `noticeCount`. */
  notices: Notice[];
  noticeCount: number;
  readyAt?: number;
  price?: Price;
  /** The users and groups that this machine numbers differently, while a restore asks about them. */
  owners?: string[];
  /** Why the job failed before the history had it. */
  error?: string;
}

const KEPT_NOTICES = 20;
/** A job says only once an hour that it waits. In between, it is taken to wait when its progress rests this long. */
const AT_REST_MS = 10 * SECOND;

/** Leaves out the transfer, which also counts each look at the store. */
function workDone({ phase, files, bytes }: Progress): string {
  return `${phase} ${files} ${bytes}`;
}

export class Job {
  readonly view: JobView;
  /** What the job reports to. Its signal aborts when the job is cancelled, and when firn stops. */
  readonly watcher: Watcher<{ kind: string }>;
  readonly #own = new AbortController();
  /** The progress as it was last seen, and when it had changed. */
  #seen = { progress: "", at: 0 };
  #question?: { pending: Pending; answer(terms: AgreedPrice): void };
  #ownersQuestion?: (owners: OwnersChoice) => void;

  constructor(plan: JobPlan, stopping: AbortSignal, progress: Progress = { phase: "" }) {
    const started = Date.now();
    this.view = {
      ...plan,
      id: crypto.randomUUID(),
      started,
      state: "running",
      progress,
      notices: [],
      noticeCount: 0,
    };
    const signal = AbortSignal.any([stopping, this.#own.signal]);
    this.watcher = { signal, progress, emit: (event) => this.#hear(event as CommonEvent | Notice) };
  }

  /** Whether somebody has cancelled this job. A stop of firn does not count. */
  get isCancelled(): boolean {
    return this.#own.signal.aborted;
  }

  look(): JobView {
    const { view } = this;
    const progress = workDone(view.progress);
    if (progress !== this.#seen.progress) this.#seen = { progress, at: Date.now() };
    const isWaiting = view.state === "running" && view.readyAt !== undefined &&
      Date.now() - this.#seen.at > AT_REST_MS;
    return isWaiting ? { ...view, state: "waiting" } : view;
  }

  cancel(): void {
    this.view.state = "stopping";
    this.#own.abort(new Interrupted());
  }

  /**
   * If `attempt` stops at a price, this shows it, and waits until somebody agrees or cancels the job. Returns the
   * terms for the next attempt, or undefined if the work is done.
   */
  async askIfPriced(attempt: Promise<{ retrieval?: RetrievalState }>): Promise<AgreedPrice | undefined> {
    const pending = await attempt.then(
      ({ retrieval }) => retrieval?.pending,
      (error) => pendingBehind(error) ?? Promise.reject(error),
    );
    if (!pending) return undefined;
    return await this.#ask<AgreedPrice>(
      { price: priceOf(pending.quote) },
      (answer) => this.#question = { pending, answer },
    );
  }

  askOwners(owners: string[]): Promise<OwnersChoice> {
    return this.#ask<OwnersChoice>({ owners }, (answer) => this.#ownersQuestion = answer);
  }

  chooseOwners(owners: OwnersChoice): void {
    if (this.view.state !== "asking" || !this.view.owners) {
      throw new HttpError(409, "not-asking", "This job no longer asks that. Look at it again.");
    }
    Object.assign(this.view, { state: "running", owners: undefined });
    this.#ownersQuestion!(owners);
  }

  /** `cap` is that of the offer as the page showed it, so that an old tab cannot agree to a newer price. */
  agree(priority: string, cap: number): void {
    const terms = this.#question && agreedPrice(this.#question.pending.quote, priority);
    if (this.view.state !== "asking" || !this.view.price || terms?.maxCost !== cap) {
      throw new HttpError(409, "price-changed", "This price is out of date. Look at the job again.");
    }
    Object.assign(this.view, { state: "running", price: undefined });
    this.#question!.answer(terms);
  }

  #ask<Answer>(shown: Partial<JobView>, keep: (answer: (answer: Answer) => void) => void): Promise<Answer> {
    return interruptible(() => {
      Object.assign(this.view, { state: "asking", readyAt: undefined }, shown);
      return new Promise<Answer>(keep);
    }, this.watcher.signal);
  }

  #hear(event: CommonEvent | Notice): void {
    const { view } = this;
    if (event.kind === "retrieval") {
      if (event.event.kind === "waiting") {
        view.readyAt = event.event.pending.readyAt;
        this.#seen = { progress: workDone(view.progress), at: 0 };
      } else if (event.event.kind !== "priced") this.#hear(retrievalNotice(event.event));
    } else if (event.kind === "warning" || event.kind === "note" || event.kind === "announcement") {
      // A job that starts again after a question says some things again.
      if (view.notices.some(({ message }) => message === event.message)) return;
      view.notices.push({ kind: event.kind === "warning" ? "warning" : "note", message: event.message });
      if (++view.noticeCount > KEPT_NOTICES) view.notices.shift();
    }
  }
}

export class Jobs {
  readonly #jobs = new Map<string, Job>();
  readonly #running = new Set<Promise<unknown>>();
  /** Counts the jobs that have ended, so that the page knows when to look at things again. */
  ended = 0;

  constructor(private readonly signal: AbortSignal, private readonly env: Environment) {}

  /** Starts `work`, and returns at once. It refuses a job that is on the list already. */
  start(plan: JobPlan, work: (job: Job) => Promise<unknown>): Job {
    if (this.#twinsOf(plan).some(({ state }) => state !== "failed")) {
      const what = plan.target ? `A restore into ${plan.target}` : "This job";
      throw new HttpError(409, "busy", `${what} is already under way. You can follow it under Jobs.`);
    }
    return this.#add(new Job(plan, this.signal), work);
  }

  /** Lists a job that something else runs, until `ended` settles. */
  show(plan: JobPlan, progress: Progress, ended: Promise<void>): Job {
    return this.#add(new Job(plan, this.signal, progress), () => ended);
  }

  /** Lists a failure that has no other way to reach the page. */
  tellFailure(plan: JobPlan, error: unknown): void {
    this.#add(new Job(plan, this.signal), () => Promise.reject(error));
  }

  find(id: string): Job {
    const job = this.#jobs.get(id);
    if (!job) throw new HttpError(404, "no-job", "This job has ended.");
    return job;
  }

  /** Stops a job, or takes one that has failed off the list. */
  cancel(id: string): void {
    const job = this.find(id);
    if (job.view.state === "failed") this.#jobs.delete(id);
    else job.cancel();
  }

  /** Whatever awaits a decision comes first. */
  list(): JobView[] {
    const views = [...this.#jobs.values()].map((job) => job.look());
    const rank = ({ state }: JobView): number => ["failed", "locked", "asking"].indexOf(state);
    return views.sort((a, b) => rank(b) - rank(a));
  }

  async settle(): Promise<void> {
    await Promise.all(this.#running);
  }

  #add(job: Job, work: (job: Job) => Promise<unknown>): Job {
    const { view, watcher: { signal } } = job;
    for (const { id, state } of this.#twinsOf(view)) if (state === "failed") this.#jobs.delete(id);
    this.#jobs.set(view.id, job);
    const running = work(job).catch((thrown) => {
      if (signal.aborted) return;
      Object.assign(view, {
        state: "failed",
        error: failureOf({ signal, env: this.env }, thrown).error.message,
      });
    }).finally(() => {
      if (view.state !== "failed") this.#jobs.delete(view.id);
      this.#running.delete(running);
      this.ended++;
    });
    this.#running.add(running);
    return job;
  }

  #twinsOf(plan: JobPlan): JobView[] {
    const keyOf = ({ command, name, repository, target }: JobPlan): string =>
      JSON.stringify(target ?? [command, repository, name]);
    return [...this.#jobs.values()].map(({ view }) => view).filter((view) => keyOf(view) === keyOf(plan));
  }
}
