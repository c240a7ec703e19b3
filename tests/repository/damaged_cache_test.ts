import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { setTimeout } from "node:timers/promises";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree } from "../support/trees.ts";

for (const table of ["subtrees", "hashcache"]) {
  Deno.test(`a number in the cache that is too large to read costs only time: ${table}`, async () => {
    using box = new Sandbox({ "a/x": "x", "b/y": "y" });
    // The cache takes only files that have been still for a moment.
    await setTimeout(100);
    await box.archive();
    const database = new DatabaseSync(globSync(`${box.cache}/*/*/state.db`)[0]);
    assert.ok(database.prepare(`UPDATE ${table} SET checksum = 9223372036854775807`).run().changes > 0);
    database.close();
    box.write({ "a/z": "z" });
    assert.match((await box.archive()).stderr, /Cannot use the local cache.*Starting again with a new one/);
    assertSameTree(await box.restore(), box.source);
  });
}
