import assert from "node:assert/strict";
import { chunksOf } from "../../src/format/bundle.ts";
import { encodeTable, viewTable } from "../../src/format/table_of_contents.ts";
import { ChunkLocator } from "../../src/repository/index/chunk_locator.ts";

/** One pack of three frames, in which the first two ids differ only at the end. */
function oneHotPack() {
  const pack = { name: "pack", blob: { tier: "hot", size: 300 } };
  const idOf = (at) => Math.max(1, at).toString(16).padStart(7, "0") + String(at).padStart(57, "0");
  const records = [0, 100, 200].map((first) => ({
    length: 100,
    codec: "zstd",
    layout: "bundle",
    chunks: Array.from({ length: 100 }, (_, at) => ({ id: idOf(first + at), length: 1 + at * 9 })),
  }));
  const table = viewTable(
    encodeTable({ pack: "ab".repeat(16), kind: "meta", size: 300, frames: records }),
  );
  const copies = table.frames.flatMap((frame) => chunksOf(frame).map((chunk) => ({ ...chunk, pack, frame })));
  const index = { packs: new Map([[pack.name, pack]]), tableView: () => table };
  const queries = [];
  const locator = new ChunkLocator(index, (id) => {
    queries.push(id);
    return copies.filter((copy) => copy.id === id && index.packs.has(pack.name));
  });
  return { copies, index, queries, locator };
}

Deno.test("a pack's table gives the same copies as queries do, and spares most of them", () => {
  const { copies, queries, locator } = oneHotPack();
  for (const copy of [...copies, ...copies]) assert.deepEqual(locator.locate(copy.id), copy);
  assert.ok(queries.length < copies.length / 2);
});

Deno.test("the table of a pack that has gone is not used", () => {
  const { copies, index, locator } = oneHotPack();
  for (const { id } of copies) locator.locate(id);
  index.packs.clear();
  assert.equal(locator.locate(copies.at(-1).id), undefined);
});
