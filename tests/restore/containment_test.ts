import assert from "node:assert/strict";
import { openFileSystem } from "../../src/files/open_file_system.ts";
import { MARKER_NAME } from "../../src/local/restore_marker.ts";
import { testWith } from "../support/needs.ts";
import { assertSameTree, describeTree, pathsIn, seededBytes } from "../support/trees.ts";
import { inProcess, patched } from "./in_process.ts";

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

/** Swaps each folder with the symlink beside it and back, for as long as it lives. */
const SWAPPER = `
  const { renameat2 } = Deno.dlopen("libc.so.6", {
    renameat2: { parameters: ["i32", "buffer", "i32", "buffer", "u32"], result: "i32" },
  }).symbols;
  const pairs = Deno.args.map((path) => [path, path + ".link"].map((name) => new TextEncoder().encode(name + "\\0")));
  console.log("ready");
  for (const until = Date.now() + 60000; Date.now() < until;) {
    for (const [a, b] of pairs) for (const _ of [1, 2]) renameat2(-100, a, -100, b, 2);
  }`;

testWith(["Linux"], "a process that keeps swapping folders for symlinks leads nothing outside", async () => {
  using t = await inProcess();
  const outside = bystander(t);
  const names = ["a", "b", "c", "d", "e", "f"];
  const owned = { uid: 65534, mode: 0o777 };
  const content = Array.from(
    { length: 150 },
    (_, at) => [`new${1000 + at}`, at % 3 ? `${at}` : { link: "x" }, owned],
  );
  await t.forge(names.map((name) => [name, [["file", "x", owned], ...content], owned]));
  for (const name of names) {
    t.box.write({ [`${name}/file`]: "old", [`${name}.link`]: { link: `${outside.path}/dir` } }, t.target);
  }
  let swapper, isReady;
  t.store.hook = ({ name }) => {
    if (!name.match(/^data\/./)) return;
    const args = ["eval", SWAPPER, ...names.map((name) => `${t.target}/${name}`)];
    swapper ??= new Deno.Command(Deno.execPath(), { args, stdout: "piped" }).spawn();
    return isReady ??= swapper.stdout.values().next().then(({ done }) => assert.ok(!done));
  };
  try {
    assert.ok((await t.restore({ conflict: "overwrite" })).restored > 0);
  } finally {
    swapper?.kill();
    await swapper?.status;
  }
  outside.assertUntouched();
});

for (
  const call of [
    "create",
    "reopen",
    "rename",
    "makeSymlink",
    "makeHardLink",
    "makeDirectory",
    "hold",
    "remove",
  ]
) {
  testWith(
    ["Linux"],
    `a folder that is swapped for a symlink just before ${call} is not followed`,
    async () => {
      using t = await inProcess({
        "dir/file": seededBytes(3_000_000),
        "dir/link": { link: "x" },
        "dir/sub/a": "a",
        "dir/was": "w",
      });
      Deno.linkSync(`${t.box.source}/dir/was`, `${t.box.source}/dir/was2`);
      await t.archive();
      t.box.write({ "dir/file": "old", "dir/was/file": "old" }, t.target);
      const outside = bystander(t);
      const folder = `${t.target}/dir`;
      let isSwapped = false;
      using _ = patched(openFileSystem(), {
        [call](real, path, ...rest) {
          if (!path.startsWith(folder)) return real(path, ...rest);
          isSwapped = true;
          Deno.renameSync(folder, `${t.target}/moved`);
          Deno.symlinkSync(`${outside.path}/dir`, folder);
          try {
            return real(path, ...rest);
          } finally {
            Deno.removeSync(folder);
            Deno.renameSync(`${t.target}/moved`, folder);
          }
        },
      });
      await t.restore({ conflict: "overwrite" });
      assert.ok(isSwapped);
      assertSameTree(t.target, t.box.source);
      outside.assertUntouched();
    },
  );
}

for (const call of ["reopen", "hold"]) {
  testWith(["Linux"], `a hard link that is planted just before ${call} is not changed`, async () => {
    using t = await inProcess({ large: seededBytes(3_000_000), link: { link: "x" }, same: "same" });
    await t.archive();
    t.box.write({ same: "same" }, t.target);
    Deno.utimeSync(`${t.target}/same`, 1, 1);
    const outside = bystander(t);
    using _ = patched(openFileSystem(), {
      [call](real, path) {
        if (path === t.target) return real(path);
        Deno.removeSync(path);
        Deno.linkSync(`${outside.path}/dir/file`, path);
        // With the link gone again, the open file has one name only.
        const opened = real(path);
        Deno.removeSync(path);
        Deno.writeTextFileSync(path, "");
        return opened;
      },
    });
    const result = await t.restore();
    assert.deepEqual(
      [result.paths("failed"), result.paths("incomplete")],
      call === "hold" ? [["link"], ["same"]] : [["large"], []],
    );
    outside.assertUntouched();
  });
}

testWith(["Linux", "root"], "another user's file never becomes a set-id program in place", async () => {
  using t = await inProcess();
  await t.forge([["program", "text", { mode: 0o4755 }]]);
  t.box.write({ program: "text" }, t.target);
  const path = `${t.target}/program`;
  Deno.chownSync(path, 65534, 65534);
  const before = Deno.statSync(path).ino;
  await t.restore({ conflict: "overwrite" });
  const { ino, uid, mode } = Deno.statSync(path);
  assert.deepEqual([ino === before, uid, mode & 0o7777], [false, 0, 0o4755]);
});

testWith(
  ["Linux"],
  "few folders are open at once, however deep and wide the tree, and none stays open",
  async () => {
    const deep = Array.from({ length: 60 }, (_, at) => [`${"d/".repeat(at)}file`, `${at}`]);
    const wide = Array.from({ length: 60 }, (_, at) => [`wide/${at}/file`, `${at}`]);
    using t = await inProcess(Object.fromEntries([...deep, ...wide]));
    await t.archive();
    t.box.write({ [`file/${"gone/".repeat(60)}file`]: "old" }, t.target);
    let [open, most] = [0, 0];
    using _ = patched(openFileSystem(), {
      openFolder(real, path) {
        const folder = real(path);
        most = Math.max(most, ++open);
        return { ...folder, [Symbol.dispose]: () => (open--, folder[Symbol.dispose]()) };
      },
    });
    await t.restore({ conflict: "overwrite" });
    assertSameTree(t.target, t.box.source);
    assert.deepEqual([open, most < 30], [0, true]);
  },
);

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
