import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { openStore } from "../../src/store/open_store.ts";
import type { Store } from "../../src/store/store.ts";
import { type Azurite, startAzurite } from "../support/azurite.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { newBucket, RADOSGW } from "../support/radosgw.ts";
import { type S3Proxy, startS3Proxy } from "../support/s3_proxy.ts";
import { has, testWith } from "../support/needs.ts";
import { NEEDS_SSHD, type Sshd, startSshd } from "../support/sshd.ts";
import { listAll } from "./list_all.ts";

const random = (size: number) => new Uint8Array(randomBytes(size));
const names = async (store: Store, folder = "") =>
  (await listAll(store, folder)).map(({ name }) => name).sort();

let azurite: Azurite;
let sshd: Sshd;
let scratch: string;
const proxies: S3Proxy[] = [];
Deno.test.beforeAll(async () => {
  azurite = await startAzurite({ allowReal: true });
  if (NEEDS_SSHD.every(has)) sshd = await startSshd();
  scratch = await Deno.makeTempDir();
});
Deno.test.afterAll(async () => {
  await azurite.stop();
  await sshd?.[Symbol.asyncDispose]();
  for (const proxy of proxies) await proxy.stop();
  await Deno.remove(scratch, { recursive: true });
});

const STORES: Record<string, (signal: AbortSignal) => Promise<Store>> = {
  directory: (signal) => openStore(`${scratch}/${crypto.randomUUID()}/repo`, { env: {}, signal }),
  SFTP: (signal) =>
    openStore(sshd.location(`${scratch}/${crypto.randomUUID()}/my rêpo`), { env: sshd.env, signal }),
  memory: (signal) => Promise.resolve(new MemoryStore({ pageSize: 2, hasTiers: true, signal })),
  "Azure by key": async (signal) => {
    const { location, env } = await azurite.container();
    return await openStore(location, { env, signal });
  },
  "Azure by SAS, below a prefix": async (signal) => {
    const { url, sasEnv, client } = await azurite.container({ create: true });
    await client.uploadBlockBlob("my hôst/100%+x-neighbour", "x", 1);
    return await openStore(`${url}/my hôst/100%25+x`, { env: sasEnv(), signal });
  },
  "S3": async (signal) => {
    const { location, env } = await newBucket();
    return await openStore(location, { env, signal });
  },
  "S3 with Glacier, below a prefix": async (signal) => {
    proxies[0] ??= await startS3Proxy({ glacier: true, pageSize: 2 });
    const { location, env } = await proxies[0].bucket();
    await (await openStore(`${location}/my hôst`, { env, signal })).create("100%+x-neighbour", random(1));
    return await openStore(`${location}/my hôst/100%25+x`, { env, signal });
  },
};

function eachStore(behaviour: string, test: (store: Store, cancel: AbortController) => Promise<void>) {
  for (const [kind, open] of Object.entries(STORES)) {
    testWith(
      kind.startsWith("S3") ? RADOSGW : kind === "SFTP" ? NEEDS_SSHD : [],
      `${kind}: ${behaviour}`,
      async () => {
        const cancel = new AbortController();
        const store = await open(cancel.signal);
        await test(store, cancel).finally(() => store.close?.());
      },
    );
  }
}

eachStore("a new location is empty, and may be prepared twice", async (store) => {
  assert.deepEqual(await names(store), []);
  await assert.rejects(store.read("config", 10), { code: "not-found" });
  await store.delete("config");
  await store.prepare();
  await store.prepare();
  assert.deepEqual(await names(store, "data/"), []);
  await assert.rejects(store.readRange("data/a", { offset: 0, length: 1 }), { code: "not-found" });
});

eachStore("blobs of any size come back, up to a limit", async (store) => {
  await store.prepare();
  for (const size of [0, 1, 70_000, 4 * 1024 * 1024 + 1]) {
    const bytes = random(size + 2).subarray(1, -1);
    assert.equal(await store.create(`data/${size}`, bytes), "created");
    const read = await store.read(`data/${size}`, size);
    assert.equal(Buffer.compare(read, bytes), 0);
    assert.equal(read.buffer.byteLength, size);
  }
  await assert.rejects(store.read("data/70000", 69_999), { code: "too-large" });
});

eachStore("a range is cut short where the blob ends", async (store) => {
  await store.prepare();
  const bytes = random(100);
  await store.create("a", bytes);
  await store.create("empty", new Uint8Array());
  for (const [offset, length] of [[0, 100], [0, 1], [10, 20], [90, 50], [100, 5], [500, 5], [5, 0]]) {
    assert.deepEqual(await store.readRange("a", { offset, length }), bytes.slice(offset, offset + length));
  }
  assert.deepEqual(await store.readRange("empty", { offset: 0, length: 5 }), new Uint8Array());
});

