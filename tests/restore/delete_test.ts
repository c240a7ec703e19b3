// restore --delete: what goes, what never does, and who is asked.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { archiveBackup } from "../../src/api/archive.ts";
import { purge } from "../../src/api/purge.ts";
import { restoreSnapshot } from "../../src/api/restore.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { Mount, needsOf } from "../support/mounts.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, pathsIn } from "../support/trees.ts";
import { inProcess } from "./in_process.ts";

const TREE = { a: "a", "docs/b": "b", "docs/old/c": "c" };
const DELETE = { delete: true, yes: true };

/** Archives the tree. The source is also the target, as it is when someone rolls a folder back. */
async function archived(tree = TREE, settings = {}) {
  const box = await new MemoryBox(tree).init();
  await box.call(archiveBackup, { name: "n", operands: [box.source], ...settings });
  return Object.assign(box, {
    rollBack: (request, options) => box.call(restoreSnapshot, { target: box.source, ...request }, options),
    has: (path) => existsSync(`${box.source}/${path}`),
    said: (pattern) => box.events.map(({ message }) => message ?? "").filter((line) => pattern.test(line)),
  });
}

const filesNamed = (...paths) => Object.fromEntries(paths.map((path) => [path, "x"]));

Deno.test("a planted file is counted, listed, and deleted only with --delete and --yes", async () => {
  using box = new Sandbox(TREE);
  await box.archive();
  const target = await box.restore();
  box.write({ "docs/evil.sh": "x", "new/1": "1", "new/2": "2" }, target);
  assert.match((await box.firn(["restore", target])).stdout, /3 extra.*--delete/);
  box.write({ "config.toml": "[defaults]\nyes = true\n" }, box.root);
  const flags = ["--delete", "-q", "--config", box.path("config.toml")];
  const unasked = await box.firn(["restore", target, ...flags], { code: 3 });
  assert.match(unasked.stderr, /delete docs\/evil.sh\n.*delete new\/ \(2 files\)\n.*add --yes/);
  assert.equal(pathsIn(target).length, pathsIn(box.source).length + 4);
  box.write({ a: "changed" }, target);
  const { extra, deleted, restored } = await box.json(["restore", target, "--delete", "--yes"]);
  assert.deepEqual([extra, deleted, restored], [3, 3, 1]);
  assertSameTree(target, box.source);
});

Deno.test("the search for extra files leaves out the folders that the restore has just made", async () => {
  using box = await archived({ "made/a": "a", "found/b": "b" });
  Deno.removeSync(`${box.source}/made`, { recursive: true });
  box.write(filesNamed("extra", "found/extra"));
  const hook = ({ name, operation }) => {
    const isWriting = operation === "read" && name.startsWith("data/") && box.has("made");
    if (isWriting) box.write(filesNamed("made/meanwhile"));
  };
  assert.equal((await box.rollBack(DELETE, { hook })).counts.deleted, 2);
  assert.deepEqual(["extra", "found/extra", "made/a", "made/meanwhile"].map(box.has), [
    false,
    false,
    true,
    true,
  ]);
});

Deno.test("nothing is replaced or deleted in a dry run, or without a yes", async () => {
  using box = await archived();
  box.write({ a: "changed", extra: "x" });
  assert.equal((await box.rollBack({ ...DELETE, dryRun: true })).counts.deleted, 1);
  await assert.rejects(box.rollBack({ delete: true }), /Nothing was changed.*1 file that differs/);
  await assert.rejects(box.rollBack({ ...DELETE, conflict: "keep-both" }), /cannot keep both/);
  const answering = (...answers) => ({ ask: { confirm: () => Promise.resolve(answers.shift()) } });
  await assert.rejects(box.rollBack({ delete: true }, answering(false)), /Nothing was changed/);
  assert.equal(Deno.readTextFileSync(`${box.source}/a`), "changed");
  assert.equal((await box.rollBack({ delete: true }, answering(true, false))).outcome, "partial");
  assert.deepEqual([Deno.readTextFileSync(`${box.source}/a`), box.has("extra")], ["a", true]);
  assert.equal((await box.rollBack({ delete: true }, answering(true))).outcome, "success");
  assert.ok(!box.has("extra"));
});

