import assert from "node:assert/strict";
import { archiveBackup } from "../../src/api/archive.ts";
import { diff } from "../../src/api/diff.ts";
import { archiveLines } from "../../src/cli/commands/archive_report.ts";
import { ROOT } from "../../src/files/names.ts";
import { PathFilter, selectionOf } from "../../src/local/path_filter.ts";
import { readPathList } from "../../src/settings/path_list.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox } from "../support/sandbox.ts";
import { pathsIn, seededBytes } from "../support/trees.ts";

const TREE = {
  "etc/hosts": "hosts",
  "home/ann/notes": "notes",
  "home/bob/secret": "secret",
  "srv/data/a": "a",
  "srv/data/sub/b": "b",
  "srv/other": "other",
};

function archive(box, paths, request = {}) {
  const operands = paths.map((path) => `${box.source}/${path}`);
  return box.call(archiveBackup, { name: "test", operands, ...request });
}

async function filesOf(box, snapshot) {
  const { target } = await box.restoreCold(snapshot);
  return pathsIn(target).filter((path) => !Deno.lstatSync(`${target}/${path}`).isDirectory);
}

/** The caches do not trust a file that was changed a moment before it was read. */
const settle = () => new Promise((resolve) => setTimeout(resolve, 40));

function readerOf(bytes) {
  let at = 0;
  return {
    readSync(into) {
      const part = bytes.subarray(at, at += Math.min(into.length, 1000));
      into.set(part);
      return part.length || null;
    },
  };
}

const inputOf = (text) => readerOf(new TextEncoder().encode(text));

Deno.test("several paths make one snapshot below their common folder, or below the root", async () => {
  using box = await new MemoryBox({ ...TREE, ".firnignore": "hosts" }).init();
  const { snapshot, counts } = await archive(box, ["etc", "home/ann/notes", "srv/data/", "srv/data/sub"]);
  assert.equal(snapshot.source, box.source);
  assert.deepEqual(snapshot.rules.paths, ["etc", "home/ann/notes", "srv/data", "srv/data/sub"]);
  assert.deepEqual(await filesOf(box, snapshot), [
    "etc/hosts",
    "home/ann/notes",
    "srv/data/a",
    "srv/data/sub/b",
  ]);
  assert.equal(counts.excluded, 0);

  const file = await archive(box, ["srv/other"], { name: undefined });
  assert.ok(file.name.endsWith(`:${box.source}/srv/other`));
  assert.deepEqual(await filesOf(box, file.snapshot), ["other"]);
  const rooted = await archive(box, ["home/ann"], { name: "rooted", root: box.source });
  assert.deepEqual(await filesOf(box, rooted.snapshot), ["home/ann/notes"]);
  await assert.rejects(archive(box, ["etc"], { root: `${box.source}/srv` }), { code: "bad-source" });
});

Deno.test("a listed path that goes missing is kept, in whatever way it goes", async () => {
  const ways = {
    "the path": (box) => Deno.removeSync(`${box.source}/home/ann`, { recursive: true }),
    "a folder above": (box) => Deno.removeSync(`${box.source}/home`, { recursive: true }),
    "a file in place of a folder above"(box) {
      Deno.removeSync(`${box.source}/home`, { recursive: true });
      box.write({ home: "now a file" });
    },
  };
  for (const [way, remove] of Object.entries(ways)) {
    for (const [before, after] of [[["etc"], ["etc"]], [[], ["etc"]], [["."], ["."]]]) {
      using box = await new MemoryBox(TREE).init();
      await archive(box, ["home/ann", ...before]);
      remove(box);
      const { outcome, snapshot } = await archive(box, ["home/ann", ...after]);
      assert.equal(outcome, "partial", way);
      assert.ok((await filesOf(box, snapshot)).includes("home/ann/notes"), `${way}, beside ${before}`);
    }
  }
  using box = await new MemoryBox(TREE).init();
  await assert.rejects(archive(box, ["etc/no", "srv/nor"]), { code: "source-missing" });
});

Deno.test("a listed symlink is followed, also when its target has gone", async () => {
  using box = await new MemoryBox(TREE).init();
  Deno.symlinkSync("srv/data", `${box.source}/link`);
  const expected = ["etc/hosts", "link", "srv/data/a", "srv/data/sub/b"];
  assert.deepEqual(await filesOf(box, (await archive(box, ["etc", "link"])).snapshot), expected);
  Deno.removeSync(`${box.source}/srv`, { recursive: true });
  const { outcome, snapshot } = await archive(box, ["etc", "link"]);
  assert.equal(outcome, "partial");
  assert.deepEqual(await filesOf(box, snapshot), expected);
});

