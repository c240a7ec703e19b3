// Whole commands as on Windows and macOS, with the stand-in in tests/support/foreign_system.ts.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { DRAFT } from "../support/drafts.ts";
import { testWith } from "../support/needs.ts";
import { CHECKOUT, Sandbox, shell } from "../support/sandbox.ts";
import { pathsIn, seededBytes } from "../support/trees.ts";
import { Workbench } from "../support/workbench.ts";

/** Commands run as on `system`, and as on Linux once that is undefined. */
class ForeignSandbox extends Sandbox {
  constructor(public system, tree) {
    super(tree);
    const program = join(CHECKOUT, Deno.env.get("FIRN_TEST_BUNDLE") ?? "main.ts");
    Object.assign(this.env, {
      FOREIGN_SYSTEM: system,
      FOREIGN_PROGRAM: pathToFileURL(program).href,
      FOREIGN_DOWNLOADS: this.path("downloads"),
    });
  }

  override commandLine(args) {
    if (!this.system) return super.commandLine(args);
    return [Deno.execPath(), "run", "-A", join(CHECKOUT, "tests/support/foreign_system.ts"), ...args];
  }
}

const test = (name, fn) => testWith(["Linux"], name, fn);
const describe = (root, format = "%P %y %m %Ts %l") =>
  shell(`cd "$1"; find . -mindepth 1 -printf '${format}\\n' | LC_ALL=C sort`, root).trimEnd().split("\n");

const LONG_PATH = `${"a long name for a folder/".repeat(12)}read-only`;

test("Windows: links, reparse points, read-only files, times and long paths come back", async () => {
  using box = new ForeignSandbox("windows", {
    "OneDrive/a": "deduplicated and so a reparse point",
    "read-only": "r",
    "large": seededBytes(5_000_000),
    [LONG_PATH]: "far down",
    "to a file": { link: "OneDrive/a" },
    "to a folder": { link: "OneDrive" },
  });
  shell(
    'cd "$1"; chmod -R u=rwX,go=rX .; chmod 444 read-only large "$2"; find . -exec touch -hd 2020-02-02 {} +',
    box.source,
    LONG_PATH,
  );
  const { files, unreadable, stderr } = await box.archive();
  assert.equal(stderr.match(/does not archive ACLs/g).length, 1);
  assert.deepEqual({ files, unreadable }, { files: 6, unreadable: 0 });
  const target = await box.restore();
  // Folders have no mode on Windows.
  const describeFiles = (root) => describe(root).map((line) => line.replace(/ d \d+/, " d"));
  assert.deepEqual(describeFiles(target), describeFiles(box.source));

  shell('cd "$1"; touch large; rm -f read-only; echo other > read-only; chmod 444 read-only', target);
  await box.firn(["restore", target, "--conflict=overwrite"]);
  assert.deepEqual(describeFiles(target), describeFiles(box.source));
  shell('diff -r "$1" "$2"', target, box.source);

  box.system = undefined;
  assert.deepEqual(describe(await box.restore()), describe(box.source));
});

test("Windows: a restore never writes through a junction, and makes one where it may make no symlink", async () => {
  using box = new ForeignSandbox("windows", { "folder/a": "a", "file": "b" });
  const [outside, target] = [box.path("outside"), box.path("target")];
  box.write(
    { "outside": null, "target/folder": { link: outside }, "target/file": { link: outside } },
    box.root,
  );
  box.write({ junction: { link: outside } });
  await box.archive();
  const env = { FOREIGN_NO_SYMLINKS: "1" };
  await box.firn(["restore", target], { env, code: 3 });
  await box.firn(["restore", target, "--conflict=overwrite"], { env });
  assert.deepEqual(pathsIn(outside), []);
  assert.deepEqual(describe(target, "%P %y"), ["file f", "folder d", "folder/a f", "junction l"]);
});

test("Windows: files and folders with the same rounded inode stay apart", async () => {
  using box = new ForeignSandbox("windows", { "one/a": "1", "two/a": "2" });
  shell('cd "$1"; touch -d 2020-02-02 */a; ln one/a one/b; ln two/a two/b', box.source);
  // The hashcache takes only files whose ctime has settled.
  await new Promise((resolve) => setTimeout(resolve, 3100));
  assert.equal((await box.archive()).files, 4);
  shell('cd "$1"; mv one swap; mv two one; mv swap two', box.source);
  assert.equal((await box.archive()).modified, 4);
  assert.equal(shell('cd "$1"; cat one/a one/b two/a two/b', await box.restore()), "2211");
});

