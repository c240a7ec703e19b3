import assert from "node:assert/strict";
import { Claims } from "../../src/retrieval/claims.ts";
import { PendingError, type RetrievalEvent } from "../../src/retrieval/options.ts";
import { StoreError } from "../../src/store/store.ts";
import { DAY } from "../../src/base/time.ts";
import type { MemoryRequest } from "../support/memory_store.ts";
import { needOf, Packs, WHOLE } from "./packs.ts";

function refuseDeletes({ operation }: MemoryRequest) {
  if (operation === "delete") throw new StoreError("denied", "No deleting.");
}

function kinds(events: RetrievalEvent[], kind: RetrievalEvent["kind"]) {
  return events.filter((event) => event.kind === kind);
}

Deno.test("a wave's copies are read and deleted before more are requested", async () => {
  using repo = await Packs.create(Array(5).fill("archive"));
  const waveSize = Math.max(...repo.packs.map(({ blob }) => blob.size)) * 2;
  let left = repo.packs;
  for (const [copies, unread] of [[2, 5], [2, 3], [1, 1], [0, 0]]) {
    ({ left } = await repo.run({ yes: true, waveSize }, left));
    assert.deepEqual([repo.names("rehydrated").length, left.length], [copies, unread]);
    repo.store.finishRehydration();
  }
  assert.deepEqual([repo.count("rehydrate"), repo.names("claims")], [5, []]);
});

Deno.test("two machines that start at once make one copy of each pack", async () => {
  using repo = await Packs.create(["archive", "archive"]);
  const runs = await Promise.all([repo.run({ yes: true }), repo.run({ yes: true })]);
  assert.deepEqual(runs.map(({ pending }) => pending?.quote.states.rehydrating.count), [2, 2]);
  assert.deepEqual(repo.names("rehydrated").sort(), [repo.copyOf(0), repo.copyOf(1)].sort());
  repo.store.finishRehydration();
  await repo.run();
  assert.deepEqual([...repo.names("rehydrated"), ...repo.names("claims")], []);
});

Deno.test("a failed copy is requested again only within the cap", async () => {
  for (const [factor, requests, refusal] of [[1.5, 1, "over-cap"], [2, 2, undefined]] as const) {
    using repo = await Packs.create(["archive"]);
    const maxCost = (await repo.run()).quote.estimate.standard.total * factor;
    repo.before = ({ name }) => {
      const pending = name === "rehydrated/" && repo.store.blobs.get(repo.copyOf(0))?.rehydrating;
      if (pending) repo.arrive(repo.copyOf(0), repo.count("rehydrate") === 1);
    };
    const { pending, read } = await repo.run({ maxCost, wait: true });
    assert.deepEqual([repo.count("rehydrate"), pending?.refusal, read.length], [
      requests,
      refusal,
      requests - 1,
    ]);
  }
});

Deno.test("a copy that keeps failing ends the run, after the other packs", async () => {
  using repo = await Packs.create(["archive", "archive"]);
  repo.before = ({ name }) => {
    if (name === "rehydrated/") {
      for (const copy of repo.names("rehydrated")) repo.arrive(copy, copy === repo.copyOf(0));
    }
  };
  await assert.rejects(repo.run({ yes: true, wait: true }), { code: "rehydration-failed" });
  assert.deepEqual([repo.count("rehydrate"), repo.names("rehydrated")], [4, [repo.copyOf(0)]]);
});

Deno.test("where nothing may be deleted, a failed copy gets another name that any machine finds", async () => {
  using repo = await Packs.create(["archive", "archive"]);
  repo.before = refuseDeletes;
  await repo.run({ yes: true });
  repo.arrive(repo.copyOf(0), true);
  for (let run = 0; run < 2; run++) await repo.run({ yes: true });
  repo.store.finishRehydration();
  const { read, events } = await repo.run();
  assert.deepEqual([read.length, repo.count("rehydrate")], [2, 3]);
  assert.deepEqual(kinds(events, "copy-kept"), [{ kind: "copy-kept", reason: "cannot-delete" }]);
  repo.before = undefined;
  await repo.run({}, repo.packs, "check");
  assert.deepEqual(repo.names("rehydrated"), [], "a finished job holds no copy");
});

