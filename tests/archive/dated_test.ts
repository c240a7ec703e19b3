import assert from "node:assert/strict";
import { archiveBackup } from "../../src/api/archive.ts";
import { planRetention } from "../../src/maintain/forget/retention.ts";
import { selectSnapshot } from "../../src/repository/select_snapshot.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { parseTime } from "../../src/settings/parsers.ts";
import { MemoryBox } from "../support/memory_box.ts";

function archive(box, request) {
  return box.call(archiveBackup, { name: "test", operands: [box.source], ...request });
}

const inYear = (year) => `${year}-06-15T12:00:00.000Z`;

Deno.test("dated snapshots fall into place in any order of arrival", async () => {
  for (
    const years of [[2019, 2020, 2021, 0], [0, 2021, 2019, 2020], [2020, 0, 2019, 2021], [
      2021,
      2019,
      0,
      2020,
    ]]
  ) {
    using box = await new MemoryBox({ file: "same" }).init();
    const ids = {};
    for (const year of years) {
      const { snapshot } = await archive(box, year ? { time: inYear(year) } : { tag: ["now"] });
      ids[year] = snapshot.id;
    }
    assert.equal((await archive(box, { time: inYear(2020) })).status, "unchanged");
    const list = await box.open(listSnapshots);
    assert.deepEqual(list.snapshots.map(({ id }) => id), [2019, 2020, 2021, 0].map((year) => ids[year]));
    assert.equal(selectSnapshot(list, {}, "2020-12").id, ids[2020]);
    const fates = planRetention(list.snapshots, {}, { keepLast: 2 }, Date.now());
    assert.deepEqual(fates.map(({ keep }) => keep), [false, false, true, true]);
    box.write({ more: "new" });
    assert.equal((await archive(box, {})).snapshot.parent, ids[0]);
  }
});

Deno.test("a dated snapshot joins the history of the host that had the backup then", async () => {
  using box = await new MemoryBox({ file: "same" }).init();
  await archive(box, { host: "old", time: inYear(2020) });
  const { snapshot: latest } = await archive(box, { host: "new", force: true });
  await archive(box, { host: "old", time: inYear(2021) });
  await archive(box, { host: "old", time: inYear(2019) });
  const { snapshots } = await box.open(listSnapshots);
  assert.deepEqual(snapshots.map(({ host, perHost }) => perHost ?? host), ["old", "old", "old", "new"]);
  assert.equal((await archive(box, { host: "new" })).snapshot.id, latest.id);
});

Deno.test("a time is read as people write it, and refused if it is unclear or still to come", () => {
  for (
    const text of [
      "2024-06-30T22:15:00Z",
      " 2024/6/30 22:15 UTC",
      "2024-07-01 00:15:00 +0200",
      "2024-06-30t17:15-05:00",
    ]
  ) {
    assert.equal(parseTime(text), "2024-06-30T22:15:00.000Z");
  }
  assert.equal(parseTime("2024-06-30"), new Date(2024, 5, 30).toISOString());
  for (const text of ["01/02/2024", "2023-02-29", "2024-06-30 25:00", "2999-01-01", "yesterday"]) {
    assert.throws(() => parseTime(text), { code: "bad-value" }, text);
  }
});
