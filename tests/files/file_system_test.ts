// What every FileSystem must do.
import assert from "node:assert/strict";
import { LinuxFileSystem } from "../../src/files/linux/linux_file_system.ts";
import { PortableFileSystem } from "../../src/files/portable/portable_file_system.ts";
import { renameByLink } from "../../src/files/file_operations.ts";
import { unprivileged } from "../support/unprivileged.ts";
import { failsWith, shellIn, testInFolder } from "./scratch.ts";

const systems = { portable: new PortableFileSystem() };
if (Deno.build.os === "linux") systems.linux = LinuxFileSystem.load();

function test(name, body) {
  for (const [label, files] of Object.entries(systems)) {
    testInFolder(`${label}: ${name}`, (folder) => body(files, folder));
  }
}

const bytes = (text) => new TextEncoder().encode(text);

test("stat tells kind, mode, owner, size, links and inode, and follows no link", (files, folder) => {
  shellIn(folder, "printf hello > f; chmod 4751 f; ln f g; ln -s f link; mkfifo fifo; mkdir -m 1777 d");
  const stat = files.stat(`${folder}/f`);
  const truth = Deno.statSync(`${folder}/f`);
  assert.deepEqual(
    [
      stat.kind,
      stat.mode,
      stat.size,
      stat.links,
      stat.uid,
      stat.gid,
      stat.inode,
      stat.allocated,
      stat.mountRoot,
    ],
    ["file", 0o4751, 5, 2, truth.uid, truth.gid, String(truth.ino), truth.blocks * 512, false],
  );
  assert.equal(stat.ctime[0], Math.floor(truth.ctime / 1000));
  assert.equal(stat.volume, files.stat(folder).volume);
  assert.notEqual(stat.volume, files.stat("/dev/null").volume);
  assert.deepEqual(
    ["link", "fifo", "d"].map((name) => files.stat(`${folder}/${name}`).kind),
    ["symlink", "fifo", "directory"],
  );
  assert.equal(files.stat(`${folder}/d`).mode, 0o1777);
  assert.deepEqual(files.stat("/dev/null").device, Deno.build.os === "linux" ? [1, 3] : [3, 2]);
  assert.equal(files.isRemote(folder), false);
});

test(
  "a missing file is undefined to find, and an error with the system's reason to stat",
  (files, folder) => {
    shellIn(folder, "touch f; ln -s nowhere dangling");
    assert.equal(files.find(`${folder}/none`), undefined);
    assert.equal(files.find(`${folder}/f/below`), undefined);
    assert.equal(files.find(`${folder}/dangling`).kind, "symlink");
    assert.throws(() => files.stat(`${folder}/none`), {
      errno: "ENOENT",
      message: `Cannot examine ${folder}/none: No such file or directory.`,
    });
  },
);

test("what may not be read is never taken for missing or empty", (files, folder) => {
  shellIn(folder, "mkdir d; touch d/f secret; echo hi > public; chmod 644 public; chmod 000 d secret");
  unprivileged(() => {
    failsWith("EACCES", () => files.names(`${folder}/d`, 9));
    failsWith("EACCES", () => files.find(`${folder}/d/f`));
    assert.throws(() => files.open(`${folder}/secret`), { errno: "EACCES", reason: "Permission denied" });
    const file = files.open(`${folder}/public`);
    assert.equal(file.read(new Uint8Array(9), 0), 3);
    file.close();
  });
});

test("odd names are listed as they were made", (files, folder) => {
  const names = ["a\nb", "a\\b", " a ", "...", "\ufeffa", "\ufffd", "😀", "x".repeat(255)];
  if (Deno.build.os === "linux") names.push("\u00e9", "e\u0301");
  for (const name of names) files.create(`${folder}/${name}`, 0o600).close();
  assert.deepEqual(files.names(folder, 99).sort(), names.sort());
});

test("names gives all of a large folder, up to its limit", (files, folder) => {
  shellIn(folder, "touch $(seq -f 'a-name-long-enough-to-need-several-reads-%g' 1200)");
  assert.equal(new Set(files.names(folder, 1200)).size, 1200);
  failsWith("EFBIG", () => files.names(folder, 1199));
});

