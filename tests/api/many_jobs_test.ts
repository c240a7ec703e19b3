// Jobs in one process, at once and in turn, as a web page or the scheduler runs them.
import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { existsSync } from "node:fs";
import { Connection } from "../../src/api/open.ts";
import { archiveBackup } from "../../src/api/archive.ts";
import { listRuns } from "../../src/api/history.ts";
import { withContext } from "../../src/api/job.ts";
import { changeKeyPassphrase, listKeys } from "../../src/api/key.ts";
import { ls } from "../../src/api/ls.ts";
import { restoreSnapshot } from "../../src/api/restore.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";

const LINUX = { ignore: Deno.build.os !== "linux" };
const THREADS = { entry: import.meta.resolve("../../src/cli/worker.ts"), workers: 1 };
const TREE = { "a/x": "x", "a/big": seededBytes(1_500_000), "b/y": seededBytes(9000, 2), "c/z": "z" };

const archive = (box, name, options?) =>
  box.call(archiveBackup, { name, operands: [box.path("source", name)] }, options);
const restore = (box, name, target, options?) =>
  box.call(restoreSnapshot, { name, target: box.path(target) }, options);
const list = async (box, name, options?) =>
  (await Array.fromAsync(box.call(ls, { name }, options))).flatMap(({ rows }) =>
    rows.map(({ path }) => path)
  );
const results = (box) =>
  listRuns(box.caller()[0], box, {}).runs.map(({ command, name, result }) => `${command} ${name} ${result}`)
    .sort();

/** Holds each job at its first request for file content, until `release`. `full` resolves once `count` wait. */
function gate(count) {
  const [full, open] = [Promise.withResolvers(), Promise.withResolvers()];
  const hook = () => {
    let hasCome = false;
    return async ({ name, operation }) => {
      if (!name.startsWith("data/") || operation === "list") return;
      if (!hasCome && --count === 0) full.resolve();
      hasCome = true;
      await open.promise;
    };
  };
  return { hook, full: full.promise, release: open.resolve };
}

Deno.test("two archives, a restore and a listing run at once", async () => {
  using box = await new MemoryBox(TREE).init();
  await archive(box, "c");
  const { hook, full, release } = gate(3);
  const jobs = Promise.all([
    archive(box, "a", { hook: hook() }),
    archive(box, "b", { hook: hook() }),
    restore(box, "c", "c", { hook: hook() }),
  ]);
  await Promise.race([full, jobs]);
  assert.deepEqual(await list(box, "c"), ["z"]);
  assert.equal(results(box).filter((line) => line.endsWith("running")).length, 3);
  release();
  assert.deepEqual((await jobs).map(({ outcome }) => outcome), ["success", "success", "success"]);
  await Promise.all(["a", "b"].map((name) => restore(box, name, name, { cold: true })));
  for (const name of ["a", "b", "c"]) assertSameTree(box.path(name), box.path("source", name));
  assert.deepEqual(box.warnings, []);
});

Deno.test("the locks hold between the jobs of one process", async () => {
  using box = await new MemoryBox(TREE).init();
  await archive(box, "c");
  const { hook, full, release } = gate(2);
  const jobs = Promise.all([
    archive(box, "a", { hook: hook() }),
    restore(box, "c", "target", { hook: hook() }),
  ]);
  await Promise.race([full, jobs]);
  await assert.rejects(archive(box, "a"), /already being archived/);
  await assert.rejects(archive(box, "c"), /already being restored/);
  await assert.rejects(restore(box, "c", "source/a"), /is being archived/);
  await assert.rejects(restore(box, "c", "target"), /is being restored into/);
  release();
  await jobs;
  assert.equal((await archive(box, "a")).status, "unchanged");
});

Deno.test("cancelling one job leaves the others of its connection alone", async () => {
  using box = await new MemoryBox(TREE).init();
  const { hook, full, release } = gate(1);
  const [connection, stop] = [box.connect({ hook: hook() }), new AbortController()];
  const onThreads = (name, signal?) =>
    withContext(
      box.caller({ signal })[0],
      THREADS,
      (context) => archiveBackup(context, connection, { name, operands: [box.path("source", name)] }),
    );
  const [cancelled, other] = [assert.rejects(onThreads("a", stop.signal)), onThreads("b")];
  await Promise.race([full, other]);
  stop.abort();
  release();
  await Promise.all([cancelled, other]);
  assert.deepEqual(results(box), ["archive a interrupted", "archive b success"]);
  assert.equal((await archive(box, "a", { connection })).status, "created");
  await restore(box, "b", "b");
  assertSameTree(box.path("b"), box.path("source/b"));
});

