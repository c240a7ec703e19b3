import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { azureTariff } from "../../src/store/azure/prices.ts";
import { GiB } from "../../src/base/buffers.ts";
import { writeBundle } from "../../scripts/bundle.ts";
import { HOUR } from "../support/azure_proxy.ts";
import { testWith } from "../support/needs.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";
import { Cloud } from "./cloud.ts";

Deno.test("refusal, consent, pending, a rerun elsewhere and clean-up take one copy request a pack", async () => {
  await using cloud = await Cloud.create();
  Object.assign(cloud.env, cloud.container.sasEnv(), { AZURE_STORAGE_CONNECTION_STRING: undefined });
  const packs = await cloud.stored("data/");
  const states = async () =>
    new Set((await cloud.rows(["ls"])).filter(({ kind }) => kind === "file").map(({ state }) => state));

  const dryRun = await cloud.restoreTo(0, "--dry-run", "--yes");
  assert.equal(dryRun.packsOffline, packs.length);
  assert.ok(0 < dryRun.cost.standard && dryRun.cost.standard < dryRun.cost.high);
  assert.match(
    (await cloud.firn(["restore", cloud.target, "--dry-run"])).stdout,
    /€0\.01 and 15 h at standard priority, or €0\.\d\d and 1 h at high/,
  );
  const refused = await cloud.firn(["restore", cloud.target], { code: 5 });
  assert.match(
    refused.stderr,
    /Standard +High\nRetrieval.*\nWait, about +15 h +1 h\nPrices for westeurope as of .*not\sknow\syour\sregion/s,
  );
  assert.match(refused.stdout, /add\s--yes\sor\s--max-cost\s0\.0\d\.\s.*2\.2\stimes/s);
  const capped = await cloud.restoreTo(5, "--max-cost", String(dryRun.cost.standard * 2.1));
  assert.deepEqual([capped.status, capped.awaiting, capped.cost], ["offline", "consent", dryRun.cost]);
  assert.deepEqual(cloud.proxy.requests.filter(({ method }) => method !== "GET"), []);
  assert.equal(existsSync(cloud.target), false);

  const requested = await cloud.restoreTo(5, "--max-cost", String(dryRun.cost.atMost.standard));
  assert.deepEqual([requested.awaiting, requested.packsOffline], ["rehydration", packs.length]);
  assert.equal(Math.round((Date.parse(requested.readyAt) - Date.now()) / HOUR), 15);
  assert.deepEqual(await states(), new Set(["rehydrating"]));
  cloud.proxy.advance(10 * HOUR);
  cloud.dropCache();
  const early = await cloud.firn(["restore", cloud.target], { code: 5 });
  assert.match(early.stderr, /Wait, about +5 h/);
  assert.match(early.stdout, /is\spending,\sand\sshould\sbe\sdone\sby\s\d{4}-/);

  cloud.proxy.advance(5 * HOUR);
  cloud.dropCache();
  assert.equal((await cloud.json(["stats"])).rehydrated.blobs, packs.length);
  // Another machine has neither the cache nor the half-restored folder.
  Deno.removeSync(cloud.target, { recursive: true });
  await cloud.restoreTo(0);
  assertSameTree(cloud.target, cloud.source);
  assert.deepEqual(cloud.copied(), packs);
  assert.deepEqual([await cloud.stored("rehydrated/"), await cloud.stored("claims/")], [[], []]);
});

Deno.test("each command that downloads from Hot needs consent once its egress costs a euro", async () => {
  await using cloud = await Cloud.create("--tier", "hot");
  // In this program a megabyte costs about what 12 GiB do in Azure.
  const program = cloud.path("firn.js");
  await writeBundle(program);
  const [text, price] = [Deno.readTextFileSync(program), String(azureTariff(undefined).egress).slice(1)];
  Deno.writeTextFileSync(program, text.replaceAll(new RegExp(`egress: ?0?\\${price}`, "g"), "egress:900"));
  cloud.commandLine = (args) => [Deno.execPath(), "run", "-A", "--no-config", program, ...args];
  for (
    const command of [["restore", "target"], ["export"], ["check", "--read-data"], ["repair", "--read-data"]]
  ) {
    const { stdout, stderr } = await cloud.firn(command, { code: 5 });
    assert.match(stderr + stdout, /Download, at most +€4\.\d\d.*add\s--yes/s);
  }
  assert.deepEqual(cloud.sent("read").filter(({ name }) => name.startsWith("data/")), []);
  assert.equal((await cloud.firn(["cat", "a/1"])).stderr, "");
  await cloud.restoreTo(0, "--max-cost", "5", "--region", "westeurope");

  for (const name of await cloud.stored("data/")) {
    const blob = cloud.container.client.getBlockBlobClient(name);
    await blob.uploadData((await blob.downloadToBuffer()).fill(0, 100, 200));
  }
  await cloud.firn(["check", "--read-data", "--yes"], { code: 1 });
  cloud.proxy.requests.length = 0;
  await cloud.firn(["repair", "--accept-loss"], { code: 5 });
  assert.deepEqual([
    cloud.sent("read").filter(({ name }) => name.startsWith("data/")),
    await cloud.stored("losses/"),
  ], [[], []]);
});

