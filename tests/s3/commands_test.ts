// Whole commands on radosgw, with Glacier from the proxy.
import assert from "node:assert/strict";
import { join } from "node:path";
import { DAY, HOUR } from "../../src/base/time.ts";
import { openStore } from "../../src/store/open_store.ts";
import { listAll } from "../store/list_all.ts";
import { testWith } from "../support/needs.ts";
import { KEY, RADOSGW, setQuota } from "../support/radosgw.ts";
import { type S3Settings, startS3Proxy } from "../support/s3_proxy.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";

async function setUp(settings: S3Settings = {}) {
  const stack = new AsyncDisposableStack();
  const proxy = stack.use(await startS3Proxy(settings));
  const box = stack.use(new Sandbox({ "a/one.txt": "one", "b/two": seededBytes(2000) }));
  const bucket = await proxy.bucket();
  Object.assign(box.env, bucket.env);
  const open = () => openStore(bucket.location, { env: bucket.env, signal: new AbortController().signal });
  const names = async (folder: string) => (await listAll(await open(), folder)).map(({ name }) => name);
  return { proxy, box, bucket, open, names, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

testWith(
  RADOSGW,
  "a restore from Deep Archive is priced in dollars, waits, and is paid for once",
  async () => {
    await using t = await setUp({ glacier: true });
    await t.box.archive();
    const [pack] = await t.names("data/");
    assert.equal(t.proxy.classOf(t.bucket.name, pack), "DEEP_ARCHIVE");
    const restore = (code, ...args) => t.box.firn(["restore", t.box.path("restored"), ...args], { code });
    const { stdout, stderr } = await restore(5, "--region", "eu-west-1");
    assert.match(stdout + stderr, /Bulk +Standard\n.*\$0\.01.*published\s+lists.*eu-west-1/s);
    assert.deepEqual(t.proxy.restores, []);
    await restore(5, "--priority", "bulk", "--max-cost", "$1");
    t.proxy.advance(47 * HOUR);
    t.proxy.settings.silentListings = true;
    t.box.dropCache();
    await restore(5, "--yes");
    let looks = 0;
    t.proxy.settings.onRequest = ({ operation, name }) => {
      if (operation === "list" && name === "data/" && ++looks === 3) t.proxy.advance(HOUR);
    };
    await restore(0, "--wait");
    assertSameTree(t.box.path("restored"), t.box.source);
    assert.deepEqual(t.proxy.restores, [{ name: pack, tier: "Bulk" }]);
    assert.equal(t.proxy.requests.filter(({ operation }) => operation === "tier").length, 1);
    assert.equal(t.proxy.classOf(t.bucket.name, pack), "DEEP_ARCHIVE");
  },
);

testWith(
  RADOSGW,
  "metadata that a lifecycle rule has archived comes back for good, in a later run",
  async () => {
    await using t = await setUp({ glacier: true });
    await t.box.archive(["--tier", "hot"]);
    const metadata = (await t.names("")).filter((name) => !name.startsWith("data/"));
    for (const name of metadata) t.proxy.reclass(t.bucket.name, name, "GLACIER");
    t.box.dropCache();
    await t.box.firn(["restore", t.box.path("early"), "--yes"], { code: 5 });
    t.proxy.advance(5 * HOUR);
    await t.box.firn(["snapshots"]);
    t.proxy.advance(100 * DAY);
    t.box.dropCache();
    assertSameTree(await t.box.restore(), t.box.source);
    // Saved stats only spare a reread, so nobody pays to bring them back.
    const needed = metadata.filter((name) => !name.startsWith("stats/"));
    assert.deepEqual(t.proxy.restores.map(({ name }) => name).sort(), needed.sort());
  },
);

testWith(
  RADOSGW,
  "wrong credentials, a missing bucket and a full store each give one message, with no secret",
  async () => {
    await using t = await setUp();
    const wrong = "not-the-secret-of-this-key";
    await setQuota(t.bucket.name, 20_000);
    t.box.write({ large: seededBytes(100_000) });
    const texts = [];
    for (
      const [env, message] of [
        [{ AWS_SECRET_ACCESS_KEY: wrong }, /SignatureDoesNotMatch.*Check that the access key/],
        [{ FIRN_REPO: "s3://no-such-bucket" }, /The bucket does not exist\. Create it/],
        [{}, /QuotaExceeded.*The store is full/],
      ]
    ) {
      const { stdout, stderr } = await t.box.firn(["archive", t.box.source, "--no-passphrase"], {
        env,
        code: 1,
      });
      assert.match(stderr, message);
      assert.match(stderr, /^(Created a repository .*\n)?error: .*\n$/);
      texts.push(stdout, stderr);
    }
    for (const path of pathsIn(t.box.root).map((path) => join(t.box.root, path))) {
      if (Deno.statSync(path).isFile) texts.push(Deno.readTextFileSync(path));
    }
    assert.deepEqual(
      texts.filter((text) => text.includes(wrong) || text.includes(KEY.AWS_SECRET_ACCESS_KEY)),
      [],
    );
  },
);

testWith(
  RADOSGW,
  "a backup takes its key and server from its env-file, and needs no right to delete",
  async () => {
    await using t = await setUp({ denies: ({ method }) => method === "DELETE" });
    const { FIRN_REPO: repo, ...own } = t.bucket.env;
    t.box.write({
      "s3.env": Object.entries(own).map(([name, value]) => `${name}=${value}\n`).join(""),
      "firn.toml":
        `[backup.a]\npath = "source"\nrepo = "${repo}"\nenv-file = "s3.env"\nno-passphrase = true\n`,
    }, t.box.root);
    Deno.chmodSync(t.box.path("s3.env"), 0o600);
    const env = {
      FIRN_CONFIG: t.box.path("firn.toml"),
      FIRN_REPO: undefined,
      AWS_SECRET_ACCESS_KEY: "another's",
      AWS_SESSION_TOKEN: "another's",
      AWS_ENDPOINT_URL_S3: `${t.proxy.origin}/another`,
      AWS_USE_FIPS_ENDPOINT: "true",
      AWS_MAX_ATTEMPTS: "many",
    };
    await t.box.firn(["init", "--name", "a"], { env });
    await t.box.firn(["run", "a"], { env });
    t.proxy.settings.denies = ({ method }) => method !== "GET" && method !== "HEAD";
    assertSameTree(await t.box.restore(), t.box.source);
  },
);

testWith(
  RADOSGW,
  "without create-only writes, prune keeps what an interrupted run may need, until it is told",
  async () => {
    await using t = await setUp({ conditions: "refused", denies: ({ method }) => method === "DELETE" });
    await t.box.archive();
    t.box.write({ later: "more" });
    t.proxy.settings.denies = ({ method, name }) =>
      method === "DELETE" || (method === "PUT" && /^snapshots/.test(name));
    await t.box.archive([], { code: 1 });
    t.proxy.settings.denies = undefined;
    t.proxy.advance(2 * DAY);
    const first = await t.box.json(["prune", "--grace", "0"]);
    assert.partialDeepStrictEqual(first, { pendingCleared: 1 });
    assert.match(first.stderr, /1 interrupted run .*--nothing-running/s);
    assert.equal((await t.names("data/")).length, 2);
    await t.box.firn(["prune", "--grace", "0", "--nothing-running"]);
    assert.deepEqual([(await t.names("data/")).length, await t.names("pending/")], [1, []]);
    await t.box.firn(["check", "--read-data"]);
  },
);

testWith(RADOSGW, "without create-only writes, two machines never both create a repository", async () => {
  const { promise: bothLooked, resolve } = Promise.withResolvers<void>();
  let arrived = 0;
  await using t = await setUp({
    conditions: "ignored",
    onRequest: async ({ operation, name }) => {
      if (operation !== "put" || !name.startsWith("keys/")) return;
      if (++arrived === 2) resolve();
      await bothLooked;
    },
  });
  const init = () => t.box.json(["init", "--no-passphrase"], { code: null });
  const results = (await Promise.all([init(), init()])).map(({ status, error }) => error?.code ?? status);
  assert.deepEqual(results.filter((result) => result !== "creation-contested").slice(1), []);
  assert.ok(results.includes("creation-contested"));
  assert.equal((await init()).code, 0);
});
