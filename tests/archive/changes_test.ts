import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { concat } from "../../src/base/buffers.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, flipBit, pathsIn, seededBytes } from "../support/trees.ts";
import { inProcess, pick, settle } from "./in_process.ts";

const MiB = 1 << 20;
const CLASSES = ["files", "added", "modified", "metadataOnly", "unchanged", "deleted", "unreadable"];

Deno.test("a tree comes back whole, and nothing of it is readable in the repository", async () => {
  using box = new Sandbox({
    "secret-name.txt": "secret words",
    "empty": "",
    "hollow": null,
    "deep/er/large.bin": seededBytes(11 * MiB),
    "link": { link: "deep/er" },
  });
  box.env.FIRN_PASSPHRASE = "correct horse";
  const { stdout, stderr } = await box.firn(["archive", box.source]);
  assert.match(stderr, /Created a repository .* Keep its passphrase somewhere other than this machine/);
  assert.match(stdout, /Created snapshot \w{8} of .+:\/.+\n +Holds +4 files, 11\.0 MiB\n/);
  assert.equal(shell('grep -rl secret-name "$1" || grep -rl "secret words" "$1" || true', box.repo), "");
  box.dropCache();
  assertSameTree(await box.restore(), box.source);
});

Deno.test("each path is classed, and a run with no change reads no file and writes no blob", async () => {
  using box = new Sandbox({ same: "1", edited: "2", touched: "3", "gone/a": "4", "gone/b": "5" });
  const first = await box.archive();
  const blobs = pathsIn(box.repo);
  const again = await box.archive();
  assert.deepEqual(pick(again, "status", "snapshot", "bytesRead", "bytesUploaded", "reused", "unchanged"), {
    ...{
      status: "unchanged",
      snapshot: first.snapshot,
      bytesRead: 0,
      bytesUploaded: 0,
      reused: 5,
      unchanged: 5,
    },
  });
  assert.deepEqual(pathsIn(box.repo), blobs);

  shell('cd "$1"; echo more >> edited; chmod 600 touched; rm -r gone; echo new > new', box.source);
  const expected = {
    files: 4,
    added: 1,
    modified: 1,
    metadataOnly: 1,
    unchanged: 1,
    deleted: 2,
    unreadable: 0,
  };
  const preview = await box.archive(["--dry-run", "-v"]);
  assert.deepEqual(pick(preview, ...CLASSES), expected);
  assert.match(preview.stderr, /modified edited\n.*deleted +gone\/a\n.*added +new\nmetadata touched/s);
  assert.deepEqual(pathsIn(box.repo), blobs);
  assert.deepEqual(pick(await box.archive(), ...CLASSES), expected);
});

Deno.test("a dry run into an empty location creates nothing and needs no passphrase", async () => {
  using box = new Sandbox({ a: "abc", b: "abc" });
  const run = await box.json(["archive", box.source, "--dry-run"]);
  assert.deepEqual(pick(run, "status", "snapshot", "added", "bytesNew"), {
    ...{ status: "created", snapshot: null, added: 2, bytesNew: 3 },
  });
  assert.throws(() => Deno.statSync(box.repo), Deno.errors.NotFound);
});

Deno.test("duplicates are stored once, within a run and across runs, and an insertion costs a chunk or two", async () => {
  const large = seededBytes(20 * MiB), small = seededBytes(100_000, 2);
  using firn = await inProcess({ a: large, b: large, c: small, "d/e": small });
  assert.equal((await firn.archive()).counts.bytesNew, large.length + small.length);
  firn.box.write({ "other/copy": large });
  assert.equal((await firn.archive({ name: "another" })).counts.bytesNew, 0);
  firn.box.write({
    a: concat([large.subarray(0, 9 * MiB), small.subarray(0, 100), large.subarray(9 * MiB)]),
  });
  const { counts, snapshot } = await firn.archive();
  assert.ok(counts.bytesNew > 0 && counts.bytesNew <= 8 * MiB, `${counts.bytesNew}`);
  assertSameTree(await firn.restore(snapshot), firn.box.source);
});

