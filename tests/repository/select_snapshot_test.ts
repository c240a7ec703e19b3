import assert from "node:assert/strict";
import { compareSnapshots } from "../../src/format/snapshot.ts";
import { selectSnapshot } from "../../src/repository/select_snapshot.ts";
import { DRAFT } from "../support/drafts.ts";

const idOf = (prefix) => prefix.padEnd(32, "f");
const snapshot = (prefix, sequence, fields) => ({ ...DRAFT, id: idOf(prefix), sequence, ...fields });
const localTime = (...parts) => new Date(...parts).toISOString();

function chooser(snapshots, unreadable = []) {
  const list = {
    snapshots,
    unreadable: unreadable.map((prefix) => ({ id: idOf(prefix), reason: "It is cut short." })),
  };
  return (wanted, filter = {}) => selectSnapshot(list, filter, wanted).id.replace(/f+$/, "");
}

const HISTORY = [
  snapshot("a1", 1, { time: localTime(2026, 4, 31, 23, 30), tags: ["keep", "weekly"] }),
  snapshot("a2", 2, { time: localTime(2026, 5, 1, 0, 30), tags: ["weekly"] }),
  snapshot("b3", 3, { time: localTime(2026, 5, 9, 8, 5) }),
  snapshot("c4", 4, { time: localTime(2026, 5, 10), partial: true }),
];

Deno.test("snapshots order by sequence whatever the clocks said, then partial first, then by time and id", () => {
  const ordered = [
    snapshot("e", 1, { time: "2030-01-01T00:00:00.000Z" }),
    snapshot("d", 2, { partial: true }),
    snapshot("c", 2, { time: "2001-01-01T00:00:00.000Z" }),
    snapshot("a", 2),
    snapshot("b", 2),
  ];
  assert.deepEqual(ordered.toReversed().sort(compareSnapshots), ordered);
});

Deno.test("latest counts back over finished snapshots, and a partial one goes only by its id", () => {
  const choose = chooser(HISTORY);
  assert.deepEqual([undefined, " Latest ", "latest~0", "latest~2", "C4"].map((text) => choose(text)), [
    "b3",
    "b3",
    "b3",
    "a1",
    "c4",
  ]);
  assert.throws(() => choose("latest~3"), { code: "no-snapshot" });
  assert.throws(() => selectSnapshot({ snapshots: HISTORY, unreadable: [] }, {}, "2026-06-10", "within"), {
    code: "no-snapshot",
  });
});

Deno.test("a date gives its last snapshot, in local time and however it is spelled", () => {
  const choose = chooser(HISTORY);
  const cases = {
    "2026": "b3",
    "2026-05": "a1",
    "2026/6/1": "a2",
    "2026.06.09": "b3",
    "2026-06-09 8:05": "b3",
    "2026-06-01T00": "a2",
  };
  for (const [text, id] of Object.entries(cases)) assert.equal(choose(text), id, text);
});

Deno.test("a time pasted from JSON gives that very snapshot", () => {
  const times = ["2026-06-15T12:00:00.100Z", "2026-06-15T12:00:00.900Z"];
  const choose = chooser(times.map((time, at) => snapshot(`a${at}`, at, { time })));
  assert.deepEqual(times.map((time) => choose(time)), ["a0", "a1"]);
});

Deno.test("a snapshot must have every tag that is asked for", () => {
  const choose = chooser(HISTORY);
  assert.equal(choose("latest", { tags: ["weekly"] }), "a2");
  assert.equal(choose("latest", { tags: ["weekly", "keep"] }), "a1");
  assert.throws(() => choose("latest", { tags: ["other"] }), /with the tag other/);
});

Deno.test("what could mean several snapshots, or none, is refused with the choices", () => {
  const choose = chooser([...HISTORY, snapshot("2026", 1, { name: "music" })]);
  assert.throws(() => choose("latest"), {
    code: "ambiguous-name",
    message: /--name:\n {2}photos\n {2}music/,
  });
  assert.equal(choose("latest", { name: "photos" }), "b3");
  assert.equal(choose("a2"), "a2");
  assert.throws(() => choose("a"), { code: "ambiguous-snapshot", message: /a1f+\n {2}a2f+/ });
  assert.throws(() => choose("2026"), {
    code: "ambiguous-snapshot",
    message: /a year or the start of an id/,
  });
  assert.throws(() => choose("latest", { name: "Photos" }), /The names are:\n {2}photos/);
  for (const text of ["", "yesterday", "latest-1", "06/01/2026"]) {
    assert.throws(() => choose(text), { code: "bad-snapshot" });
  }
  assert.throws(() => chooser([])(), /no snapshots yet/);
});

Deno.test("an unreadable snapshot is never passed over where it may be the one that is meant", () => {
  const [first] = HISTORY;
  const child = snapshot("b3", 3, { parent: idOf("a2") });
  const hidden = { code: "damaged", message: /a2f+ cannot be read/ };
  assert.throws(() => chooser([first], ["a2"])("latest"), hidden);
  assert.throws(() => chooser([first, { ...child, partial: true }], ["a2"])("latest"), hidden);
  const choose = chooser([first, child], ["a2"]);
  assert.deepEqual([choose("latest"), choose("a1")], ["b3", "a1"]);
  for (const text of ["latest~1", "2026-05", "a2"]) assert.throws(() => choose(text), hidden);
  assert.throws(() => choose("latest", { tags: ["weekly"] }), hidden);
  assert.equal(chooser([first, { ...child, name: "music" }], ["a2"])("latest", { name: "photos" }), "a1");
});

Deno.test("an age is not taken for the start of an id", () => {
  const choose = chooser([snapshot("7d0", 1)]);
  assert.throws(() => choose("7d"), { code: "bad-snapshot" });
  assert.equal(choose("7d0"), "7d0");
});