Deno.test("adding and dropping paths keeps the history and reads nothing again", async () => {
  using box = await new MemoryBox(TREE).init();
  await settle();
  const first = await archive(box, ["srv/data"]);
  const up = await archive(box, ["srv/data", "etc"]);
  const tally = (
    { counts: { added, unchanged, deleted, rehashed } },
  ) => [added, unchanged, deleted, rehashed];
  assert.deepEqual([up.snapshot.parent, up.massChange, tally(up)], [first.snapshot.id, undefined, [
    1,
    2,
    0,
    1,
  ]]);
  const batches = await Array.fromAsync(box.call(diff, { from: first.snapshot.id }));
  assert.deepEqual(batches.flatMap(({ changes }) => changes.map(({ path }) => path)), ["etc", "etc/hosts"]);
  box.write({ "beside": "", "srv/beside": "" });
  assert.equal((await archive(box, ["etc", "srv/data"])).status, "unchanged");
  const down = await archive(box, ["srv/data"]);
  assert.deepEqual([down.counts.dropped, tally(down)], [1, [0, 2, 1, 0]]);
  assert.deepEqual(box.warnings, []);

  // A folder that was taken whole must not come from the cache once it is only passed through.
  await archive(box, ["srv", "etc"]);
  const narrowed = await archive(box, ["srv/data", "etc"]);
  assert.deepEqual(await filesOf(box, narrowed.snapshot), ["etc/hosts", "srv/data/a", "srv/data/sub/b"]);
  await assert.rejects(archive(box, ["home/ann", "srv/other"]), { code: "different-source" });
});

Deno.test("a rule that would mean another place under a new root stops the run", async () => {
  using box = await new MemoryBox(TREE).init();
  const excluding = (value) => ({ exclusions: [{ flag: "exclude", value }] });
  await archive(box, ["home"], excluding("/bob"));
  await assert.rejects(archive(box, ["home", "etc"], excluding("/bob")), /"\/bob" now means another place/);
  const { snapshot } = await archive(box, ["home", "etc"], excluding(`${box.source}/home/bob`));
  assert.deepEqual(await filesOf(box, snapshot), ["etc/hosts", "home/ann/notes"]);
});

Deno.test("a list gives the same paths however it was saved", () => {
  const read = (reader) => [...readPathList("-", reader, (path) => path === "#real ")];
  const lists = [
    "a b\nc\n#real \n",
    '\ufeff"a b"\r\n\r\n# comment\r\n  c \r\n#real \r\n',
    "a b\rc\r#real ",
    "a b\0c\0#real \0",
    "a b\0c\0#real \0\n",
  ];
  for (const list of lists) {
    assert.deepEqual(read(inputOf(list)), ["a b", "c", "#real "], JSON.stringify(list));
  }
  const long = Array.from({ length: 30_000 }, (_, at) => `line\n${at}`);
  assert.deepEqual(read(inputOf(long.join("\0"))), long);
  assert.deepEqual(read(readerOf(Uint8Array.of(0x61, 0xe9, 10))), ["a\udce9"]);
  assert.throws(() => read(inputOf([..."/a\r\n/b"].join("\0"))), /UTF-16/);
  assert.throws(() => read(inputOf("x".repeat(300_000))), /too long/);
});

Deno.test("a list that is empty skips the run, and one too long to record leaves the rules incomplete", async () => {
  const names = Array.from({ length: 600 }, (_, at) => `${at}`.padEnd(230, "x"));
  using box = await new MemoryBox(Object.fromEntries(names.map((name) => [name, ""]))).init();
  const from = (list) =>
    archive(box, [], { filesFrom: ["-"], input: inputOf(list), commandDirectory: box.source });
  await assert.rejects(from("\n"), { code: "empty-source" });
  const { snapshot } = await from(names.slice(1).join("\n"));
  assert.deepEqual([snapshot.counts.files, selectionOf(snapshot.rules)], [599, undefined]);
  assert.equal((await from(names.join("\0"))).counts.added, 1);
});

