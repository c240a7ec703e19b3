import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createHash, randomBytes } from "node:crypto";
import { inspect } from "node:util";
import { listContainers, openStore, type StoreOptions } from "../../src/store/open_store.ts";
import type { Store } from "../../src/store/store.ts";
import type { RetryEvent } from "../../src/store/store_options.ts";
import { type Fault, HOUR, type ProxySettings, startAzureProxy } from "../support/azure_proxy.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { listAll } from "./list_all.ts";

const random = (size: number) => new Uint8Array(randomBytes(size));
const names = async (store: Store) => (await listAll(store, "")).map(({ name }) => name).sort();
const info = async (store: Store, name: string) =>
  (await listAll(store, "")).find((blob) => blob.name === name)!;

/** A prepared store behind a proxy, which waits only milliseconds between tries. */
async function setUp(settings: ProxySettings = {}, options: Partial<StoreOptions> = {}) {
  const proxy = await startAzureProxy(await sharedAzurite(), settings);
  const container = await proxy.container({ create: true });
  const cancel = new AbortController();
  const retries: RetryEvent[] = [];
  const open = (env = container.env, more: Partial<StoreOptions> = {}) =>
    openStore(env.FIRN_REPO, {
      env,
      signal: cancel.signal,
      timing: { firstWait: 2 },
      onRetry: (event) => retries.push(event),
      ...options,
      ...more,
    });
  const store = await open();
  await store.prepare();
  proxy.requests.length = 0;
  return { proxy, container, store, open, cancel, retries, [Symbol.asyncDispose]: () => proxy.stop() };
}

async function uploadInBlocks(store: Store, name: string, bytes: Uint8Array, tier?: "archive") {
  const upload = store.upload(name, tier);
  const half = bytes.length >> 1;
  await Promise.all([
    upload.put({ index: 0, offset: 0, bytes: bytes.subarray(0, half) }),
    upload.put({ index: 1, offset: half, bytes: bytes.subarray(half) }),
  ]);
  return await upload.commit();
}

Deno.test("opening makes no request, and every write carries its MD5 and its condition", async () => {
  await using t = await setUp();
  const store = await t.open();
  assert.equal(t.proxy.requests.length, 0);
  const bytes = random(10);
  const md5 = (part: Uint8Array) => createHash("md5").update(part).digest("base64");
  await store.create("a", bytes);
  await uploadInBlocks(store, "b", bytes);
  const [put, first, second, commit] = t.proxy.requests.map(({ headers }) => headers);
  assert.equal(put["x-ms-blob-content-md5"], md5(bytes));
  assert.deepEqual(
    new Set([first["content-md5"], second["content-md5"]]),
    new Set([md5(bytes.subarray(0, 5)), md5(bytes.subarray(5))]),
  );
  assert.deepEqual([put["if-none-match"], commit["if-none-match"], put["x-ms-version"]], [
    "*",
    "*",
    "2023-11-03",
  ]);
});

Deno.test("with two requests in five failing in every way, all blobs arrive and come back", async () => {
  await using t = await setUp({ pageSize: 3, emptyPages: true }, { timing: { firstWait: 1, stall: 150 } });
  const kinds: Fault[] = ["500", "503", "429", "reset-during", "reset-before", "reset-after", "cut", "stall"];
  t.proxy.settings.faults = { rate: 0.4, seed: 1, kinds };
  const all = Array.from({ length: 16 }, (_, index) => `data/${index}`).sort();
  await Promise.all(all.map(async (name, index) => {
    const bytes = random(100_000);
    assert.equal(
      await (index % 2 ? t.store.create(name, bytes) : uploadInBlocks(t.store, name, bytes)),
      "created",
    );
    assert.equal(await t.store.create(name, bytes), "exists");
    assert.equal(Buffer.compare(await t.store.read(name, bytes.length), bytes), 0);
  }));
  assert.deepEqual(await names(t.store), all);
  await Promise.all(all.map((name) => t.store.delete(name)));
  assert.deepEqual(await names(t.store), []);
  assert.equal(new Set(t.proxy.requests.map(({ fault }) => fault)).size, kinds.length + 1);
});

