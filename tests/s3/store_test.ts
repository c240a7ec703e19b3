// What is particular to S3 in the store itself: probes, parts, regions and odd replies.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { ListMultipartUploadsCommand } from "@aws-sdk/client-s3";
import { MiB } from "../../src/base/buffers.ts";
import { openStore, parseLocation } from "../../src/store/open_store.ts";
import { awsTariff } from "../../src/store/s3/prices.ts";
import { listAll } from "../store/list_all.ts";
import { testWith } from "../support/needs.ts";
import { errorReply } from "../support/proxy_wire.ts";
import { ISOLATED, RADOSGW } from "../support/radosgw.ts";
import { type S3Settings, startS3Proxy } from "../support/s3_proxy.ts";
import { seededBytes } from "../support/trees.ts";

const { signal } = new AbortController();
const [ONE, TWO] = [seededBytes(10, 1), seededBytes(10, 2)];

async function setUp(settings: S3Settings = {}) {
  const proxy = await startS3Proxy(settings);
  const bucket = await proxy.bucket();
  const open = (env = {}) =>
    openStore(bucket.location, { env: { ...bucket.env, ...env }, signal, timing: { firstWait: 1 } });
  return { proxy, bucket, open, store: await open(), [Symbol.asyncDispose]: () => proxy.stop() };
}

async function putBlocks(upload, bytes, size = 3 * MiB) {
  const offsets = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) => index * size);
  await Promise.all(
    offsets.map((offset, index) => ({ index, offset, bytes: bytes.subarray(offset, offset + size) }))
      .reverse().map((block) => upload.put(block)),
  );
  return upload;
}

testWith(
  RADOSGW,
  "the probe tells each kind of server, and no kind loses a blob to a later write",
  async () => {
    for (const conditions of [undefined, "ignored", "refused"]) {
      await using t = await setUp({ conditions });
      t.proxy.failNext("reset-after", ({ operation, name }) => operation === "put" && name === "a");
      assert.deepEqual([await t.store.create("a", ONE), await t.store.create("a", TWO)], [
        "created",
        "exists",
      ]);
      assert.deepEqual(await t.store.read("a", 10), new Uint8Array(ONE));
      assert.equal(await t.store.hasCreateOnly(), !conditions);
      assert.equal(await (await t.open()).hasCreateOnly(), !conditions);
      assert.deepEqual((await listAll(t.store, "")).map(({ name }) => name), ["a"]);
      assert.ok(t.proxy.requests.every(({ method }) => method !== "DELETE"));
    }
  },
);

testWith(RADOSGW, "a reader never probes, and a key that may not probe is not counted on", async () => {
  await using t = await setUp({ denies: ({ name }) => name.startsWith(".firn/") });
  assert.equal(await t.store.create("a", ONE), "created");
  assert.equal(await t.store.hasCreateOnly(), false);
  t.proxy.requests.length = 0;
  const reader = await t.open();
  await reader.read((await listAll(reader, ""))[0].name, 10);
  assert.deepEqual(new Set(t.proxy.requests.map(({ method }) => method)), new Set(["GET"]));
});

testWith(RADOSGW, "a server has tiers only if it really archives", async () => {
  for (const glacier of [true, false]) {
    await using t = await setUp({ glacier });
    await t.store.prepare();
    const later = await t.open();
    await later.create("a", ONE, "archive");
    assert.equal(later.tiers !== undefined, glacier);
    assert.equal((await listAll(later, ""))[0].access, glacier ? "offline" : "online");
  }
});

testWith(
  RADOSGW,
  "a large blob goes up in equal parts, outlasts lost replies, and replaces nothing",
  async () => {
    await using t = await setUp();
    const bytes = seededBytes(11 * MiB);
    for (const operation of ["block", "commit"]) {
      t.proxy.failNext(
        "reset-after",
        (r) => r.operation === operation,
      );
    }
    assert.equal(await (await putBlocks(t.store.upload("data/a"), bytes)).commit(), "created");
    const parts = t.proxy.requests.filter(({ operation, fault }) => operation === "block" && !fault);
    assert.deepEqual(parts.map(({ bytesIn }) => bytesIn / MiB).sort(), [1, 5, 5]);
    assert.equal(
      await (await putBlocks(t.store.upload("data/a"), new Uint8Array(5 * MiB))).commit(),
      "exists",
    );
    t.proxy.failNext("cut", ({ operation }) => operation === "read");
    assert.equal(Buffer.compare(await t.store.read("data/a", 11 * MiB), bytes), 0);
    assert.match(t.proxy.requests.at(-1).headers.range, /^bytes=[1-9]/);
    assert.equal(await t.store.sweep(Infinity), 0);
  },
);

