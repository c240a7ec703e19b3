// All that a route works with: the machine, and what the server keeps between requests.
import type { Watcher } from "../api/job.ts";
import type { Runner } from "../unattended/run.ts";
import type { Gate } from "./gate.ts";
import { Jobs } from "./jobs.ts";
import { Machine, type UiRequest } from "./machine.ts";

export class Site extends Machine implements AsyncDisposable {
  readonly jobs: Jobs = new Jobs(this.signal, this.runner.env);

  constructor(watcher: Watcher, runner: Runner, request: UiRequest, readonly gate: Gate) {
    super(watcher, runner, request);
    // A mistake in the flags or the file is best told where firn was started.
    this.locations();
  }

  /** Starts what runs without a request. */
  start(): void {
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.jobs.settle();
  }
}