Deno.test("a dry run leaves the copies that the real repair waits for", async () => {
  await using cloud = await Cloud.create();
  await cloud.firn(["repair", "--read-data", "--yes"], { code: 5 });
  await cloud.firn(["repair", "--read-data", "--dry-run"], { code: null });
  assert.equal((await cloud.stored("rehydrated/")).length, (await cloud.stored("data/")).length);
});

Deno.test("with an empty cache, commands that need no content never touch an archived blob", async () => {
  await using cloud = await Cloud.create();
  const packs = await cloud.stored("data/");
  cloud.write({ "b/new": "new" });
  for (const command of [["archive", cloud.source], ["ls"], ["snapshots"], ["stats"], ["check"]]) {
    cloud.dropCache();
    await cloud.firn(command);
  }
  assert.deepEqual(cloud.proxy.requests.filter(({ name, source }) => packs.includes(source ?? name)), []);
});

Deno.test("one folder rehydrates only its packs, and a rerun at high priority raises them", async () => {
  await using cloud = await Cloud.create();
  await cloud.restoreTo(5, "--path", "b", "--yes");
  await cloud.restoreTo(5, "--path", "b", "--yes", "--priority", "high");
  const copies = cloud.sent("copy").map(({ name }) => name).sort();
  assert.ok(copies.length <= 2 && (await cloud.stored("data/")).length >= 4);
  assert.deepEqual(cloud.sent("tier").map(({ name }) => name).sort(), copies);
  cloud.proxy.advance(HOUR);
  await cloud.restoreTo(0, "--path", "b", "--keep-rehydrated");
  assertSameTree(join(cloud.target, "b"), join(cloud.source, "b"));
  const read = cloud.sent("read").map(({ name }) => name).filter((name) => name.startsWith("rehydrated/"));
  assert.deepEqual([[...new Set(read)].sort(), await cloud.stored("rehydrated/")], [copies, copies]);
});

Deno.test("a rerun that spells its paths and snapshot otherwise still deletes its copies", async () => {
  await using cloud = await Cloud.create();
  await cloud.restoreTo(5, "--path", "b/", "--path", "a", "--yes");
  cloud.proxy.advance(15 * HOUR);
  await cloud.restoreTo(0, "--path", "./a", "--path", "b", "--snapshot", "latest");
  assert.deepEqual([await cloud.stored("rehydrated/"), await cloud.stored("claims/")], [[], []]);
});

Deno.test("an old snapshot stays pinned for a bare rerun, but not for other paths", async () => {
  await using cloud = await Cloud.create();
  cloud.write({ "a/1": "newer" });
  const latest = await cloud.archive(["--tier", "hot"]);
  const old = await cloud.restoreTo(5, "--snapshot", "latest~1", "--yes");
  assert.equal((await cloud.restoreTo(0, "--path", "a/1", "--dry-run")).snapshot, latest.snapshot);
  cloud.proxy.advance(15 * HOUR);
  assert.equal((await cloud.restoreTo(0)).snapshot, old.snapshot);
  assert.deepEqual([await cloud.stored("rehydrated/"), await cloud.stored("claims/")], [[], []]);
});

Deno.test("a refused restore exits 5 and writes nothing, though a file in the target differs", async () => {
  await using cloud = await Cloud.create();
  cloud.write({ "a/1": "mine" }, cloud.target);
  assert.match(
    (await cloud.firn(["restore", cloud.target], { code: 5 })).stdout,
    /Nothing has been restored/,
  );
  assert.deepEqual(pathsIn(cloud.target), ["a", "a/1"]);
});

