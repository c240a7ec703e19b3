import assert from "node:assert/strict";
import { parseCost } from "../../src/settings/parsers.ts";
import { GiB } from "../../src/base/buffers.ts";
import { Packs } from "./packs.ts";

Deno.test("Hot packs are read with no listing, event, question or price", async () => {
  using repo = await Packs.create(["hot", "hot"]);
  const { read, events, quote, pending } = await repo.run({ maxCost: 0 });
  assert.deepEqual([read.length, events, quote.estimate.high.total, pending], [2, [], 0, undefined]);
  assert.deepEqual(repo.requests.filter(({ name }) => /^(rehydrated|claims)/.test(name)), []);
});

Deno.test("without consent nothing is written, and what is online is still read", async () => {
  using repo = await Packs.create(["archive", "hot", "archive"]);
  const refusals = [
    [{ wait: true }, "no-consent"],
    [{ ask: () => Promise.resolve(false) }, "declined"],
    [{ maxCost: 0 }, "over-cap"],
    [{ maxCost: 0.0001, yes: true }, "over-cap"],
  ] as const;
  for (const [terms, refusal] of refusals) {
    const { read, left, pending } = await repo.run(terms);
    assert.deepEqual([read, left.length, pending?.refusal], [[repo.packs[1].blob.name], 2, refusal]);
  }
  assert.equal(repo.count("rehydrate") + repo.count("create"), 0);
});

Deno.test("the cap is held against all waves, not the first", async () => {
  using repo = await Packs.create(["archive", "archive", "archive"]);
  const { total } = (await repo.run()).quote.estimate.standard;
  assert.equal((await repo.run({ waveSize: 1, maxCost: total * 0.99 })).pending?.refusal, "over-cap");
  assert.equal(repo.count("rehydrate"), 0);
  repo.before = ({ operation }) => operation === "list" && repo.store.finishRehydration();
  assert.equal((await repo.run({ waveSize: 1, maxCost: total })).read.length, 3);
});

Deno.test("a rerun's estimate leaves out what has been paid for", async () => {
  using repo = await Packs.create(["archive"]);
  const first = (await repo.run({ yes: true })).quote.estimate.standard;
  const { quote, pending } = await repo.run();
  const { retrieval, storage, egress } = quote.estimate.standard;
  assert.deepEqual([retrieval, storage, egress, pending?.refusal], [0, 0, first.egress, undefined]);
  assert.ok(first.retrieval > 0 && first.storage > 0);
});

Deno.test("one yes covers every wave, and the question is not asked again after a no", async () => {
  for (const answer of [true, false]) {
    using repo = await Packs.create(["archive", "hot", "archive"]);
    repo.before = ({ operation }) => operation === "list" && repo.store.finishRehydration();
    let asked = 0;
    const { read } = await repo.run({ waveSize: 1, ask: () => Promise.resolve(++asked > 0 && answer) });
    assert.deepEqual([asked, read.length], [1, answer ? 3 : 1]);
  }
});

Deno.test("a yes does not cover a pack that is archived after it", async () => {
  using repo = await Packs.create(["archive", "hot"]);
  const offline: number[] = [];
  await repo.run({
    ask: ({ states }) => {
      repo.store.blobs.get(repo.packs[1].blob.name)!.tier = "archive";
      return Promise.resolve(offline.push(states.offline.count) === 1);
    },
  });
  assert.deepEqual([offline, repo.count("rehydrate")], [[1, 1], 1]);
});

Deno.test("raising the priority needs consent, and is done once", async () => {
  using repo = await Packs.create(["archive", "archive"]);
  await repo.run({ yes: true });
  assert.equal((await repo.run({ priority: "high" })).pending?.refusal, "no-consent");
  assert.equal(repo.count("thaw"), 0);
  for (let run = 0; run < 2; run++) await repo.run({ priority: "high", yes: true });
  assert.deepEqual([repo.count("thaw"), repo.count("rehydrate")], [2, 2]);
});