Deno.test("a connection asks once for all its jobs, and remembers neither an outage nor a removed key", async () => {
  using box = await new MemoryBox().init();
  const setPassphrase = (passphrase, newPassphrase) =>
    box.call(changeKeyPassphrase, {}, {
      ask: { passphrase: () => passphrase, newPassphrase: () => newPassphrase },
    });
  await setPassphrase(undefined, "first");
  const answers = ["wrong", "first", "second"];
  let isDown = true;
  const connection = box.connect({
    ask: { passphrase: () => answers.shift() },
    hook: () => assert.ok(!isDown, "outage"),
  });
  const keys = () => box.call(listKeys, {}, { connection });
  await assert.rejects(keys(), /outage/);
  isDown = false;
  await Promise.all([keys(), keys(), keys()]);
  assert.deepEqual(answers, ["second"]);
  await setPassphrase("first", "second");
  await assert.rejects(keys(), { code: "wrong-passphrase" });
  assert.deepEqual((await keys()).map(({ current }) => current), [true]);
});

/** Counts the timers and the threads that have been started and not ended, until it is disposed of. */
function watchLeftovers() {
  const real = { setInterval, clearInterval, Worker };
  const live = new Set();
  let threads = 0;
  Object.assign(globalThis, {
    setInterval(...args) {
      const timer = real.setInterval(...args);
      live.add(timer);
      return timer;
    },
    clearInterval(timer) {
      live.delete(timer);
      real.clearInterval(timer);
    },
    Worker: class extends Worker {
      constructor(...args) {
        super(...args);
        threads++;
        live.add(this);
      }
      override terminate() {
        live.delete(this);
        super.terminate();
      }
    },
  });
  return { live, threads: () => threads, [Symbol.dispose]: () => void Object.assign(globalThis, real) };
}

/** Other test files run in this process too, so only the files of this box count. */
function openFiles(box) {
  return [...Deno.readDirSync("/proc/self/fd")].flatMap(({ name }) => {
    try {
      return Deno.readLinkSync(`/proc/self/fd/${name}`);
    } catch {
      return [];
    }
  }).filter((path) => path.startsWith(box.root)).sort();
}

Deno.test(
  "many jobs in turn leave no descriptor, timer, thread, listener or temporary folder",
  LINUX,
  async () => {
    using box = await new MemoryBox(TREE).init();
    box.repository.close();
    using leftovers = watchLeftovers();
    const { signal } = new AbortController();
    const options = { signal, connection: box.connect() };
    // A cache that cannot be made gives each job a temporary one.
    box.write({ "not-a-folder": "" }, box.root);
    const homeless = new Connection({ cacheDir: box.path("not-a-folder") }, options.connection.caller);
    const temporary = [];
    for (let round = 0; round < 15; round++) {
      box.write({ "b/y": `${round}`.repeat(round + 1) });
      await archive(box, "b", options);
      await restore(box, "b", `target-${round}`, options);
      await list(box, "b", options);
      for await (const _ of box.call(ls, { name: "b" }, options)) break;
      await assert.rejects(restore(box, "nothing", "nowhere", options));
      await homeless.withRepository(
        box.caller(options)[0],
        {},
        ({ local }) => temporary.push(local.cacheDirectory),
      );
    }
    await withContext(
      box.caller(options)[0],
      THREADS,
      (context) =>
        archiveBackup(context, options.connection, { name: "a", operands: [box.path("source/a")] }),
    );
    assert.ok(leftovers.threads() > 0);
    assert.deepEqual([...leftovers.live], []);
    assert.deepEqual(openFiles(box), []);
    assert.deepEqual(getEventListeners(signal, "abort"), []);
    assert.deepEqual([
      new Set(temporary).size,
      temporary.filter((path) => existsSync(path)),
    ], [15, []]);
    assert.deepEqual(
      pathsIn(box.path("state/locks")).filter((name) => name.startsWith("run-")),
      [],
    );
  },
);
