import assert from "node:assert/strict";
import { ChunkRows } from "../../src/repository/index/chunk_rows.ts";
import { Database } from "../../src/base/sqlite.ts";
import { hash } from "node:crypto";

Deno.test("a row that is added twice comes out once, and one that differs in any byte is kept", () => {
  const database = new Database(":memory:", "");
  const rows = new ChunkRows(database);
  const [id, nearly] = ["ab".repeat(32), `${"ab".repeat(31)}ac`];
  for (const row of [[id, 1], [id, 1], [id, 2], [nearly, 2], [nearly, 2]]) rows.add(...row);
  const query = `SELECT lower(hex(id)) AS id, value FROM ${rows.source}`;
  const found = Array.from(rows.take(), (batch) => database.all(query, ...batch)).flat();
  assert.deepEqual(found.map(({ id, value }) => [id, value]), [[id, 1], [id, 2], [nearly, 2]]);
  database.close();
});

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
