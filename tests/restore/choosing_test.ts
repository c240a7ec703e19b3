// Which part of a snapshot is restored, and where it goes.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { restoreSnapshot } from "../../src/api/restore.ts";
import { testWith } from "../support/needs.ts";
import { shell } from "../support/sandbox.ts";
import { pathsIn } from "../support/trees.ts";
import { inProcess } from "./in_process.ts";

const TREE = {
  "a.jpg": "a",
  "docs/b.txt": "b",
  "docs/empty": null,
  "docs/old/c.jpg": "c",
  "docs/old/d.txt": "d",
  "music/e.mp3": "e",
};

Deno.test("patterns and a subfolder choose what is restored, with no folder to spare", async () => {
  using t = await inProcess(TREE);
  await t.archive();
  const cases = [
    [{ include: ["*.jpg"] }, "a.jpg docs docs/old docs/old/c.jpg"],
    [{ include: ["docs"], exclude: ["old/"] }, "docs docs/b.txt docs/empty"],
    [{ include: ["/docs/old", "!*.txt"] }, "docs docs/old docs/old/c.jpg"],
    [{ exclude: ["docs", "*.mp3"] }, "a.jpg music"],
    [{ include: [`${t.box.source}/music/*`] }, "music music/e.mp3"],
    [{ path: ["music", "docs/old"], include: ["docs"] }, "docs docs/old docs/old/c.jpg docs/old/d.txt"],
    [{ subfolder: `${t.box.source}/docs/old/` }, "c.jpg d.txt"],
    [{ subfolder: "docs", path: ["docs/b.txt", "old/c.jpg"] }, "b.txt old old/c.jpg"],
    [{ subfolder: "docs", exclude: ["/old", "docs/empty"] }, "b.txt"],
  ];
  for (const [at, [request, expected]] of cases.entries()) {
    const target = t.box.path(`out-${at}`);
    const { outcome } = await t.box.call(restoreSnapshot, { target, ...request });
    assert.deepEqual([outcome, pathsIn(target).join(" ")], ["success", expected], JSON.stringify(request));
  }
  assert.deepEqual(t.box.warnings, []);
});

Deno.test("a choice that finds nothing is refused before anything is written", async () => {
  using t = await inProcess(TREE);
  await t.archive();
  const restore = (request) => t.box.call(restoreSnapshot, { target: t.target, ...request });
  await assert.rejects(restore({ include: ["*.JPG"] }), /leave nothing/);
  await assert.rejects(restore({ include: ["[a"] }), /--include.*unclosed/);
  await assert.rejects(restore({ subfolder: "a.jpg" }), /not a folder/);
  await assert.rejects(restore({ subfolder: "docs", path: ["music"] }), /does not hold "music" in docs/);
  assert.throws(() => statSync(t.target));
  await restore({ include: ["*.jpg", "*.png", "a.*"] });
  assert.deepEqual(t.box.warnings.map((warning) => warning.split(" matches")[0]), ['--include "*.png"']);
});

Deno.test("a restore by patterns does not end an unfinished restore of everything", async () => {
  using t = await inProcess(TREE);
  await t.archive();
  const hook = ({ operation, name }) => {
    if (operation !== "list" && name.startsWith("data/")) throw new Error("cut off");
  };
  await assert.rejects(t.box.call(restoreSnapshot, { target: t.target }, { hook }), /cut off/);
  await t.box.call(restoreSnapshot, { target: t.target, include: ["*.jpg"] });
  assert.ok(pathsIn(t.target).includes(".firn-restore"));
  await t.box.call(restoreSnapshot, { target: t.target });
  assert.deepEqual(pathsIn(t.target), pathsIn(t.box.source));
});

testWith(["Linux"], "a subfolder stays as private as the folders above it made it", async () => {
  using t = await inProcess(TREE);
  shell(
    'chmod 755 "$1" "$2" "$2/docs/old"; chmod 700 "$2/docs"; mkdir -m 700 "$1/closed"',
    t.box.root,
    t.box.source,
  );
  await t.archive();
  for (const [name, mode] of [["open", 0o700], ["closed/out", 0o755]]) {
    await t.box.call(restoreSnapshot, { target: t.box.path(name), subfolder: "docs/old" });
    assert.equal(statSync(t.box.path(name)).mode & 0o777, mode);
  }
});

Deno.test("a lost file in a subfolder is substituted from the same place", async () => {
  using t = await inProcess({ "docs/a": "first", a: "other" });
  await t.archive();
  const before = t.dataPacks();
  t.box.write({ "docs/a": "the second" });
  await t.archive();
  t.dataPacks().filter((name) => !before.includes(name)).forEach((name) => t.box.lose(name));
  await t.box.call(restoreSnapshot, { target: t.target, subfolder: "docs", substitute: true });
  assert.equal(Deno.readTextFileSync(`${t.target}/a`), "first");
});
