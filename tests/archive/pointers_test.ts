import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { renameByLink } from "../../src/files/file_operations.ts";
import { openFileSystem } from "../../src/files/open_file_system.ts";
import { FileError } from "../../src/files/file_system.ts";
import { StoreError } from "../../src/store/store.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { describeTree, flipBit, pathsIn, seededBytes } from "../support/trees.ts";
import { inProcess, pick } from "./in_process.ts";

const FREE = ["--write-pointers", "--remove-local"];
const freeing = { writePointers: true, removeLocal: [] };

async function initialised(tree) {
  const box = new Sandbox(tree);
  await box.firn(["init", "--no-passphrase"]);
  return box;
}

Deno.test("files leave for the repository and come back, and their pointers stand for them meanwhile", async () => {
  using box = await initialised({
    "old/large": seededBytes(3 << 20),
    "old/private": "p",
    "old/empty": "",
    "new/c": "c",
  });
  shell('cd "$1/old"; chmod 640 private; ln private twin', box.source);
  const original = describeTree(box.source).filter((line) => !/^(old|new) d/.test(line));
  await box.archive(["--write-pointers"]);
  assert.equal(Deno.statSync(join(box.source, "old/private.pointer.firn")).mode & 0o777, 0o640);
  assert.deepEqual(pick(await box.archive(["--write-pointers"]), "status", "pointersWritten"), {
    status: "unchanged",
    pointersWritten: 0,
  });

  const freed = await box.archive([...FREE, "--remove-only", "/old"]);
  assert.deepEqual(pick(freed, "removed", "cloudOnly", "rehashed", "reused"), {
    removed: 4,
    cloudOnly: 4,
    rehashed: 4,
    reused: 1,
  });
  assert.deepEqual(pathsIn(box.source).filter((path) => !path.endsWith(".pointer.firn")), [
    "new",
    "new/c",
    "old",
  ]);
  box.dropCache();
  assert.deepEqual(pick(await box.archive(), "status", "files", "cloudOnly"), {
    status: "unchanged",
    files: 5,
    cloudOnly: 4,
  });

  await box.firn(["restore", box.source]);
  assert.deepEqual(
    describeTree(box.source).filter((line) => !/pointer\.firn|^(old|new) d/.test(line)),
    original,
  );
  assert.deepEqual(pick(await box.archive(), "files", "cloudOnly", "bytesNew"), {
    files: 5,
    cloudOnly: 0,
    bytesNew: 0,
  });
});

Deno.test("a moved pointer moves its file, and a run that loses a cloud-only file names it", async () => {
  using box = await initialised({ "a.jpg": "A", "b.jpg": "B", "c.jpg": "C", "d.jpg": "D", "e.jpg": "E" });
  await box.archive(FREE);
  shell(
    'cd "$1"; mkdir sub; mv a.jpg.pointer.firn sub/z.jpg.pointer.firn; sed -i "s/$/\\r/" e.jpg.*',
    box.source,
  );
  const moved = await box.archive(["--exclude", "*", "--exclude", "!*/", "--exclude", "!*.jpg"]);
  assert.deepEqual(pick(moved, "files", "bytesNew", "stderr"), { files: 5, bytesNew: 0, stderr: "" });
  assert.equal((await box.firn(["cat", "sub/z.jpg"])).stdout, "A");

  shell('cd "$1"; rm b.jpg.pointer.firn; printf real > d.jpg', box.source);
  const { stderr } = await box.archive(["--exclude", "c.jpg", "--exclude", "e.jpg.pointer.firn"]);
  assert.deepEqual(stderr.match(/\w\.jpg(?= was only in the repository)/g), [
    "b.jpg",
    "c.jpg",
    "d.jpg",
    "e.jpg",
  ]);
  assert.equal((await box.firn(["cat", "d.jpg"])).stdout, "real");
});

Deno.test("a pointer that is damaged, foreign or without content is reported, and nothing is dropped", async () => {
  using box = await initialised({ damaged: "1", foreign: "2" });
  using other = await initialised({ foreign: "3" });
  await box.archive(FREE);
  await other.archive(["--write-pointers"]);
  shell(`cd "$1"; sed -i 's/"size":1/"size":2/' damaged.*; cp "$2"/foreign.* .`, box.source, other.source);
  const run = await box.archive([], { code: 3 });
  assert.match(run.stderr, /damaged: cannot be read: Its pointer is damaged. Its earlier version is kept/);
  assert.match(run.stderr, /foreign: cannot be read: Its pointer belongs to another repository/);
  assert.deepEqual(pick(run, "files", "deleted"), { files: 4, deleted: 0 });

  Deno.removeSync(join(other.source, "foreign"));
  Deno.removeSync(join(other.repo, other.blobs("data")[0]));
  const orphan = await other.archive([], { code: 3 });
  assert.match(
    orphan.stderr,
    /foreign: the repository has no good copy of its content, and only its pointer is here/,
  );
  assert.deepEqual(pick(orphan, "files", "lost"), { files: 1, lost: 1 });
});

