import { sleep } from "../base/concurrency.ts";
import { HOUR, MINUTE } from "../base/time.ts";
import type { Pending, Terms } from "./terms.ts";

const FIRST_PAUSE = 250;
export const LONGEST_PAUSE = 5 * MINUTE;

/** Pauses between looks at the store, longer each time, and says once an hour what it waits for. */
export class Poller {
  #pause = FIRST_PAUSE;
  #toldAt = -Infinity;

  constructor(private readonly terms: Terms) {}

  async pause(pending: Pending): Promise<void> {
    const { signal, onEvent } = this.terms;
    if (performance.now() - this.#toldAt >= HOUR) {
      this.#toldAt = performance.now();
      onEvent?.({ kind: "waiting", pending });
    }
    await sleep(this.#pause, signal);
    this.#pause = Math.min(LONGEST_PAUSE, this.#pause * 1.5);
  }
}
