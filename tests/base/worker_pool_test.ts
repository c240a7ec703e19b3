import assert from "node:assert/strict";
import { DamageError } from "../../src/base/errors.ts";
import { INLINE_WORKERS, WorkerPool } from "../../src/base/workers.ts";
import { sampleTasks } from "./sample_tasks.ts";

async function withPool(size, test) {
  const pool = new WorkerPool(import.meta.resolve("./sample_tasks.ts"), size);
  try {
    await test(pool.use(sampleTasks, "first"), pool);
  } finally {
    pool.close();
  }
}

Deno.test("tasks run on several threads at once, and never on more than the pool's size", () =>
  withPool(2, async (tasks) => {
    const shared = new Int32Array(new SharedArrayBuffer(4));
    // The first blocks its thread, so one of the others has to meet it from a second.
    const met = await Promise.all([1, 2, 3].map(() => tasks.run("meet", shared)));
    assert.deepEqual(met, [true, true, true]);
    const answers = await Promise.all(Array.from({ length: 50 }, () => tasks.run("who")));
    assert.equal(new Set(answers.map(({ instance }) => instance)).size, 2);
  }));

Deno.test("each use of a set has its own setup, and buffers move both ways", () =>
  withPool(1, async (tasks, pool) => {
    const answers = await Promise.all(
      [tasks, pool.use(sampleTasks, "second"), tasks].map((runner) => runner.run("who")),
    );
    assert.deepEqual(answers.map(({ setup }) => setup), ["first", "second", "first"]);
    const bytes = Uint8Array.of(1, 2, 3);
    assert.deepEqual((await tasks.run("reverse", bytes, [bytes.buffer])).bytes, Uint8Array.of(3, 2, 1));
    assert.ok(bytes.buffer.detached);
  }));

Deno.test("a task that fails, or cannot be sent, fails alone", () =>
  withPool(1, async (tasks, pool) => {
    await assert.rejects(tasks.run("who", () => {}), { name: "DataCloneError" });
    await assert.rejects(tasks.run("fail", "damage"), DamageError);
    await assert.rejects(tasks.run("fail", "known"), { code: "known", message: "Told." });
    await assert.rejects(tasks.run("fail", "bug"), { message: "Bug.", stack: /sample_tasks/ });
    await assert.rejects(pool.use(sampleTasks, "broken").run("who"), /No setup/);
    assert.equal((await tasks.run("who")).setup, "first");
  }));

Deno.test("closing fails the running, the waiting and all later tasks with its reason", () =>
  withPool(1, async (tasks, pool) => {
    await tasks.run("who");
    const started = [1, 2, 3].map(() => tasks.run("hang"));
    pool.close("stop");
    const results = await Promise.allSettled([...started, tasks.run("who")]);
    assert.deepEqual(results.map(({ reason }) => reason), ["stop", "stop", "stop", "stop"]);
  }));

Deno.test("a thread that dies fails the tasks and hangs none", () =>
  withPool(1, async (tasks) => {
    const results = await Promise.allSettled(["crash", "hang", "hang"].map((task) => tasks.run(task)));
    for (const { reason } of results) assert.match(reason.message, /A worker thread failed/);
  }));

Deno.test("inline workers set up once, and fail as a pool does", async () => {
  const tasks = INLINE_WORKERS.use(sampleTasks, "inline");
  assert.deepEqual(await tasks.run("who"), await tasks.run("who"));
  await assert.rejects(tasks.run("fail", "damage"), DamageError);
});