Deno.test("large files and marked folders are left out in every run, as the snapshot's rules say", async () => {
  using box = await new MemoryBox({
    ...TREE,
    "srv/data/sub/big": seededBytes(1001),
    "srv/data/limit": seededBytes(1000),
    "home/bob/.nobackup": "",
  }).init();
  await settle();
  const rules = { excludeLargerThan: 1000, excludeIfPresent: [".nobackup"] };
  const { snapshot } = await archive(box, ["home", "srv/data"], rules);
  assert.deepEqual(await filesOf(box, snapshot), [
    "home/ann/notes",
    "srv/data/a",
    "srv/data/limit",
    "srv/data/sub/b",
  ]);
  const { status, tooLarge } = await archive(box, ["home", "srv/data"], rules);
  assert.deepEqual([status, tooLarge.largest], ["unchanged", [{ path: "srv/data/sub/big", size: 1001 }]]);

  const filter = PathFilter.aboveRoot(selectionOf(snapshot.rules)).within(ROOT, [], assert.fail, assert.fail);
  assert.deepEqual(
    [filter.byName("etc", true), filter.byName("srv", true), filter.byStat({ kind: "file", size: 1001 })]
      .map((exclusion) => exclusion?.by),
    ["list", undefined, "size"],
  );
  const changed = await archive(box, ["home", "srv/data"], { ...rules, gitignore: true });
  assert.equal(changed.snapshot.rules.gitignore, true);
  await archive(box, ["home/bob", "etc"], { ...rules, name: "marked" });
  assert.match(box.warnings.at(-1), /1 listed path is left out\. .*home\/bob: it holds \.nobackup/);
});

testWith(
  ["root"],
  "a snapshot names its owners, also those in folders that come from the cache",
  async () => {
    using box = await new MemoryBox(TREE).init();
    Deno.chownSync(`${box.source}/srv/data/sub/b`, 1, 54321);
    await settle();
    await archive(box, ["."]);
    box.write({ "etc/hosts": "changed" });
    const { snapshot } = await archive(box, ["."]);
    const name = /^([^:]+):[^:]*:1:/m.exec(Deno.readTextFileSync("/etc/passwd"))[1];
    assert.deepEqual(snapshot.owners, { users: { 0: "root", 1: name }, groups: { 0: "root" } });
  },
);

Deno.test("the summary speaks of the Archive tier only when it makes a snapshot", async () => {
  using box = await new MemoryBox(TREE).init({ hasTiers: true }, "archive");
  const summary = async () => archiveLines({ operands: [] }, await archive(box, ["etc"]), 0).join(" ");
  assert.match(await summary(), /in the Archive tier/);
  assert.doesNotMatch(await summary(), /Archive tier/);
});

Deno.test("config import brings back paths, rules, retention and schedule, and nothing secret", async () => {
  using box = new Sandbox({ ...TREE, "srv/data/big": seededBytes(3000) });
  const [old, fresh] = [box.path("old/config.toml"), box.path("new/config.toml")];
  const configure = (keep) =>
    box.write({
      "kept.scope": "- srv/data/sub",
      "config.toml": `[backup.server]
        paths = ["${box.source}/etc", "${box.source}/srv/data", "${box.source}/home/ann/notes"]
        create = true
        no-passphrase = true
        iexclude = ["*.TMP"]
        exclude = ["!keep.tmp"]
        exclude-larger-than = "2kB"
        scope = "kept.scope"
        keep-within = "${keep}"
        tier = "cold"
        schedule = { archive = "0 3 * * *" }
        after = ["true", "hush"]`,
    }, box.path("old"));
  configure("30d");
  const first = await box.firn(["run", "server", "--config", old]);
  assert.match(first.stdout, /Left out 1 file larger than .*\n.*srv\/data\/big/);
  configure("6mo");
  assert.equal((await box.json(["run", "server", "--config", old])).status, "unchanged");

  const { stdout } = await box.firn(["config", "import", "--config", fresh]);
  const text = Deno.readTextFileSync(fresh);
  assert.ok(stdout.includes(text.trim()) && stdout.includes("- srv/data/sub"), stdout);
  assert.match(text, /keep-within = "6mo"/);
  assert.match(text, /schedule = \{ archive = "0 3 \* \* \*" \}/);
  assert.match(text, /tier = "cold"/);
  assert.doesNotMatch(text, /hush/);
  assert.match((await box.firn(["run", "server", "--config", fresh])).stdout, /No change in server/);
  const check = await box.firn(["check", "--config", fresh, "--name", "server", "--local", box.source, "-v"]);
  assert.equal(check.code, 0, check.stderr);
  assert.doesNotMatch(check.stdout, /other|bob/);
});

Deno.test("a listed symlink that has gone keeps its target in the backup, and the root in its place", async () => {
  using box = await new MemoryBox(TREE).init();
  Deno.symlinkSync("../srv/data", `${box.source}/home/link`);
  const expected = await filesOf(box, (await archive(box, ["home/ann", "home/link"])).snapshot);
  Deno.removeSync(`${box.source}/home/link`);
  for (const added of ["srv/data/x", "srv/data/y"]) {
    box.write({ [added]: "new" });
    expected.push(added);
    const { outcome, snapshot } = await archive(box, ["home/ann", "home/link"]);
    assert.deepEqual([outcome, await filesOf(box, snapshot)], ["partial", expected]);
  }
});
