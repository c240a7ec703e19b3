import assert from "node:assert/strict";
import { join } from "node:path";
import { MARKER_NAME } from "../../src/local/restore_marker.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { flipBit, pathsIn } from "../support/trees.ts";
import { inProcess, pick } from "./in_process.ts";

/** Expects exit 4 and an untouched repository, and gives the error. */
async function refusal(box, args) {
  const before = pathsIn(box.repo);
  const { status, error } = await box.json(["archive", ...args], { code: 4 });
  assert.equal(status, "skipped");
  assert.deepEqual(pathsIn(box.repo), before);
  return error;
}

const manyFiles = (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`d${at % 7}/f${at}`, `${at}`]));

Deno.test("a missing source or sentinel skips the run before the repository is looked at", async () => {
  using box = new Sandbox({ "sub/here": "" });
  const env = { FIRN_REPO: "azure://nowhere/nothing" };
  assert.equal((await box.json(["archive", "missing"], { env, code: 4 })).error.code, "source-missing");
  assert.equal(
    (await box.archive(["--sentinel", ".mounted"], { env, code: 4 })).error.code,
    "sentinel-missing",
  );
  assert.match(
    (await box.archive(["--sentinel", "../outside"], { code: 2 })).error.message,
    /not inside the source/,
  );
  await box.archive(["--sentinel", "./sub/here", "--sentinel", join(box.source, "sub")]);
  await box.archive(["--sentinel", ".mounted", "--force"]);
});

Deno.test("a source that has lost all its files is skipped", async () => {
  using box = new Sandbox({ "sub/a": "a" });
  await box.archive();
  shell('cd "$1"; mv sub/a .DS_Store', box.source);
  assert.match((await refusal(box, [box.source])).message, /has no files, and its last snapshot had 1/);
  await refusal(box, [box.source, "--dry-run"]);
  await refusal(box, [box.source, "--exclude", "sub"]);
  assert.equal((await box.archive(["--force"])).deleted, 1);
  assert.equal((await box.archive()).status, "unchanged");
});

Deno.test("the target of an unfinished restore is skipped, and so is a folder within it", async () => {
  using box = new Sandbox({ "sub/a": "a" });
  await box.archive();
  box.write({ [MARKER_NAME]: "" });
  for (const folder of [box.source, join(box.source, "sub")]) {
    assert.equal((await refusal(box, [folder])).code, "unfinished-restore");
  }
  assert.deepEqual(pick(await box.archive(["--force"]), "files", "excluded"), { files: 1, excluded: 1 });
});

Deno.test("a source that has moved goes ahead from 95%, and uploads nothing again", async () => {
  using box = new Sandbox(manyFiles(100));
  await box.archive(["--name", "photos"]);
  const packs = box.blobs("data");
  shell(
    'cd "$1"; cp -r source near; rm near/d?/f[0-4]; cp -r near far; rm far/d?/f[5-9] far/d?/f1?',
    box.root,
  );

  const { message } = await refusal(box, ["far", "--name", "photos"]);
  assert.match(message, /seems to hold other files: 80% of 100 sampled files match/);
  assert.equal(message.match(/^ {2}d\d\/f\d+: missing$/gm).length, 10);
  await refusal(box, ["far", "--name", "photos", "--dry-run"]);

  assert.match(
    (await box.json(["archive", "near", "--name", "photos", "--dry-run"])).stderr,
    /same files: 95% of 100/,
  );
  assert.equal((await box.json(["archive", "near", "--name", "photos"])).status, "created");
  assert.deepEqual(box.blobs("data"), packs);
  await box.json(["archive", "far", "--name", "photos", "--force"]);
});

Deno.test("the sample has 200 entries at most, and gives rare large files their share", async () => {
  using firn = await inProcess({
    ...manyFiles(1000),
    ...Object.fromEntries([...Array(20).keys()].map((at) => [`big/${at}`, "x".repeat(5000)])),
  });
  await firn.archive();
  shell('cd "$1"; mv source moved; rm moved/big/*', firn.box.root);
  await assert.rejects(
    firn.archive({ source: { kind: "folder", path: firn.box.path("moved") } }),
    /90% of 200 sampled files match.\n {2}big\/0: missing/,
  );
});

Deno.test("a moved source needs --force where its last snapshot cannot be read", async () => {
  using box = new Sandbox({ a: "a" });
  await box.archive(["--name", "photos"]);
  shell('cd "$1"; cp -a source moved; cp -a repo sound', box.root);
  shell('cd "$1"; rm -r meta backup/meta', box.repo);
  assert.match((await refusal(box, ["moved", "--name", "photos"])).message, /last snapshot cannot be read/);
  shell('cd "$1"; rm -r repo; mv sound repo', box.root);
  for (const folder of ["snapshots", "backup/snapshots"]) flipBit(join(box.repo, box.blobs(folder)[0]));
  assert.match((await refusal(box, ["moved", "--name", "photos"])).message, /Snapshot \w+ cannot be read/);
  assert.equal((await box.json(["archive", "moved", "--name", "photos", "--force"])).status, "created");
  box.dropCache();
  assert.match(
    (await box.json(["archive", "moved", "--name", "photos"])).stderr,
    /warning: Snapshot \w+ cannot be read/,
  );
});

Deno.test("a mount point that is now empty and unmounted counts as unreadable, run after run", async () => {
  using firn = await inProcess({ a: "a", "disk/b": "b" });
  firn.intercept(
    "find",
    (find, path) => path.endsWith("/disk") ? { ...find(path), mountRoot: true } : find(path),
  );
  assert.deepEqual((await firn.archive()).snapshot.mounts.filter((path) => path[0] !== "."), ["disk"]);
  firn.stopIntercepting();
  Deno.renameSync(join(firn.box.source, "disk/b"), join(firn.box.source, "disk/.DS_Store"));
  for (let run = 0; run < 2; run++) {
    const { counts } = await firn.archive();
    assert.deepEqual(pick(counts, "files", "unreadable", "deleted"), { files: 2, unreadable: 1, deleted: 0 });
    assert.match(firn.problems().join(), /^disk: cannot be read: It was a mount point/);
  }
  assert.equal((await firn.archive({ force: true })).counts.deleted, 1);
  assert.equal((await firn.archive()).status, "unchanged");
});

Deno.test("a folder that is being restored into keeps its previous entry", async () => {
  using firn = await inProcess({ a: "a", "sub/b": "b", "sub/c": "c" });
  await firn.archive();
  Deno.renameSync(join(firn.box.source, "sub/c"), join(firn.box.source, "sub", MARKER_NAME));
  assert.deepEqual(pick((await firn.archive()).counts, "files", "deleted"), { files: 3, deleted: 0 });
  assert.match(firn.problems().join(), /^sub: cannot be read: A restore into it has not finished/);
});