Deno.test("--remove-local needs --write-pointers and an existing repository, and a dry run deletes nothing", async () => {
  using box = new Sandbox({ a: "a" });
  assert.match((await box.archive(["--remove-local"], { code: 2 })).error.message, /needs --write-pointers/);
  assert.match((await box.archive(FREE, { code: 1 })).error.message, /firn init/);
  await box.firn(["init", "--no-passphrase"]);
  assert.equal((await box.archive([...FREE, "--dry-run"])).removed, 1);
  assert.deepEqual(pathsIn(box.source), ["a"]);
});

Deno.test("what the next run needs is never deleted, nor a file that cannot have a pointer", async () => {
  const long = "n".repeat(250);
  using box = new Sandbox({
    ...{
      a: "a",
      ".firnignore": "*.tmp",
      "skip.tmp": "t",
      ".mounted": "",
      pass: "words",
      rules: "x",
      [long]: "l",
    },
    ...{ taken: "t", "taken.pointer.firn": "my own notes", link: { link: "a" } },
  });
  const flags = [
    "--passphrase-file",
    "source/pass",
    "--exclude-file",
    "source/rules",
    "--sentinel",
    ".mounted",
  ];
  await box.firn(["init", ...flags.slice(0, 2)]);
  const run = await box.json(["archive", box.source, ...flags, ...FREE], { code: 3 });
  assert.equal(run.removed, 1);
  assert.equal(existsSync(join(box.source, "a")), false);
  assert.match(run.stderr, /n{250}: no pointer was written, and the file stays: its name is too long/);
  assert.match(
    run.stderr,
    /taken: no pointer was written, and the file stays: taken.pointer.firn is in the way/,
  );
  assert.equal(Deno.readTextFileSync(join(box.source, "taken.pointer.firn")), "my own notes");
});

Deno.test("a file is deleted only after the commit, and after its pointer and folder are synced", async () => {
  using firn = await inProcess({ a: "a" });
  const steps = [];
  firn.store.hook = ({ operation, name, phase }) => {
    if (operation === "create" && phase === "after" && name.startsWith("snapshots/")) steps.push("commit");
  };
  firn.intercept(
    "create",
    (create, ...args) => Object.assign(create(...args), { sync: () => steps.push("sync pointer") }),
  );
  firn.intercept("syncDirectory", () => steps.push("sync folder"));
  firn.intercept("remove", (remove, path) => (steps.push("delete"), remove(path)));
  await firn.archive(freeing);
  assert.deepEqual(steps, ["commit", "sync pointer", "sync folder", "delete"]);
});

Deno.test("a file stays if the commit fails, its pointer cannot be synced, or it changed after it was read", async () => {
  using firn = await inProcess({ file: "first" });
  const path = join(firn.box.source, "file");
  const atCommit = (action) =>
    firn.store.hook = ({ operation, name, phase }) => {
      if (operation === "create" && phase === "before" && name.startsWith("snapshots/")) action();
    };
  atCommit(() => {
    throw new StoreError("store-full", "Full.");
  });
  await assert.rejects(firn.archive(freeing), /Full/);
  assert.deepEqual(pathsIn(firn.box.source), ["file"]);

  atCommit(() =>
    shell('cp -p "$1" "$1.was"; printf other > "$1"; touch -r "$1.was" "$1"; rm "$1.was"', path)
  );
  await firn.archive(freeing);
  assert.match(firn.problems().join(), /^file: it was not deleted: it has changed since it was read/);

  firn.store.hook = undefined;
  firn.intercept("syncDirectory", () => {
    throw new FileError("EIO", "Input/output error", "sync", "");
  });
  await firn.archive(freeing);
  assert.match(firn.problems().join(), /its files were left as they are: Input\/output error/);
  assert.equal(Deno.readTextFileSync(path), "other");
});

Deno.test("a file that an editor saves at the last moment is not deleted", async () => {
  using firn = await inProcess({ file: "first" });
  const path = join(firn.box.source, "file");
  firn.intercept("rename", (rename, from, to) => {
    if (from === path) shell('printf saved > "$1.new"; mv "$1.new" "$1"', path);
    rename(from, to);
  });
  assert.equal((await firn.archive(freeing)).counts.removed, 0);
  assert.equal(Deno.readTextFileSync(path), "saved");
  assert.deepEqual(pathsIn(firn.box.source), ["file", "file.pointer.firn"]);
});

