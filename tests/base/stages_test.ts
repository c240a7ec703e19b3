import assert from "node:assert/strict";
import * as fc from "fast-check";
import { generatorStage, mapEach, mapStage, yieldToEvents } from "../../src/base/stages.ts";
import { TaskGroup } from "../../src/base/concurrency.ts";
import { forAll } from "../format/arbitraries.ts";

/** Counts up for ever, and tells how far it got and whether it was stopped. */
function counter() {
  const state = { taken: 0, stopped: false };
  state.numbers = (function* () {
    try {
      while (true) yield state.taken++;
    } finally {
      state.stopped = true;
    }
  })();
  return state;
}

/** Work that ends when the scheduler says, and counts how much of it runs at once. */
function gauge(scheduler) {
  const state = { running: 0, peak: 0, done: 0 };
  state.work = async (item) => {
    state.peak = Math.max(state.peak, ++state.running);
    await scheduler.schedule(Promise.resolve());
    state.running--;
    state.done++;
    return item;
  };
  return state;
}

const limit = fc.integer({ min: 1, max: 5 });

Deno.test("results keep their order and the limit holds, in whatever order the work ends", () =>
  forAll([fc.scheduler(), fc.array(fc.nat()), limit], async (scheduler, items, limit) => {
    const state = gauge(scheduler);
    assert.deepEqual(await scheduler.waitFor(Array.fromAsync(mapEach(items, limit, state.work))), items);
    assert.ok(state.peak <= limit);
  }));

Deno.test("a map uses its whole limit, and a slow reader holds the source back", async () => {
  const source = counter();
  let started = 0;
  const reader = mapEach(source.numbers, 4, (item) => Promise.resolve(started++ && item)).getReader();
  await reader.read();
  await yieldToEvents();
  assert.equal(started, 4);
  assert.ok(source.taken <= 6);
  await reader.cancel();
  await yieldToEvents();
  assert.ok(source.stopped);
});

Deno.test("a map fails with its first failure in order, after the results before it, and stops the source", async () => {
  const source = counter();
  const results = [];
  const mapped = mapEach(source.numbers, 4, async (item) => {
    if (item === 2) await yieldToEvents();
    if (item >= 2) throw new Error(`Item ${item}.`);
    return item;
  });
  await assert.rejects(
    mapped.pipeTo(new WritableStream({ write: (item) => void results.push(item) })),
    /Item 2/,
  );
  await yieldToEvents();
  assert.deepEqual([results, source.stopped], [[0, 1], true]);
});

Deno.test("a failing source fails the stages after it", async () => {
  function* failing() {
    yield 1;
    throw new Error("Source.");
  }
  const passOn = generatorStage((input) => input);
  await assert.rejects(
    Array.fromAsync(mapEach(failing(), 2, (item) => Promise.resolve(item)).pipeThrough(passOn)),
    /Source/,
  );
});

Deno.test("a generator stage may yield many for one, and its failure stops the source", async () => {
  const source = counter();
  const results = [];
  const twice = generatorStage(async function* (input) {
    for await (const item of input) {
      if (item === 2) throw new Error("Stage.");
      yield* [item, item];
    }
  });
  await assert.rejects(async () => {
    for await (const item of ReadableStream.from(source.numbers).pipeThrough(twice)) results.push(item);
  }, /Stage/);
  await yieldToEvents();
  assert.deepEqual([results, source.stopped], [[0, 0, 1, 1], true]);
});

Deno.test("a task group keeps its limit with several callers, and finishes all tasks", () =>
  forAll([fc.scheduler(), fc.nat(12), limit], async (scheduler, count, limit) => {
    const state = gauge(scheduler);
    const group = new TaskGroup(limit);
    const starts = Array.from({ length: count }, () => group.start(state.work));
    await scheduler.waitFor(Promise.all(starts).then(() => group.finish()));
    assert.deepEqual([state.done, state.peak], [count, Math.min(count, limit)]);
  }));

Deno.test("after a failure a task group starts nothing, and waits for what runs before it throws", async () => {
  const group = new TaskGroup(2);
  let ended = false;
  await group.start(() => yieldToEvents().then(() => ended = true));
  await group.start(() => Promise.reject(new Error("First.")));
  await assert.rejects(group.start(() => assert.fail()), /First/);
  await assert.rejects(group.finish(), /First/);
  assert.ok(ended);
});

Deno.test("a row of lockstep stages takes no item before the last one is dealt with", async () => {
  let taken = 0;
  const row = ReadableStream.from([1, 2, 3])
    .pipeThrough(mapStage((item) => taken = item))
    .pipeThrough(mapStage((item) => item))
    .pipeThrough(mapStage((item) => item));
  for await (const item of row) {
    await yieldToEvents();
    assert.equal(taken, item);
  }
  assert.equal(taken, 3);
});
