import assert from "node:assert/strict";
import { playSchedule } from "./simulation/schedule.ts";
import { Stage } from "./simulation/stage.ts";

Deno.test("in 500 schedules of archives, forgets, prunes and restores, no listed snapshot loses anything", async () => {
  using stage = await Stage.build();
  const tally = {};
  for (let seed = 1; seed <= 500; seed++) {
    const { failure } = await playSchedule(stage, seed, { tally });
    assert.equal(
      failure?.stack,
      undefined,
      `\`deno task simulate 1 ${seed}\` shows how it failed: ${failure}`,
    );
  }
  const mustHappen = [
    "crashes",
    "timeouts",
    "pausesOverADay",
    "packs compacted",
    "packs spared",
    "notices cleared",
    "pending blobs cleared",
    "restore finished",
    "blobs lost",
  ];
  assert.deepEqual(mustHappen.filter((what) => !(tally[what] > 20)), []);
  assert.ok(tally["snapshots put back"] > 3 && tally["prune gave way: damaged"] > 3, JSON.stringify(tally));
});

Deno.test("a seed gives the same schedule each time", async () => {
  using stage = await Stage.build();
  assert.deepEqual((await playSchedule(stage, 7)).trace, (await playSchedule(stage, 7)).trace);
});

for (const blind of ["archive", "prune", "copy"]) {
  Deno.test(`the simulation finds a loss when ${blind} has no second look`, async () => {
    using stage = await Stage.build();
    for (let seed = 1; seed <= 500; seed++) {
      const { failure } = await playSchedule(stage, seed, { blind, copies: blind === "copy" });
      if (failure?.message.includes("lacked a chunk")) return;
    }
    assert.fail("No schedule lost a chunk.");
  });
}

Deno.test("in 60 schedules on a store without create-only writes, no listed snapshot loses anything", async () => {
  using stage = await Stage.build();
  const tally = {};
  for (let seed = 1; seed <= 60; seed++) {
    const { failure } = await playSchedule(stage, seed, { tally, racy: "known" });
    assert.equal(
      failure?.stack,
      undefined,
      `\`deno task simulate 1 ${seed} --no-create-only\` shows how it failed`,
    );
  }
  assert.ok(tally["pausesOverADay"] > 20 && tally["packs deleted"] > 20, JSON.stringify(tally));
});

Deno.test("the simulation finds a loss when firn counts on create-only writes that the store lacks", async () => {
  using stage = await Stage.build();
  for (let seed = 1; seed <= 1000; seed++) {
    const { failure } = await playSchedule(stage, seed, { racy: "hidden" });
    if (failure?.message.includes("lacked a chunk")) return;
  }
  assert.fail("No schedule lost a chunk.");
});

Deno.test("in 60 schedules with purges and tags, no snapshot loses more than was purged", async () => {
  using stage = await Stage.build();
  const tally = {};
  for (let seed = 1; seed <= 60; seed++) {
    const { failure } = await playSchedule(stage, seed, { tally, purges: true });
    assert.equal(failure?.stack, undefined, `\`deno task simulate 1 ${seed} --purges\` shows how it failed`);
  }
  const mustHappen = ["snapshots purged", "purge finished", "tag finished", "crashes"];
  assert.deepEqual(mustHappen.filter((what) => !(tally[what] > 5)), []);
});

Deno.test("in 30 schedules with copies from a second store, each arrives whole and none comes back", async () => {
  using stage = await Stage.build();
  const tally = {};
  for (let seed = 1; seed <= 30; seed++) {
    const { failure } = await playSchedule(stage, seed, { tally, copies: true });
    assert.equal(failure?.stack, undefined, `\`deno task simulate 1 ${seed} --copies\` shows how it failed`);
  }
  const mustHappen = ["copies copied", "copies present", "copies forgotten", "packs deleted", "crashes"];
  assert.deepEqual(mustHappen.filter((what) => !(tally[what] > 5)), [], JSON.stringify(tally));
});
