import assert from "node:assert/strict";
import { randomId } from "../../src/format/ids.ts";
import { encodeIndex } from "../../src/format/index_blob.ts";
import { encodeNotice } from "../../src/format/records.ts";
import { encodeTombstone } from "../../src/format/snapshot.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { utf8 } from "../../src/base/buffers.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { Sandbox } from "../support/sandbox.ts";
import { Workbench } from "../support/workbench.ts";

async function withOneFile(test) {
  using box = new Sandbox();
  const store = new MemoryStore();
  using bench = await Workbench.create(box, store);
  const file = bench.file("text");
  const snapshot = await bench.commit({ a: file });
  const drop = (folder) =>
    [...store.blobs.keys()].filter((name) => name.startsWith(folder)).forEach((name) =>
      store.blobs.delete(name)
    );
  await test({ store, bench, snapshot, drop, id: file[0].content.id, pack: snapshot.packs.data[0] });
}

Deno.test("an empty cache finds a pack's chunks without index blobs, and without its toc blob too", () =>
  withOneFile(async ({ bench, drop, id }) => {
    for (const folder of ["index/", "toc/"]) {
      drop(folder);
      assert.ok((await bench.reopen()).index.hasGoodCopy(id));
    }
  }));

Deno.test("a malformed index blob costs nothing but time", () =>
  withOneFile(async ({ bench, id }) => {
    for (const bytes of [Uint8Array.of(1, 200), encodeIndex([{ kind: "table", bytes: utf8("junk") }])]) {
      await bench.repository.blobs.create(`index/${randomId()}`, bytes);
      assert.ok((await bench.reopen()).index.hasGoodCopy(id));
    }
  }));

Deno.test("a load of the index that is cut off counts for nothing, and the next one is whole", () =>
  withOneFile(async ({ store, bench, id }) => {
    await bench.commit({ b: bench.file("more") });
    const { index, local } = await bench.reopen();
    local.database.exec("DELETE FROM chunks; DELETE FROM packs; DELETE FROM indexBlobs");
    let reads = 0;
    store.hook = ({ operation, name, phase }) => {
      if (operation === "read" && phase === "before" && name.startsWith("index/") && ++reads === 2) {
        throw new Error("cut off");
      }
    };
    await assert.rejects(index.refresh(), /cut off/);
    assert.ok(local.database.get("SELECT 1 FROM packs"));
    assert.deepEqual([...index.cache.packs()], []);
    await index.refresh();
    assert.ok(index.hasGoodCopy(id));
  }));

const FAULTS = {
  "is gone": ({ store, pack }) => store.delete(pack),
  "has the wrong size": ({ store, pack }) => store.blobs.get(pack).bytes = new Uint8Array(5),
  "is marked as damaged": ({ store, pack }) =>
    store.create(pack.replace("data", "damaged"), new Uint8Array()),
  "is named by a notice": ({ bench, pack }) =>
    bench.repository.blobs.create(`notices/${randomId()}`, encodeNotice([pack.slice(5)])),
};

for (const [fault, cause] of Object.entries(FAULTS)) {
  Deno.test(`a chunk whose pack ${fault} has no good copy, and is stored again`, () =>
    withOneFile(async (setting) => {
      const { bench, id } = setting;
      await cause(setting);
      await bench.repository.index.refresh();
      assert.ok(!bench.repository.index.hasGoodCopy(id));
      bench.file("text");
      assert.equal((await bench.store()).data.length, 1);
      assert.ok(bench.repository.index.hasGoodCopy(id));
    }));
}

Deno.test("a commit announces itself, then lists notices, then packs, and only then publishes", () =>
  withOneFile(async ({ store, bench }) => {
    const steps = [];
    store.hook = ({ operation, name, phase }) =>
      void steps.push(`${phase} ${operation} ${name.split("/")[0]}`);
    await bench.commit({ b: bench.file("more") });
    const order = [
      "create toc",
      "create pending",
      "list notices",
      "list data",
      "create snapshots",
      "delete pending",
    ];
    order.slice(1).forEach((step, at) => {
      const earlier = steps.lastIndexOf(`after ${order[at]}`);
      assert.ok(earlier >= 0 && earlier < steps.lastIndexOf(`before ${step}`), step);
    });
  }));

Deno.test("a commit publishes nothing if a pack that it relies on goes meanwhile", () =>
  withOneFile(async ({ store, bench, pack }) => {
    store.hook = ({ name }) => void (name.startsWith("pending/") && store.blobs.delete(pack));
    assert.equal((await bench.commit({ b: bench.file("text") })).id, undefined);
    assert.equal((await listSnapshots(bench.repository)).snapshots.length, 1);
  }));

Deno.test("a commit that meets a tombstone takes a new id", () =>
  withOneFile(async ({ store, bench }) => {
    let fenced;
    store.hook = async ({ name }) => {
      if (fenced || !name.startsWith("pending/")) return;
      fenced = name.slice("pending/".length);
      await bench.repository.blobs.create(`snapshots/${fenced}`, encodeTombstone());
    };
    const { id } = await bench.commit({});
    assert.notEqual(id, fenced);
    const { snapshots, unreadable } = await listSnapshots(bench.repository);
    assert.deepEqual([snapshots.length, snapshots.at(-1).id, unreadable], [2, id, []]);
  }));