Deno.test("what appears or changes while the question is open stays", async () => {
  using box = await archived();
  box.write(filesNamed("edited", "new/listed", "swapped/file"));
  box.write({ "outside/file": "x" }, box.root);
  const confirm = () => {
    box.write({ edited: "more", "new/later": "x" });
    Deno.removeSync(`${box.source}/swapped`, { recursive: true });
    box.write({ swapped: { link: box.path("outside") } });
    return Promise.resolve(true);
  };
  assert.equal((await box.rollBack({ delete: true }, { ask: { confirm } })).outcome, "partial");
  assert.deepEqual(["edited", "new/later", "swapped/file", "new/listed"].map(box.has), [
    true,
    true,
    true,
    false,
  ]);
});

Deno.test("nothing is deleted while a file is lost, kept or in the Archive tier", async () => {
  using box = await archived();
  box.write({ a: "changed", extra: "x" });
  assert.equal((await box.rollBack({ ...DELETE, conflict: "skip" })).counts.deleted, 0);
  box.names("data/").forEach((name) => box.lose(name));
  assert.equal((await box.rollBack(DELETE)).counts.lost, 1);
  assert.ok(box.has("extra"));

  using cold = await new MemoryBox(TREE).init({ hasTiers: true }, "archive");
  await cold.call(archiveBackup, { name: "n", operands: [cold.source] });
  Deno.renameSync(`${cold.source}/a`, `${cold.source}/renamed`);
  // The yes is for the deleting, and agrees to no price.
  const rollBack = (terms) => cold.call(restoreSnapshot, { target: cold.source, ...DELETE, ...terms });
  assert.equal((await rollBack()).retrieval.pending.refusal, "no-consent");
  const { outcome, retrieval } = await rollBack({ maxCost: 1 });
  assert.deepEqual([outcome, retrieval.pending.refusal], ["offline", undefined]);
  assert.ok(existsSync(`${cold.source}/renamed`));
});

Deno.test("what the backup left out, pointers and repositories are never deleted", async () => {
  const kept = {
    ...filesNamed("x.log", "docs/secret", "docs/.DS_Store", "skipped/.nobackup", "skipped/file", "venv/lib"),
    ...{ "venv/.gitignore": "*\n", large: "x".repeat(2000) },
  };
  using box = await archived({ ...TREE, ...kept, "docs/.firnignore": "secret\n" }, {
    ...{ exclusions: [{ flag: "exclude", value: "*.log" }], gitignore: true },
    ...{ excludeIfPresent: [".nobackup"], excludeLargerThan: 1000 },
  });
  const later = filesNamed(
    ...["new/y.log", "new/photo.pointer.firn", "busy/.firn-restore", "busy/file"],
    ...["repo/config", "repo/keys/1", "repo/data/1"],
  );
  box.write({
    ...later,
    ...filesNamed("new/evil.sh", "docs/evil.sh", "passphrase"),
    "docs/.firnignore": "evil.sh",
  });
  const connection = box.connect();
  connection.settings.caFile = `${box.source}/passphrase`;
  // The rule file is not restored, so its rules have to come from the repository.
  const { counts, outcome } = await box.rollBack({ ...DELETE, exclude: [".firnignore"] }, { connection });
  assert.deepEqual(box.said(/^deleting/), ["deleting docs/evil.sh", "deleting new/evil.sh"]);
  assert.deepEqual([outcome, counts.deleted], ["success", 2]);
  assert.deepEqual(Object.keys({ ...kept, ...later }).filter((path) => !box.has(path)), []);
});