Deno.test("an editor's last save also stays where the system has no rename that replaces nothing", async () => {
  using firn = await inProcess({ file: "first" });
  const path = join(firn.box.source, "file");
  const save = (from) => from === path && shell('printf saved > "$1.new"; mv "$1.new" "$1"', path);
  firn.intercept("renameIfAbsent", (_, from, to) => renameByLink(openFileSystem(), from, to));
  firn.intercept("makeHardLink", (link, to, from) => (link(to, from), save(from)));
  firn.intercept("rename", (rename, from, to) => (rename(from, to), save(from)));
  await firn.archive(freeing);
  assert.deepEqual(pathsIn(firn.box.source), ["file", "file.pointer.firn"]);
  assert.equal(Deno.readTextFileSync(path), "saved");
});

Deno.test("a file that cannot take its name back is kept, and the warning says where", async () => {
  using firn = await inProcess({ file: "first" });
  const path = join(firn.box.source, "file");
  const save = (text) => shell('printf $2 > "$1.new"; mv "$1.new" "$1"', path, text);
  firn.intercept("rename", (rename, from, to) => (save("second"), rename(from, to), save("third")));
  await firn.archive(freeing);
  const [, aside] = /^file: it was not deleted: .* is now named (\S+)$/.exec(firn.problems().join());
  assert.equal(Deno.readTextFileSync(join(firn.box.source, aside)), "second");
  assert.equal(Deno.readTextFileSync(path), "third");
});

Deno.test("each name of a file with hard links is deleted", async () => {
  using firn = await inProcess({ a: "shared", "sub/other": "other" });
  shell('cd "$1"; ln a b; ln a sub/c', firn.box.source);
  assert.deepEqual(pick((await firn.archive(freeing)).counts, "removed", "problems"), {
    removed: 4,
    problems: 0,
  });
});

Deno.test("any run renews a pointer that is out of date, and one that slips through is reported", async () => {
  using firn = await inProcess({ a: "v1", b: "v1" });
  await firn.archive({ writePointers: true });
  shell('cd "$1"; cp b.pointer.firn ../old; echo v2 | tee a > b; touch -d tomorrow a b', firn.box.source);
  assert.equal((await firn.archive()).counts.pointersWritten, 2);
  shell('cd "$1"; rm a b; cp ../old b.pointer.firn', firn.box.source);
  const { snapshot } = await firn.archive();
  assert.equal((await firn.entries(snapshot)).a.size, 3);
  assert.match(firn.problems().join(), /^b: its pointer is older than the version in snapshot/);
});

Deno.test("a pack that has rotted never becomes a file's only copy", async () => {
  using box = await initialised({ large: seededBytes(3 << 20) });
  await box.archive();
  for (const folder of ["data", "meta"]) flipBit(join(box.repo, box.blobs(folder)[0]), 40);
  assert.match(
    (await box.archive(FREE)).stderr,
    /data\/\w+ is damaged. firn stores again the files that are still here/,
  );
  box.dropCache();
  assert.deepEqual((await box.firn(["cat", "large"])).bytes, seededBytes(3 << 20));
});

Deno.test("the passphrase, a linked rule file and the repository's own blobs are never deleted", async () => {
  using box = new Sandbox({
    ...{ a: "a", "get.sh": "cat source/hidden", hidden: "open sesame\n", packs: null },
    ...{ "rules.txt": "*.tmp", "z/.firnignore": { link: "../rules.txt" } },
  });
  const flags = ["--passphrase-command", "sh 'source/get.sh'"];
  await box.firn(["init", ...flags]);
  shell('rm -rf "$2/data"; ln -s "$1/packs" "$2/data"', box.source, box.repo);
  await box.json(["archive", box.source, ...flags]);
  assert.equal((await box.json(["archive", box.source, ...flags, ...FREE])).removed, 1);
  assert.equal((await box.firn(["cat", "a", ...flags])).stdout, "a");
});

Deno.test("a file that may have set FIRN_PASSPHRASE is never deleted", async () => {
  using box = new Sandbox({
    secret: "open sesame\n",
    "backup.sh": "#!/bin/sh\nexport FIRN_PASSPHRASE='open sesame'\n",
    story: "He said open sesame.",
  });
  box.env.FIRN_PASSPHRASE = "open sesame";
  await box.firn(["init"]);
  await box.firn(["archive", box.source, ...FREE]);
  assert.deepEqual(pathsIn(box.source).filter((path) => !path.endsWith(".firn")), ["backup.sh", "secret"]);
});

Deno.test("--remove-only takes ! below a matched folder, and the source's own path in front", async () => {
  using box = await initialised({ "2019/go": "1", "2019/keep": "2", other: "3" });
  const only = ["--remove-only", join(box.source, "2019"), "--remove-only", "!keep"];
  const { stdout } = await box.firn(["archive", box.source, ...FREE, ...only, "-v"]);
  assert.deepEqual(stdout.match(/^removed .*:/gm), ["removed  2019/go:"]);
});

