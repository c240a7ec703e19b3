// Every job that pays for data, against a cloud that rehydrates in place and lets the copy expire.
import assert from "node:assert/strict";
import { archiveBackup } from "../../src/api/archive.ts";
import { cat } from "../../src/api/cat.ts";
import { check as checkJob } from "../../src/api/check.ts";
import { exportSnapshot } from "../../src/api/export.ts";
import { restoreJson, restoreSnapshot } from "../../src/api/restore.ts";
import { DAY, HOUR } from "../../src/base/time.ts";
import { forget } from "../../src/api/forget.ts";
import { prune } from "../../src/api/prune.ts";
import { offerLines, pendingText, quoteLines } from "../../src/retrieval/price_text.ts";
import { parseAmount } from "../../src/settings/parsers.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";
import { Icebox } from "./in_place_store.ts";

const [A, B] = [seededBytes(20_000, 1), seededBytes(20_000, 2)];
const REGION = { region: "north1" };
const CURRENCIES = [{ code: "USD", symbol: "$", name: "dollar" }, { code: "EUR", symbol: "€", name: "euro" }];

class Box extends Icebox {
  /** Two archived packs, for the files `a` and `b`. */
  static async create() {
    const box = await new Box().init({ hasTiers: true }, "archive");
    await box.backUp({ a: A });
    await box.backUp({ b: B });
    assert.equal(box.packs.length, 2);
    return box;
  }

  get target() {
    return this.path("target");
  }

  get packs() {
    return this.names("data/");
  }

  get requested() {
    return this.requests.map(({ name }) => name).sort();
  }

  backUp(tree) {
    this.write(tree);
    return this.call(archiveBackup, { operands: [this.source], name: "n", force: true });
  }

  restore(request = {}, options = {}) {
    return this.call(restoreSnapshot, { target: this.target, ...REGION, ...request }, options);
  }

  async cat(path, request = {}, options = {}) {
    const parts = this.call(cat, { path, ...REGION, ...request }, options);
    return (await Array.fromAsync(parts, (part) => [...part])).flat();
  }

  told(kind) {
    return this.events.flatMap(({ event }) => event?.kind === kind ? [event] : []);
  }

  /** Has all that is under way arrive whenever the job looks. */
  get arriving() {
    return { hook: ({ operation }) => void (operation === "list" && this.arrive()) };
  }

  /** Has the last pack expire just before the job first reads it. */
  expiring(last = this.packs.at(-1)!) {
    let times = 1;
    return {
      hook: ({ operation, name }) => {
        if (operation === "list") this.arrive();
        if (operation === "read" && name === last && times-- > 0) this.expire([last]);
      },
    };
  }
}

Deno.test("prices, priorities, currency and region are the store's own", async () => {
  using box = await Box.create();
  const result = await box.restore({ dryRun: true, yes: true, region: undefined });
  const { quote } = result.retrieval;
  assert.deepEqual(quoteLines(quote).slice(1).map((line) => line.trim().replace(/ +/g, " ")), [
    "Bulk Standard Expedited",
    "Retrieval $0.00 <$0.01 <$0.01",
    "Operations $2.00 $4.00 $20.00",
    "Temporary copy, 7 days <$0.01 <$0.01 <$0.01",
    "Download, at most <$0.01 <$0.01 <$0.01",
    "Total $2.01 $4.01 $20.01",
    "In any region, at most $3.01 $6.01 $30.01",
    "Wait, about 12 h 5 h 5 min",
    "Prices for north-1 as of 2026-05 (before tax). firn does not know your region.",
    "Give it with --region.",
  ]);
  assert.match(offerLines(quote).join(" "), /^About \$2.01 and 12 h at bulk priority, or .* at expedited\.$/);
  const { cost } = JSON.parse(JSON.stringify(restoreJson(result)));
  assert.deepEqual([cost.currency, Math.floor(cost.expedited), cost.high, cost.waitHours], [
    "USD",
    20,
    undefined,
    { bulk: 12, standard: 5, expedited: 0.09 },
  ]);
  await assert.rejects(box.restore({ priority: "high", yes: true }), /no priority "high".*bulk, standard/);
  await assert.rejects(
    box.restore({ maxCost: parseAmount("€50", CURRENCIES) }),
    /prices of Icebox are in USD/,
  );
  assert.deepEqual(box.requests, []);
});

