import assert from "node:assert/strict";
import { parsePercent } from "../../src/settings/parsers.ts";
import { planRetention } from "../../src/maintain/forget/retention.ts";
import { DAY } from "../../src/base/time.ts";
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
  const snapshots = history([{ age: 50, tags: ["release"] }, 40, 30, 20, 8, 1]);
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
  assert.equal(kept(snapshots, { keepYearly: 2 }), "1 8");
  assert.equal(kept(snapshots, { keepYearly: 3 }), "0 1 8", "a free place goes to the oldest");
  assert.deepEqual(planRetention(snapshots, {}, { keepLast: 1, keepDaily: 1 }, NOW).at(-1).reasons, [
    "latest",
    "last 1",
    "daily",
  ]);
});

Deno.test("an age counts from when the next snapshot came, up to the latest one", () => {
  const policy = { keepWithin: 30 * DAY };
  assert.equal(kept(history([300, 200, 0]), policy), "1 2");
  assert.equal(kept(history([300, 200, 31, 0]), policy), "2 3");
  assert.equal(kept(history([300, 200, 29, 0]), policy), "1 2 3");
  assert.equal(kept(history([360, 300, 240, 180, 120, 60, 0]), policy), "5 6");
});

Deno.test("a backup that stops, or a clock that is wrong, costs no history", () => {
  const days = [7, 6, 5, 4, 3, 2, 1];
  const policy = { keepWithin: 3 * DAY };
  for (const shift of [0, 60, 30_000]) {
    assert.equal(kept(history(days), policy, { now: NOW + shift * DAY }), "2 3 4 5 6");
  }
  assert.equal(kept(history(days), policy, { now: 0 }), "0 1 2 3 4 5 6");
  for (const jump of [55, 30_000]) {
    assert.equal(kept(history([...days, -jump]), policy, { now: NOW + jump * DAY }), "2 3 4 5 6 7");
    assert.equal(kept(history([...days, -jump]), policy), "3 4 5 6 7");
    assert.equal(kept(history([...days, -jump, 0]), policy), "3 4 5 6 7 8");
  }
  assert.equal(kept(history([...days, 9000, 0]), policy), "3 4 5 6 7 8");
  for (const young of [[2, 1], [1.01, 1.005, 1], [1, 1, 1], [3, 2, 1]]) {
    const snapshots = history([...young, -55]);
    assert.deepEqual(staying(snapshots, policy, { now: NOW + 55 * DAY }), snapshots);
  }
  // The days after a pause count again.
  assert.equal(kept(history([...days.map((age) => age + 60), 4, 3, 2, 1, 0]), policy), "7 8 9 10 11");
});

Deno.test("a snapshot with a wrong date takes no calendar place", () => {
  const policy = { keepYearly: 2 };
  assert.equal(kept(history([700, 300, 1, -30_000, 0]), policy), "1 3 4");
  assert.equal(kept(history([700, 300, 1, -30_000]), policy, { now: NOW + 30_000 * DAY }), "1 2 3");
  assert.equal(kept(history([700, 300, 1]), policy, { now: 0 }), "1 2");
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
  assert.equal(kept(history([60, 50, 9000]), { keepLast: 1 }), "2");
  assert.equal(kept(history([60, 50, { age: 40, sequence: 1 }]), { keepLast: 1 }), "1 2");
});

Deno.test("a partial snapshot counts for nothing, and goes once a later one exists", () => {
  assert.equal(kept(history([3, { age: 2, partial: true }, 1]), { keepLast: 2, keepWithin: 9 * DAY }), "0 2");
  assert.equal(kept(history([3, 2, { partial: true }, { partial: true, files: 1 }]), { keepLast: 1 }), "1 3");
});

Deno.test("each stopped run's partial snapshot stays until a run finishes", () => {
  const stopped = [{ age: 2, partial: true }, { age: 1, partial: true }];
  assert.equal(kept(history(stopped), { keepLast: 1 }), "0 1");
  assert.equal(kept(history([...stopped, 0]), { keepLast: 1 }), "2");
});

Deno.test("a mass change and a changing file each keep the good snapshot 90 days, through daily runs", () => {
  const wholeVersions = [{ sequence: 0, replaced: new Date(NOW).toISOString() }];
  for (const fieldsOf of [(day) => day === 0 && { massChange: "rewritten" }, () => ({ wholeVersions })]) {
    const all = history([300, ...Array.from({ length: 100 }, (_, day) => ({ age: -day, ...fieldsOf(day) }))]);
    let left = all.slice(0, 1);
    for (const [day, snapshot] of all.slice(1).entries()) {
      left = staying([...left, snapshot], { keepLast: 1 }, { now: NOW + day * DAY });
      assert.equal(left[0].id === "0", day <= 90, `day ${day}`);
      assert.ok(left.length <= 3);
    }
    assert.equal(staying(all.slice(0, 9), { keepLast: 1 }, { now: NOW + 30_000 * DAY })[0].id, "0");
  }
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