Deno.test("rules from above a subfolder count, and so does a list of paths", async () => {
  using box = await archived({ ...TREE, ".firnignore": "/docs/old/secret\n", "docs/old/secret": "x" });
  box.write(filesNamed("docs/old/extra"));
  await box.rollBack({ ...DELETE, target: `${box.source}/docs/old`, subfolder: "docs/old" });
  assert.deepEqual(pathsIn(`${box.source}/docs/old`), ["c", "secret"]);

  await box.call(archiveBackup, { name: "list", operands: [`${box.source}/a`, `${box.source}/docs/old`] });
  box.write(filesNamed("docs/old/extra"));
  assert.equal((await box.rollBack({ ...DELETE, name: "list" })).counts.deleted, 1);
  assert.deepEqual(["docs/b", "docs/old/extra"].map(box.has), [true, false]);
});

Deno.test("a rule file above the subfolder counts, though it was left out of the snapshot", async () => {
  using box = await archived({ ...TREE, ".firnignore": ".*\n*.key\n", "docs/old/only.key": "x" });
  box.write(filesNamed("docs/old/extra"));
  await box.rollBack({ ...DELETE, target: `${box.source}/docs/old`, subfolder: "docs/old" });
  assert.deepEqual(pathsIn(`${box.source}/docs/old`), ["c", "only.key"]);
});

Deno.test("a newer rule file cannot bring into reach what the backup left out", async () => {
  using box = await archived({ ...TREE, ".firnignore": "*.key\n!old.key\n", "docs/only.key": "x" });
  box.write({ "docs/.firnignore": "!only.key\n", "docs/old.key": "x" });
  await box.rollBack(DELETE);
  assert.deepEqual(box.said(/^deleting/), ["deleting docs/.firnignore", "deleting docs/old.key"]);
});

Deno.test("--delete keeps to the paths and patterns of the restore", async () => {
  using box = await archived();
  const extras = ["1", "docs/2", "docs/old/3", "docs/old/c4", "docs/new/c5", "docs/new/6"];
  const cases = [
    [{ path: ["a", "docs/old"] }, "docs/old/3 docs/old/c4"],
    [{ include: ["c*"] }, "docs/old/c4 docs/new/c5"],
    [{ exclude: ["old/", "6"] }, "1 docs/2 docs/new/c5"],
  ];
  for (const [request, gone] of cases) {
    box.write(filesNamed(...extras));
    assert.equal((await box.rollBack({ ...DELETE, ...request })).outcome, "success");
    assert.equal(extras.filter((path) => !box.has(path)).join(" "), gone);
  }
});

Deno.test("a folder that gives way to a file is deleted under the same guards", async () => {
  using box = await archived();
  Deno.removeSync(`${box.source}/a`);
  box.write(filesNamed("a/extra", "a/mine", "a/photo.pointer.firn"));
  const { snapshot } = await box.rollBack({ ...DELETE, path: ["a"], exclude: ["/a/mine"] });
  assert.deepEqual(pathsIn(`${box.source}/a.replaced-${snapshot.id.slice(0, 8)}`), [
    "mine",
    "photo.pointer.firn",
  ]);
  assert.equal(Deno.readTextFileSync(`${box.source}/a`), "a");
});

Deno.test("a snapshot's gaps protect files, and one without rules says so before the question", async () => {
  using t = await inProcess();
  await t.forge([["marked", [["a", "a"]], { unreadableSince: "2026-01-01T00:00:00Z" }], ["plain", []]]);
  const snapshot = { ...t.latest(), counts: { unreadable: 2 }, finished: "2026-01-02T00:00:00Z" };
  t.box.write(filesNamed("marked/new", "plain/new", "plain/old"), t.target);
  Deno.utimeSync(`${t.target}/plain/old`, 1e9, 1e9);
  const events = [];
  const confirm = () => Promise.resolve(/does not record the rules/.test(events.at(-1).message));
  await t.restore({
    snapshot,
    conflict: "overwrite",
    deletion: { confirm },
    emit: (event) => events.push(event),
  });
  assert.deepEqual(pathsIn(t.target), ["marked", "marked/a", "marked/new", "plain", "plain/old"]);
  for (const gap of [{ partial: true }, { command: true }, { rules: { defaults: [], omitted: ["paths"] } }]) {
    await assert.rejects(
      t.restore({ snapshot: { ...snapshot, ...gap }, deletion: { yes: true } }),
      /cannot tell/,
    );
  }
});

