import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { FileError } from "../../src/files/file_system.ts";
import { openFileSystem } from "../../src/files/open_file_system.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";
import { inProcess, patched } from "./in_process.ts";

const files = openFileSystem();
const ignore = Deno.build.os !== "linux";
const isRoot = Deno.uid() === 0;
const modeOf = (path) => files.stat(path).mode.toString(8);

/** rw- for the owner, for user 1234 and as the mask; nothing for the group and others. */
const ACL = Buffer.from(
  "02000000" + "01000600ffffffff" + "02000600d2040000" + "04000000ffffffff" + "10000600ffffffff" +
    "20000000ffffffff",
  "hex",
);

Deno.test(
  "modes, owners, times, attributes, links, holes, devices and odd names all come back",
  { ignore },
  async () => {
    using box = new Sandbox({
      "dir/acl": "acl",
      "dir/plain": "plain",
      noted: "n",
      suid: "s",
      one: "linked",
      sticky: null,
    });
    shell(
      String.raw`cd "$1"
    for name in $'\xfe' $'\xff' $'\xc3\xa9' $'e\xcc\x81' $'a\nb' 'a\b' $(printf 'x%.0s' {1..255}); do echo "$name" > "$name"; done
    ln one dir/two; ln -s $'\xfe' link; mkfifo fifo; ln fifo fifo2
    truncate -s 50M sparse holes; printf data | dd of=sparse bs=1M seek=20 conv=notrunc status=none
    if [ "$2" = true ]; then mknod null c 1 3; chown -h 1234:5678 suid link dir; fi
    chmod 6755 suid; chmod 1777 sticky; chmod 750 .
    touch -d '1960-02-03 04:05:06.123456789' noted; touch -h -d '2001-01-01 00:00:00.000000001' link`,
      box.source,
      String(isRoot),
    );
    files.metadata(`${box.source}/noted`).setAttribute("user.note", Uint8Array.of(0, 255));
    files.metadata(`${box.source}/dir/acl`).setAttribute("system.posix_acl_access", ACL);
    files.metadata(`${box.source}/dir`).setAttribute("system.posix_acl_default", ACL);
    await box.archive();
    const target = await box.restore();
    const check = () => {
      assertSameTree(target, box.source);
      for (const path of ["noted", "dir", "dir/acl", "dir/plain"]) {
        assert.deepEqual(
          files.attributes(`${target}/${path}`),
          files.attributes(`${box.source}/${path}`),
          path,
        );
      }
      const stat = (path) => files.stat(`${target}/${path}`);
      assert.equal(stat("one").inode, stat("dir/two").inode);
      assert.equal(stat("fifo").inode, stat("fifo2").inode);
      assert.ok(stat("sparse").allocated < 2 ** 21 && stat("holes").allocated === 0);
      if (isRoot) assert.deepEqual(stat("null").device, [1, 3]);
      assert.equal(modeOf(target), "750");
    };
    check();

    // The folder's default ACL must not rub off, and a lone missing name is linked again without a download.
    shell(`cd "$1"; rm dir/plain dir/two; chmod 777 suid; touch noted`, target);
    const again = await box.json(["restore", target]);
    assert.deepEqual([again.restored, again.metadataOnly], [2, 2]);
    check();
  },
);

Deno.test("an ordinary user fills read-only folders, again and again, and is shown unreadable marks", {
  ignore,
}, async () => {
  using box = new Sandbox({ "locked/inner/a": "a", "locked/b": "b", "shut/c": "c" });
  files.metadata(`${box.source}/locked/b`).setAttribute("user.note", Uint8Array.of(1));
  shell(`cd "$1"; chmod 444 locked/b; chmod 555 locked/inner locked .`, box.source);
  box.handOver();
  const unprivileged = true;
  await box.archive([], { unprivileged });
  const target = await box.restore([], { unprivileged });
  assertSameTree(target, box.source);
  assert.equal(files.attributes(`${target}/locked/b`).length, 1);

  shell(`cd "$1"/locked; chmod u+w inner; rm inner/a; chmod u-w inner`, target);
  await box.firn(["restore", target, "--path", "locked/inner/a"], { unprivileged });
  assert.deepEqual([target, `${target}/locked`, `${target}/locked/inner`].map(modeOf), ["555", "555", "555"]);
  assert.equal(Deno.readTextFileSync(`${target}/locked/inner/a`), "a");

  Deno.chmodSync(`${box.source}/shut`, 0);
  await box.archive([], { unprivileged, code: 3 });
  const marked = await box.json(["restore", box.path("marked")], { unprivileged });
  assert.match(marked.stderr, /shut has been unreadable since 20/);
  assert.equal(marked.unreadable, 1);

  if (!isRoot) return;
  shell(`cd "$1"; chmod 755 shut; chown 0:0 shut/c; chmod 4755 shut/c`, box.source);
  await box.archive([], { unprivileged });
  const foreign = await box.restore([], { unprivileged });
  assert.equal(modeOf(`${foreign}/shut/c`), "755");
});

