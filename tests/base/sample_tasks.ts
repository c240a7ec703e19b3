// A task set, and the module that its threads start from.
import { DamageError, FirnError } from "../../src/base/errors.ts";
import { serveTasks } from "../../src/base/workers.ts";

export const sampleTasks = {
  name: "sample",
  create(setup) {
    if (setup === "broken") throw new Error("No setup.");
    const instance = crypto.randomUUID();
    return {
      who: () => ({ setup, instance }),
      reverse: (bytes) => ({ bytes: bytes.reverse(), transfer: [bytes.buffer] }),
      /** Returns once two threads are in it. */
      meet(shared) {
        if (Atomics.add(shared, 0, 1) === 0) return Atomics.wait(shared, 0, 1, 20_000) !== "timed-out";
        Atomics.notify(shared, 0);
        return true;
      },
      fail(kind) {
        throw {
          damage: new DamageError("Torn."),
          known: new FirnError("known", "Told."),
          bug: new TypeError("Bug."),
        }[kind];
      },
      hang: () => new Promise(() => {}),
      crash: () => new Promise(() => setTimeout(() => reportError("a crash that the test asked for"))),
    };
  },
};

if ("WorkerGlobalScope" in globalThis) serveTasks({ sample: () => Promise.resolve(sampleTasks) });
