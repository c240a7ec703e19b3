import assert from "node:assert/strict";
import { ChunkRows } from "../../src/repository/index/chunk_rows.ts";
import { Database } from "../../src/base/sqlite.ts";
import { hash } from "node:crypto";

Deno.test("rows come out whole, once each and in order, however many have waited on disk", () => {
  const folder = Deno.makeTempDirSync();
  const database = new Database(`${folder}/test.db`, "");
  try {
    const rows = new ChunkRows(database, 8);
    for (const count of [0, 1, 150_000, 3]) {
      const expected = new Map();
      for (let number = 0; number < count; number++) {
        const id = hash("sha256", String(number), "hex");
        rows.addFrom(Uint8Array.fromHex(`00${id}`), 1, number * 2 ** 30);
        expected.set(id.slice(0, 16), number * 2 ** 30);
      }
      let last = "";
      for (const batch of rows.take()) {
        const found = database.all(
          `SELECT lower(hex(id)) AS id, value FROM ${rows.source}`,
          ...batch,
        );
        assert.ok(found[0].id.slice(0, 2) >= last);
        last = found.at(-1).id.slice(0, 2);
        for (const [at, { id, value }] of found.entries()) {
          assert.ok(at === 0 || found[at - 1].id.slice(0, 8) <= id.slice(0, 8));
          assert.equal(value, expected.get(id));
          expected.delete(id);
        }
      }
      assert.deepEqual([expected.size, rows.size], [0, 0]);
    }
  } finally {
    database.close();
    Deno.removeSync(folder, { recursive: true });
  }
});