Deno.test("a write whose reply was lost is our own, in any tier and in an immutable container", async () => {
  for (const immutable of [false, true]) {
    await using t = await setUp({ immutable });
    for (const operation of ["put", "commit", "copy"]) {
      t.proxy.failNext("reset-after", (request) => request.operation === operation);
    }
    assert.equal(await t.store.create("a", random(5)), "created");
    assert.equal(await uploadInBlocks(t.store, "b", random(10), "archive"), "created");
    assert.equal(await t.store.tiers!.rehydrateAsCopy!("b", "c", "standard"), "created");
    assert.equal(t.proxy.requests.filter(({ fault }) => fault).length, 3);
  }
});

Deno.test("each reset of a kept connection, also in mid-upload, is tried again once and reported", async () => {
  await using t = await setUp();
  for (const size of [10, 4_000_000]) {
    for (const fault of ["reset-during", "reset-before"] as const) {
      t.proxy.failNext(fault);
      assert.equal(await t.store.create(`${fault}${size}`, random(size)), "created");
      assert.deepEqual([t.proxy.requests.splice(0).length, t.retries.splice(0).length], [2, 1]);
    }
  }
});

Deno.test("a rival's blob with the same bytes is not taken for our own after a lost request", async () => {
  await using t = await setUp();
  const [rival, bytes] = [await t.open(), random(5)];
  t.proxy.failNext("reset-before");
  t.proxy.settings.onRequest = async ({ fault }) => {
    if (fault) assert.equal(await rival.create("snapshots/a", bytes), "created");
  };
  assert.equal(await t.store.create("snapshots/a", bytes), "exists");
});

Deno.test("a blob in the way that is deleted at once does not block the write", async () => {
  await using t = await setUp();
  await t.store.create("a", random(1));
  t.proxy.settings.onRequest = async ({ operation }) => {
    if (operation === "properties") await t.container.client.deleteBlob("a");
  };
  assert.equal(await t.store.create("a", random(2)), "created");
});

Deno.test("a cut or stalled download asks only for the rest", async () => {
  await using t = await setUp({}, { timing: { firstWait: 1, stall: 1000 } });
  const bytes = random(1_000_000);
  await t.store.create("a", bytes);
  t.proxy.failNext("stall");
  t.proxy.failNext("cut");
  const part = await t.store.readRange("a", { offset: 200_000, length: 900_000 });
  assert.equal(Buffer.compare(part, bytes.subarray(200_000)), 0);
  const ranges = t.proxy.requests.slice(1).map(({ headers }) => headers["x-ms-range"]);
  assert.deepEqual(ranges, ["bytes=200000-1099999", "bytes=600000-999999", "bytes=800000-999999"]);
});

Deno.test("a download does not join the halves of two different blobs", async () => {
  await using t = await setUp();
  await t.store.create("a", random(1000));
  const replacement = random(1000);
  t.proxy.failNext("cut");
  t.proxy.settings.onRequest = async ({ headers }) => {
    if (headers["if-match"]) await t.container.client.uploadBlockBlob("a", replacement, 1000);
  };
  assert.deepEqual(await t.store.read("a", 1000), replacement);
});

Deno.test("a slow download, and a transfer held back by a rate limit, outlast the watchdog", async () => {
  await using t = await setUp({}, { timing: { stall: 1000 } });
  const bytes = random(100_000);
  const limited = await t.open(undefined, { uploadLimit: 60_000 });
  await limited.prepare();
  await t.store.create("a", bytes);
  t.proxy.settings.bytesPerSecond = 60_000;
  const [read] = await Promise.all([t.store.read("a", bytes.length), limited.create("b", bytes)]);
  assert.deepEqual([read.length, t.retries], [bytes.length, []]);
});

Deno.test("an upload whose progress a buffer hides gets more time after each stall", async () => {
  await using t = await setUp({}, { timing: { firstWait: 1, stall: 100 } });
  t.proxy.settings.latencyMs = 500;
  assert.equal(await t.store.create("a", random(10)), "created");
  const limits = t.retries.slice(0, 2).map(({ reason }) => /nothing moved for (\S+) s/.exec(reason)?.[1]);
  assert.deepEqual(limits, ["0.1", "0.2"]);
});

Deno.test("a listing resumes at its page, past empty pages and directories", async () => {
  await using t = await setUp({ pageSize: 2, emptyPages: true, hierarchicalNamespace: true });
  const all = ["config", "data/1", "data/2", "keys/1", "toc/1"];
  for (const name of all) await t.store.create(name, random(name === "config" ? 0 : 1));
  t.proxy.requests.length = 0;
  t.proxy.failNext("cut", () => t.proxy.requests.length === 4);
  assert.deepEqual(await names(t.store), all);
  assert.equal(t.proxy.requests.length, 7);
});