test("Windows: a full disk is known as one in any language", async () => {
  using box = new ForeignSandbox("windows", { a: "a" });
  await box.firn(["init", "--no-passphrase"]);
  const { error } = await box.archive([], { env: { FOREIGN_SYNC_ERROR: "112" }, code: 1 });
  assert.equal(error.code, "store-full");
});

for (const system of ["windows", "darwin"]) {
  test(`${system}: placeholders are downloaded only when asked, and never pass for deleted`, async () => {
    using box = new ForeignSandbox(system, {
      evicted: "on the disk 1",
      edited: "old",
      local: "deduplicated 1",
    });
    shell('touch -d 2020-02-02 "$1"/*', box.source);
    await box.archive();
    box.write({ evicted: "placeholder 1", edited: "placeholder 2", [LONG_PATH]: "placeholder 3" });
    shell('touch -d 2020-02-02 "$1"/evicted', box.source);

    const { unchanged, kept, unreadable, deleted, stderr } = await box.archive();
    assert.deepEqual({ unchanged, kept, unreadable, deleted }, {
      unchanged: 2,
      kept: 1,
      unreadable: 2,
      deleted: 0,
    });
    assert.match(stderr, /did not download 2 files[^]*--download-placeholders/);
    const target = await box.restore();
    assert.equal(shell('cd "$1"; cat evicted edited', target), "on the disk 1old");
    await box.firn(["restore", box.source], { code: 3 });
    await box.firn(["check", "--local", box.source, "--compare=content"], { code: 3 });
    assert.ok(!existsSync(box.path("downloads")));

    box.write({ "config.toml": '[backup.cloud]\npath = "source"\ndownload-placeholders = true\n' }, box.root);
    await box.firn(["run", "cloud", "--config", box.path("config.toml")]);
    assert.equal((await box.firn(["cat", LONG_PATH, "--name=cloud"])).stdout, "placeholder 3");
    assert.equal((await box.archive(["--download-placeholders"])).unreadable, 0);
  });
}

Deno.test("default exclusions hold in any letter case, and tell of what the last snapshot had", async () => {
  using box = new Sandbox({
    "$Recycle.Bin/S-1/a": "",
    "$Recycle.Bin/S-1/b": "",
    "system volume information/a": "",
    "photos/THUMBS.DB": "",
    "PAGEFILE.SYS": "",
    "vm/pagefile.sys": "",
  });
  assert.equal((await box.archive(["--iexclude", "!$RECYCLE.BIN/"])).files, 3);
  const { files, dropped, stderr } = await box.archive(["--quiet"]);
  assert.deepEqual({ files, dropped }, { files: 1, dropped: 2 });
  assert.match(stderr, /\$RECYCLE.BIN\/ now leaves out 2 files[^]*--iexclude '!\$RECYCLE.BIN\/'/);
});

testWith(
  ["root"],
  "the made-up modes of an earlier Windows snapshot are mended, and real ones are not",
  async () => {
    using box = new Sandbox();
    using bench = await Workbench.create(box);
    const [file, readOnly] = [0o666, 0o444].map((mode) => bench.file("x", { mode }));
    const folder = (tree, mode) => [{ ...bench.root(tree), mode, name: "folder" }];
    const root = { ...bench.root({ file, folder: folder({ readOnly }, 0o444) }), mode: 0o666 };
    const modes = (path) => describe(path, "%P %m");
    const mended = ["file 644", "folder 755", "folder/readOnly 444"];

    await bench.commit({}, { root, source: "C:/Users/me" });
    const target = await box.restore();
    assert.deepEqual(modes(target), mended);
    assert.equal(Deno.statSync(target).mode & 0o777, 0o755);
    assert.deepEqual(modes(await box.restore(["--path=folder/readOnly"])), mended.slice(1));
    box.write({ "unpacked": null, "all.tar": (await box.firn(["export"])).bytes }, box.root);
    shell('cd "$1"; tar -xpf all.tar -C unpacked', box.root);
    assert.deepEqual(modes(box.path("unpacked")), mended);
    shell(
      '"$1" run -A "$2" "$3" "$4"',
      Deno.execPath(),
      join(CHECKOUT, "scripts/recover.ts"),
      box.repo,
      box.path("recovered"),
    );
    assert.deepEqual(modes(box.path("recovered")), mended);

    await bench.commit({}, { root, source: DRAFT.source });
    assert.deepEqual(modes(await box.restore()), ["file 666", "folder 444", "folder/readOnly 444"]);
  },
);