Deno.test("a class that lacks a priority is priced and requested at its nearest", async () => {
  using box = await Box.create();
  box.change(box.packs, { storageClass: "deep" });
  const { pending } = (await box.restore({ priority: "expedited" })).retrieval;
  assert.match(quoteLines(pending!.quote)[1], /^ +Bulk +Standard$/);
  assert.match(pendingText(pending!), /costs \$6\.01 at standard priority/);
  box.change([box.packs[0]], { storageClass: "shallow" });
  for (let run = 0; run < 2; run++) {
    await box.restore({ priority: "expedited", maxCost: parseAmount("$13.01", CURRENCIES) });
  }
  assert.deepEqual(box.requests.map(({ priority }) => priority).sort(), ["expedited", "standard"]);
});

Deno.test("a restore is priced first, resumes, and pays once", async () => {
  using box = await Box.create();
  assert.equal((await box.restore()).retrieval.pending?.refusal, "no-consent");
  assert.equal((await box.restore({ maxCost: 4 })).retrieval.pending?.refusal, "over-cap");
  assert.deepEqual([box.requests, box.told("priced").length], [[], 2]);
  const { readyAt } = (await box.restore({ maxCost: 2.01, priority: "bulk" })).retrieval.pending!;
  assert.equal(Math.round((readyAt! - Date.now()) / HOUR), 12);
  // The default priority is higher than bulk, and must not be paid on top of it.
  assert.equal((await box.restore({ yes: true }, { cold: true })).status, "offline");
  box.arrive([box.packs[0]]);
  assert.equal((await box.restore()).retrieval.packsOffline, 1);
  box.arrive();
  assert.equal((await box.restore()).status, "restored");
  assertSameTree(box.target, box.source);
  assert.deepEqual([box.requested, box.names("rehydrated/"), box.names("claims/")], [
    box.packs.sort(),
    [],
    [],
  ]);
});

Deno.test("a restore waits through its waves, and a higher priority is asked for once", async () => {
  using box = await Box.create();
  await box.restore({ yes: true, waveSize: 1 });
  for (let run = 0; run < 2; run++) await box.restore({ yes: true, waveSize: 1, priority: "expedited" });
  const onEvent = ({ event }) => event?.kind === "waiting" && box.arrive();
  assert.equal(
    (await box.restore({ yes: true, waveSize: 1, wait: true }, {
      hook: ({ operation }) => void (operation === "list" && box.requests.length === 3 && box.arrive()),
      onEvent,
    })).status,
    "restored",
  );
  assert.deepEqual(box.requests.map(({ priority }) => priority), ["standard", "expedited", "standard"]);
});

Deno.test("a pack that expires in mid-run is paid for again only with consent", async () => {
  for (
    const [terms, status, requests] of [
      [{ maxCost: 5 }, "offline", 2],
      [{ maxCost: 7 }, "restored", 3],
    ] as const
  ) {
    using box = await Box.create();
    const result = await box.restore({ wait: true, ...terms }, box.expiring());
    assert.deepEqual([result.status, box.requests.length, box.told("priced").length], [status, requests, 2]);
    if (status === "restored") assertSameTree(box.target, box.source);
    else assert.equal(result.retrieval.pending?.refusal, "over-cap");
  }
  using box = await Box.create();
  const asked: number[] = [];
  const consent = ({ states }) => Promise.resolve(asked.push(states.offline.count) === 1);
  const { retrieval } = await box.restore({ wait: true }, { ...box.expiring(), ask: { consent } });
  assert.deepEqual([asked, retrieval.pending?.refusal, box.requests.length], [[2, 1], "declined", 2]);
});

Deno.test("cat is priced first, pays once, and goes on after an expiry", async () => {
  using box = await Box.create();
  await assert.rejects(box.cat("b"), { code: "no-consent", message: /\$2\.01/ });
  for (let run = 0; run < 2; run++) {
    await assert.rejects(box.cat("b", { yes: true }), { code: "rehydrating" });
  }
  assert.deepEqual(await box.cat("b", { wait: true }, box.arriving), [...B]);
  assert.equal(box.requests.length, 1);
  await assert.rejects(box.cat("b", {}, box.expiring()), { code: "no-consent" });
  assert.deepEqual(await box.cat("b", { yes: true, wait: true }, box.expiring()), [...B]);
  assert.equal(box.requests.length, 3);
});

