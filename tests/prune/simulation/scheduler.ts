// Holds back every request of every run, and lets one through at a time.
import assert from "node:assert/strict";
import { StoreError } from "../../../src/store/store.ts";
import type { MemoryRequest } from "../../support/memory_store.ts";
import type { Determinism, Dice } from "./determinism.ts";

const HOUR = 3_600_000;
const MAX_STEPS = 20_000;

export class Crash extends Error {}

export class Timeout extends StoreError {
  constructor() {
    super("unreachable", "The store did not answer.");
  }
}

/** What becomes of a request. After a timeout its run goes on, and the request may still take effect later. */
export type Outcome = "served" | "crash-before" | "crash-after" | "timeout";

/** One machine's line of runs. */
export class Actor {
  readonly waiting: { request: Omit<MemoryRequest, "phase">; decide(outcome: Outcome): void }[] = [];
  ended = false;
  /** It sleeps until others have finished this many runs in all. */
  wakesAt = 0;

  constructor(readonly name: string) {}
}

export class Scheduler {
  /** Every request in its order, to show how a schedule failed. */
  readonly trace: string[] = [];
  readonly tally = { crashes: 0, timeouts: 0, pauses: 0, pausesOverADay: 0 };
  runsEnded = 0;
  readonly #actors: Actor[] = [];
  readonly #failures: unknown[] = [];

  constructor(private readonly dice: Dice, private readonly determinism: Determinism) {}

  start(name: string, work: (actor: Actor) => Promise<unknown>) {
    const actor = new Actor(name);
    this.#actors.push(actor);
    work(actor).catch((error) => this.#failures.push(error)).finally(() => actor.ended = true);
    return actor;
  }

  /** Until every actor has ended. Without `mishaps`, none crashes or pauses. */
  async run(mishaps: boolean) {
    const switchOneIn = this.dice.pick([1, 4, 16, 64]);
    let current: Actor | undefined;
    for (let steps = 0;; steps++) {
      await this.determinism.settle();
      if (this.#actors.every(({ ended }) => ended)) break;
      assert.ok(steps < MAX_STEPS, "The runs never end.");
      const ready = this.#ready();
      if (ready.length === 0) continue;
      if (!ready.includes(current!) || this.dice.oneIn(switchOneIn)) current = this.dice.pick(ready);
      this.#step(current!, mishaps);
    }
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  /** If all that could go on are asleep, one wakes. */
  #ready() {
    const waiting = this.#actors.filter((actor) => actor.waiting.length > 0);
    const awake = waiting.filter(({ wakesAt }) => wakesAt <= this.runsEnded);
    if (awake.length > 0 || waiting.length === 0) return awake;
    const sleeper = this.dice.pick(waiting);
    sleeper.wakesAt = 0;
    return [sleeper];
  }

  #step(actor: Actor, mishaps: boolean) {
    const { dice, tally } = this;
    const at = dice.below(actor.waiting.length);
    const { operation, name } = actor.waiting[at].request;
    // Mishaps can strike anywhere, and are most likely around the steps of the protocol.
    const isStep =
      (operation === "create" && /^(backup\/)?(pending|snapshots|forgotten|notices|verdicts)/.test(name)) ||
      (operation === "delete" && /^(backup\/)?(data|meta|snapshots)/.test(name));
    const strikes = (oneIn: number) => mishaps && dice.oneIn(isStep ? oneIn : oneIn * 25);
    if (strikes(4)) {
      const isLong = dice.oneIn(3);
      tally[isLong ? "pausesOverADay" : "pauses"]++;
      actor.wakesAt = this.runsEnded + 1 + dice.below(3);
      this.determinism.now += isLong ? 25 * HOUR : HOUR / 60;
      return void this.trace.push(`${actor.name} pauses${isLong ? " for over a day" : ""}`);
    }
    const outcome = strikes(16) ? dice.pick(["crash-before", "crash-after", "timeout"] as const) : "served";
    if (outcome !== "served") tally[outcome === "timeout" ? "timeouts" : "crashes"]++;
    this.determinism.now += 10;
    this.trace.push(`${actor.name} ${operation} ${name}${outcome === "served" ? "" : `: ${outcome}`}`);
    actor.waiting.splice(at, 1)[0].decide(outcome);
  }
}