Deno.test("a job leaves the copies that another is waiting for", async () => {
  using repo = await Packs.create(["archive", "archive", "archive"]);
  const two = repo.packs.slice(0, 2);
  await repo.run({ yes: true }, two);
  await repo.run({ yes: true }, repo.packs, "check");
  repo.store.finishRehydration();
  const { events } = await repo.run({}, repo.packs, "check");
  assert.deepEqual(kinds(events, "copy-kept"), [{ kind: "copy-kept", reason: "shared" }]);
  assert.deepEqual(repo.names("rehydrated"), [repo.copyOf(0), repo.copyOf(1)]);
  assert.equal((await repo.run({}, two)).read.length, 2);
  assert.deepEqual([repo.count("rehydrate"), repo.names("rehydrated"), repo.names("claims")], [3, [], []]);
});

Deno.test("a job sees a claim that is made while it reads, and two that end together leave no copy", async () => {
  using repo = await Packs.create(["archive"]);
  await repo.run({ yes: true });
  repo.store.finishRehydration();
  const jobs = [await repo.open(), await repo.open({}, "other")];
  for (const job of jobs) {
    await job.plan(repo.packs.map(needOf));
    await job.agree();
  }
  for (const job of jobs) await job.done(repo.packs[0]);
  assert.deepEqual(repo.names("rehydrated"), [repo.copyOf(0)]);
  await Promise.all(jobs.map((job) => job.close(true)));
  assert.deepEqual([...repo.names("rehydrated"), ...repo.names("claims")], []);
});

Deno.test("a claim that is old, damaged or archived holds nothing back", async () => {
  for (
    const change of [{ created: Date.now() - 15 * DAY }, { bytes: new Uint8Array(99) }, { tier: "archive" }]
  ) {
    using repo = await Packs.create(["archive"]);
    await repo.run({ yes: true }, repo.packs, "abandoned");
    repo.store.finishRehydration();
    Object.assign(repo.store.blobs.get(repo.names("claims")[0])!, change);
    assert.deepEqual([(await repo.run()).read.length, repo.names("rehydrated")], [1, []]);
  }
});

Deno.test("a claim of many packs is spread over blobs, and counts only once all are there", async () => {
  using repo = await Packs.create([]);
  const { repository } = await repo.open();
  const open = async () => {
    const claims = new Claims(repository, "job", repository.local.newScratch(), 2);
    await claims.refresh();
    return claims;
  };
  const claimed = async () => {
    const { awaited, finished } = (await open()).own;
    return [awaited, finished].map((packs) => [...packs].map((name) => name[0]).join(""));
  };
  const named = (digits) => [...digits].map((digit) => digit.repeat(32));
  await (await open()).record(named("123"), named("345"));
  assert.deepEqual([await claimed(), repo.names("claims").length], [["123", "45"], 3]);

  repo.before = ({ operation }) => {
    if (operation === "create" && repo.names("claims").length > 3) throw new Error("killed");
  };
  await assert.rejects((await open()).record(named("6789"), []), /killed/);
  assert.deepEqual(await claimed(), ["123", "45"]);

  repo.before = undefined;
  await (await open()).record(named("abc"), []);
  assert.deepEqual([await claimed(), repo.names("claims").length], [["abc", ""], 2]);
});

Deno.test("a rerun knows what earlier runs finished, and clears a copy that they left", async () => {
  using repo = await Packs.create(["archive", "archive"]);
  await repo.run({ yes: true });
  repo.arrive(repo.copyOf(0));
  await repo.run();
  const { awaited, finished } = await (await repo.open()).earlier();
  assert.deepEqual([[...finished], [...awaited]], repo.packs.map(({ name }) => [name]));
  repo.store.finishRehydration();
  const dryRun = await repo.open();
  await dryRun.plan([]);
  await dryRun.close(true);
  assert.equal(repo.names("rehydrated").length, 1);
  await repo.run({}, []);
  assert.deepEqual([repo.names("rehydrated"), (await (await repo.open()).earlier()).finished.size], [[], 0]);
});

