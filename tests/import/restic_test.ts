import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { cpSync, readdirSync } from "node:fs";
import { hostname } from "node:os";
import { importRestic } from "../../src/api/import_restic.ts";
import { fromResticLocation } from "../../src/api/restic_access.ts";
import { findRoot, readNodes } from "../../src/archive/import/restic/find_root.ts";
import { KnownContent } from "../../src/archive/import/restic/known_content.ts";
import { chunksOfLargeFile } from "../../src/archive/import/restic/large_file.ts";
import { readTasks } from "../../src/archive/read/read_tasks.ts";
import { concat } from "../../src/base/buffers.ts";
import { INLINE_WORKERS } from "../../src/base/workers.ts";
import { cutChunks } from "../../src/format/chunker.ts";
import { encodeEntry } from "../../src/format/entry.ts";
import { entryOfNode, nodesOf } from "../../src/format/restic.ts";
import { deleteSnapshots } from "../../src/repository/snapshots.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, describeTree, flipBit, seededBytes } from "../support/trees.ts";
import { archiveFolder, entriesOf, snapshotsIn, writeEverything } from "./support.ts";

/** Returns a function that runs a script in the source, in which `restic` works on a new repository. */
function withRestic(box, version = 2) {
  const repository = box.env.RESTIC_REPOSITORY = box.path("restic");
  box.env.RESTIC_PASSWORD = "pässword";
  const run = (script) =>
    shell(
      `export RESTIC_REPOSITORY="$1" RESTIC_PASSWORD=pässword TZ=UTC; cd "$2"
       restic() { command restic -q --no-cache "$@"; }; ${script}`,
      repository,
      box.source,
    );
  run(`restic init --repository-version ${version}`);
  return run;
}

const statuses = ({ snapshots }) => snapshots.map(({ status }) => status);
const pathsOf = async (box, snapshot) => Object.keys(await entriesOf(box, snapshot)).filter(Boolean);

testWith(
  ["root", "restic", "setfacl", "setfattr"],
  "a restic snapshot becomes the archive of its folder",
  async () => {
    using box = await new MemoryBox().init();
    writeEverything(box);
    box.write({ "same/inner/file": "same" });
    const restic = withRestic(box);
    restic(`restic backup "$PWD" --tag one --tag two --time '2020-01-02 03:04:05'
          echo more >> a/b; cd ..; restic backup source`);
    const before = describeTree(box.path("restic"));
    const result = await box.call(importRestic, {});
    assert.deepEqual([result.outcome, ...statuses(result), ...box.warnings], [
      "success",
      "imported",
      "imported",
    ]);
    const [first, second] = await snapshotsIn(box);
    assert.deepEqual([first.time, first.host, first.tags], ["2020-01-02T03:04:05.000Z", hostname(), [
      "one",
      "two",
    ]]);
    assert.deepEqual(second.owners, { ...first.owners, users: { 0: "root" } });
    assert.deepEqual(describeTree(box.path("restic")), before);

    const next = await archiveFolder(box);
    assert.deepEqual(await entriesOf(box, second), await entriesOf(box, next.snapshot));
    assert.equal(encodeEntry(second.root), encodeEntry(next.snapshot.root));
    assert.deepEqual([next.name, next.counts.bytesNew, next.counts.unchanged], [
      second.name,
      0,
      second.counts.files,
    ]);
    assert.deepEqual(second.counts, next.snapshot.counts);

    // A later run reads only the file that is new.
    restic(`echo new > new; restic backup "$PWD"`);
    const rerun = await box.call(importRestic, {});
    assert.deepEqual([...statuses(rerun), rerun.bytesRead], ["present", "present", "imported", 4]);

    restic('restic backup "$PWD/z"');
    const other = { name: second.name, path: `${box.source}/z/` };
    const refused = await box.call(importRestic, other);
    assert.deepEqual([refused.outcome, ...statuses(refused)], ["skipped", "refused"]);
    assert.deepEqual(statuses(await box.call(importRestic, { ...other, force: true })), ["imported"]);
  },
);