test("a path that is too long, holds NUL or a stray surrogate reaches no other file", (files, folder) => {
  shellIn(folder, "touch f");
  failsWith("ENAMETOOLONG", () => files.find(`${folder}/${"a/".repeat(3000)}f`));
  failsWith("ENAMETOOLONG", () => files.create(`${folder}/${"x".repeat(256)}`, 0o600));
  failsWith("EINVAL", () => files.remove(`${folder}/f\0x`));
  failsWith("EINVAL", () => files.rename(`${folder}/f\0x`, `${folder}/g`));
  failsWith("EINVAL", () => files.makeSymlink(`${folder}/link`, "f\0x"));
  for (const name of ["f\udc00x", "\udc2e\udc2ff", "\udcc3\udca9", "\ud800"]) {
    failsWith("EILSEQ", () => files.create(`${folder}/${name}`, 0o600));
  }
  assert.deepEqual(files.names(folder, 9), ["f"]);
});

test("read and write take any view, at any offset", (files, folder) => {
  const path = `${folder}/f`;
  const shared = new Uint8Array(new SharedArrayBuffer(8), 2, 3);
  shared.set(bytes("abc"));
  const created = files.create(path, 0o600);
  created.write(bytes("..hello..").subarray(2, 7), 0);
  created.write(new Uint8Array(0), 99);
  created.sync();
  created.close();
  const reopened = files.reopen(path);
  reopened.write(shared, 7);
  reopened.close();
  assert.equal(Deno.readTextFileSync(path), "hello\0\0abc");

  const file = files.open(path);
  const room = bytes("--------");
  assert.equal(file.read(room.subarray(1, 7), 7), 3);
  assert.deepEqual(room, bytes("-abc----"));
  assert.equal(file.read(shared, 1), 3);
  assert.deepEqual([...shared], [...bytes("ell")]);
  assert.equal(file.read(room, 10), 0);
  assert.deepEqual(file.stat(), files.stat(path));
  assert.deepEqual(file.attributes(), files.attributes(path));
  assert.deepEqual([file.nextData(2), file.nextData(10)], [{ start: 2, end: 10 }, undefined]);
  file.close();
});

test("offsets and sizes pass 4 GiB, and what is skipped takes no room", (files, folder) => {
  const far = 5 * 2 ** 30;
  const created = files.create(`${folder}/f`, 0o600);
  created.write(bytes("x"), far);
  created.setSize(2 * far);
  created.close();
  const file = files.open(`${folder}/f`);
  const room = new Uint8Array(3);
  file.read(room, far - 1);
  assert.deepEqual(room, bytes("\0x\0"));
  assert.equal(file.stat().size, 2 * far);
  assert.ok(file.stat().allocated < 2 ** 26);
  file.close();
});

test("closing twice leaves another file open", (files, folder) => {
  const first = files.create(`${folder}/a`, 0o600);
  first.close();
  const second = files.create(`${folder}/b`, 0o600);
  first.close();
  second.write(bytes("b"), 0);
  second.close();
  assert.equal(Deno.readTextFileSync(`${folder}/b`), "b");
});

test("opening a FIFO does not wait", (files, folder) => {
  shellIn(folder, "mkfifo fifo");
  const file = files.open(`${folder}/fifo`);
  assert.equal(file.stat().kind, "fifo");
  file.close();
  failsWith("ENXIO", () => files.reopen(`${folder}/fifo`));
  failsWith("ENOTDIR", () => files.names(`${folder}/fifo`, 9));
});