Deno.test("a copy stays if the job fails while reading it", async () => {
  using repo = await Packs.create(["archive"]);
  await repo.run({ yes: true });
  repo.store.finishRehydration();
  const retrieval = await repo.open();
  const plan = await retrieval.plan(repo.packs.map(needOf));
  await assert.rejects(
    retrieval.readEach(plan.packs, () => Promise.reject(new Error("disk full"))),
    /disk full/,
  );
  await retrieval.close(false);
  assert.deepEqual((await repo.run()).read, [repo.copyOf(0)]);
});

Deno.test("a copy that a job reads but is not done with stays, and the job no longer waits", async () => {
  using repo = await Packs.create(["archive"]);
  await repo.run({ yes: true });
  repo.store.finishRehydration();
  const retrieval = await repo.open();
  await retrieval.readEach(repo.packs.map(needOf), () => Promise.resolve());
  await retrieval.close(true);
  assert.deepEqual([repo.names("rehydrated"), repo.names("claims")], [[repo.copyOf(0)], []]);
});

Deno.test("a copy that is deleted just before its read is requested again", async () => {
  using repo = await Packs.create(["archive"]);
  await repo.run({ yes: true });
  repo.store.finishRehydration();
  repo.before = ({ operation, name }) =>
    operation === "read" && name === repo.copyOf(0) && repo.store.blobs.delete(name);
  const { pending } = await repo.run({ yes: true });
  assert.deepEqual([pending?.quote.states.rehydrating.count, repo.count("rehydrate")], [1, 2]);
});

Deno.test("a pack that someone rehydrates in place is awaited, not copied", async () => {
  using repo = await Packs.create(["archive"]);
  await repo.store.thaw(repo.packs[0].blob.name, "hot", "standard");
  const { read } = await repo.run({
    wait: true,
    onEvent: ({ kind }) => kind === "waiting" && repo.store.finishRehydration(),
  });
  assert.deepEqual([read, repo.count("rehydrate")], [[repo.packs[0].blob.name], 0]);
});

Deno.test("a pack that is pruned before its request reaches its reader as not found", async () => {
  using repo = await Packs.create(["archive"]);
  repo.before = ({ operation }) =>
    operation === "rehydrate" && repo.store.blobs.delete(repo.packs[0].blob.name);
  await assert.rejects(repo.run({ yes: true }), { code: "not-found" });
});

Deno.test("of a chunk's copies, one that is online or paid for comes first", async () => {
  using repo = await Packs.create([]);
  let id;
  for (const tier of ["archive", "archive", "archive", "cold", "hot"] as const) id = await repo.add(tier, 7);
  await repo.run({ yes: true }, repo.packs.slice(1, 3));
  repo.arrive(repo.copyOf(2));
  const { states } = await repo.open();
  assert.deepEqual(
    states.copiesOf(id!).map(({ pack }) => pack.name),
    repo.packs.map(({ name }) => name).reverse(),
  );
});

Deno.test("a job that streams gets all its packs at once, and one that goes offline later", async () => {
  using repo = await Packs.create(["archive", "archive", "hot"]);
  const gather = async (terms = {}) => {
    const retrieval = await repo.open(terms);
    return await retrieval.bringOnline(await retrieval.plan(repo.packs.map(needOf)));
  };
  await assert.rejects(gather(), { code: "no-consent" });
  await assert.rejects(gather({ yes: true, waveSize: 1 }), PendingError);
  assert.equal(repo.count("rehydrate"), 2);
  repo.before = ({ operation }) => operation === "list" && repo.store.finishRehydration();
  const read = await gather({ yes: true });
  const late = repo.store.blobs.get(repo.packs[2].blob.name)!;
  late.tier = "archive";
  assert.deepEqual(await Promise.all([read(repo.packs[2], WHOLE), read(repo.packs[2], WHOLE)]), [
    late.bytes,
    late.bytes,
  ]);
  assert.equal(repo.count("rehydrate"), 3);
});

Deno.test("an interrupt ends the wait", async () => {
  using repo = await Packs.create(["archive"]);
  const interrupt = new AbortController();
  const onEvent = ({ kind }: RetrievalEvent) => kind === "waiting" && interrupt.abort(new Error("Ctrl-C"));
  await assert.rejects(repo.run({ yes: true, wait: true, signal: interrupt.signal, onEvent }), /Ctrl-C/);
});