Deno.test("a restore into another folder leaves the copies that only the first waits for", async () => {
  await using cloud = await Cloud.create();
  await cloud.restoreTo(5, "--yes");
  await cloud.firn(["restore", cloud.source]);
  cloud.proxy.advance(15 * HOUR);
  await cloud.restoreTo(0);
  assert.deepEqual([cloud.copied(), await cloud.stored("rehydrated/")], [await cloud.stored("data/"), []]);
});

Deno.test("two restores into different folders pay once, and the last clears up, though it was moved", async () => {
  await using cloud = await Cloud.create();
  const packs = await cloud.stored("data/");
  await cloud.restoreTo(5, "--yes");
  await cloud.firn(["restore", "second"], { code: 5 });
  cloud.proxy.advance(15 * HOUR);
  assertSameTree(await cloud.restore(), cloud.source);
  assert.match((await cloud.restoreTo(0)).stderr, /another command still needs them/);
  assert.equal((await cloud.stored("rehydrated/")).length, packs.length);
  Deno.renameSync(cloud.path("second"), cloud.path("moved"));
  await cloud.firn(["restore", "moved"]);
  assertSameTree(cloud.path("moved"), cloud.source);
  assert.deepEqual([cloud.copied(), await cloud.stored("rehydrated/"), await cloud.stored("claims/")], [
    packs,
    [],
    [],
  ]);
});

Deno.test("--wait finishes by itself, in waves, past a failed copy", async () => {
  await using cloud = await Cloud.create();
  let mostCopies = 0;
  cloud.proxy.failNextCopies(1);
  cloud.proxy.settings.onRequest = async ({ operation, name }) => {
    if (operation !== "list" || name !== "rehydrated/") return;
    mostCopies = Math.max(mostCopies, (await cloud.stored(name)).length);
    cloud.proxy.advance(8 * HOUR);
  };
  const { stderr, packsOffline } = await cloud.restoreTo(0, "--yes", "--wait", "--wave-size", "2.5MiB");
  assertSameTree(cloud.target, cloud.source);
  assert.match(stderr, /firn is waiting.*failed\. Requesting it again/s);
  assert.equal(cloud.copied().length, (await cloud.stored("data/")).length + 1);
  assert.ok(mostCopies >= 2 && mostCopies < (await cloud.stored("data/")).length);
  assert.deepEqual([packsOffline, await cloud.stored("rehydrated/")], [0, []]);
});

Deno.test("a large file that arrives over several runs is paid for once", async () => {
  await using cloud = await Cloud.create("--tier", "hot");
  cloud.write({ large: seededBytes(6 << 20, 99) });
  const hot = await cloud.stored("data/");
  await cloud.archive(["--pack-size", "1MiB"]);
  const flags = ["restore", cloud.target, "--yes", "--wave-size", "4.5MiB"];
  const first = await cloud.json(flags, { code: 5 });
  assert.equal(first.restored, 12, "what is online comes first");
  for (let runs = 1, code = 5; code === 5; runs++) {
    assert.ok(runs < 5);
    cloud.proxy.advance(15 * HOUR);
    ({ code } = await cloud.firn(flags, { code: null }));
  }
  assertSameTree(cloud.target, cloud.source);
  assert.deepEqual(cloud.copied(), (await cloud.stored("data/")).filter((name) => !hot.includes(name)));
});

Deno.test("check and export share copies, over several runs and machines", async () => {
  await using cloud = await Cloud.create();
  const check = (code: number) =>
    cloud.json(["check", "--read-data", "--yes", "--wave-size", "3MiB"], { code });
  await check(5);
  cloud.proxy.advance(15 * HOUR);

  await cloud.firn(["export", "--yes"], { code: 5 });
  await check(5);
  cloud.proxy.advance(15 * HOUR);
  cloud.dropCache();
  await check(0);
  assert.ok((await cloud.firn(["export"])).bytes.length > 12 * 400_000);
  assert.deepEqual(cloud.copied(), await cloud.stored("data/"));
  assert.deepEqual([await cloud.stored("rehydrated/"), await cloud.stored("claims/")], [[], []]);
});

Deno.test("a pack that a lifecycle rule archives during a restore must be rehydrated too", async () => {
  await using cloud = await Cloud.create("--tier", "cool");
  const [pack] = await cloud.stored("data/");
  cloud.proxy.settings.onRequest = ({ name }) => name === pack ? cloud.moveToArchive([pack]) : undefined;
  const { stderr, packsOffline, awaiting, failed, cost } = await cloud.restoreTo(5);
  assert.deepEqual([packsOffline, awaiting, failed, cloud.copied()], [1, "consent", 0, []]);
  assert.match(stderr, /Retrieval.*must be rehydrated too.*Standard +High/s);
  assert.ok(cost.high > cost.standard);
  cloud.proxy.settings.instantRehydration = true;
  await cloud.restoreTo(0, "--yes");
  assertSameTree(cloud.target, cloud.source);
  assert.deepEqual(cloud.copied(), [pack]);
});

