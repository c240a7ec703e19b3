import assert from "node:assert/strict";
import { MARKER_NAME } from "../../src/local/restore_marker.ts";
import { describeTree, pathsIn } from "../support/trees.ts";
import { inProcess } from "./in_process.ts";

/** A folder beside the target that no restore may change. */
function bystander(t) {
  const path = t.box.path("outside");
  t.box.write({ "dir/file": "precious" }, path);
  const before = describeTree(path);
  return { path, assertUntouched: () => assert.deepEqual(describeTree(path), before) };
}

Deno.test("a listing with a forbidden or repeated name fails its folder, and writes nothing outside", async () => {
  using t = await inProcess();
  const outside = bystander(t);
  await t.forge([
    ["1", [["..", [["..", [["outside", [["new", "x"]]]]]]]]],
    ["2", [["../../outside/new", "x"]]],
    ["3", [[`${outside.path}/new`, "x"]]],
    ["4", [["twice", { link: outside.path }], ["twice", [["new", "x"]]]]],
    ["5", [["", "x"]]],
    ["6", [["..\udc2f..\udc2foutside\udc2fnew", "x"]]],
    ["sound", "sound"],
  ]);
  const result = await t.restore({ conflict: "overwrite" });
  assert.deepEqual(result.paths("failed"), ["1", "2", "3", "4", "5", "6"]);
  assert.deepEqual(pathsIn(t.target), ["1", "2", "3", "4", "5", "6", "sound"]);
  outside.assertUntouched();
});

for (const conflict of ["skip", "overwrite", "keep-both"]) {
  Deno.test(`symlinks and hard links in the target lead nowhere with --conflict ${conflict}`, async () => {
    using t = await inProcess();
    const outside = bystander(t);
    await t.forge([["dir", [["file", "x"], ["new", "x"]]], ["file", "x"], ["shared", "precious"]]);
    t.box.write(
      { dir: { link: `${outside.path}/dir` }, file: { link: `${outside.path}/dir/file` } },
      t.target,
    );
    Deno.linkSync(`${outside.path}/dir/file`, `${t.target}/shared`);
    await t.restore({ conflict, paths: ["dir/new"] });
    const result = await t.restore({ conflict });
    assert.equal(result.restored + result.identical, conflict === "skip" ? 0 : 4);
    outside.assertUntouched();
  });
}

Deno.test("a folder that becomes a symlink during the restore is not followed", async () => {
  using t = await inProcess();
  const outside = bystander(t);
  await t.forge([["dir", [["new", "x"]]]]);
  t.store.hook = ({ name, phase }) => {
    if (!name.match(/^data\/./) || phase !== "before") return;
    Deno.removeSync(`${t.target}/dir`);
    Deno.symlinkSync(`${outside.path}/dir`, `${t.target}/dir`);
  };
  assert.deepEqual((await t.restore()).paths("failed"), ["dir/new"]);
  outside.assertUntouched();
});

Deno.test("names of one link group share a file only if they hold the same", async () => {
  using t = await inProcess();
  const hardLink = "1".repeat(32);
  await t.forge([["a", "old", { hardLink }], ["b", "new", { hardLink }], ["c", "new", { hardLink }]]);
  await t.restore();
  const found = ["a", "b", "c"].map((name) => `${t.target}/${name}`)
    .map((path) => [Deno.readTextFileSync(path), Deno.statSync(path).nlink]);
  assert.deepEqual(found, [["old", 1], ["new", 2], ["new", 2]]);
});

Deno.test("an entry whose size is not its chunk's is not written", async () => {
  using t = await inProcess();
  await t.forge([["short", "abc", { size: 5 }]]);
  assert.deepEqual([(await t.restore()).paths("failed"), pathsIn(t.target)], [["short"], []]);
});

Deno.test("the marker's name is taken neither from the snapshot nor from the user", async () => {
  using t = await inProcess();
  const outside = bystander(t);
  await t.forge([[MARKER_NAME, { link: `${outside.path}/dir/file` }]]);
  assert.deepEqual((await t.restore({ conflict: "overwrite" })).paths("failed"), [MARKER_NAME]);
  t.box.write({ [MARKER_NAME]: { link: `${outside.path}/dir/file` } }, t.target);
  await assert.rejects(t.restore(), { code: "bad-marker" });
  outside.assertUntouched();
});