Deno.test("every tier needs consent from a euro, egress included, and a cap binds any tier", async () => {
  const cases = [
    ["cool", 11, {}, undefined],
    ["cool", 13, {}, "no-consent"],
    ["cold", 9, {}, undefined],
    ["cold", 10, {}, "no-consent"],
    ["cold", 36, { yes: true }, undefined],
    ["cool", 10, { maxCost: 0.5 }, "over-cap"],
    ["cool", 10, { maxCost: 1 }, undefined],
    ["hot", 13, {}, undefined],
    ["hot", 14, {}, "no-consent"],
    ["hot", 1000, { yes: true }, undefined],
    ["hot", 10, { maxCost: 0.5 }, "over-cap"],
    ["hot", 1000, { maxCost: 76 }, undefined],
    ["hot", 1000, { maxCost: 164, region: "nowhere" }, "over-cap"],
    ["hot", 1000, { maxCost: 164, region: undefined }, "over-cap"],
    ["hot", 1000, { maxCost: 165, region: "nowhere" }, undefined],
    ["hot", 1000, { maxCost: 50 }, "over-cap"],
  ] as const;
  using repo = await Packs.create(["hot", "cool", "cold"]);
  for (const [tier, size, terms, refusal] of cases) {
    const retrieval = await repo.open(terms);
    const pack = repo.packs.find(({ blob }) => blob.tier === tier)!;
    const plan = await retrieval.plan([{ pack, bytes: size * GiB, reads: size * 256 }]);
    const left = await retrieval.readEach(plan.packs, () => Promise.resolve());
    assert.deepEqual(
      [retrieval.pending?.refusal, [...left].length],
      [refusal, refusal ? 1 : 0],
      `${tier} ${size}`,
    );
  }
});

Deno.test("small downloads add up over a run, and a large one is priced before it is asked for", async () => {
  using repo = await Packs.create(["hot", "hot"]);
  const retrieval = await repo.open();
  const left = [];
  for (const pack of repo.packs) {
    const plan = await retrieval.plan([{ pack, bytes: 10 * GiB, reads: 1 }]);
    left.push([...await retrieval.readEach(plan.packs, () => Promise.resolve())].length);
  }
  assert.deepEqual(left, [0, 1]);
  const events: string[] = [];
  const streaming = await repo.open({ onEvent: ({ kind }) => events.push(kind) });
  const plan = await streaming.plan([{ pack: repo.packs[0], bytes: 1024 * GiB, reads: 1 }]);
  await assert.rejects(streaming.bringOnline(plan), { code: "no-consent" });
  assert.deepEqual([events, plan.quote.estimate.standard.total.toFixed(2)], [["priced"], "76.62"]);
});

Deno.test("the egress of copies is agreed for the job that requested them, and for no other", async () => {
  using repo = await Packs.create(["archive"]);
  const refusalOf = async (job: string, terms = {}) => {
    const retrieval = await repo.open(terms, job);
    const plan = await retrieval.plan([{ pack: repo.packs[0], bytes: 100 * GiB, reads: 1 }]);
    await retrieval.readEach(plan.packs, () => Promise.resolve());
    await retrieval.close(true);
    return retrieval.pending?.refusal;
  };
  await refusalOf("restore", { yes: true });
  repo.store.finishRehydration();
  assert.deepEqual([await refusalOf("export"), await refusalOf("export"), await refusalOf("restore")], [
    "no-consent",
    "no-consent",
    undefined,
  ]);
});

Deno.test("a cap is taken as people write it, unless it is ambiguous", () => {
  const spellings = {
    "5": 5,
    " €2.50": "2.5 EUR",
    "2,50 EUR": "2.5 EUR",
    "$5": "5 USD",
    "0,005": 0.005,
    ".5€": "0.5 EUR",
    "1,200.50": 1200.5,
    "0": 0,
  };
  for (const [text, euros] of Object.entries(spellings)) assert.equal(parseCost(text), euros);
  assert.throws(() => parseCost("1,200"), /could mean 1200 or 1.200/);
  for (const text of ["", "-1", "£5", "five", "Infinity", "1.2.3"]) {
    assert.throws(() => parseCost(text), /not an amount in euros/);
  }
});