Deno.test("nothing is open to others while it is written", { ignore }, async () => {
  using t = await inProcess({ "dir/secret": "secret", "dir/large": seededBytes(3_000_000) });
  shell(`chmod 600 "$1"/dir/*`, t.box.source);
  await t.archive();
  const seen = new Set();
  using _ = patched(files, {
    create(create, path, mode) {
      const file = create(path, mode);
      if (path.includes("/dir/")) {
        seen.add(`${modeOf(t.target)} ${modeOf(`${t.target}/dir`)} ${modeOf(path)}`);
      }
      return file;
    },
  });
  await t.restore();
  assert.deepEqual([...seen], ["700 1700 600"]);
  assertSameTree(t.target, t.box.source);
});

Deno.test("files come out the same whether or not they can be made without a name", { ignore }, async () => {
  const modes = [644, 644, 666, 644, 666, 400, 4755, 755, 755, 600];
  using t = await inProcess(Object.fromEntries(modes.map((_, at) => [`dir/${at}`, `text ${at}`])));
  shell(`cd "$1/dir"; ${modes.map((mode, at) => `chmod ${mode} ${at}`).join("; ")}`, t.box.source);
  await t.archive();
  const refuse = () => {
    throw new FileError("ENOENT", "No such file or directory", "create", t.target);
  };
  const systems = {
    able: {},
    unable: { createUnnamed: refuse },
    unlinkable: { createUnnamed: (create, ...args) => Object.assign(create(...args), { link: refuse }) },
    remote: { isRemote: () => true, createUnnamed: () => assert.fail("Its close could fail too late.") },
  };
  for (const [name, methods] of Object.entries(systems)) {
    using _ = patched(files, methods);
    assert.deepEqual((await t.restore({ target: t.box.path(name) })).events, []);
    assertSameTree(t.box.path(name), t.box.source);
  }
});

Deno.test(
  "a file made without a name does not take one that has appeared meanwhile",
  { ignore },
  async () => {
    using t = await inProcess({ a: "a", b: "b", c: "c" });
    await t.archive();
    using _ = patched(files, {
      createUnnamed(create, ...args) {
        Deno.writeTextFileSync(`${t.target}/b`, "mine");
        return create(...args);
      },
    });
    assert.deepEqual((await t.restore()).paths("failed"), ["b"]);
    assert.deepEqual(pathsIn(t.target), ["a", "b", "c"]);
    assert.equal(Deno.readTextFileSync(`${t.target}/b`), "mine");
  },
);

Deno.test(
  "a target that was there is never opened wider, and is closed only if it was empty",
  { ignore },
  async () => {
    using t = await inProcess({ a: "a" });
    const modeAfter = async (sourceMode, name, mode, tree) => {
      Deno.chmodSync(t.box.source, sourceMode);
      await t.archive();
      const target = t.box.path(name);
      t.box.write({ ".": null, ...tree }, target);
      Deno.chmodSync(target, mode);
      const notices = (await t.restore({ target })).paths("notice");
      return [modeOf(target), notices.length];
    };
    assert.deepEqual(await modeAfter(0o755, "private", 0o700), ["700", 0]);
    assert.deepEqual(await modeAfter(0o700, "empty", 0o755), ["700", 1]);
    assert.deepEqual(await modeAfter(0o700, "used", 0o755, { mine: "" }), ["755", 1]);
    assert.deepEqual(await modeAfter(0o700, "shared", 0o1777), ["1777", 1]);
  },
);