testWith(
  needsOf("tmpfs"),
  "nothing beyond a mount point is deleted, now or when it was archived",
  async () => {
    using box = await archived();
    using gone = new Mount("tmpfs", `${box.source}/moved`);
    await box.call(archiveBackup, { name: "n", operands: [box.source], oneFileSystem: true });
    gone.unmount();
    using _stored = new Mount("tmpfs", `${box.source}/docs/old`);
    using _extra = new Mount("tmpfs", `${box.source}/new/disk`);
    const kept = ["moved/file", "docs/old/file", "new/disk/file"];
    box.write(filesNamed(...kept, "new/file"));
    const { counts } = await box.rollBack(DELETE);
    assert.deepEqual([counts.deleted, counts.spared, kept.every(box.has)], [1, 3, true]);
  },
);

testWith(needsOf("exfat"), "where letter case does not count, another spelling is not extra", async () => {
  using box = await archived({ "Docs/Été": "a", README: "b" }, {
    exclusions: [{ flag: "exclude", value: "/Private" }],
  });
  using disk = new Mount("exfat", box.path("disk"));
  box.write({ "docs/éTÉ": "a", readme: "b", ...filesNamed("docs/extra", "private/file", "MINE") }, disk.path);
  await box.rollBack({ ...DELETE, target: disk.path, exclude: ["mine"] });
  assert.deepEqual(box.said(/^deleting/), ["deleting Docs/extra"]);
  assert.equal(
    shell('cd "$1"; cat README Docs/Été private/file MINE; ls docs | wc -l', disk.path),
    "baxx1\n",
  );
});

testWith(
  ["Linux"],
  "an ordinary user deletes from read-only folders, and hears of one that is closed",
  async () => {
    using box = new Sandbox(TREE);
    await box.archive();
    box.write(filesNamed("docs/extra", "new/extra", "closed/file"));
    shell('cd "$1"; chmod 555 docs new; chmod 0 closed', box.source);
    box.handOver();
    const run = await box.json(["restore", box.source, "--delete", "--yes"], { unprivileged: true, code: 3 });
    assert.equal(run.deleted, 2);
    assert.match(run.stderr, /Cannot look for extra files at closed: Permission denied/);
  },
);

Deno.test("what was purged from a snapshot is not extra", async () => {
  using box = await archived();
  for (const pattern of ["docs/old", "a"]) await box.call(purge, { patterns: [pattern], isConfirmed: true });
  box.write(filesNamed("docs/old/new", "extra"));
  const { counts } = await box.rollBack(DELETE);
  assert.deepEqual([counts.deleted, counts.spared], [1, 2]);
  assert.deepEqual(["a", "docs/old/c", "docs/old/new", "extra"].map(box.has), [true, true, true, false]);

  using many = await archived(filesNamed(...Array.from({ length: 1001 }, (_, at) => `${at}.log`)));
  await many.call(purge, { patterns: ["*.log"], isConfirmed: true });
  await assert.rejects(many.rollBack(DELETE), /too many files purged/);
});

Deno.test("--delete refuses to put a snapshot above or below the place where its files are", async () => {
  using box = await archived();
  const docs = `${box.source}/docs`;
  await assert.rejects(box.rollBack({ ...DELETE, target: box.root }), /restore into .*source/);
  await assert.rejects(box.rollBack({ ...DELETE, subfolder: "docs" }), /restore into .*docs/);
  await assert.rejects(box.rollBack({ ...DELETE, target: docs }), /add --subfolder docs/);
  assert.equal((await box.rollBack({ ...DELETE, target: docs, subfolder: "docs" })).outcome, "success");
  // As when a rescue system has mounted an empty disk there.
  Deno.removeSync(docs, { recursive: true });
  box.write(filesNamed("docs/extra"));
  assert.equal((await box.rollBack({ ...DELETE, target: docs })).counts.deleted, 1);
});
