// All that a route works with: the machine, and what the server keeps between requests.
import type { Watcher } from "../api/job.ts";
import { UsageError } from "../base/errors.ts";
import type { Runner } from "../unattended/run.ts";
import { Browsers } from "./browsers.ts";
import type { Gate } from "./gate.ts";
import { Jobs } from "./jobs.ts";
import { Links } from "./links.ts";
import { Machine, type UiRequest } from "./machine.ts";
import { Restores } from "./restores.ts";
import { keepSchedule } from "./schedule.ts";

export class Site extends Machine implements AsyncDisposable {
  readonly jobs: Jobs = new Jobs(this.signal, this.runner.env);
  readonly restores: Restores = new Restores(this, this.jobs);
  readonly browsers: Browsers = new Browsers(this);
  readonly links: Links = new Links();
  #scheduling?: Promise<void>;

  constructor(watcher: Watcher, runner: Runner, request: UiRequest, readonly gate: Gate) {
    super(watcher, runner, request);
    // A mistake in the flags or the file is best told where firn was started.
    this.locations();
    if (request.schedule && request.repo !== undefined) {
      throw new UsageError("usage", "--schedule runs the backups of the config file. Leave out --repo.");
    }
  }

  /** Starts what runs without a request. */
  start(): void {
    this.restores.resume();
    if (this.request.schedule) this.#scheduling = keepSchedule(this, this.jobs);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.browsers.close();
    await Promise.all([this.jobs.settle(), this.#scheduling]);
  }
}
