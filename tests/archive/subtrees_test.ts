// A folder in which nothing has changed is taken whole from the cache. That must never change a result.
import assert from "node:assert/strict";
import { join } from "node:path";
import { mock } from "node:test";
import * as fc from "fast-check";
import { folderSource } from "../../src/archive/folder/folder_source.ts";
import { FileError } from "../../src/files/file_system.ts";
import { parseRule } from "../../src/files/ignore_rules.ts";
import { LocalState } from "../../src/repository/local_state.ts";
import { StoreError } from "../../src/store/store.ts";
import { yieldToEvents } from "../../src/base/stages.ts";
import { testWith } from "../support/needs.ts";
import { shell } from "../support/sandbox.ts";
import { assertSameTree } from "../support/trees.ts";
import { inProcess, pick, settle } from "./in_process.ts";

const TREE = { top: "t", "a/f": "1", "a/b/f": "2", "a/b/c/f": "3", "d/f": "4", "d/x.tmp": "5", "d/e": null };

Deno.test("only the folders on the way to a change are walked", async () => {
  using firn = await inProcess(TREE);
  await firn.archive();
  const listed = [];
  firn.intercept(
    "names",
    (names, path, limit) => (listed.push(path.slice(firn.box.source.length)), names(path, limit)),
  );
  assert.equal((await firn.archive()).status, "unchanged");
  firn.box.write({ "a/b/f": "new" });
  assert.deepEqual(pick((await firn.archive()).counts, "modified", "reused"), { modified: 1, reused: 5 });
  assert.deepEqual(listed, ["", "/a", "/a/b"]);
});

/** Returns a source whose early scan has ended. */
async function scanEarly({ box, store, repository }, selection = {}) {
  const local = new LocalState(box.cache, repository.config.id, store.location);
  const source = folderSource(box.source, { selection });
  const scan = source.scanEarly(local, "test");
  // It scans so small a tree in its first turn.
  await yieldToEvents();
  return { source, [Symbol.dispose]: () => scan[Symbol.dispose]() };
}

const CHANGES = [
  "echo $RANDOM >> f",
  "cp -p f $ROOT/../was && tr 0-9 1-90 < $ROOT/../was > f; touch -r $ROOT/../was f",
  "chmod $((RANDOM % 2 + 6))00 f",
  "chmod 7$((RANDOM % 8))5 .",
  "setfattr -n user.note -v v$RANDOM .",
  "setfattr -n user.note -v v$RANDOM f",
  "rm f",
  "mv f g",
  "ln f $ROOT/d/twin",
  "rm $ROOT/d/twin",
  "ln -sfn $RANDOM link",
  "mkdir -p new/deep; echo 1 > new/deep/f",
  "mv new $ROOT/d/e/",
  "echo f > .firnignore",
  "echo 'c/' >> .firnignore",
  "rm .firnignore",
  "ln -sf $ROOT/../rules .firnignore",
  "if grep -q f $ROOT/../rules; then echo g; else echo f; fi > $ROOT/../new; mv $ROOT/../new $ROOT/../rules",
  "echo Signature: 8a477f597d28d172789f06886806bc55 > CACHEDIR.TAG",
  "test -e CACHEDIR.TAG && echo no > CACHEDIR.TAG",
  "true",
];

const step = fc.record({
  change: fc.constantFrom(...CHANGES),
  folder: fc.constantFrom(".", "a", "a/b", "a/b/c", "d"),
  exclude: fc.constantFrom([], [], [], [], ["*.tmp"], ["b/"]),
  failing: fc.constantFrom(undefined, undefined, undefined, undefined, "store", "read", "vanish"),
});

testWith(
  ["setfattr"],
  "whatever changes or fails, a run gives the tree and counts of one that reads everything",
  async () => {
    for (
      const steps of await fc.sample(fc.array(step, { minLength: 25, maxLength: 25 }), {
        seed: 7,
        numRuns: 6,
      })
    ) {
      using firn = await inProcess(TREE);
      Deno.writeTextFileSync(firn.box.path("rules"), "");
      for (const [at, { change, folder, exclude, failing }] of steps.entries()) {
        shell(
          `ROOT=$1; cd "$1/$2"; (set +e; RANDOM=$3; ${change}; true) 2>/dev/null`,
          firn.box.source,
          folder,
          `${at}`,
        );
        await settle();
        const options = {
          exclude: exclude.map((rule) => parseRule(rule, false, "--exclude")),
          excludeCaches: true,
        };
        if (failing) {
          firn.store.hook = ({ operation }) => {
            if (failing === "store" && operation === "create") throw new StoreError("unreachable", "Down.");
          };
          firn.intercept("open", (open, path) => {
            if (failing === "store") return open(path);
            throw new FileError(failing === "read" ? "EIO" : "ENOENT", "No", "open", path);
          });
          await firn.archive(options).catch((error) => assert.match(error.message, /Down|no file/));
          firn.store.hook = undefined;
          firn.stopIntercepting();
        }
        using early = at % 2 === 0 ? await scanEarly(firn, options) : undefined;
        const [quick, thorough] = [
          await firn.archive(early ? { source: early.source } : options),
          await firn.archive({ ...options, name: "thorough", trust: "nothing" }),
        ].map(({ snapshot, counts }) => ({
          tree: snapshot.root.content,
          ...pick(counts, "files", "directories", "bytes", "excluded"),
          regular: counts.reused + counts.rehashed,
        }));
        assert.deepEqual(quick, thorough, `${change} in ${folder}, ${failing}`);
      }
    }
  },
);