test("nothing is read, written or set through a symlink", (files, folder) => {
  shellIn(folder, "touch f; mkdir d; ln -s d to-d; ln -s new dangling");
  const link = `${folder}/link`;
  files.makeSymlink(link, "./f");
  const before = files.stat(`${folder}/f`);
  failsWith("ELOOP", () => files.open(link));
  failsWith("ELOOP", () => files.reopen(link));
  failsWith("ENOTDIR", () => files.names(`${folder}/to-d`, 9));
  failsWith("EEXIST", () => files.create(`${folder}/dangling`, 0o600));
  files.metadata(link).setMode(0o700);
  files.metadata(link).setMtime([1000, 0]);
  if (Deno.uid() === 0) files.metadata(link).setOwner(12, 34);
  files.makeHardLink(`${folder}/twin`, link);
  assert.deepEqual(files.stat(`${folder}/f`), before);
  assert.deepEqual(files.stat(link).mtime, [1000, 0]);
  assert.equal(files.readLink(`${folder}/twin`), "./f");
  assert.equal(files.realPath(link), `${folder}/f`);
});

test(
  "owner, mode and mtime are set by path and on an open file, before 1970 and after 2106 too",
  (files, folder) => {
    const owner = Deno.uid() === 0 ? [3_000_000_000, 77] : [Deno.uid(), Deno.gid()];
    const file = files.create(`${folder}/f`, 0o600);
    files.makeDirectory(`${folder}/d`, 0o700);
    assert.deepEqual([files.stat(`${folder}/f`).mode, files.stat(`${folder}/d`).mode], [0o600, 0o700]);
    for (const [name, target] of [["f", file], ["d", files.metadata(`${folder}/d`)]]) {
      target.setOwner(...owner);
      target.setMode(0o6755);
      for (const seconds of [1_700_000_000, 0, -1, -315_619_200, 2 ** 32 + 5]) {
        target.setMtime([seconds, 123_456_789]);
        const { uid, gid, mode, mtime } = files.stat(`${folder}/${name}`);
        assert.deepEqual([uid, gid, mode], [...owner, 0o6755]);
        assert.deepEqual(mtime, [seconds, 123_456_789 - 123_456_789 % files.timeStep]);
      }
    }
    file.close();
  },
);

test("only rename replaces a file", (files, folder) => {
  for (const rename of [files.renameIfAbsent.bind(files), renameByLink.bind(null, files)]) {
    shellIn(folder, "rm -rf ./*; printf a > a; printf b > b; ln -s none link; mkdir d empty");
    failsWith("EEXIST", () => rename(`${folder}/a`, `${folder}/b`));
    failsWith("EEXIST", () => rename(`${folder}/a`, `${folder}/link`));
    failsWith("EEXIST", () => rename(`${folder}/d`, `${folder}/empty`));
    failsWith("ENOENT", () => rename(`${folder}/none`, `${folder}/c`));
    rename(`${folder}/a`, `${folder}/c`);
    rename(`${folder}/d`, `${folder}/e`);
    assert.equal(shellIn(folder, "echo *; cat b c"), "b c e empty link\nba");
  }
  files.rename(`${folder}/c`, `${folder}/b`);
  files.syncDirectory(folder);
  assert.equal(shellIn(folder, "cat b"), "a");
});

test("remove spares directories, and removeDirectory spares all but empty ones", (files, folder) => {
  shellIn(folder, "mkdir d empty; touch d/f; ln -s empty link");
  assert.throws(() => files.remove(`${folder}/empty`), { name: "FileError" });
  failsWith("ENOTEMPTY", () => files.removeDirectory(`${folder}/d`));
  failsWith("ENOTDIR", () => files.removeDirectory(`${folder}/link`));
  failsWith("EEXIST", () => files.makeDirectory(`${folder}/d`, 0o700));
  files.remove(`${folder}/link`);
  files.remove(`${folder}/d/f`);
  files.removeDirectory(`${folder}/d`);
  assert.deepEqual(files.names(folder, 9), ["empty"]);
});

for (const [label, files] of Object.entries(systems)) {
  Deno.test(`${label}: a full disk fails the write`, { ignore: Deno.build.os !== "linux" }, () => {
    const file = files.reopen("/dev/full");
    assert.throws(() => file.write(bytes("x"), 0), { errno: "ENOSPC", reason: "No space left on device" });
    file.close();
  });
}
