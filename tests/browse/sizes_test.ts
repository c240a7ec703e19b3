import assert from "node:assert/strict";
import { utimesSync } from "node:fs";
import { archiveBackup } from "../../src/api/archive.ts";
import { du } from "../../src/api/du.ts";
import { forget } from "../../src/api/forget.ts";
import { stats } from "../../src/api/stats.ts";
import { DAY } from "../../src/base/time.ts";
import { parseDateOrAge } from "../../src/settings/parsers.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { Sandbox } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";

Deno.test("du, snapshots, diff and find tell the sizes", async () => {
  using box = new Sandbox({
    "small.txt": "abc",
    "films/old.mov": seededBytes(5000, 1),
    "films/2026/new.mov": seededBytes(9000, 2),
    "empty": null,
  });
  utimesSync(box.path("source/films/old.mov"), 1e9, 1e9);
  await box.archive();
  const sizes = async (...args) =>
    (await box.rows(["du", ...args])).map(({ path, files, bytes }) => `${path} ${files} ${bytes}`);
  assert.deepEqual(await sizes(), [". 3 14003", "films 2 14000", "small.txt 1 3", "empty 0 0"]);
  assert.deepEqual(await sizes("films/", "--depth", "2"), [
    "films 2 14000",
    "films/2026 1 9000",
    "films/2026/new.mov 1 9000",
    "films/old.mov 1 5000",
  ]);

  box.write({ "small.txt": "abcde", "copy.mov": seededBytes(9000, 2) });
  Deno.removeSync(box.path("source/films/old.mov"));
  await box.archive();
  assert.deepEqual((await box.rows(["snapshots"])).map(({ added }) => added), [14003, 5]);
  const { stdout, stderr } = await box.firn(["diff", "latest~1"]);
  assert.match(stdout, /^modified {2}small.txt {2}\(5 B, \+2 B\)$/m);
  assert.match(stderr, /1 added \(8.79 KiB\), .* 1 deleted \(4.88 KiB\). The backup grew by 3.91 KiB/);

  const found = async (...args) => (await box.rows(["find", ...args])).map(({ path }) => path);
  assert.deepEqual(await found("--larger-than", "3", "--smaller-than", "9kB"), [
    "films/old.mov",
    "small.txt",
  ]);
  assert.deepEqual(await found("*.mov", "--older-than", "2001-10", "--newer-than", "2001"), [
    "films/old.mov",
  ]);
  assert.match(
    (await box.firn(["find", "--newer-than", "1d", "--older-than", "2d"], { code: 2 })).stderr,
    /swapped/,
  );
});

Deno.test("a date or an age may be written in several ways", () => {
  for (const text of ["2020-06", "2020/6", " 2020-06-01 ", "2020.06.01", "2020-06-01T00:00"]) {
    assert.equal(parseDateOrAge(text), new Date(2020, 5, 1).getTime(), text);
  }
  assert.equal(parseDateOrAge("2020.06.01 10:00Z"), Date.UTC(2020, 5, 1, 10));
  for (const text of ["7d", "1 week ago", "7 Days"]) {
    assert.equal(Math.round((Date.now() - parseDateOrAge(text)) / DAY), 7, text);
  }
  for (const text of ["", "6m", "2020-13", "01/02/2020", "7"]) {
    assert.throws(() => parseDateOrAge(text), { code: "bad-value" }, text);
  }
});

Deno.test("du counts a folder that it remembers as it would count it afresh", async () => {
  const many = Object.fromEntries(Array.from({ length: 250 }, (_, at) => [`top/many/${at}`, "xy"]));
  using box = await new MemoryBox(many).init();
  const total = async (depth) => (await Array.fromAsync(box.call(du, { depth }))).flat();
  for (const extra of [0, 1]) {
    await box.call(archiveBackup, { name: "a", operands: [box.source] });
    for (const [depth, rows] of [[0, 1], [0, 1], [3, 253 + extra]]) {
      const [{ files, bytes }, ...others] = await total(depth);
      assert.deepEqual([files, bytes, others.length + 1], [250 + extra, 500 + extra, rows]);
    }
    box.write({ "top/many/more": "z" });
  }
});

Deno.test("stats has a row for each backup, and says where the unneeded bytes lie", async () => {
  const [shared, own, gone, alone] = [1, 2, 3, 4].map((seed) => seededBytes(seed * 100_000, seed));
  using box = await new MemoryBox({
    "a/shared": shared,
    "a/gone": gone,
    "b/shared": shared,
    "b/own": own,
    "c/alone": alone,
  }).init();
  const archive = (name) =>
    box.call(archiveBackup, { name, operands: [box.path("source", name)], parity: "none" });
  const first = await archive("a");
  Deno.removeSync(box.path("source/a/gone"));
  const [, , last] = [await archive("a"), await archive("b"), await archive("c")];
  await box.call(forget, { snapshots: [first.snapshot.id, last.snapshot.id] });
  const { backups, unneeded, coversAll } = await box.call(stats, {});
  const round = (bytes) => Math.round(bytes / 50_000) / 2;
  assert.deepEqual(
    backups.map(({ name, storedBytes, ownBytes }) => [name, round(storedBytes), round(ownBytes)]),
    [["a", 1, 0], ["b", 3, 2]],
  );
  assert.deepEqual([round(unneeded.insidePackBytes), round(unneeded.wholePackBytes), coversAll], [
    3,
    4,
    true,
  ]);
  const one = await box.call(stats, { name: "b" });
  assert.deepEqual([round(one.backups[0].storedBytes), one.coversAll], [3, false]);
});