testWith(
  ["restic"],
  "several paths, the current folder, one file and standard input, in format 1",
  async () => {
    using box = await new MemoryBox({ "a/b/file": "1", "a/other": "2", "c": "3" }).init();
    withRestic(box, 1)(
      `restic backup --host several a/b "$PWD/c"; restic backup --host dot .; restic backup --host file a/other
     echo dump | restic backup --host stdin --stdin --stdin-filename db.sql`,
    );
    assert.equal((await box.call(importRestic, {})).outcome, "success");
    const by = Object.fromEntries((await snapshotsIn(box)).map((snapshot) => [snapshot.host, snapshot]));
    assert.deepEqual(await pathsOf(box, by.dot), ["a", "a/b", "a/b/file", "a/other", "c"]);
    assert.equal(by.dot.name, `dot:${box.source}`);
    assert.deepEqual([by.stdin.command, by.stdin.source, await pathsOf(box, by.stdin)], [true, "db.sql", [
      "db.sql",
    ]]);
    for (const [host, ...paths] of [["several", "a/b", "c"], ["file", "a/other"]]) {
      const next = await archiveFolder(box, { host, operands: paths.map((path) => `${box.source}/${path}`) });
      assert.deepEqual([next.name, next.snapshot.source], [by[host].name, by[host].source]);
      assert.equal(encodeEntry(next.snapshot.root), encodeEntry(by[host].root));
    }
  },
);