Deno.test("a file that a program has open for writing is neither deleted nor trusted to stay as it is", async () => {
  using firn = await inProcess({ database: "rows" });
  using _writer = Deno.openSync(join(firn.box.source, "database"), { write: true });
  assert.deepEqual(pick((await firn.archive(freeing)).counts, "removed", "cloudOnly"), {
    removed: 0,
    cloudOnly: 0,
  });
  assert.match(firn.problems().join(), /^database: it was not deleted: it is in use/);
  assert.equal((await firn.archive()).counts.rehashed, 1);
});

Deno.test("a file that another run swaps for a pointer mid-run stays in the snapshot", async () => {
  using firn = await inProcess({ a: "a", b: "b" });
  await firn.archive({ writePointers: true });
  shell('cd "$1"; mv *.firn ..', firn.box.source);
  const swap = (path) => shell('cd "$1"; rm -f $2; cp ../$2.pointer.firn .', firn.box.source, path.at(-1));
  firn.intercept("find", (find, path) => (path.endsWith("/a") && swap(path), find(path)));
  firn.intercept("open", (open, path) => (path.endsWith("/b") && swap(path), open(path)));
  const { counts } = await firn.archive({ trust: "nothing" });
  assert.deepEqual(pick(counts, "files", "cloudOnly", "deleted"), { files: 2, cloudOnly: 2, deleted: 0 });
});

Deno.test("a nearly full disk is freed file by file, and a killed run's unfinished pointer is cleared", async () => {
  using firn = await inProcess({ a: "a", b: "b", c: "c", [`.firn-pointer-${"0".repeat(32)}`]: "firn poi" });
  firn.intercept("create", (create, path, mode) => {
    if (pathsIn(firn.box.source).length > 3) throw new FileError("ENOSPC", "No space left", "create", path);
    return create(path, mode);
  });
  assert.deepEqual(pick((await firn.archive(freeing)).counts, "files", "removed"), { files: 3, removed: 3 });
});

Deno.test("nothing is deleted below a rule file that cannot be read", async () => {
  using firn = await inProcess({ a: "a", "sub/deep/private": "p" });
  shell('mkfifo "$1/sub/.firnignore"', firn.box.source);
  assert.equal((await firn.archive(freeing)).counts.removed, 1);
  assert.ok(existsSync(join(firn.box.source, "sub/deep/private")));
});

Deno.test("a file that a program opens at the last moment is not deleted under it", async () => {
  using firn = await inProcess({ log: "first" });
  using writers = new DisposableStack();
  const path = join(firn.box.source, "log");
  firn.intercept("rename", (rename, from, to) => {
    if (from === path) writers.use(Deno.openSync(path, { append: true }));
    rename(from, to);
  });
  await firn.archive(freeing);
  assert.match(firn.problems().join(), /^log: it was not deleted: a program has it open/);
  assert.deepEqual(pathsIn(firn.box.source), ["log", "log.pointer.firn"]);
});

Deno.test("the passphrase is recognised however its file is read", async () => {
  using firn = await inProcess({ a: "a", secret: "open sesame\n" });
  await firn.archive({ ...freeing, keepSecret: "open sesame", smallFileSize: 0 });
  assert.deepEqual(pathsIn(firn.box.source), ["a.pointer.firn", "secret", "secret.pointer.firn"]);
});

const KEPT_UNSTORED = "it was not deleted: the repository has no good copy of it";

Deno.test("a file stays if its pack goes between the commit and the deletion", async () => {
  using firn = await inProcess({ a: "only copy" });
  const { box, store, repository } = firn;
  // A reload stands for a while, so only a new listing can show the loss.
  await repository.index.reloadOnce();
  store.hook = ({ operation, name, phase }) => {
    if (operation !== "create" || phase !== "after" || !name.startsWith("snapshots/")) return;
    for (const pack of box.names("data/")) box.lose(pack);
  };
  assert.equal((await firn.archive(freeing)).counts.removed, 0);
  assert.deepEqual(firn.problems(), [`a: ${KEPT_UNSTORED}`]);
  assert.equal(Deno.readTextFileSync(box.path("source/a")), "only copy");
});

Deno.test("the index is loaded from the store again before any file is deleted", async () => {
  using firn = await inProcess({ a: "stored" });
  firn.store.hook = ({ operation, name, phase }) => {
    if (operation !== "create" || phase !== "after" || !name.startsWith("snapshots/")) return;
    firn.repository.local.database.run("DELETE FROM chunks");
  };
  assert.deepEqual(pick((await firn.archive(freeing)).counts, "removed", "problems"), {
    removed: 1,
    problems: 0,
  });
});
