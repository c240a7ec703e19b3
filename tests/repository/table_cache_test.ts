import assert from "node:assert/strict";
import { utf8 } from "../../src/base/buffers.ts";
import { chunksOf } from "../../src/format/bundle.ts";
import { encodeTable, viewTable } from "../../src/format/table_of_contents.ts";
import { TableCache } from "../../src/repository/index/table_cache.ts";
import { LocalState } from "../../src/repository/local_state.ts";
import { inProcess } from "../restore/in_process.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";

/** A table with a bundle of each of these sizes. Every two ids start with the same four bytes. */
function tableOf(seed, counts) {
  const frames = counts.map((count, frame) => {
    const random = seededBytes(count * 32, seed * 1000 + frame).toHex();
    const chunks = Array.from({ length: count }, (_, at) => ({
      id: random.substr((at & ~1) * 64, 8) + random.substr(at * 64 + 8, 56),
      length: 1 + at % 700,
    }));
    return {
      length: 100 + frame,
      codec: "zstd",
      layout: "bundle",
      runKey: `${frame % 3}`.repeat(64),
      chunks,
    };
  });
  return viewTable(encodeTable({ pack: `${seed}`.repeat(32), kind: "data", size: 2 ** 20, frames }));
}

Deno.test("the cache gives back each table and each chunk's place, and keeps nothing of a forgotten pack", () => {
  using box = new Sandbox();
  const local = new LocalState(box.cache, "repository", "location");
  using _closing = { [Symbol.dispose]: () => local.close() };
  const tables = [[], [1], [227], [228, 1], [1500, 3, 3, 400, 1], Array(300).fill(2)].map((counts, seed) =>
    tableOf(seed, counts)
  );
  const cache = new TableCache(local.database);
  cache.add(tables, false);
  for (const { pack, bytes, frames } of tables) {
    assert.deepEqual(cache.encoded(pack), bytes);
    for (const { refs, layout, ...frame } of frames) {
      for (const chunk of chunksOf({ refs, layout })) {
        assert.deepEqual(cache.copies(chunk.id), [{ ...chunk, pack, frame }]);
        assert.deepEqual(cache.copies(chunk.id.slice(0, 56) + "00000000"), []);
      }
    }
  }
  // A table that has lost its last slice is no table.
  const last = local.database.get("SELECT * FROM slices ORDER BY id DESC");
  local.database.run("DELETE FROM slices WHERE id = ?", last.id);
  assert.equal(cache.encoded(tables.at(-1).pack), undefined);
  cache.add([tables.at(-1)], false);
  cache.trackAbsence([...cache.packs()].map((pack) => ({ ...pack, goneSince: 0 })), []);
  for (const table of ["packs", "unfinished", "slices", "chunks"]) {
    assert.equal(local.database.get(`SELECT 1 FROM ${table}`), undefined, table);
  }
});

/** Each makes the cache say that the chunk `lost` is where `kept` is. */
const FORGERIES = {
  "a row for it that points to another pack": (database, { lost, kept }) =>
    database.run(
      "INSERT INTO chunks SELECT substr(unhex(?1), 1, 4), slice FROM chunks WHERE key = substr(unhex(?2), 1, 4)",
      lost.id,
      kept.id,
    ),
  "its id in another pack's table": (database, { lost, kept }) =>
    FORGERIES["a row for it that points to another pack"](database, { lost, kept }) &&
    database.run(
      "UPDATE slices SET bytes = unhex(replace(hex(bytes), upper(?1), upper(?2))) WHERE instr(bytes, unhex(?1))",
      kept.id,
      lost.id,
    ),
  "its table under another pack's name": (database, { lost, kept }) =>
    database.run("DELETE FROM packs WHERE name = ?", kept.pack.name) &&
    database.run(
      "UPDATE packs SET name = ?, size = ? WHERE name = ?",
      kept.pack.name,
      kept.pack.blob.size,
      lost.pack.name,
    ),
};

for (const [forgery, forge] of Object.entries(FORGERIES)) {
  Deno.test(`a chunk whose pack is gone is stored again, though the cache has ${forgery}`, async () => {
    using t = await inProcess({ kept: "kept" });
    await t.archive();
    t.box.write({ lost: "lost" });
    await t.archive();
    const { index, keys, local } = t.repository;
    const [lost, kept] = ["lost", "kept"].map((text) => index.copies(keys.chunkId("data", utf8(text)))[0]);
    t.store.blobs.delete(lost.pack.blob.name);
    assert.equal(forge(local.database, { lost, kept }), 1);
    // A new process has none of the slices open.
    const fresh = new TableCache(local.database);
    assert.ok(fresh.copies(lost.id).every(({ pack }) => pack === lost.pack.name));
    await t.archive();
    await t.restore();
    assertSameTree(t.target, t.box.source);
  });
}