testWith(RADOSGW, "a commit that is answered 200 and then fails is not taken for done", async () => {
  const bodies = ["", "  ", errorReply(500, "InternalError", "Try again.").body.toString()];
  const replies = ({ operation }) =>
    operation === "commit" && bodies.length > 0
      ? { status: 200, headers: {}, body: Buffer.from(bodies.pop()) }
      : undefined;
  await using t = await setUp({ replies, conditions: "refused" });
  assert.equal(
    await (await putBlocks(t.store.upload("data/a"), new Uint8Array(5 * MiB))).commit(),
    "created",
  );
  assert.deepEqual((await listAll(t.store, "")).map(({ size }) => size), [5 * MiB]);
});

testWith(RADOSGW, "sweep drops the parts of old uploads, and only of this repository's", async () => {
  await using t = await setUp();
  for (const name of ["data/a", "other/data/b"]) {
    await putBlocks(t.store.upload(name), new Uint8Array(5 * MiB));
  }
  assert.deepEqual([await t.store.sweep(0), await t.store.sweep(Infinity)], [0, 5 * MiB]);
  const { Uploads } = await t.bucket.client.send(new ListMultipartUploadsCommand({ Bucket: t.bucket.name }));
  assert.deepEqual(Uploads.map(({ Key }) => Key), ["other/data/b"]);
});

testWith(RADOSGW, "a bucket in another region is followed there", async () => {
  await using t = await setUp({ region: "eu-north-1", pageSize: 9 });
  await t.store.create("a", ONE);
  assert.equal(t.proxy.requests.filter(({ status }) => status === 301).length, 1);
});

testWith(RADOSGW, "a reply that is no whole listing never passes for an empty one", async () => {
  await using t = await setUp();
  const pages = [
    "",
    "<html><body>Sign in</body></html>",
    "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
  ];
  for (const page of pages) {
    t.proxy.settings.replies = ({ operation }) =>
      operation === "list" ? { status: 200, headers: {}, body: Buffer.from(page) } : undefined;
    await assert.rejects(listAll(t.store, "snapshots/"), { code: "store-failed", message: /S3/ });
  }
});

Deno.test("a location names any server but AWS, and opens again by that name", async () => {
  const locationOf = async (text, AWS_ENDPOINT_URL?) =>
    (await openStore(text, { env: { ...ISOLATED, AWS_ENDPOINT_URL }, signal })).location;
  assert.equal(await locationOf(" S3://acme//a b/\r\n"), "s3://acme/a%20b");
  const other = await locationOf("s3://acme/a", "'127.0.0.1:9000/'\r");
  assert.equal(other, "s3://acme/a?endpoint=https://127.0.0.1:9000");
  assert.equal(await locationOf(other, "http://127.0.0.1:1"), other);
  assert.equal(parseLocation(other).display, other);
});

Deno.test("a region is shown as AWS spells it, and one without prices is said to be assumed", () => {
  assert.partialDeepStrictEqual(awsTariff("uswest2"), { region: "us-west-2", assumed: undefined });
  for (const named of ["eu-central-1", "ap-southeast-2", "us-gov-west-1", "sa-east-1", "eu-north-1"]) {
    assert.equal(awsTariff(named.replaceAll("-", "")).assumed.named, named);
  }
});

testWith(RADOSGW, "an upload that meets no fault sends each request once", async () => {
  await using t = await setUp();
  await t.store.create("a", ONE);
  t.proxy.requests.length = 0;
  await (await putBlocks(t.store.upload("data/a"), new Uint8Array(5 * MiB))).commit();
  assert.deepEqual(t.proxy.requests.map(({ operation }) => operation), [
    "uploads",
    "block",
    "properties",
    "commit",
  ]);
});