Deno.test("a same-size overwrite with the mtime put back is seen", async () => {
  using firn = await inProcess({ file: "before" });
  await firn.archive();
  shell('cd "$1"; cp -p file ../was; printf "after!" > file; touch -r ../was file', firn.box.source);
  const { counts, snapshot } = await firn.archive();
  assert.equal(counts.modified, 1);
  assert.equal(Deno.readTextFileSync(join(await firn.restore(snapshot), "file")), "after!");
});

Deno.test("a file read within a clock tick of its last change is read again by the next run", async () => {
  using firn = await inProcess({ file: "one" });
  firn.intercept("open", (open, path) => (Deno.chmodSync(path, 0o644), open(path)));
  await firn.archive();
  firn.stopIntercepting();
  await settle();
  assert.equal((await firn.archive()).counts.rehashed, 1);
  assert.equal((await firn.archive()).counts.rehashed, 0);
});

Deno.test("--rehash reads everything, and --fast-hash samples a file whose ctime or inode moved", async () => {
  using box = new Sandbox({ large: seededBytes(3 * MiB), medium: seededBytes(200_000, 2), small: "abc" });
  const reads = async (...args) => pick(await box.archive(args), "reused", "rehashed", "modified");
  await box.archive();
  assert.deepEqual(await reads("--rehash"), { reused: 0, rehashed: 3, modified: 0 });
  shell('cd "$1"; cp -a source copy; rm -r source; mv copy source', box.root);
  assert.deepEqual(await reads("--fast-hash"), { reused: 3, rehashed: 0, modified: 0 });

  const overwrite = (name, offset) =>
    shell(
      'cd "$1"; cp -p $2 ../was; printf X | dd of=$2 bs=1 seek=$3 conv=notrunc 2>/dev/null; touch -r ../was $2',
      ...[box.source, name, `${offset}`],
    );
  overwrite("medium", 199_999);
  overwrite("small", 1);
  overwrite("large", 5000);
  assert.deepEqual(await reads("--fast-hash"), { reused: 1, rehashed: 2, modified: 2 });
  // What the samples missed does not become trusted.
  assert.deepEqual(await reads(), { reused: 2, rehashed: 1, modified: 1 });
});

Deno.test("on a network file system the default checks the fingerprint as well", async () => {
  using firn = await inProcess({ large: seededBytes(2 * MiB), other: seededBytes(2 * MiB, 2) });
  const frozen = (stat) => stat && { ...stat, mtime: [1, 1], ctime: [1, 1] };
  firn.intercept("find", (find, path) => frozen(find(path)));
  firn.intercept("signature", (signature, path, withStats) => {
    const signed = signature(path, withStats);
    signed?.stats?.forEach((stat, name, stats) => stats.set(name, frozen(stat)));
    return signed;
  });
  firn.intercept("open", (open, path) => {
    const file = open(path), stat = file.stat.bind(file);
    return Object.assign(file, { stat: () => frozen(stat()) });
  });
  await firn.archive();
  flipBit(join(firn.box.source, "large"), 0);
  assert.equal((await firn.archive()).counts.modified, 0);
  // A real mount would differ in its volume, and so void the record of the whole folder.
  firn.box.write({ added: "new" });
  await settle();
  firn.intercept("isRemote", () => true);
  assert.deepEqual(pick((await firn.archive()).counts, "modified", "reused"), { modified: 1, reused: 1 });
});

Deno.test("a change in a huge folder rereads only what changed, however its names fall", async () => {
  const names = Array.from({ length: 12_000 }, (_, at) => `f${at}`);
  using firn = await inProcess(Object.fromEntries(names.map((name) => [name, name])));
  await firn.archive();
  for (const step of [7, 2]) {
    for (const name of names.filter((_, at) => at % step === 0)) {
      rmSync(join(firn.box.source, name), { force: true });
    }
    firn.box.write(Object.fromEntries(names.slice(0, 1500).map((name) => [`${name}-${step}`, name])));
    await settle();
    assert.equal((await firn.archive()).counts.rehashed, 1500);
    assert.deepEqual(pick((await firn.archive()).counts, "rehashed", "deleted"), { rehashed: 0, deleted: 0 });
  }
});

