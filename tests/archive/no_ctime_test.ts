import assert from "node:assert/strict";
import { recordOf } from "../../src/archive/hashcache/hashcache.ts";
import { isDueForRead, readTimeOf } from "../../src/archive/hashcache/no_ctime.ts";
import { GiB } from "../../src/base/buffers.ts";
import { DAY } from "../../src/base/time.ts";

function file(path, fields = {}, id = "one") {
  const entry = { name: path, size: 1, mtime: [9, 0], content: { id, depth: 0 } };
  return { path, entry, ctime: [9, 0], inode: "1", remote: true, ...fields };
}

Deno.test("files with no ctime are read again over a day for each GiB, and within 30 days", () => {
  const files = Array.from({ length: 1000 }, (_, at) => file(`photo-${at}.jpg`));
  const due = (days, size) =>
    files.filter((one) => isDueForRead(one, recordOf(one, "", 0, Date.now() - days * DAY), size * GiB))
      .length;
  assert.deepEqual([due(0, 0.9), due(0, 10), due(10, 10), due(30, 5000)], [1000, 0, 1000, 1000]);
  assert.ok(due(1, 10) > 50 && due(1, 10) < 150);
  for (const fields of [{ remote: false }, { ctime: [10, 0] }]) {
    assert.equal(isDueForRead(file("a", fields), recordOf(file("a", fields), "", 0), 0), false);
  }
});

Deno.test("a file that has once changed without a trace is read on every run", () => {
  let earlier;
  const dueAfter = ["one", "one", "two", "two"].map((id) => {
    const item = file("vault.hc", { earlier }, id);
    earlier = recordOf(item, "", 0, readTimeOf(item));
    return isDueForRead(item, earlier, 100 * GiB);
  });
  assert.deepEqual(dueAfter, [false, false, true, true]);
});
