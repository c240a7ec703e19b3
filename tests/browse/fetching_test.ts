import assert from "node:assert/strict";
import { unpackTar } from "modern-tar";
import { cat } from "../../src/api/cat.ts";
import { exportSnapshot } from "../../src/api/export.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { StoreError } from "../../src/store/store.ts";
import { concat, fromUtf8, MiB } from "../../src/base/buffers.ts";
import { Workbench } from "../support/workbench.ts";
import { HOUR, startAzureProxy } from "../support/azure_proxy.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { Sandbox } from "../support/sandbox.ts";

async function drain(bytes, parts = []) {
  for await (const part of bytes) parts.push(part.slice());
  return concat(parts);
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
  using box = await new MemoryBox().init();
  const { bundles } = await scattered(new Workbench(box, box.repository));
  const reads = [];
  const hook = ({ operation, phase, name }) =>
    void (operation === "read" && phase === "after" && reads.push(name));
  const members = await unpackTar(await drain(box.call(exportSnapshot, {}, { hook })));
  assert.deepEqual(reads.filter((name) => bundles.includes(name)).sort(), bundles.sort());
  const small = members.filter(({ header }) => header.name !== "m");
  assert.equal(small.length, 80);
  for (const { header, data } of small) assert.equal(fromUtf8(data), header.name.slice(1));
});

Deno.test("a store that fails between two members leaves a stream that cannot pass for whole", async () => {
  using box = await new MemoryBox().init();
  const bench = new Workbench(box, box.repository);
  await bench.commit({ a: bench.file("text") });
  const hook = ({ operation, name }) => {
    if (operation === "read" && name.startsWith("data/")) throw new StoreError("unreachable", "Down.");
  };
  const stream = box.call(exportSnapshot, {}, { hook });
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
    using box = await new MemoryBox().init({ hasTiers: true });
    const bench = new Workbench(box, box.repository);
    const { packs } = await bench.commit({ a: bench.file("text") });
    let struck = false;
    const hook = async ({ operation, name }) => {
      if (struck || operation !== "read" || name !== packs.data[0]) return;
      struck = true;
      bench.file("text");
      await bench.store({ areStored: (ids) => ids.map(() => false) });
      cause(box.store, name);
    };
    assert.equal(fromUtf8(await drain(box.call(cat, { path: "a" }, { hook, cold: true }))), "text");
    assert.ok(struck);
  });
}

Deno.test("ls follows a file out of the Archive tier, and cat and export write nothing until it is online", async () => {
  using box = new Sandbox({ cold: "kept cold" });
  await using proxy = await startAzureProxy(await sharedAzurite());
  const { location, env } = await proxy.container();
  Object.assign(box.env, env, { FIRN_REPO: location });
  const summary = async (tier) =>
    (await box.firn(["archive", box.source, "--no-passphrase", "--tier", tier])).stdout;
  assert.match(await summary("archive"), /Tier +all in the Archive tier\n.*costs\smoney/s);
  box.write({ hot: "kept hot" });
  Deno.mkdirSync(`${box.source}/sub`);
  assert.match(await summary("hot"), /Tier +9 B in the Archive tier\n$/);
  const state = async () => (await box.rows(["ls", "cold"]))[0].state;
  const copies = () => proxy.requests.filter(({ operation }) => operation === "copy").length;

  assert.equal((await box.firn(["ls"])).stdout, "offline      cold\nonline       hot\n-            sub/\n");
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