testWith(
  ["restic"],
  "damage costs the files that it touches, on every run until restic is repaired",
  async () => {
    using box = await new MemoryBox({ "d/large": seededBytes(12 << 20), "small": "small" }).init();
    withRestic(box)(`restic backup "$PWD"; echo new > new; restic backup "$PWD"`);
    const [restic, sound] = [box.path("restic"), box.path("sound")];
    cpSync(restic, sound, { recursive: true });
    const filesIn = (folder) =>
      readdirSync(`${restic}/${folder}`, { recursive: true }).map((name) => `${restic}/${folder}/${name}`)
        .filter((path) => Deno.statSync(path).isFile).sort((a, b) =>
          Deno.statSync(b).size - Deno.statSync(a).size
        );
    const run = async () => {
      const result = await box.call(importRestic, {});
      return [result.outcome, ...statuses(result)];
    };
    const [pack] = filesIn("data");
    filesIn("index").forEach((path) => flipBit(path));
    assert.deepEqual(await run(), ["failure", "failed", "failed"]);
    cpSync(`${sound}/index`, `${restic}/index`, { recursive: true, force: true });

    flipBit(pack, 11 << 20);
    assert.deepEqual(await run(), ["partial", "incomplete", "incomplete"]);
    assert.match(box.warnings.at(-1), /d\/large: cannot be read: restic's pack \w+ is damaged/);
    const incomplete = await snapshotsIn(box);
    assert.deepEqual(await pathsOf(box, incomplete[1]), ["d", "new", "small"]);
    Deno.removeSync(pack);
    assert.deepEqual(await run(), ["partial", "incomplete", "incomplete"]);
    assert.deepEqual(await snapshotsIn(box), incomplete);

    Deno.copyFileSync(pack.replace(restic, sound), pack);
    assert.deepEqual(await run(), ["success", "imported", "imported"]);
    const [older, ...newer] = await snapshotsIn(box);
    assert.equal(newer.length, 1);
    assertSameTree((await box.restoreCold()).target, box.source);

    await box.open((repository) => deleteSnapshots(repository, [older.id], newer[0].id));
    assert.deepEqual(await run(), ["success", "forgotten", "present"]);
    flipBit(filesIn("snapshots")[0]);
    assert.deepEqual((await run()).slice(0, 2), ["failure", "failed"]);
  },
);

testWith(["restic"], "an import joins a backup that firn has already begun", async () => {
  using box = new Sandbox({ "file": "old" });
  const restic = withRestic(box);
  restic(
    `restic backup "$PWD" --time '2020-01-01 00:00:00'; restic backup "$PWD" --time '2020-01-02 00:00:00'`,
  );
  const wrong = await box.firn(["import", "restic"], { code: 1, env: { RESTIC_PASSWORD: "wrong" } });
  assert.match(wrong.stderr, /The password from RESTIC_PASSWORD does not open/);
  assert.match(
    (await box.firn(["import", "restic", "-r", "restic/firn"], { code: 2 })).stderr,
    /outside restic's/,
  );
  assert.match((await box.firn(["import", "restic", "typo"], { code: 1 })).stderr, /no restic repository/);
  assert.deepEqual(readdirSync(box.root).filter((name) => /typo|repo/.test(name)), []);

  box.write({ "file": "new" });
  await box.archive();
  Deno.writeTextFileSync(box.path("password"), "\ufeffpässword \r\n");
  const env = { RESTIC_PASSWORD: undefined, RESTIC_PASSWORD_FILE: "password" };
  assert.equal((await box.json(["import", "restic"], { env })).imported, 2);
  restic("restic tag --add later");
  assert.match(
    (await box.firn(["import", "restic"])).stdout,
    /^Imported 0 of 2 snapshots \(2 already here\)/,
  );
  assertSameTree(await box.restore(), box.source);
  const next = await box.archive();
  assert.deepEqual([next.status, next.rehashed], ["unchanged", 0]);
});

/** Stands in for the trees of a snapshot. An object is a folder. */
function treesOf(shape) {
  const trees = new Map();
  const store = (folder) => {
    const nodes = Object.entries(folder).map(([name, inner]) => ({
      name: JSON.stringify(name).slice(1, -1),
      ...inner === 1 ? { type: "file" } : { type: "dir", subtree: store(inner) },
    }));
    const bytes = new TextEncoder().encode(JSON.stringify({ nodes }));
    trees.set(hash("sha256", bytes), bytes);
    return hash("sha256", bytes);
  };
  return { tree: store(shape), readTree: (id) => Promise.resolve(trees.get(id)) };
}

Deno.test("a large file is cut as an archive cuts it, and read again only where it differs", async () => {
  using box = await new MemoryBox().init();
  const { keys } = box.repository;
  const tasks = INLINE_WORKERS.use(readTasks, keys.secrets);
  using scratch = box.repository.local.newScratch();
  const known = new KnownContent(scratch).chunksIn(box.repository);
  const blob = (seed) => seed === 0 ? new Uint8Array(1 << 19) : seededBytes(seed * 77_777 % 1_500_000, seed);
  async function bytesRead(seeds) {
    const blobs = seeds.map(blob);
    const places = blobs.map(({ length }, at) => ({ id: `blob ${seeds[at]}`, plainLength: length }));
    const counts = { bytesRead: 0 };
    const segments = await Array.fromAsync(
      chunksOfLargeFile(tasks, counts, known, places, (at) => Promise.resolve(blobs[at])),
    );
    const whole = concat(blobs);
    let at = 0;
    const expected = cutChunks(keys.gearTable(), whole, true)
      .map((length) => ({ id: keys.chunkId("data", whole.subarray(at, at += length)), length }));
    assert.deepEqual(segments.flatMap(({ pieces }) => pieces), expected);
    return counts.bytesRead / whole.length;
  }
  const seeds = Array.from({ length: 50 }, (_, at) => at + 1);
  assert.equal(await bytesRead(seeds), 1);
  assert.equal(await bytesRead(seeds), 0);
  for (const changed of [seeds.with(20, 99), [...seeds, 98], seeds.slice(0, -1), seeds.slice(1)]) {
    assert.ok(await bytesRead(changed) < 0.9);
  }
  assert.ok(await bytesRead(Array(80).fill(0)) < 0.5);
});

Deno.test("the root is found however the paths were typed, also on Windows", async () => {
  for (
    const [paths, shape, ...expected] of [
      [["C:\\Users\\anna"], { C: { Users: { anna: { f: 1 } } } }, "C:/Users/anna", [""], ["f"]],
      [["C:\\"], { C: { f: 1 } }, "C:/", [""], ["f"]],
      [["C:\\a\\f"], { C: { a: { f: 1 } } }, "C:/a", ["f"], ["f"]],
      [["C:\\a", "D:\\b"], { C: { a: {} }, D: { b: {} } }, "/", ["C/a", "D/b"], ["C", "D"]],
      [["\\\\nas\\share\\a"], { "\\\\nas\\share": { a: { f: 1 } } }, "//nas/share/a", [""], ["f"]],
      [["/"], { etc: {} }, "/", [""], ["etc"]],
      [["/srv/data"], { data: {}, f: 1 }, "/srv/data", [""], ["data", "f"]],
      [["/srv/a", "/srv/a/b"], { srv: { a: { b: {}, f: 1 } } }, "/srv/a", ["", "b"], ["b", "f"]],
      [["/srv/a", "/srv/b"], { a: {}, b: 1 }, "/srv", ["a", "b"], ["a", "b"]],
      [["/etc", "/srv/data"], { data: {}, etc: {} }, "/", ["etc", "srv/data"], ["etc", "srv"]],
      [["/etc", "/srv/etc"], { "etc": {}, "etc-1": {} }, "/", ["etc", "srv/etc"], ["etc", "etc-1"]],
      [["/a/b", "/c"], { c: {}, f: 1 }, "/", ["a/b", "c"], ["c", "f"]],
    ]
  ) {
    const trees = treesOf(shape);
    const root = await findRoot(trees, { paths, tree: trees.tree });
    const names = Array.from(await readNodes(trees, root, root.tree), ({ name }) => name);
    assert.deepEqual([root.folder, root.paths, names, root.stdin], [...expected, undefined]);
  }
});

Deno.test("a node keeps large inodes, raw link targets and braces in its name", () => {
  const json = '{"nodes":[{"name":"}\\\\\\",\\\\\\"inode\\\\\\":12345678901234567{","type":"symlink",' +
    '"mtime":"2020-01-01T02:00:00.000000001+02:00","inode":9007199254740993,"linktarget":"?","linktarget_raw":"/w=="}]}';
  const [node] = nodesOf(new TextEncoder().encode(json));
  const { name, mtime, target } = entryOfNode(node);
  assert.deepEqual(
    [name, mtime, target, node.inode],
    ['}","inode":12345678901234567{', [1577836800, 1], "\udcff", "9007199254740993"],
  );
});

Deno.test("restic's own spellings of a location lead to the same place", () => {
  const env = {
    AZURE_ACCOUNT_NAME: "acme",
    AZURE_ACCOUNT_KEY: "key",
    AWS_ENDPOINT_URL: "http://firn.invalid",
  };
  for (
    const [text, location, variable, value] of [
      ["local:old", "./old"],
      ["sftp:anna@nas:/old backups", "sftp://anna@nas/old%20backups"],
      ["s3://bucket/old", "s3://bucket/old", "AWS_ENDPOINT_URL", "http://firn.invalid"],
      [
        "s3:http://127.0.0.1:9000/bucket/old",
        "s3://bucket/old",
        "AWS_ENDPOINT_URL_S3",
        "http://127.0.0.1:9000",
      ],
      ["s3:s3.eu-west-1.amazonaws.com/bucket", "s3://bucket", "AWS_ENDPOINT_URL", undefined],
      ["azure:backups:/old", "azure://acme/backups/old", "AZURE_STORAGE_KEY", "key"],
    ]
  ) {
    const result = fromResticLocation(text, env);
    assert.deepEqual([result.location, result.env[variable]], [location, value]);
  }
  assert.throws(
    () => fromResticLocation("rest:https://anna:secret@host.invalid/", env),
    /^(?!.*secret).*rclone copy/,
  );
});

testWith(["restic"], "an empty snapshot is imported as history, but never as the latest", async () => {
  using box = await new MemoryBox({ file: "one" }).init();
  withRestic(box)(`restic backup "$PWD"; rm file; restic backup "$PWD"
    echo two > file; restic backup "$PWD"; rm file; restic backup "$PWD"`);
  const result = await box.call(importRestic, {});
  assert.deepEqual(statuses(result), ["imported", "imported", "imported", "refused"]);
  assert.deepEqual((await snapshotsIn(box)).map(({ counts }) => counts.bytes), [3, 0, 4]);
});