Deno.test("Retry-After is honoured, and an outage ends the request after retryFor", async () => {
  await using t = await setUp({ retryAfter: "0.05" }, { retryFor: 300 });
  t.proxy.failNext("429");
  await t.store.create("a", random(1));
  assert.equal(t.retries[0].waitMs, 50);
  assert.match(t.retries[0].reason, /429/);
  await t.proxy.stop();
  await assert.rejects(t.store.read("a", 1), { code: "unreachable", message: /ECONNREFUSED.*--retry-for/ });
  assert.match(t.retries.at(-1)!.reason, /^Cannot read a in .*ECONNREFUSED.*\.$/);
  t.retries.length = 0;
  await assert.rejects(t.store.delete("a"), { code: "unreachable" });
  assert.deepEqual(t.retries, []);
});

Deno.test("an outage of all connections gives one notice, which has fifteen minutes to go", async () => {
  await using t = await setUp({ retryAfter: "20" }, { connections: 1 });
  t.proxy.failNext("503", undefined, 3);
  const writes = Promise.allSettled(["a", "b", "c"].map((name) => t.store.create(name, random(1))));
  await names(t.store);
  t.cancel.abort();
  await writes;
  assert.deepEqual(t.retries.map(({ waitMs, remainingMs }) => [waitMs, Math.round(remainingMs / 60_000)]), [[
    20_000,
    15,
  ]]);
});

Deno.test("a host that never answered is given up on, however long retryFor is", async () => {
  await using t = await setUp();
  const silent = await t.open(undefined, { timing: { firstContact: 50 } });
  t.proxy.failNext("stall");
  await assert.rejects(silent.create("a", random(1)), { code: "unreachable", message: /nothing moved/ });
  await t.proxy.stop();
  await assert.rejects((await t.open()).read("a", 1), { code: "unreachable", message: /ECONNREFUSED.*name/ });
});

Deno.test("a wrong key or SAS fails at the first try, and no secret is in the error", async () => {
  await using t = await setUp();
  const wrongKey = randomBytes(64).toString("base64");
  const signed = (await t.proxy.container()).sasEnv().AZURE_STORAGE_SAS_TOKEN;
  const cases = [[{ AZURE_STORAGE_KEY: wrongKey }, wrongKey], [
    { AZURE_STORAGE_SAS_TOKEN: signed },
    "sig=",
  ]] as const;
  for (const [env, secret] of cases) {
    const store = await t.open({ FIRN_REPO: t.container.url, ...env });
    const error = await store.create("a", random(3_000_000)).catch((error) => error);
    assert.equal(error.code, "credentials");
    assert.ok(!inspect(error, { depth: 9 }).includes(secret));
  }
  assert.equal(t.proxy.requests.length, 2);
});

Deno.test("refusals have their own codes and are not tried again", async () => {
  await using t = await setUp({ noArchiveTier: true, immutable: true });
  const noArchive = { code: "no-archive-tier", message: /--tier cold/ };
  await assert.rejects(t.store.create("a", random(1), "archive"), noArchive);
  await assert.rejects(uploadInBlocks(t.store, "pack", random(2), "archive"), noArchive);
  await t.store.create("a", random(1), "cold");
  assert.equal(await uploadInBlocks(t.store, "a", random(2)), "exists");
  await assert.rejects(t.store.delete("a"), { code: "immutable" });
  Object.assign(t.proxy.settings, { refuseWrites: true, refuseDeletes: true });
  await assert.rejects(t.store.create("b", random(1)), { code: "denied", message: /Data Contributor/ });
  await assert.rejects(t.store.delete("a"), { code: "denied" });
  assert.deepEqual(t.retries, []);
});

Deno.test("a container SAS works in the URL, and cannot make its container", async () => {
  await using t = await setUp();
  const store = await t.open({
    FIRN_REPO: `${t.container.url}?${t.container.sasEnv().AZURE_STORAGE_SAS_TOKEN}`,
  });
  await store.prepare();
  assert.equal(store.location, t.container.url);
  const missing = await t.open((await t.proxy.container()).sasEnv());
  await assert.rejects(missing.prepare(), { code: "denied", message: /does not exist.*Create it first/ });
});

Deno.test("a container that vanishes is a failure, and not an empty location", async () => {
  await using t = await setUp();
  await t.container.client.delete();
  const requests = [() => names(t.store), () => t.store.read("a", 1), () => t.store.create("a", random(1))];
  for (const request of requests) {
    await assert.rejects(request, { code: "store-failed", message: /ContainerNotFound/ });
  }
});