Deno.test("a run with no change stores again what the repository has lost", async () => {
  using box = new Sandbox({ "folder/small": "abc", large: seededBytes(3 * MiB) });
  const { snapshot } = await box.archive();
  for (const folder of ["data", "meta"]) {
    Deno.removeSync(join(box.repo, box.blobs(folder)[0]));
    const run = await box.archive();
    assert.deepEqual(pick(run, "status", "snapshot"), { status: "unchanged", snapshot });
    assert.ok(run.bytesUploaded > 0);
  }
  box.dropCache();
  assertSameTree(await box.restore(), box.source);
});

Deno.test("a cache that is deleted, cut short or overwritten changes no result", async () => {
  using box = new Sandbox({ a: "abc", large: seededBytes(2 * MiB) });
  await box.archive();
  const harms = [
    'rm -r "$1"',
    'find "$1" -type f -exec truncate -s 5000 {} +',
    'find "$1" -type f -size +1k -exec dd if=/dev/urandom of={} bs=4096 seek=1 count=30 conv=notrunc \\; 2>/dev/null',
  ];
  for (const harm of harms) {
    shell(harm, box.cache);
    assert.deepEqual(pick(await box.archive(), "status", "bytesUploaded"), {
      status: "unchanged",
      bytesUploaded: 0,
    });
  }
  assert.equal(Deno.statSync(join(box.cache, "firn-2")).mode & 0o777, 0o700);
});

Deno.test("two archives at once share a cache and a repository", async () => {
  using box = new Sandbox({ a: seededBytes(3 * MiB), b: "b" });
  await Promise.all(["one", "two", "three"].map((name) => box.archive(["--name", name])));
  assert.equal(box.blobs("keys").length, 2);
  for (const name of ["one", "three"]) assertSameTree(await box.restore(["--name", name]), box.source);
});

Deno.test("a new tag makes a snapshot of an unchanged tree", async () => {
  using firn = await inProcess({ a: "a" });
  const statuses = [];
  for (const tags of [[], ["v1"], ["v1"], []]) statuses.push((await firn.archive({ tags })).status);
  assert.deepEqual(statuses, ["created", "created", "unchanged", "unchanged"]);
});

Deno.test("the holes of a file are not read, nor a file again for each of its names", async () => {
  using firn = await inProcess({ "0": seededBytes(MiB) });
  shell(
    `cd "$1"; truncate -s 50G sparse; echo middle | dd of=sparse bs=1M seek=9000 conv=notrunc 2>/dev/null
     for n in $(seq 100); do ln 0 $n; done`,
    firn.box.source,
  );
  await settle();
  const { counts } = await firn.archive();
  assert.equal(counts.bytes, 50 * 2 ** 30 + 101 * MiB);
  assert.ok(counts.bytesRead < 20 * MiB, `${counts.bytesRead}`);
});

Deno.test("pack size, small-file size, compression and workers are options", async () => {
  const text = "compressible ".repeat(10_000);
  using box = new Sandbox({ a: `a${text}`, b: `b${text}`, c: `c${text}` });
  const flags = [
    "--pack-size",
    "200KiB",
    "--small-file-size",
    "1k",
    "--compression",
    "none",
    "--workers",
    "1",
  ];
  assert.ok((await box.archive(flags)).bytesUploaded > 3 * text.length);
  assert.equal(box.blobs("data").length, 3);
  assertSameTree(await box.restore(), box.source);
  assert.match((await box.archive(["--pack-size", "1"], { code: 2 })).error.message, /64KiB to 4GiB/);
});

Deno.test("the summary says how much of the snapshot is offline", async () => {
  using firn = await inProcess({ cold: seededBytes(5000) }, { hasTiers: true });
  assert.equal((await firn.archive({ tier: "archive" })).counts.bytesOffline, 5000);
  firn.box.write({ warm: seededBytes(700, 2) });
  for (let run = 0; run < 2; run++) {
    assert.equal((await firn.archive({ tier: "hot" })).counts.bytesOffline, 5000);
  }
});
