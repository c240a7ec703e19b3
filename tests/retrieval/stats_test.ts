import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { Sandbox } from "../support/sandbox.ts";
import { pathsIn, seededBytes } from "../support/trees.ts";

Deno.test("stats tells what deduplication and compression save, and leaves out forgotten data", async () => {
  using box = new Sandbox({
    one: seededBytes(300_000),
    same: seededBytes(300_000),
    text: "text ".repeat(100_000),
  });
  const first = await box.archive(["--name", "a"]);
  Deno.removeSync(join(box.source, "text"));
  box.write({ large: seededBytes(3_000_000, 2) });
  await box.archive(["--name", "a"]);

  const stats = await box.json(["stats"]);
  assert.deepEqual([stats.snapshots, stats.logicalBytes, stats.uniqueBytes], [2, 4_700_000, 3_800_000]);
  assert.equal(stats.saved.byDeduplication, 900_000);
  assert.equal(Math.round(stats.saved.byCompression / 10_000), 50);
  const files = pathsIn(box.repo).map((path) => statSync(join(box.repo, path))).filter((stat) =>
    stat.isFile()
  );
  assert.equal(stats.storedBytes, files.reduce((sum, { size }) => sum + size, 0));
  assert.deepEqual([stats.monthlyCost, stats.restore.cost.standard], [0, 0]);
  assert.doesNotMatch((await box.firn(["stats"])).stdout, /€|Prices/);
  assert.equal((await box.json(["stats", "--snapshot", "latest~1"])).uniqueBytes, 800_000);
  assert.match((await box.firn(["stats", "--name", "b"], { code: 1 })).stderr, /No snapshot is named "b"/);

  await box.firn(["forget", first.snapshot]);
  assert.equal((await box.json(["stats"])).uniqueBytes, 3_300_000);
});

Deno.test("stats does not count missing data as saved", async () => {
  using box = new Sandbox({ lost: seededBytes(300_000), same: seededBytes(300_000) });
  await box.archive();
  const [pack] = box.blobs("data");
  box.write({ text: "text ".repeat(100_000) });
  await box.archive();
  Deno.removeSync(join(box.repo, pack));
  const { status, saved, compressedBytes } = await box.json(["stats"], { code: 3 });
  assert.equal(status, "incomplete");
  assert.deepEqual(saved, { byDeduplication: 900_000, byCompression: 500_000 - compressedBytes });
  assert.match(
    (await box.firn(["stats"], { code: 3 })).stdout,
    /Missing from the repository +293 KiB\nAfter compression .*\(99%\)/,
  );
});

Deno.test("the region given to init is kept with the repository", async () => {
  using box = new Sandbox();
  await box.firn(["init", "--no-passphrase", "--region", "northeurope"]);
  box.dropCache();
  const { region, regionAssumed, snapshots } = await box.json(["stats"]);
  assert.deepEqual([region, regionAssumed, snapshots], ["northeurope", false, 0]);
});
