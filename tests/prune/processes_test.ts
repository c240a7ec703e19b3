// Real processes on Azurite, with the proxy choosing the request at which each is stopped or killed.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/time.ts";
import { Cloud } from "../retrieval/cloud.ts";
import { assertSameTree } from "../support/trees.ts";
import { files } from "./vault.ts";

const ignore = Deno.build.os === "windows";

/** Resolves when a request that matches has arrived, and holds those from then on until `release`. */
function holdAt(cloud, pattern) {
  const [reached, released] = [Promise.withResolvers(), Promise.withResolvers()];
  cloud.proxy.settings.onRequest = ({ operation, name }) => {
    if (!pattern.test(`${operation} ${name}`)) return;
    cloud.proxy.settings.onRequest = undefined;
    reached.resolve();
    return released.promise;
  };
  return { reached: reached.promise, release: released.resolve };
}

for (const [moment, pattern] of [["uploads", /^(put|block) data/], ["commits", /^put snapshots/]]) {
  Deno.test(`an archive that is stopped as it ${moment} comes out whole though its parent is pruned`, {
    ignore,
  }, async () => {
    await using cloud = await Cloud.create("--tier", "hot");
    const packs = await cloud.stored("data/");
    cloud.write(files("x"));
    const { reached, release } = holdAt(cloud, pattern);
    const archive = cloud.spawn(["archive", cloud.source, "--no-passphrase", "--tier", "hot"]);
    await reached;
    archive.kill("SIGSTOP");
    try {
      await cloud.firn(["forget", "latest", "--prune", "--grace", "0s"]);
      const left = (await cloud.stored("data/")).filter((pack) => packs.includes(pack));
      assert.deepEqual(left, moment === "uploads" ? [] : packs);
    } finally {
      release();
      archive.kill("SIGCONT");
    }
    const { code, stderr } = await archive.output();
    assert.equal(code, 0, new TextDecoder().decode(stderr));
    cloud.dropCache();
    assertSameTree(await cloud.restore(), cloud.source);
  });
}

Deno.test("after a prune is killed as it deletes, the same data is archived whole with the old cache", {
  ignore,
}, async () => {
  await using cloud = await Cloud.create("--tier", "hot");
  const packs = await cloud.stored("data/");
  await cloud.firn(["forget", "latest"]);
  const { reached, release } = holdAt(cloud, new RegExp(`^delete ${packs[0]}`));
  const prune = cloud.spawn(["prune", "--grace", "0s"], { env: { FIRN_CACHE_DIR: cloud.path("other") } });
  await reached;
  prune.kill("SIGKILL");
  await prune.output();
  assert.ok((await cloud.stored("data/")).includes(packs[0]));
  await cloud.archive(["--tier", "hot"]);
  release();
  await cloud.firn(["prune", "--grace", "0s"]);
  assert.deepEqual([
    (await cloud.stored("data/")).filter((pack) => packs.includes(pack)),
    await cloud.stored("notices/"),
  ], [[], []]);
  cloud.dropCache();
  assertSameTree(await cloud.restore(), cloud.source);
});

Deno.test("the report says what waits until when, what was freed and saved, and what rehydration costs", async () => {
  await using cloud = await Cloud.create();
  for (const path of ["a/1", "a/2", "a/3"]) Deno.removeSync(`${cloud.source}/${path}`);
  await cloud.archive();
  const early = await cloud.firn(["forget", "--keep-last", "1", "--prune"]);
  const until = new Date(Date.now() + 180 * DAY).toISOString().slice(0, 7);
  assert.match(
    early.stdout,
    new RegExp(`Waiting: .* at <€0.01 a month\n.*2 packs .* minimum stay, until ${until}.*westeurope`, "s"),
  );

  cloud.proxy.advance(181 * DAY);
  const late = await cloud.json(["prune", "--yes"]);
  assert.deepEqual([late.waiting.map(({ reason }) => reason), cloud.copied()], [["offline"], []]);
  // A GiB in the Archive tier of westeurope costs about €0.0015 a month.
  assert.ok(
    late.bytesFreed > 800_000 && Math.abs(late.monthlySaving / late.bytesFreed * 2 ** 30 - 0.0015) < 0.0005,
  );
  assert.match((await cloud.firn(["prune", "--rehydrate"], { code: 5 })).stderr, /Standard +High/);
  assert.equal((await cloud.json(["prune", "--rehydrate", "--yes"], { code: 5 })).awaiting, "rehydration");
  await cloud.firn(["prune"]);
  cloud.proxy.advance(DAY);
  assert.equal((await cloud.json(["prune", "--rehydrate"])).packsCompacted, 1);
  assert.deepEqual([cloud.copied().length, await cloud.stored("rehydrated/")], [1, []]);
});