eachStore("one of many racing writers wins, even with equal bytes", async (store) => {
  await store.prepare();
  const bytes = random(10);
  const results = await Promise.all(Array.from({ length: 6 }, () => store.create("snapshots/a", bytes)));
  assert.deepEqual(results.sort(), ["created", ...Array(5).fill("exists")]);
  assert.equal(await store.create("snapshots/a", random(20)), "exists");
  assert.deepEqual(await store.read("snapshots/a", 100), bytes);
});

eachStore("blocks go up in any order, unseen until the commit", async (store) => {
  await store.prepare();
  const bytes = random(2500);
  const upload = store.upload("data/a");
  await Promise.all([2, 0, 1].map((index) => {
    return upload.put({
      index,
      offset: index * 1000,
      bytes: bytes.subarray(index * 1000, index * 1000 + 1000),
    });
  }));
  assert.deepEqual(await names(store), []);
  await assert.rejects(store.read("data/a", 5000), { code: "not-found" });
  assert.equal(await upload.commit(), "created");
  await upload.abort();
  assert.deepEqual(await store.read("data/a", 5000), bytes);
  assert.equal(await store.upload("data/empty").commit(), "created");
  assert.equal((await store.read("data/empty", 0)).length, 0);
});

eachStore("two uploads to one name do not mix, and an aborted one leaves nothing", async (store) => {
  await store.prepare();
  const [first, second, aborted] = [store.upload("a"), store.upload("a"), store.upload("b")];
  const bytes = random(10);
  await first.put({ index: 0, offset: 0, bytes });
  await second.put({ index: 0, offset: 0, bytes: random(10) });
  await aborted.begin?.();
  await aborted.put({ index: 0, offset: 0, bytes });
  await aborted.abort();
  assert.deepEqual([await first.commit(), await second.commit()], ["created", "exists"]);
  assert.deepEqual(await store.read("a", 10), bytes);
  assert.deepEqual(await names(store), ["a"]);
  assert.equal(await store.sweep(Infinity), 0);
});

eachStore("a listing has what lies below its folder, with size and time", async (store) => {
  await store.prepare();
  const all = ["config", "data/1", "data/2", "data/deep/3", "database/4"];
  for (const name of all) await store.create(name, random(name.length));
  assert.deepEqual(await names(store), all);
  assert.deepEqual(await names(store, "data/"), all.slice(1, 4));
  for (const { name, size, created } of await listAll(store, "")) {
    assert.equal(size, name.length);
    assert.ok(Math.abs(created - Date.now()) < 600_000);
  }
});

eachStore("deleting frees the name, and may be done twice", async (store) => {
  await store.prepare();
  await store.create("toc/a", random(1));
  await store.delete("toc/a");
  await store.delete("toc/a");
  assert.deepEqual(await names(store), []);
  assert.equal(await store.create("toc/a", random(1)), "created");
});

eachStore("tiers are listed, and an archived blob is offline", async (store) => {
  await store.prepare();
  for (const tier of ["cold", "cool", "hot"] as const) await store.create(tier, random(1), tier);
  const upload = store.upload("archive", "archive");
  await upload.put({ index: 0, offset: 0, bytes: random(1) });
  await upload.commit();
  for (const { name, tier } of await listAll(store, "")) {
    assert.equal(tier, store.tiers ? name : undefined);
  }
  if (store.tiers) await assert.rejects(store.read("archive", 1), { code: "offline" });
  const rival = store.upload("archive");
  await rival.put({ index: 0, offset: 0, bytes: random(1) });
  assert.equal(await rival.commit(), "exists");
});

eachStore("requests fail with the reason of a cancellation", async (store, cancel) => {
  await store.prepare();
  const reason = new Error("interrupted");
  cancel.abort(reason);
  for (const request of [() => store.create("a", random(1)), () => store.read("a", 1), () => names(store)]) {
    await assert.rejects(request, (error) => error === reason);
  }
});

Deno.test("all transfers share one rate limit in each direction, in either store", async () => {
  const timed = async (transfer: (name: string) => Promise<unknown>) => {
    const start = performance.now();
    await Promise.all(["a", "b", "c"].map(transfer));
    return performance.now() - start;
  };
  const { location, env } = await azurite.container();
  await Promise.all([`${scratch}/paced`, location].map(async (place) => {
    const { signal } = new AbortController();
    const store = await openStore(place, { env, signal, uploadLimit: 1e6, downloadLimit: 1e6 });
    await store.prepare();
    // 300 ms, less the burst that the limit allows. A slow machine can only add to it.
    assert.ok(await timed((name) => store.create(name, new Uint8Array(100_000))) > 240);
    assert.ok(await timed((name) => store.read(name, 100_000)) > 240);
  }));
});