Deno.test("a copy is pending until it is due, can be hurried, and may fail", async () => {
  for (const auth of ["key", "sas"]) {
    await using t = await setUp();
    const store = await t.open(auth === "key" ? t.container.keyEnv : t.container.sasEnv());
    const bytes = random(10);
    await store.create("data/a", bytes, "archive");
    assert.equal(await store.tiers!.rehydrateAsCopy!("data/a", "rehydrated/a", "standard"), "created");
    assert.equal(await store.tiers!.rehydrateAsCopy!("data/a", "rehydrated/a", "standard"), "exists");
    await assert.rejects(store.tiers!.rehydrateAsCopy!("data/gone", "rehydrated/gone", "high"), {
      code: "not-found",
    });
    t.proxy.advance(2 * HOUR);
    assert.partialDeepStrictEqual(await info(store, "rehydrated/a"), {
      tier: "archive",
      rehydrating: "standard",
    });
    await assert.rejects(store.read("rehydrated/a", 10), { code: "offline" });
    await store.tiers!.rehydrateInPlace("rehydrated/a", "high", "for-good");
    assert.equal((await info(store, "rehydrated/a")).rehydrating, "high");
    t.proxy.failNextCopies();
    await store.tiers!.rehydrateAsCopy!("data/a", "rehydrated/b", "high");
    t.proxy.advance(HOUR);
    assert.deepEqual(await store.read("rehydrated/a", 10), bytes);
    assert.partialDeepStrictEqual(await info(store, "rehydrated/b"), { tier: "hot", size: 0 });
  }
});

Deno.test("a blob is rehydrated in place, and asking again never lowers its priority", async () => {
  await using t = await setUp();
  const bytes = random(10);
  await t.store.create("a", bytes, "archive");
  for (
    const [asked, rehydrating] of [["standard", "standard"], ["high", "high"], ["standard", "high"]] as const
  ) {
    await t.store.tiers!.rehydrateInPlace("a", asked, "for-good");
    assert.partialDeepStrictEqual(await info(t.store, "a"), { tier: "archive", rehydrating });
  }
  await assert.rejects(t.store.read("a", 10), { code: "offline" });
  t.proxy.advance(HOUR);
  assert.deepEqual([await t.store.read("a", 10), (await info(t.store, "a")).tier], [bytes, "hot"]);
});

Deno.test("a listing tells a blob's age, and when a rule moved it", async () => {
  await using t = await setUp();
  await t.store.create("a", random(1), "hot");
  assert.equal((await info(t.store, "a")).tierChanged, undefined);
  t.proxy.advance(10 * HOUR);
  await t.proxy.retier(t.container.name, "a", "Archive");
  t.proxy.advance(5 * HOUR);
  const { tier, created, tierChanged } = await info(t.store, "a");
  const hoursAgo = (time: number) => Math.round((Date.now() - time) / HOUR);
  assert.deepEqual([tier, hoursAgo(created), hoursAgo(tierChanged!)], ["archive", 15, 5]);
});

Deno.test("connections caps the requests under way", async () => {
  await using t = await setUp({ latencyMs: 20 }, { connections: 3 });
  await Promise.all(Array.from({ length: 9 }, (_, index) => t.store.create(`${index}`, random(1))));
  assert.ok(t.proxy.peakConcurrency <= 3 && t.proxy.peakConcurrency > 1);
});

Deno.test("cancelling ends transfers, waits and queued requests", async () => {
  await using t = await setUp({ retryAfter: "600" }, { connections: 1, onRetry: () => {} });
  t.proxy.failNext("503");
  t.proxy.failNext("stall");
  const reason = new Error("interrupted");
  t.proxy.settings.onRequest = ({ fault }) => void (fault === "stall" && t.cancel.abort(reason));
  const results = await Promise.allSettled(["a", "b", "c"].map((name) => t.store.create(name, random(1))));
  assert.deepEqual(results, Array(3).fill({ status: "rejected", reason }));
  assert.equal(t.proxy.requests.length, 2);
});

Deno.test("an account's containers are listed", async () => {
  await using t = await setUp();
  const { account } = await sharedAzurite();
  const containers = await listContainers(`azure://${account}/`, {
    env: t.container.env,
    signal: t.cancel.signal,
  });
  assert.ok(containers.includes(t.container.name));
});
