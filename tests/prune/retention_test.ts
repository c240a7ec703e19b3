import assert from "node:assert/strict";
import { parsePercent } from "../../src/jobs/quantities.ts";
import { planRetention } from "../../src/maintain/forget/retention.ts";
import { DAY } from "../../src/time.ts";
import { DRAFT } from "../support/drafts.ts";

const NOW = new Date(2026, 5, 30, 18).getTime();

/** One snapshot for each item: its age in days, or its fields. The ids are "0", "1" and so on. */
function history(items, name = "n") {
  return items.map((item, at) => {
    const { age = 0, files = 100, deleted = 0, ...fields } = typeof item === "number" ? { age: item } : item;
    const time = new Date(NOW - age * DAY).toISOString();
    const counts = { ...DRAFT.counts, files, deleted };
    return { ...DRAFT, name, id: `${at}`, parent: `${at - 1}`, sequence: at, time, counts, ...fields };
  });
}

function staying(snapshots, policy, { now = NOW, ...filter } = {}) {
  return planRetention(snapshots, filter, policy, now).filter(({ keep }) => keep).map(({ snapshot }) =>
    snapshot
  );
}

const kept = (...input) => staying(...input).map(({ id }) => id).join(" ");

Deno.test("a snapshot stays if any rule keeps it, and with requireAll only within both count and age", () => {
  const snapshots = history([{ age: 50, tags: ["release"] }, 40, 20, 9, 8, 1]);
  assert.equal(kept(snapshots, { keepLast: 2 }), "4 5");
  assert.equal(kept(snapshots, { keepWithin: 10 * DAY }), "3 4 5");
  assert.equal(kept(snapshots, { keepLast: 4, keepWithin: 10 * DAY }), "2 3 4 5");
  assert.equal(kept(snapshots, { keepLast: 4, keepWithin: 10 * DAY, requireAll: true }), "3 4 5");
  assert.equal(
    kept(snapshots, { keepLast: 2, keepWithin: 30 * DAY, requireAll: true, keepTag: ["release"] }),
    "0 4 5",
  );
  assert.equal(kept(snapshots, { keepLast: 0, keepDaily: 2 }), "4 5");
});

Deno.test("calendar rules keep the last snapshot of each period that has one", () => {
  // Tuesday 30 June twice, Monday 29, Sunday 28, Saturday 27, 31 May, 30 May, and two in the year before.
  const snapshots = history([400, 300, 31, 30, 3, 2, 1, 0.2, 0.1]);
  assert.equal(kept(snapshots, { keepDaily: 3 }), "5 6 8");
  assert.equal(kept(snapshots, { keepWeekly: 3 }), "3 5 8");
  assert.equal(kept(snapshots, { keepMonthly: 3 }), "1 3 8");
  assert.equal(kept(snapshots, { keepYearly: 5 }), "1 8");
  assert.deepEqual(planRetention(snapshots, {}, { keepLast: 1, keepDaily: 1 }, NOW).at(-1).reasons, [
    "latest",
    "last 1",
    "daily",
  ]);
});

Deno.test("each name is judged apart, and a filter leaves the rest alone", () => {
  const snapshots = [...history([3, 2, 1], "a"), ...history([{ tags: ["t"] }, { tags: ["t"] }, 9, 8], "b")];
  assert.equal(kept(snapshots, { keepLast: 1 }), "2 3");
  assert.equal(planRetention(snapshots, { name: "a" }, { keepLast: 1 }, NOW).length, 3);
  assert.deepEqual(planRetention(snapshots, { tags: ["t"] }, { keepLast: 1 }, NOW).map(({ keep }) => keep), [
    false,
    true,
  ]);
});

Deno.test("the latest stays, by sequence whatever the clock said, with all that tie for it", () => {
  assert.equal(kept(history([60, 50, 9000]), { keepWithin: DAY }), "2");
  assert.equal(kept(history([60, 50, { age: 40, sequence: 1 }]), { keepLast: 1 }), "1 2");
});

Deno.test("a partial snapshot counts for nothing, and goes once a later one exists", () => {
  assert.equal(kept(history([3, { age: 2, partial: true }, 1]), { keepLast: 2, keepWithin: 9 * DAY }), "0 2");
  assert.equal(kept(history([3, 2, { partial: true }, { partial: true, files: 1 }]), { keepLast: 1 }), "1 3");
});

Deno.test("the last snapshot before a loss of over half the files stays 90 days, through daily runs", () => {
  const policy = { keepLast: 1 };
  assert.equal(kept(history([2, { age: 1, files: 50, deleted: 50 }]), policy), "1");
  for (const files of [10, 100]) {
    const all = history([
      300,
      { files, deleted: 90 },
      ...Array.from({ length: 100 }, (_, day) => ({ age: -1 - day, files })),
    ]);
    let left = all.slice(0, 1);
    for (const [day, snapshot] of all.slice(1).entries()) {
      left = staying([...left, snapshot], policy, { now: NOW + day * DAY });
      assert.equal(left[0].id === "0", day <= 90, `day ${day}`);
      assert.ok(left.length <= 3);
    }
  }
});

Deno.test("a loss of files under a clock that was set back still protects the snapshot before it", () => {
  assert.equal(kept(history([2, { age: 9000, files: 1, deleted: 99 }]), { keepLast: 1 }), "0 1");
});

Deno.test("the snapshot that lost the files goes if the next one tells the same", () => {
  const left = staying(history([0.3, { age: 0.2, files: 5, deleted: 95 }, { files: 5 }]), { keepLast: 1 });
  assert.equal(kept(left, { keepLast: 1 }), "0 2");
  assert.equal(left.length, 2);
});

Deno.test("a policy that can keep nothing is refused, and so is a tag that may be misspelt", () => {
  const snapshots = [...history([{ tags: ["release"] }, 2, 1]), ...history([2, 1], "other")];
  for (
    const [policy, message] of [
      [{ keepLast: 0 }, /keeps nothing/],
      [{ keepWithin: 0, keepDaily: 0 }, /keeps nothing/],
      [{ keepLast: 0, keepWithin: DAY, requireAll: true }, /keeps nothing/],
      [{ keepLast: 3, requireAll: true }, /both --keep-last and --keep-within/],
      [{ keepTag: ["nope"] }, /No snapshot has the tag "nope".*release/],
      [{ keepTag: ["Release"], keepLast: 1 }, /No snapshot has the tag/],
      [{ keepTag: ["release"] }, /keeps nothing of "other"/],
    ]
  ) assert.throws(() => kept(snapshots, policy), { name: "UsageError", message });
  assert.equal(kept(snapshots, { keepTag: ["release"] }, { name: "n" }), "0 2");
  assert.equal(kept(history([2, 1]), { keepTag: ["not used yet"], keepLast: 1 }), "1");
});

Deno.test("--max-dead is a percentage, and what might be a fraction is refused", () => {
  assert.deepEqual(["0", " 30 % ", "0.5%", "100"].map(parsePercent), [0, 30, 0.5, 100]);
  for (const text of ["0.3", "101", "-1", "", "half"]) {
    assert.throws(() => parsePercent(text), { name: "UsageError" });
  }
});
