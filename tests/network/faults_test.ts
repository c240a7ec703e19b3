import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { type ProxySettings, startAzureProxy } from "../support/azure_proxy.ts";
import { type Azurite, sharedAzurite, startAzurite } from "../support/azurite.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";

const HOT = ["--tier", "hot"];

let account: Azurite;
Deno.test.beforeAll(async () => {
  account = await startAzurite({ allowReal: true });
});
Deno.test.afterAll(() => account.stop());

async function setUp(settings: ProxySettings = {}, behind = account) {
  const stack = new AsyncDisposableStack();
  const proxy = stack.use(await startAzureProxy(behind, settings));
  const box = stack.use(
    new Sandbox({ "a/one.txt": "one", "a/two.txt": "two", "b/three": seededBytes(2000) }),
  );
  const container = await proxy.container({ create: true });
  Object.assign(box.env, container.keyEnv);
  const blobs = (prefix: string) => Array.fromAsync(container.client.listBlobsFlat({ prefix }));
  return { proxy, box, container, blobs, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

Deno.test("with one request in five failing, archive and restore finish and the trees are equal", async () => {
  await using t = await setUp({
    faults: { rate: 0.2, seed: 1 },
    emptyPages: true,
    hierarchicalNamespace: true,
  });
  t.box.write({ large: seededBytes(14_000_000) });
  const run = await t.box.archive([...HOT, "--pack-size", "5MiB"]);
  assert.partialDeepStrictEqual(run, { status: "created", unreadable: 0 });
  assert.match(run.stderr, /Cannot .*\. Trying again in /);
  t.box.dropCache();
  assertSameTree(await t.box.restore(), t.box.source);
  assert.equal((await t.blobs("snapshots/")).length, 1);
  assert.ok(new Set(t.proxy.requests.map(({ fault }) => fault)).size > 4);
});

Deno.test("one bit that flips on the way makes neither restore nor cat see damage", async () => {
  await using t = await setUp();
  await t.box.archive(HOT);
  for (const command of [["restore", t.box.path("restored")], ["cat", "a/one.txt"]]) {
    t.box.dropCache();
    t.proxy.requests.length = 0;
    for (const folder of ["snapshots/", "index/", "meta/", "data/"]) {
      t.proxy.failNext("flip", ({ operation, name }) => operation === "read" && name.startsWith(folder));
    }
    const { stdout, stderr } = await t.box.firn(command);
    assert.equal(t.proxy.requests.filter(({ fault }) => fault === "flip").length, 4);
    assert.doesNotMatch(stderr, /warning|damaged/);
    if (command[0] === "cat") assert.equal(stdout, "one");
    else assertSameTree(command[1], t.box.source);
  }
  assert.deepEqual(await t.blobs("damaged/"), []);
});

Deno.test("a store that refuses writes fails the run, and never shows as unreadable files", async () => {
  await using t = await setUp();
  t.box.write({ large: seededBytes(6_000_000) });
  await t.box.firn(["init", "--no-passphrase", ...HOT]);
  for (const folder of ["data/", "meta/", "toc/", "snapshots/"]) {
    t.proxy.settings.refuseWrites = ({ name }) => name.startsWith(folder);
    t.box.write({ "a/changes": folder });
    const run = await t.box.archive([], { code: 1 });
    assert.partialDeepStrictEqual(run, { status: "failed", error: { code: "denied" } });
    assert.match(run.error.message, new RegExp(`^Cannot write ${folder}.*403.*Data Contributor`));
    assert.doesNotMatch(run.stderr, /unreadable|Trying again/i);
  }
  assert.deepEqual(await t.blobs("snapshots/"), []);
});

Deno.test("an outage that outlasts --retry-for fails the run, and the rerun carries on", async () => {
  await using t = await setUp();
  let isDown = true;
  t.proxy.failNext(
    "503",
    ({ name, method }) => isDown && method === "PUT" && name.startsWith("pending/"),
    Infinity,
  );
  const run = await t.box.archive([...HOT, "--retry-for", "0.3s"], { code: 1 });
  assert.equal(run.error.code, "unreachable");
  assert.match(run.error.message, /503.*--retry-for/);
  isDown = false;
  t.proxy.requests.length = 0;
  assert.equal((await t.box.archive(HOT)).status, "created");
  assert.deepEqual(t.proxy.requests.filter(({ method, name }) => method === "PUT" && /^data/.test(name)), []);
});

Deno.test("archive works on an immutable container, and with a SAS that cannot delete", async () => {
  for (const immutable of [true, false]) {
    await using t = await setUp({ immutable });
    if (!immutable) Object.assign(t.box.env, t.container.sasEnv("racwl"), { AZURE_STORAGE_KEY: undefined });
    await t.box.archive(HOT);
    t.box.write({ later: "more" });
    assert.partialDeepStrictEqual(await t.box.archive(HOT), { status: "created", added: 1 });
    assertSameTree(await t.box.restore(), t.box.source);
    const deletes = t.proxy.requests.filter(({ operation }) => operation === "delete");
    assert.deepEqual(new Set(deletes.map(({ status }) => status)), new Set([immutable ? 409 : 403]));
  }
});

Deno.test("an account with no Archive tier is told of --tier cold, which then works", async () => {
  await using t = await setUp({ noArchiveTier: true });
  const { error } = await t.box.archive([], { code: 1 });
  assert.equal(error.code, "no-archive-tier");
  assert.match(error.message, /--tier cold/);
  await t.box.archive(["--tier", "cold"]);
  assert.deepEqual((await t.blobs("data/")).map(({ properties }) => properties.accessTier), ["Cold"]);
});

Deno.test("no secret reaches the output or a file, whether the run works, retries or is refused", async () => {
  await using t = await setUp({}, account.isReal ? await sharedAzurite() : account);
  const [key, sas] = [t.container.keyEnv.AZURE_STORAGE_KEY, t.container.sasEnv().AZURE_STORAGE_SAS_TOKEN];
  const wrongKey = randomBytes(64).toString("base64");
  const wrongSas = (await t.proxy.container()).sasEnv().AZURE_STORAGE_SAS_TOKEN;
  const runs = [
    [{ FIRN_REPO: `${t.container.url}?${sas}` }, 0],
    [t.container.env, 0],
    [{ AZURE_STORAGE_KEY: wrongKey }, 1],
    [{ FIRN_REPO: `${t.container.url}?${wrongSas}` }, 1],
    [{ FIRN_REPO: `${t.container.url}&${sas}` }, 2],
  ] as const;
  const texts: string[] = [];
  t.proxy.failNext("reset-after", ({ name }) => name.startsWith("data/"));
  for (const [env, code] of runs) {
    const args = ["archive", t.box.source, "--no-passphrase", "-v", ...HOT];
    const { stdout, stderr } = await t.box.firn(args, { env: { ...env, FIRN_DEBUG: "1" }, code });
    if (code === 1) assert.match(stderr, /^[^\n]*Cannot read config .*403.*key, SAS or sign-in[^\n]*\n$/);
    texts.push(stdout, stderr);
  }
  assert.match(texts[1], /Trying again/);
  for (const path of pathsIn(t.box.root).map((path) => join(t.box.root, path))) {
    texts.push(path, Deno.statSync(path).isFile ? Deno.readTextFileSync(path) : "");
  }
  const signatures = [sas, wrongSas].map((token) => new URLSearchParams(token).get("sig")!);
  for (const secret of [key, wrongKey, ...signatures, ...signatures.map(encodeURIComponent)]) {
    assert.deepEqual(texts.filter((text) => text.includes(secret)), []);
  }
});

Deno.test("many small files go up in few requests, and a no-change run with no cache only reads a few", async () => {
  await using t = await setUp();
  for (let file = 0; file < 300; file++) t.box.write({ [`${file % 30}/${file}`]: `file ${file}` });
  await t.box.archive();
  const writes = () => t.proxy.requests.filter(({ method }) => method === "PUT" || method === "DELETE");
  // The key, the config, the meta pack and the snapshot are each written twice.
  assert.ok(writes().length < 19, `${writes().length} writes`);
  t.box.dropCache();
  t.proxy.requests.length = 0;
  assert.equal((await t.box.archive()).status, "unchanged");
  assert.deepEqual(writes(), []);
  assert.ok(t.proxy.requests.length < 25, `${t.proxy.requests.length} requests`);
});

Deno.test("--connections and the rate limits reach the store", async () => {
  await using t = await setUp({ latencyMs: 2 });
  t.box.write({ large: seededBytes(500_000) });
  const sinceFirstPack = () =>
    performance.now() - t.proxy.requests.splice(0).find(({ name }) => /^data\/./.test(name))!.arrivedAt;
  const limits = ["--connections", "1", "--limit-upload", "1MB/s", "--limit-download", "1MB/s"];
  await t.box.archive([...HOT, ...limits]);
  assert.ok(sinceFirstPack() > 350);
  await t.box.restore(limits);
  assert.ok(sinceFirstPack() > 350);
  assert.equal(t.proxy.peakConcurrency, 1);
});