Deno.test("a listing that an interrupted run made but never stored is made again", async () => {
  using firn = await inProcess(TREE);
  await firn.archive();
  Deno.chmodSync(join(firn.box.source, "a/b/f"), 0o600);
  await settle();
  firn.store.hook = ({ operation, name }) => {
    if (operation === "create" && name.startsWith("meta/")) throw new StoreError("unreachable", "Down.");
  };
  await assert.rejects(firn.archive(), /Down/);
  firn.store.hook = undefined;
  assertSameTree(await firn.restore((await firn.archive()).snapshot), firn.box.source);
});

Deno.test("a folder that changes just before it is signed is not remembered as it was", async () => {
  using firn = await inProcess(TREE);
  const folder = join(firn.box.source, "a");
  firn.intercept("find", (find, path) => {
    const stat = find(path);
    if (path === folder) shell('chmod 700 "$1"; sleep 0.04', folder);
    return stat;
  });
  await firn.archive();
  firn.stopIntercepting();
  assertSameTree(await firn.restore((await firn.archive()).snapshot), firn.box.source);
});

Deno.test("what changes in a new folder just after it is signed is stored as it is read, or by the next run", async () => {
  using firn = await inProcess({
    "new/grows": "1",
    "new/goes": "2",
    "new/link": { link: "x" },
    "new/sub/a": "3",
  });
  const folder = join(firn.box.source, "new");
  firn.intercept("signature", (signature, path, withStats) => {
    const signed = signature(path, withStats);
    if (path !== folder) return signed;
    assert.equal(signed.stats.size, 4);
    shell(
      'cd "$1"; echo more >> grows; rm -r goes link sub; echo 4 > sub; echo 5 > comes; sleep 0.04',
      folder,
    );
    return signed;
  });
  const { snapshot, counts } = await firn.archive();
  const entries = await firn.entries(snapshot);
  assert.deepEqual(Object.keys(entries), ["", "new", "new/grows", "new/sub"]);
  assert.deepEqual([entries["new/grows"].size, entries["new/sub"].kind, counts.problems], [6, "file", 0]);
  firn.stopIntercepting();
  assertSameTree(await firn.restore((await firn.archive()).snapshot), firn.box.source);
});

Deno.test("a file that changes while an earlier subfolder is walked is stored as it is afterwards", async () => {
  using firn = await inProcess({ "a/file": "1", z: "2" });
  firn.intercept("signature", (signature, path, withStats) => {
    if (path.endsWith("/a")) shell('cd "$1"; rm z; mkdir z; echo 3 > z/file', firn.box.source);
    return signature(path, withStats);
  });
  const { snapshot, counts } = await firn.archive();
  assert.deepEqual(Object.keys(await firn.entries(snapshot)), ["", "a", "a/file", "z", "z/file"]);
  assert.equal(counts.problems, 0);
});

Deno.test("the signature of one disk is never remembered with the content of another", async () => {
  using firn = await inProcess({ "disk/data/mine": "1", "spare/data/other": "2" });
  const source = { kind: "folder", path: join(firn.box.source, "disk/data") };
  const swap = () => shell('cd "$1"; mv disk was; mv spare disk; mv was spare', firn.box.source);
  swap();
  firn.intercept("signature", (signature, path) => [swap(), signature(path), swap()][1]);
  await firn.archive({ source });
  firn.stopIntercepting();
  swap();
  assertSameTree(await firn.restore((await firn.archive({ source })).snapshot), source.path);
});

Deno.test("an early scan is used, unless the run has had to wait long since", async () => {
  using firn = await inProcess(TREE);
  const { box } = firn;
  await firn.archive();
  using recent = await scanEarly(firn);
  firn.intercept("signature", () => assert.fail("The source is scanned twice."));
  assert.equal((await firn.archive({ source: recent.source })).status, "unchanged");
  firn.stopIntercepting();

  using old = await scanEarly(firn);
  box.write({ "a/f": "written during the wait" });
  const hourLater = Date.now() + 3_600_000;
  const clock = mock.method(Date, "now", () => hourLater);
  const { counts } = await firn.archive({ source: old.source }).finally(() => clock.mock.restore());
  assert.equal(counts.modified, 1);
});

Deno.test("an early scan goes on past a change, and what it finds there still obeys new rules", async () => {
  using firn = await inProcess(TREE);
  await firn.archive();
  for (const [files, expected] of [[{ "a/b/f": "new" }, 6], [{ ".firnignore": "*.tmp\nf" }, 2]]) {
    firn.box.write(files);
    await settle();
    using early = await scanEarly(firn);
    if (!files[".firnignore"]) firn.intercept("signature", () => assert.fail("The source is scanned twice."));
    assert.equal((await firn.archive({ source: early.source, force: true })).counts.files, expected);
    firn.stopIntercepting();
  }
});

Deno.test("a folder that becomes firn's history is left out, though nothing in it has changed", async () => {
  using firn = await inProcess(TREE);
  await firn.archive();
  assert.equal((await firn.archive({ stateFolder: join(firn.box.source, "a/b") })).counts.deleted, 2);
});