Deno.test("archived metadata is explained, priced and rehydrated, whatever the command", async () => {
  await using cloud = await Cloud.create("--tier", "hot");
  const metadata = (await cloud.stored("")).filter((name) => !name.startsWith("data/"));
  const advice = new RegExp(
    `lifecycle rule.*"prefixMatch": \\["${cloud.container.name}/data/"\\].*Standard +High`,
    "s",
  );
  const stages = [
    ["meta/", "ls"],
    ["index/", "stats"],
    ["snapshots/", "snapshots"],
    ["keys/", "check"],
    ["", "archive", cloud.source],
  ];
  for (const [folder, ...command] of stages) {
    await cloud.moveToArchive(metadata.filter((name) => name.startsWith(folder)));
    cloud.dropCache();
    assert.match((await cloud.firn(command, { code: 5 })).stderr, advice);
  }
  await cloud.restoreTo(5, "--yes", "--dry-run");
  assert.equal((await cloud.restoreTo(5, "--max-cost", "0")).error.code, "over-cap");
  assert.deepEqual(cloud.sent("tier"), []);
  assert.match((await cloud.restoreTo(5, "--yes")).error.message, /metadata files .* is pending/);
  cloud.proxy.settings.onRequest = ({ operation }) =>
    cloud.proxy.advance(operation === "list" ? 6 * HOUR : 0);
  await cloud.restoreTo(0, "--wait");
  assertSameTree(cloud.target, cloud.source);
  // Saved stats only spare a reread, so nobody pays to bring them back.
  const needed = metadata.filter((name) => !name.startsWith("stats/"));
  assert.deepEqual(cloud.sent("tier").map(({ name }) => name).sort(), needed);
});

testWith(["Linux", "script"], "on a terminal it asks, and only a yes requests anything", async () => {
  await using cloud = await Cloud.create();
  for (const [answer, copies] of [["", []], ["y", await cloud.stored("data/")]] as const) {
    const terminal = cloud.spawnOnTerminal(["restore", cloud.target]);
    const keyboard = terminal.stdin.getWriter();
    let [screen, atAnswer] = ["", undefined as Promise<string> | undefined];
    for await (const text of terminal.stdout.pipeThrough(new TextDecoderStream())) {
      if (!(screen += text).includes("[y/N]")) continue;
      // Long enough for a progress line to overwrite the question, if one did.
      atAnswer ??= delay(300).then(async () => {
        const seen = screen;
        await keyboard.write(new TextEncoder().encode(`${answer}\n`));
        return seen;
      });
    }
    await keyboard.close();
    assert.match(
      await atAnswer ?? screen,
      /Total.*Rehydrate at standard priority for about €0\.01\? \[y\/N\] $/s,
    );
    assert.deepEqual([(await terminal.status).code, cloud.copied()], [5, copies]);
  }
});

Deno.test("stats prices each tier in the region asked for, and a full restore as restore does", async () => {
  await using cloud = await Cloud.create();
  cloud.write({ new: seededBytes(100_000, 50) });
  await cloud.archive(["--tier", "cold"]);
  const stats = await cloud.json(["stats", "--region", "East US"]);
  assert.deepEqual([stats.region, stats.regionAssumed], ["eastus", false]);
  const blobs = await Array.fromAsync(cloud.container.client.listBlobsFlat(), (blob) => blob.properties);
  for (const tier of ["hot", "cold", "archive"] as const) {
    const bytes = blobs.reduce(
      (sum, blob) => sum + (blob.accessTier!.toLowerCase() === tier ? blob.contentLength! : 0),
      0,
    );
    assert.equal(stats.tiers[tier].bytes, bytes);
    assert.equal(
      stats.tiers[tier].monthlyCost.toPrecision(9),
      (bytes / GiB * azureTariff("eastus").storage({ tier }).month).toPrecision(9),
    );
  }
  assert.deepEqual(stats.restore.cost, (await cloud.restoreTo(0, "--dry-run", "--region", "eastus")).cost);
  assert.match(
    (await cloud.firn(["stats"])).stdout,
    /\narchive .*full restore.*Standard +High.*does\snot\sknow\syour\sregion/s,
  );
});