Deno.test("what only a closed folder kept private stays private in a more open one", { ignore }, async () => {
  using t = await inProcess({
    top: "t",
    "open/old": "o",
    "open/new": "n",
    "made/deep": "d",
    "shut/in/key": "k",
  });
  shell(`cd "$1"; ln made/deep linked; chmod -R go+rX .; chmod 700 . shut`, t.box.source);
  await t.archive();
  const modes = (target, paths) => paths.split(" ").map((path) => modeOf(`${target}/${path}`)).join(" ");
  shell(
    `mkdir -p "$2/open"; cp -p "$1/open/old" "$2/open"; chmod 755 "$2" "$2/open"`,
    t.box.source,
    t.target,
  );
  const first = await t.restore();
  assert.equal(
    modes(t.target, ". top made linked open open/new open/old shut/in/key"),
    "755 600 700 600 755 600 644 644",
  );
  assert.deepEqual([first.paths("notice"), first.incomplete, files.stat(`${t.target}/linked`).links], [
    [""],
    0,
    2,
  ]);
  const again = await t.restore();
  assert.deepEqual([again.identical, again.metadataOnly, again.incomplete], [6, 0, 0]);

  Deno.chmodSync(t.box.source, 0o755);
  await t.archive();
  const [partly, wholly] = ["partly", "wholly"].map((name) => t.box.path(name));
  for (const target of [partly, wholly]) shell(`mkdir -p "$1/shut/in"; chmod -R 755 "$1"`, target);
  assert.deepEqual((await t.restore({ target: partly, paths: ["shut/in/key", "top"] })).paths("notice"), [
    "shut",
  ]);
  assert.equal(modes(partly, "shut shut/in shut/in/key top"), "755 755 600 644");

  const seen = new Set();
  t.store.hook = ({ name, operation }) =>
    void (operation === "read" && /^data\//.test(name) && seen.add(modes(wholly, "shut")));
  await t.restore({ target: wholly });
  assert.deepEqual([...seen], ["700"]);
  assertSameTree(wholly, t.box.source);
});

Deno.test("a repeated restore reads a file with many names once", { ignore }, async () => {
  using t = await inProcess({ small: "small", large: seededBytes(3_000_000) });
  shell(`cd "$1"; for n in 1 2 3 4; do ln small small$n; ln large large$n; done`, t.box.source);
  await t.archive();
  await t.restore();
  const opened = [];
  using _ = patched(files, { open: (open, path) => (opened.push(path), open(path)) });
  assert.equal((await t.restore()).identical, 10);
  assert.deepEqual(opened.filter((path) => path.startsWith(t.target)).sort(), [
    `${t.target}/large`,
    `${t.target}/small`,
  ]);
});

Deno.test(
  "what the target cannot hold is said: attributes, hard links, names and times",
  { ignore },
  async () => {
    using t = await inProcess();
    const hardLink = "1".repeat(32);
    await t.forge([
      ["attribute", "a", { attributes: [["nonsense.name", "AA=="]] }],
      ["far", "f", { mtime: [2 ** 52, 0] }],
      ["link1", "l", { hardLink }],
      ["link2", "l", { hardLink }],
      ["x".repeat(256), "too long"],
    ]);
    using _ = patched(files, {
      makeHardLink(_real, path) {
        throw new FileError("EPERM", "Operation not permitted", "create", path);
      },
    });
    const result = await t.restore();
    const keepsFarTimes = files.stat(`${t.target}/far`).mtime[0] === 2 ** 52;
    assert.deepEqual(result.paths("incomplete"), ["attribute", ...keepsFarTimes ? [] : ["far"], "link2"]);
    assert.deepEqual(result.paths("failed"), ["x".repeat(256)]);
    assert.deepEqual(pathsIn(t.target), ["attribute", "far", "link1", "link2"]);
    assert.equal(Deno.readTextFileSync(`${t.target}/link2`), "l");
  },
);

Deno.test(
  "names that differ only in case are never merged on a target that ignores it",
  { ignore },
  async () => {
    using t = await inProcess();
    await t.forge([["DIR", [["one", "1"]]], ["FILE", "upper"], ["dir", [["two", "2"]]], ["file", "lower"]]);
    const fold = (path) =>
      typeof path === "string" && path.startsWith(t.target)
        ? t.target + path.slice(t.target.length).toLowerCase()
        : path;
    const calls =
      "isRemote stat find names attributes open openFolder hold create makeDirectory rename renameIfAbsent remove";
    using _ = patched(
      files,
      Object.fromEntries(calls.split(" ").map((name) => [name, (real, ...args) => real(...args.map(fold))])),
    );
    assert.deepEqual((await t.restore()).paths("failed"), ["dir", "dir/two", "file"]);
    assert.deepEqual((await t.restore({ conflict: "overwrite" })).paths("failed"), ["dir", "file"]);
    assert.deepEqual(pathsIn(t.target), ["dir", "dir/one", "file"]);
    assert.equal(Deno.readTextFileSync(`${t.target}/file`), "upper");
  },
);

Deno.test("the portable file system restores the same files", async () => {
  using box = new Sandbox({ "a/small": "s", large: seededBytes(3_000_000), empty: "", link: { link: "a" } });
  const env = { FIRN_FILE_SYSTEM: "portable" };
  shell(`find "$1" -exec touch -h -d '2020-01-01 00:00:00.5' {} +`, box.source);
  await box.archive([], { env });
  const target = await box.restore([], { env });
  assertSameTree(target, box.source);
  const again = await box.json(["restore", target], { env });
  assert.deepEqual([again.identical, again.metadataOnly], [4, 0]);
});