Deno.test("a job that needs all its packs at once keeps one that would expire while it waits", async () => {
  using box = await Box.create();
  const exporting = (request, options?) =>
    Array.fromAsync(box.call(exportSnapshot, { ...REGION, ...request }, options));
  box.change([box.packs[0]], { onlineUntil: Date.now() + HOUR });
  await assert.rejects(exporting({ maxCost: 3 }), { code: "over-cap" });
  for (let run = 0; run < 2; run++) await assert.rejects(exporting({ maxCost: 5 }), { code: "rehydrating" });
  assert.deepEqual(box.requests.map((request) => [request.name, request.extends]), [
    [box.packs[0], true],
    [box.packs[1], false],
  ]);
  assert.ok((await exporting({ wait: true }, box.arriving)).length > 0);
  assert.equal(box.requests.length, 2);
});

Deno.test("check does not pay again for a pack that it has verified and that has expired", async () => {
  using box = await Box.create();
  const check = (request = {}, options = {}) =>
    box.call(checkJob, { readData: true, ...REGION, ...request }, options);
  assert.deepEqual([(await check()).retrieval?.pending?.refusal, box.requests], ["no-consent", []]);
  await check({ yes: true });
  box.arrive([box.packs[0]]);
  assert.equal((await check()).counts.packsRead, 1);
  box.expire();
  const { status, counts } = await check({ yes: true, wait: true }, box.expiring());
  assert.deepEqual([status, counts.packsRead, box.names("claims/")], ["ok", 2, []]);
  assert.deepEqual(box.requested, [...box.packs, box.packs[1]].sort());
});

Deno.test("a check of a share comes back to the pack that it has paid for", async () => {
  using box = await Box.create();
  const check = () => box.call(checkJob, { readData: 10, yes: true, ...REGION });
  await check();
  box.arrive();
  assert.deepEqual([(await check()).status, box.requests.length], ["ok", 1]);
});

Deno.test("prune is priced first, pays once, and compacts after an expiry", async () => {
  using box = await new Box().init({ hasTiers: true }, "archive");
  const { snapshot } = await box.backUp({ a: A, b: seededBytes(200_000, 3) });
  Deno.removeSync(`${box.source}/b`);
  await box.backUp({});
  await box.call(forget, { snapshots: [snapshot!.id] });
  const [pack] = box.packs;
  const compact = (request = {}, options = {}) =>
    box.call(prune, { ...REGION, rehydrate: true, grace: 0, ...request }, options);
  const reasons = async (request?) => (await compact(request)).waiting.map(({ reason }) => reason);
  box.change([pack], { created: Date.now() - 181 * DAY });
  assert.deepEqual([await reasons(), box.requests], [["retrieval"], []]);
  for (let run = 0; run < 2; run++) await compact({ yes: true });
  assert.deepEqual(box.requested, [pack]);
  box.arrive();
  assert.equal((await compact({ yes: true, wait: true }, box.expiring(pack))).compacted, 1);
  assert.deepEqual([box.requested, box.packs.includes(pack)], [[pack, pack], false]);
  await box.restore({ yes: true, wait: true }, box.arriving);
  assertSameTree(box.target, box.source);
});

Deno.test("archived metadata is priced first and comes back for good, within one cap with the packs", async () => {
  using box = await Box.create();
  const metadata = box.names("meta/");
  box.change(metadata, { tier: "archive" });
  const restore = (request, options = {}) => box.restore(request, { cold: true, ...options });
  await assert.rejects(restore({}), { code: "no-consent", message: /\$4\.01 at standard/ });
  assert.match(box.warnings.join(), /lifecycle rule.* the prefix data\//);
  assert.deepEqual(box.requests, []);
  const { retrieval } = await restore({ maxCost: 7, wait: true }, box.arriving);
  assert.deepEqual([retrieval.pending?.refusal, box.requested], ["over-cap", metadata.toSorted()]);
  box.expire();
  assert.equal((await restore({ yes: true, wait: true }, box.arriving)).status, "restored");
  assert.equal(box.requests.length, metadata.length + 2);
});

Deno.test("metadata that is under way is not requested again, and metadata that expires is priced", async () => {
  using box = await Box.create();
  const metadata = box.names("meta/");
  box.change(metadata, { tier: "archive", onlineUntil: Date.now() + HOUR });
  const hook = ({ operation, name }) =>
    void (operation === "read" && metadata.includes(name) && box.expire());
  await assert.rejects(box.restore({}, { cold: true, hook }), { code: "no-consent" });
  for (const priority of ["bulk", undefined]) {
    await assert.rejects(box.restore({ yes: true, priority }, { cold: true }), { code: "rehydrating" });
  }
  assert.deepEqual(box.requested, metadata.toSorted());
});
