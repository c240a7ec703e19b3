import assert from "node:assert/strict";
import { Cloud } from "../retrieval/cloud.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, flipBit, seededBytes } from "../support/trees.ts";
import { states } from "./workshop.ts";

Deno.test("check finds a flipped bit, and repair mends it from the source", async () => {
  using box = new Sandbox({ "large\x1b[2J": seededBytes(3_000_000), small: "text" });
  const { snapshot } = await box.archive(["--parity", "none"]);
  assert.match((await box.firn(["check"])).stdout, /Unused +none\nNo damage found/);
  const [pack] = box.blobs("data");
  flipBit(box.path("repo", pack), 1000);

  const found = await box.firn(["check", "--read-data", "--local", box.source], { code: 1 });
  assert.match(found.stderr, new RegExp(`${pack} has 1 damaged part`));
  assert.match(found.stdout, new RegExp(`lost, repairable +large\\\\x1b\\[2J +in ${snapshot.slice(0, 8)}`));
  assert.deepEqual(box.blobs("damaged"), [pack.replace("data", "damaged")]);

  const salvaged = await box.json(["repair"], { code: 3 });
  assert.deepEqual([salvaged.status, states(salvaged.lostFiles)], ["partial", { "large\x1b[2J": "lost" }]);
  assert.match((await box.firn(["repair", "--from", box.source])).stdout, /1 from the source/);
  assert.equal((await box.json(["check", "--read-data=100%"])).status, "ok");
  assertSameTree(await box.restore(), box.source);
});

Deno.test("lost listings are rebuilt with the exclusions that the archive had", async () => {
  using box = new Sandbox({ "docs/kept": "text", "docs/left.tmp": "scratch" });
  await box.archive(["--exclude", "*.tmp"]);
  for (const folder of ["meta", "backup/meta"]) {
    Deno.removeSync(box.path("repo", folder), { recursive: true });
  }
  box.dropCache();
  await box.firn(["repair", "--from", box.source, "--dry-run"], { code: 3 });
  await box.firn(["repair", "--from", box.source, "--exclude", "*.tmp"]);
  assert.equal((await box.firn(["cat", "docs/kept"])).stdout, "text");
});

Deno.test("check --local compares by metadata or by content", async () => {
  const names = ["same", "edited", "touched", "rotten", "private", "gone", "freed", "linked/file"];
  using box = new Sandbox({
    ...Object.fromEntries(names.map((name) => [name, name])),
    link: { link: "same" },
  });
  const at = (name) => box.path("source", name);
  using sparse = Deno.openSync(at("sparse"), { create: true, write: true });
  sparse.truncateSync(3_000_000);
  for (const name of ["rotten", "sparse"]) Deno.utimeSync(at(name), 1000, 1000);
  await box.archive(["--name", "one of two"]);
  await box.json(["archive", at("linked")]);

  box.write({
    edited: "longer now",
    rotten: "ROTTEN",
    "new/file": "",
    "x.tmp": "",
    "Thumbs.db": "",
    "freed.pointer.firn": "",
  });
  sparse.seekSync(2_000_000, Deno.SeekMode.Start);
  sparse.writeSync(Uint8Array.of(1));
  for (const name of ["rotten", "sparse", "touched"]) Deno.utimeSync(at(name), 1000, 1000);
  Deno.chmodSync(at("private"), 0o600);
  for (const name of ["gone", "freed"]) Deno.removeSync(at(name));
  Deno.renameSync(at("linked"), box.path("outside"));
  box.write({ linked: { link: box.path("outside") } });

  const both = { edited: "modified", private: "metadataOnly", gone: "missing", new: "onlyLocal" };
  Object.assign(both, { linked: "onlyLocal", "linked/file": "missing" });
  const { local: quick } = await box.json(["check", "--local", box.source, "--exclude", "*.tmp"]);
  assert.deepEqual(states(quick.differences), { ...both, touched: "modified" });
  assert.deepEqual([quick.same, quick.cloudOnly], [4, 1]);
  const thorough = await box.json(["check", "--local", box.source, "--compare", "content"], { code: 3 });
  assert.deepEqual(states(thorough.local.differences), {
    ...both,
    touched: "metadataOnly",
    "x.tmp": "onlyLocal",
    rotten: "silentlyChanged",
    sparse: "silentlyChanged",
  });
  assert.match(thorough.stderr, /rotten: has different content/);
});

Deno.test("a missing sentinel or source skips only the comparison", async () => {
  using box = new Sandbox({ file: "text" });
  await box.archive();
  const guarded = ["check", "--local", box.source, "--sentinel", ".mounted"];
  const sound = await box.json(guarded);
  assert.deepEqual([sound.snapshots, sound.local.status], [1, "skipped"]);
  assert.match(sound.stderr, /Skipped the comparison.*sentinel/);
  assert.equal((await box.json(["check", "--local", box.path("nowhere")], { code: 4 })).snapshots, 1);
  Deno.removeSync(box.path("repo", box.blobs("data")[0]));
  assert.deepEqual(states((await box.json(guarded, { code: 1 })).damagedFiles), { file: "lost" });
});

Deno.test("flags that make no sense are refused", async () => {
  using box = new Sandbox();
  const lines = [
    "check --read-data=some",
    "check --read-data=101",
    "check --compare content",
    "repair --from nowhere",
  ];
  for (const line of lines) await box.firn(line.split(" "), { code: 2 });
});

Deno.test("in Azure, archived packs are left alone, counted as not checked, or rehydrated at a shown price", async () => {
  await using cloud = await Cloud.create();
  const packs = (await cloud.stored("data/")).length;
  await cloud.firn(["check"]);
  assert.deepEqual(cloud.proxy.requests.filter(({ name }) => /^data\/./.test(name)), []);

  const unpaid = await cloud.json(["check", "--read-data"]);
  assert.deepEqual([unpaid.packsRead, unpaid.packsNotChecked, cloud.copied()], [0, packs, []]);
  assert.match(unpaid.stderr, /Total +€/);
  assert.equal((await cloud.json(["check", "--read-data", "--yes"], { code: 5 })).status, "offline");
  await cloud.proxy.advance(16 * 3_600_000);
  cloud.dropCache();
  const read = await cloud.json(["check", "--read-data"]);
  assert.deepEqual([read.packsRead, cloud.copied().length, await cloud.stored("rehydrated/")], [
    packs,
    packs,
    [],
  ]);
});

Deno.test(
  "what cannot be read in the source costs only itself",
  { ignore: Deno.build.os === "windows" },
  async () => {
    using box = new Sandbox({ "closed/file": "one", "open/file": "two" });
    await box.archive();
    Deno.removeSync(box.path("repo/data"), { recursive: true });
    box.handOver();
    Deno.chmodSync(box.path("source/closed"), 0);
    const { local, repairable } = await box.json(["check", "--local", box.source], {
      unprivileged: true,
      code: 1,
    });
    assert.deepEqual([repairable, local.differences.slice(0, 1)], [1, [{
      path: "closed",
      state: "unreadable",
      reason: "Permission denied",
    }]]);
    const mended = await box.json(["repair", "--from", box.source], { unprivileged: true, code: 3 });
    assert.deepEqual([mended.repaired, states(mended.lostFiles)], [1, { "closed/file": "lost" }]);
    assert.match(mended.stderr, /closed.*Permission denied/);
  },
);
