import assert from "node:assert/strict";
import { unpackTar } from "modern-tar";
import { exportTar } from "../../src/browse/tar/export_tar.ts";
import { readFile } from "../../src/browse/read_content.ts";
import { rootVisit } from "../../src/repository/tree/tree_reader.ts";
import { Retrieval } from "../../src/retrieval/retrieval.ts";
import { StoreError } from "../../src/store/store.ts";
import { concat, fromUtf8, MiB } from "../../src/base/buffers.ts";
import { Workbench } from "../support/workbench.ts";
import { HOUR, startAzureProxy } from "../support/azure_proxy.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { Sandbox } from "../support/sandbox.ts";

const { signal } = new AbortController();

async function drain({ bytes }, parts = []) {
  for await (const part of bytes) parts.push(part.slice());
  return concat(parts);
}

async function tarOf(repository, snapshot) {
  const retrieval = await Retrieval.open(repository);
  return await exportTar(repository, retrieval, rootVisit(snapshot.root), {
    signal,
    snapshot,
    onMember() {},
    onLeftOut: assert.fail,
  });
}

/** Two bundles whose files lie on both sides of a file that fills a window. */
async function scattered(bench) {
  const tree = { m: bench.file(Array(9).fill(new Uint8Array(4 * MiB))) };
  const bundles = [];
  await bench.store();
  for (const run of [0, 1]) {
    for (let at = 0; at < 40; at++) tree[`${at % 2 ? "a" : "z"}${at}-${run}`] = bench.file(`${at}-${run}`);
    bundles.push(...(await bench.store()).data);
  }
  return { snapshot: await bench.commit(tree), bundles };
}

Deno.test("an export downloads each bundle once, however its files are scattered", async () => {
  using box = new Sandbox();
  const store = new MemoryStore();
  using bench = await Workbench.create(box, store);
  const { snapshot, bundles } = await scattered(bench);
  const reads = [];
  store.hook = ({ operation, phase, name }) =>
    void (operation === "read" && phase === "after" && reads.push(name));
  const members = await unpackTar(await drain(await tarOf(bench.repository, snapshot)));
  assert.deepEqual(reads.filter((name) => bundles.includes(name)).sort(), bundles.sort());
  const small = members.filter(({ header }) => header.name !== "m");
  assert.equal(small.length, 80);
  for (const { header, data } of small) assert.equal(fromUtf8(data), header.name.slice(1));
});

Deno.test("a store that fails between two members leaves a stream that cannot pass for whole", async () => {
  using box = new Sandbox();
  const store = new MemoryStore();
  using bench = await Workbench.create(box, store);
  const stream = await tarOf(bench.repository, await bench.commit({ a: bench.file("text") }));
  store.hook = () => Promise.reject(new StoreError("unreachable", "Down."));
  const parts = [];
  await assert.rejects(drain(stream, parts), { code: "unreachable" });
  await assert.rejects(unpackTar(concat(parts), { strict: true }), /truncated/i);
});

const MISHAPS = {
  "is damaged": (store, pack) => store.blobs.get(pack).bytes[20] ^= 1,
  "is cut short": (store, pack) => store.blobs.get(pack).bytes = new Uint8Array(3),
  "is pruned meanwhile": (store, pack) => store.blobs.delete(pack),
};

for (const [mishap, cause] of Object.entries(MISHAPS)) {
  Deno.test(`a chunk whose pack ${mishap} is read from another copy`, async () => {
    using box = new Sandbox();
    const store = new MemoryStore();
    using bench = await Workbench.create(box, store);
    const { root, packs } = await bench.commit({ a: bench.file("text") });
    const repository = await bench.reopen();
    const stream = await readFile(
      repository,
      await Retrieval.open(repository),
      await repository.trees.find(root, "a"),
      signal,
    );
    bench.file("text");
    await bench.store({ areStored: (ids) => ids.map(() => false) });
    cause(store, packs.data[0]);
    assert.equal(fromUtf8(await drain(stream)), "text");
  });
}

Deno.test("ls follows a file out of the Archive tier, and cat and export write nothing until it is online", async () => {
  using box = new Sandbox({ cold: "kept cold" });
  await using proxy = await startAzureProxy(await sharedAzurite());
  const { location, env } = await proxy.container();
  Object.assign(box.env, env, { FIRN_REPO: location });
  await box.archive(["--tier", "archive"]);
  box.write({ hot: "kept hot" });
  await box.archive(["--tier", "hot"]);
  const state = async () => (await box.rows(["ls", "cold"]))[0].state;
  const copies = () => proxy.requests.filter(({ operation }) => operation === "copy").length;

  assert.equal((await box.firn(["ls"])).stdout, "offline      cold\nonline       hot\n");
  const refused = await box.firn(["export"], { code: 5 });
  assert.deepEqual([refused.stdout, copies()], ["", 0]);
  assert.match(refused.stderr, /Standard +High[^]*--max-cost/);
  assert.equal((await box.firn(["cat", "cold", "--yes"], { code: 5 })).stdout, "");
  assert.equal(await state(), "rehydrating");
  proxy.advance(16 * HOUR);
  assert.equal(await state(), "rehydrated");
  assert.equal((await box.firn(["cat", "cold"])).stdout, "kept cold");
  assert.deepEqual([await state(), copies()], ["offline", 1]);
});
