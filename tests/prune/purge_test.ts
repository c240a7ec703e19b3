import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { statSync } from "node:fs";
import { archiveBackup } from "../../src/api/archive.ts";
import { check } from "../../src/api/check.ts";
import { purge } from "../../src/api/purge.ts";
import { openFrame } from "../../src/format/frame.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, flipBit, pathsIn, seededBytes } from "../support/trees.ts";
import { before, files, killedAt, Vault } from "./vault.ts";

const MiB = 2 ** 20;
const SECRET = "hunter2-is-the-password";

/** Whether anyone with the key could find the text: in any frame of any pack or spare, needed or not. */
function storeHolds(vault, text) {
  return vault.open(async (repository) => {
    const { index, keys } = await repository.view();
    for (const name of vault.names().filter((name) => /^(backup\/)?(data|meta)\//.test(name))) {
      const { kind, frames } = index.table(name.split("/").at(-1));
      for (const frame of frames) {
        const sealed = vault.store.blobs.get(name).bytes.slice(frame.offset, frame.offset + frame.length);
        if (Buffer.from(await openFrame(keys, kind, frame, sealed)).includes(text)) return true;
      }
    }
    return false;
  }, { cold: true });
}

function snapshots(vault) {
  return vault.open(async (repository) => (await listSnapshots(repository, "store")).snapshots);
}

function run(vault, patterns, request = {}, options = {}) {
  return vault.call(purge, { patterns, yes: true, isConfirmed: true, ...request }, options);
}

async function withSecret(hasTiers = false, options = {}) {
  const vault = await Vault.create(hasTiers);
  await vault.backUp({ ...files("ab"), "app/.env": `${SECRET} 1`, "app/main": "one" }, {
    ...options,
    tags: ["x"],
  });
  await vault.backUp({ ...files("abc"), "app/.env": `${SECRET} 2`, "app/main": "two" }, options);
  return vault;
}

async function assertGone(vault) {
  assert.deepEqual([await storeHolds(vault, SECRET), await storeHolds(vault, ".env")], [false, false]);
  assert.deepEqual(vault.names("purges/"), []);
  assert.equal((await vault.call(check, { readData: true }, { cold: true })).outcome, "success");
  const { target } = await vault.restoreCold();
  assert.deepEqual(pathsIn(target).sort(), ["a", "app", "app/main", "b", "c"]);
}

Deno.test("purge takes a file out of every snapshot and pack, and leaves the rest of the history", async () => {
  using vault = await withSecret();
  const [old, stored] = [await snapshots(vault), vault.names()];
  assert.ok(await storeHolds(vault, SECRET));
  const plan = await run(vault, [".env"], { dryRun: true });
  assert.deepEqual([plan.paths.first.map(({ path }) => path), plan.snapshots.length], [["app/.env"], 2]);
  await assert.rejects(run(vault, [".env"], { isConfirmed: false }), { code: "needs-yes" });
  const no = { ask: { confirm: () => Promise.resolve(false) } };
  await assert.rejects(run(vault, [".env"], { isConfirmed: false }, no), { code: "declined" });
  assert.deepEqual(vault.names(), stored);

  const result = await run(vault, [".env"]);
  assert.deepEqual([result.status, result.packs.deleted], ["purged", plan.packs.deleted]);
  await assertGone(vault);
  const now = await snapshots(vault);
  const facts = ({ name, time, tags, sequence, host }) => ({ name, time, tags, sequence, host });
  assert.deepEqual(now.map(facts), old.map(facts));
  assert.deepEqual(now.map(({ counts }) => [counts.files, counts.bytes]), [[3, 20_003], [4, 30_003]]);
  assert.equal(Deno.readTextFileSync(`${(await vault.restoreCold(now[0])).target}/app/main`), "one");
  const after = vault.names();
  assert.equal((await run(vault, [".env"], { isConfirmed: false })).status, "unchanged");
  assert.deepEqual(vault.names(), after);

  // The file is still in the source, so the next archive has to store it again.
  await vault.backUp();
  await vault.assertRestores();
});

Deno.test("purge removes what only forgotten snapshots held, unless told to leave that", async () => {
  using vault = await withSecret();
  await vault.backUp({ ...files("abc"), "app/main": "two" });
  await vault.forget(...(await snapshots(vault)).slice(0, 2));
  await run(vault, [".env"], { onlyMatches: true });
  assert.ok(await storeHolds(vault, SECRET));
  await run(vault, [".env"]);
  await assertGone(vault);
});

Deno.test("content that another path shares stays, is named, and is no success", async () => {
  using vault = await Vault.create();
  const large = seededBytes(6 * MiB);
  await vault.backUp({
    "big/one": large,
    "big/deep/two": SECRET,
    "big/own": "only here",
    copy: SECRET,
    kept: large,
  });
  const result = await run(vault, ["/big/"]);
  assert.deepEqual([result.status, result.sharing.first.map(({ path }) => path)], ["partial", [
    "copy",
    "kept",
  ]]);
  assert.deepEqual([await storeHolds(vault, "only here"), result.left], [false, []]);
  Deno.removeSync(`${vault.source}/big`, { recursive: true });
  await vault.assertRestores();
  assert.deepEqual((await snapshots(vault))[0].counts.directories, result.snapshots[0].counts.directories);
  assert.equal((await run(vault, ["copy"])).status, "purged");
  assert.equal(await storeHolds(vault, SECRET), false);
});

Deno.test("a purge that is killed at any step loses nothing, and a rerun finishes it", async () => {
  const steps = [
    /create purges/,
    /create pending/,
    /create forgotten/,
    /delete backup\/snapshots/,
    /create verdicts/,
    /delete data/,
    /delete toc/,
    /delete index/,
    /delete purges/,
  ];
  for (const step of steps) {
    using vault = await withSecret();
    await assert.rejects(run(vault, [".env"], { onlyMatches: true }, { hook: killedAt(step) }), /killed/);
    const listed = await snapshots(vault);
    assert.equal(listed.length, 2, `${step}`);
    for (const snapshot of listed) assert.equal((await vault.restoreCold(snapshot)).counts.failed, 0);
    const result = await run(vault, [".env"], { onlyMatches: true });
    assert.deepEqual([result.outcome, result.left], ["success", []], `${step}`);
    await assertGone(vault);
  }
});

Deno.test("a snapshot that is committed during a purge is purged too", async () => {
  using vault = await withSecret();
  const hook = before(/create verdicts/, () => vault.backUp(undefined, { name: "n" }));
  assert.equal((await run(vault, [".env"], {}, { hook })).snapshots.length, 3);
  await assertGone(vault);
});

Deno.test("a purge that had nothing to ask about leaves a snapshot that is committed meanwhile", async () => {
  using vault = await Vault.create();
  await vault.backUp(files("ab"));
  const hook = before(/delete /, () => vault.backUp({ ...files("ab"), ".env": SECRET }));
  const { outcome, isOverrun } = await run(vault, [".env"], { isConfirmed: false }, { hook });
  assert.deepEqual([outcome, isOverrun, await storeHolds(vault, SECRET)], ["partial", true, true]);
});

Deno.test("a snapshot that is forgotten after the plan does not come back, and its content goes", async () => {
  using vault = await withSecret();
  const [first] = await snapshots(vault);
  const hook = before(/create purges/, () => vault.forget(first));
  assert.equal((await run(vault, [".env"], { onlyMatches: true }, { hook })).outcome, "success");
  assert.deepEqual((await snapshots(vault)).map(({ sequence }) => sequence), [2]);
  await assertGone(vault);
});

Deno.test("a purge looks again at a listing that it could not read at first", async () => {
  using vault = await withSecret();
  const metadata = [...vault.store.blobs].filter(([name]) => name.includes("meta/"));
  for (const [name] of metadata) vault.store.blobs.delete(name);
  const hook = before(
    /list losses/,
    () => metadata.forEach(([name, blob]) => vault.store.blobs.set(name, blob)),
  );
  assert.equal((await run(vault, [".env"], {}, { hook, cold: true })).outcome, "success");
  await assertGone(vault);
});

Deno.test("a prune that copied the content during a purge removes its copy", async () => {
  using vault = await Vault.create();
  const kept = { ...files("abc"), "app/.env": SECRET, "app/main": "two" };
  const first = await vault.backUp({ ...kept, ...files("uvwxyz") });
  await vault.backUp(kept);
  await vault.forget(first);
  await vault.prune({ hook: before(/(commit|create) data/, () => run(vault, [".env"])) });
  await assertGone(vault);
});

Deno.test("in the Archive tier, purge prices the early deletion, and takes the rest from the source", async () => {
  using vault = await withSecret(true, { tier: "archive" });
  const stored = vault.names();
  const plan = await run(vault, [".env"], { dryRun: true });
  assert.ok(plan.packs.earlyDeletionCost > 0 && plan.quote.states.offline.count === 2);
  await assert.rejects(run(vault, [".env"], { maxCost: 0 }), { code: "over-cap" });
  assert.deepEqual(vault.names(), stored);

  // The first version of app/main is in no file any more, so its pack has to be rehydrated.
  const result = await run(vault, [".env"], { from: vault.source });
  assert.deepEqual([result.status, result.left.length, vault.names("rehydrated/").length], ["offline", 1, 1]);
  assert.notDeepEqual(vault.names("purges/"), []);
  vault.write({ elsewhere: "one" });
  vault.store.finishRehydration();
  assert.equal((await run(vault, [".env"], { from: vault.source })).status, "purged");
  assert.deepEqual([await storeHolds(vault, SECRET), vault.names("rehydrated/")], [false, []]);
});

Deno.test("purge changes nothing while a snapshot is damaged", async () => {
  using vault = await withSecret();
  vault.damage(vault.names("snapshots/")[0]);
  const stored = vault.names();
  await assert.rejects(run(vault, [".env"]), { code: "damaged" });
  assert.deepEqual(vault.names(), stored);
});

Deno.test("firn purge asks for --yes, says what is out of its reach, and scrubs the cache", async () => {
  using box = new Sandbox({
    "keep": "kept",
    "app/telltale-name": SECRET,
    "app/other": "x",
    "telltale-dir/f": "y",
  });
  await box.archive();
  const inCache = () =>
    pathsIn(box.cache).filter((path) => Deno.statSync(`${box.cache}/${path}`).isFile)
      .some((path) => Buffer.from(Deno.readFileSync(`${box.cache}/${path}`)).includes("telltale"));
  assert.ok(inCache());
  const refused = await box.firn(["purge", "telltale-*", "typo"], { code: 2 });
  assert.match(
    refused.stderr,
    /matches "typo"[^]*app\/telltale-name\n.*telltale-dir\/ \(1 file\)[^]*pass --yes/,
  );
  assert.match((await box.firn(["purge", "telltale-*", "--yes"])).stdout, /No pack holds[^]*soft delete/);
  assert.ok(!inCache());
  assert.equal((await box.json(["purge", "telltale-*"])).status, "unchanged");
  await box.firn(["restore", box.path("restored")]);
  assert.deepEqual(pathsIn(box.path("restored")).sort(), ["app", "app/other", "keep"]);
  await box.archive();
  await box.firn(["restore", box.path("again")]);
  assertSameTree(box.path("again"), box.source);
});

Deno.test("a loss that was accepted does not stand in the way of a purge", async () => {
  using vault = await Vault.create();
  await vault.backUp(files("a"));
  const [lost] = vault.names("data/");
  await vault.backUp({ ...files("a"), secret: SECRET });
  vault.store.blobs.delete(lost);
  await vault.acceptLoss();
  assert.equal((await run(vault, ["secret"])).status, "purged");
  assert.equal(await storeHolds(vault, SECRET), false);
});

Deno.test("a damaged pack stays until its lost files are purged too, and the purge says so", async () => {
  using box = new Sandbox({ lost: "lost", secret: SECRET });
  await box.archive(["--parity=none"]);
  const [pack] = box.blobs("data");
  flipBit(box.path("repo", pack), 20);
  await box.firn(["check", "--read-data"], { code: 1 });
  await box.firn(["repair", "--accept-loss"], { code: null });
  const { stderr } = await box.firn(["purge", "secret", "--yes"], { code: 3 });
  assert.match(stderr, /If files stay lost, purge them too/);
  assert.deepEqual(box.blobs("data"), [pack]);
  await box.firn(["purge", "secret", "lost", "--yes"]);
  assert.deepEqual(box.blobs("data"), []);
});

/** Leaves one snapshot, in which the list of "dir" lacks its last chunk. */
async function loseEndOfList(vault) {
  // A list of more than 4 MiB has several chunks. The last snapshot takes its last chunk from the second one.
  const links = Array.from(
    { length: 1100 },
    (_, at) => [`dir/m${1000 + at}`, { link: seededBytes(2000, at + 1).toHex() }],
  );
  const tree = { "dir/a.key": `${SECRET} 1`, "dir/a.pem": "pem", "dir/b": "b", other: "other" };
  const first = await vault.backUp({ ...tree, ...Object.fromEntries(links) });
  vault.write({ "dir/z.key": `${SECRET} 2` });
  const second = await vault.backUp();
  const lost = vault.names("meta/").at(-1);
  vault.write({ "dir/b": "changed" });
  await vault.backUp();
  await vault.forget(first, second);
  vault.lose(lost);
}

Deno.test("a folder that has lost the end of its list is purged up to there, with a warning", async () => {
  using vault = await Vault.create();
  await loseEndOfList(vault);
  await assert.rejects(run(vault, ["*.key"], {}, { cold: true }), /at "dir".*repair --accept-loss/s);
  await vault.acceptLoss();
  const readable = pathsIn((await vault.restoreCold()).target);
  assert.ok(readable.includes("dir/m1000") && !readable.includes("dir/z.key"));

  using box = new Sandbox();
  box.write(
    Object.fromEntries(vault.store.blobs.entries().map(([name, { bytes }]) => [name, bytes])),
    box.repo,
  );
  const narrow = await box.json(["purge", "*.pem", "--yes", "--only-matches"], { code: 3 });
  assert.match(narrow.stderr, /without --only-matches/);
  assert.doesNotMatch(narrow.stderr, /other files need/);
  const { status, stderr } = await box.json(["purge", "*.key", "--yes"]);
  assert.equal(status, "purged");
  assert.match(stderr, /cannot search all of "dir"/);

  await box.firn(["check", "--read-data"]);
  const restored = await box.firn(["restore", box.path("out")], { code: 3 });
  assert.match(restored.stderr, /dir/);
  assert.deepEqual(pathsIn(box.path("out")), readable.filter((path) => !path.startsWith("dir/a.")));
  vault.store.blobs.clear();
  for (const name of pathsIn(box.repo).filter((name) => statSync(box.path("repo", name)).isFile())) {
    vault.store.blobs.set(name, { bytes: Deno.readFileSync(box.path("repo", name)), created: Date.now() });
  }
  assert.deepEqual([await storeHolds(vault, SECRET), await storeHolds(vault, ".key")], [false, false]);
});

Deno.test("an accepted loss does not cover new damage to the same list", async (test) => {
  using vault = await Vault.create();
  await loseEndOfList(vault);
  await vault.acceptLoss();
  await vault.backUp(undefined, { cold: true });
  const storedAgain = vault.names("meta/").at(-1)!;
  const sound = structuredClone(vault.store.blobs);
  const kept = () => vault.names().filter((name) => /^(snapshots|data|losses)\//.test(name));
  const stored = kept();
  const dropFromCache = () => {
    const copies = pathsIn(vault.cache).filter((path) => path.endsWith(storedAgain));
    for (const path of copies) Deno.removeSync(`${vault.cache}/${path}`);
  };
  const step = (name, job) =>
    test.step(name, async () => {
      vault.store.blobs.clear();
      for (const [name, blob] of structuredClone(sound)) vault.store.blobs.set(name, blob);
      await assert.rejects(job(), { code: "damaged" });
      assert.deepEqual(kept(), stored);
    });

  await step("a pack that goes between the search and the rewrite", () => {
    const hook = before(/create purges/, () => {
      vault.lose(storedAgain);
      dropFromCache();
    });
    return run(vault, ["*.pem"], {}, { hook });
  });
  await step("a pack that only the search and the rewrite cannot read", () => {
    vault.damage(storedAgain);
    const flip = () => vault.damage(storedAgain);
    const mend = before(/list losses/, flip);
    const spoil = before(/create purges/, () => {
      flip();
      dropFromCache();
    });
    return run(vault, ["*.pem"], {}, { hook: (request) => mend(request).then(() => spoil(request)) });
  });
  await step("a prune, before any check has marked the pack", () => {
    vault.damage(storedAgain);
    return vault.prune({ cold: true, maxDead: 0 });
  });
});

Deno.test("a purge with --only-matches tells of a loss that only its last look meets", async () => {
  using vault = await withSecret();
  const hook = before(/create verdicts/, async () => {
    await vault.backUp(files("z"), { name: "other", cold: true });
    vault.lose(vault.names("meta/").at(-1));
    await vault.acceptLoss();
  });
  assert.equal((await run(vault, [".env"], { onlyMatches: true }, { hook })).outcome, "partial");
  assert.equal(vault.warnings.filter((text) => text.includes("without --only-matches")).length, 1);
});

Deno.test("a file goes from all snapshots of a backup whose root has moved, however it is named", async () => {
  const patterns = ["app/.env", "/.env", "/app/.env", "SOURCE/app/.env", "SOURCE/app"];
  for (const pattern of patterns) {
    using vault = await Vault.create();
    for (const [version, paths] of [["app"], ["app", "b"], ["app"]].entries()) {
      vault.write({ "app/.env": `${SECRET} ${version}`, "app/main": "one", b: "b" });
      const operands = paths.map((path) => `${vault.source}/${path}`);
      await vault.call(archiveBackup, { name: "n", operands });
    }
    assert.equal((await run(vault, [pattern.replace("SOURCE", vault.source)])).outcome, "success");
    assert.ok(!await storeHolds(vault, SECRET), pattern);
    const left = pattern.endsWith(".env") ? [1, 2, 1] : [0, 1, 0];
    assert.deepEqual((await snapshots(vault)).map(({ counts }) => counts.files), left, pattern);
  }
});

Deno.test("a purge that would pass over what was meant is no success", async () => {
  using vault = await withSecret();
  await assert.rejects(run(vault, [".env"], { name: "typo" }), /no snapshot is named "typo"/);
  await assert.rejects(run(vault, [".env"], { host: "typo" }), /no snapshot is from the host "typo"/);
  await assert.rejects(run(vault, [vault.source]), /All of the backup "n" is in/);
});

Deno.test("the plan tells of an only copy, though an older version was larger", async () => {
  using vault = await Vault.create();
  await vault.backUp({ file: "a long version" });
  vault.write({ file: "short" });
  await vault.call(archiveBackup, { name: "n", operands: [vault.source], writePointers: true });
  Deno.removeSync(`${vault.source}/file`);
  await vault.call(archiveBackup, { name: "n", operands: [vault.source] });
  assert.equal((await run(vault, ["file"], { dryRun: true })).cloudOnlyFiles, 1);
});

Deno.test("check sees the snapshot that a killed purge has hidden, and its id forgets just that one", async () => {
  using vault = await Vault.create();
  await vault.forget(await vault.backUp(files("a")));
  const original = await vault.backUp({ ...files("a"), ".env": SECRET });
  await assert.rejects(run(vault, [".env"], {}, { hook: killedAt(/create forgotten/) }), /killed/);
  vault.lose(vault.names("data/").at(-1));
  await assert.rejects(vault.prune(), { code: "damaged" });
  assert.notEqual((await vault.call(check, {}, { cold: true })).outcome, "success");
  await vault.forget(original);
  assert.deepEqual((await snapshots(vault)).map(({ replaces }) => replaces), [[original.id]]);
  assert.equal((await vault.call(check, {}, { cold: true })).outcome, "success");
});
