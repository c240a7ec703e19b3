import assert from "node:assert/strict";
import { archiveBackup } from "../../src/api/archive.ts";
import { check } from "../../src/api/check.ts";
import { forget } from "../../src/api/forget.ts";
import { snapshots } from "../../src/api/snapshots.ts";
import { tag } from "../../src/api/tag.ts";
import { HOUR } from "../../src/base/time.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { StoreError } from "../../src/store/store.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { Sandbox } from "../support/sandbox.ts";

async function twoSnapshots() {
  const box = await new MemoryBox({ "a.txt": "one" }).init();
  const archive = async () =>
    (await box.call(archiveBackup, { name: "docs", operands: [box.source] })).snapshot;
  const first = await archive();
  box.write({ "a.txt": "second" });
  return { box, first, second: await archive() };
}

Deno.test("a tag pins a snapshot later, and the old id still finds it", async () => {
  using box = new Sandbox({ "a.txt": "one" });
  const { snapshot: id } = await box.archive(["--tag", "first"]);
  box.write({ "a.txt": "second" });
  await box.archive();
  const before = await box.rows(["snapshots"]);
  assert.match((await box.firn(["tag", id, "--add", "x", "--dry-run"])).stdout, /#first, #x/);
  await box.firn(["tag", id.slice(0, 8), "--add", "keep", "--add", "x"]);
  const { snapshots: [{ id: newId }] } = await box.json(["tag", id, "--remove", "x"]);
  const [{ replaces, ...tagged }, child] = await box.rows(["snapshots"]);
  assert.deepEqual(tagged, { ...before[0], id: newId, original: id, tags: ["first", "keep"] });
  assert.deepEqual([replaces.length, child.parent], [2, newId]);
  assert.equal((await box.json(["forget", "--keep-last", "1", "--keep-tag", "keep"])).forgotten, 0);
  assert.equal((await box.firn(["cat", "a.txt", "--snapshot", id])).stdout, "one");
});

Deno.test("tag refuses what it cannot do before it changes anything", async () => {
  const { box, first } = await twoSnapshots();
  using _ = box;
  const names = box.names();
  const denied = {
    hook: ({ operation }) =>
      operation === "delete" ? Promise.reject(new StoreError("denied", "No.")) : undefined,
  };
  for (
    const [request, code, options] of [
      [{}, "usage"],
      [{ add: ["a,b"] }, "usage"],
      [{ add: ["a"], remove: ["a"] }, "usage"],
      [{ add: ["a"], snapshots: [first.id, "latest~5"] }, "no-snapshot"],
      [{ add: ["a"] }, "denied", denied],
    ]
  ) {
    await assert.rejects(async () => await box.call(tag, { snapshots: [first.id], ...request }, options), {
      code,
    });
  }
  assert.deepEqual(box.names(), names);
});

Deno.test("a tag that is killed at any write shows the snapshot once, and a rerun finishes it", async () => {
  const { box, first, second } = await twoSnapshots();
  using _ = box;
  const request = { snapshots: [first.id], add: ["keep"] };
  let [writes, leftOver] = [0, 0];
  for (let isKilled = true; isKilled; writes++) {
    const blobs = new Map(box.store.blobs);
    box.env.FIRN_STATE_DIR = box.path(`state-${writes}`);
    let left = writes;
    const hook = ({ operation, phase }) => {
      if (phase === "before" && ["create", "delete"].includes(operation)) left--;
      if (left < 0) throw new Error("Killed.");
    };
    isKilled = await box.call(tag, request, { blobs, hook }).then(() => false, () => true);
    const list = await box.call(snapshots, {}, { blobs, cold: true });
    assert.deepEqual(list.snapshots.map(({ time }) => time), [first.time, second.time]);
    leftOver += list.replaced.length;
    await box.call(tag, request, { blobs });
    const after = await box.call(snapshots, {}, { blobs });
    assert.deepEqual([after.snapshots.map(({ tags }) => tags), after.replaced], [[["keep"], []], []]);
    assert.equal((await box.call(check, { readData: 0 }, { blobs })).outcome, "success");
  }
  assert.ok(writes > 8 && leftOver > 2);
  assert.deepEqual(box.warnings, []);
});

Deno.test("a listing that a tag overtakes still has the snapshot", async () => {
  const { box, first } = await twoSnapshots();
  using _ = box;
  let tagging;
  const hook = ({ operation, name, phase }) => {
    if (operation !== "list" || name !== "snapshots/" || phase !== "after") return;
    return tagging ??= box.call(tag, { snapshots: [first.id], add: ["keep"] });
  };
  const list = await box.open((repository) => listSnapshots(repository, "store"), { hook });
  assert.deepEqual([list.snapshots.map(({ tags }) => tags), list.unreadable], [[["keep"], []], []]);
});

Deno.test("--keep-hourly keeps the last snapshot of each hour", async () => {
  using box = await new MemoryBox().init();
  const noon = Date.UTC(2020, 0, 1, 12);
  for (const hours of [0, 1, 1.1, 5, 5.1, 5.2]) {
    box.write({ "a.txt": `${hours}` });
    await box.call(archiveBackup, {
      name: "a",
      operands: [box.source],
      time: new Date(noon + hours * HOUR).toISOString(),
    });
  }
  const { fates } = await box.call(forget, { keepHourly: 2 });
  assert.deepEqual(fates.map(({ keep }) => Number(keep)).join(""), "001001");
});
