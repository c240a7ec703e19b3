// Directory repositories on file systems that are not quite POSIX, and with more than one user.
import assert from "node:assert/strict";
import { Mount, needsOf } from "../support/mounts.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";

const REMOVE = ["--write-pointers", "--remove-local"];

for (const kind of ["rclone", "exfat", "ntfs", "sshfs", "bindfs"] as const) {
  testWith(needsOf(kind), `a repository on ${kind} is written, pruned and read`, async () => {
    using box = new Sandbox({ large: seededBytes(12 << 20), old: "old" });
    using disk = new Mount(kind, box.path("disk"), { size: "64M" });
    box.env.FIRN_REPO = `${disk.path}/repo`;
    await box.archive();
    Deno.removeSync(`${box.source}/old`);
    await box.archive();
    await box.firn(["forget", "--keep-last", "1"]);
    await box.firn(["prune", "--grace", "0s"]);
    disk.remount();
    box.dropCache();
    assertSameTree(await box.restore(), box.source);
    assert.deepEqual(pathsIn(disk.path).filter((path) => path.endsWith(".tmp")), []);
  });
}

/** Runs a command line with `before` in front of it and `flags` for Deno. */
function run(box, args, { before = [], flags = [], asUser = false, env = {} }) {
  const [program, ...rest] = [...before, ...box.commandLine(args, asUser).toSpliced(2, 0, ...flags)];
  const { code, stderr } = new Deno.Command(program, { args: rest, clearEnv: true, env: box.variables(env) })
    .outputSync();
  return { code, stderr: new TextDecoder().decode(stderr).replace(/\s+/g, " ") };
}

/** Archives with each sync of one of the repository's files failing in these words. */
function archiveUnsynced(box, reason, args = []) {
  Deno.writeTextFileSync(
    box.path("no_sync.js"),
    `Deno.FsFile.prototype.sync = async function () {
      if (this.statSync().isFile) throw new Error("${reason} (os error 1)");
    };`,
  );
  return run(box, ["archive", box.source, "--no-passphrase", ...args], {
    flags: ["--preload", box.path("no_sync.js")],
  });
}

Deno.test("a repository that cannot sync takes backups, but no file is deleted for it", async () => {
  using box = new Sandbox({ file: "content" });
  assert.equal(archiveUnsynced(box, "Operation not supported").code, 0);
  // The second of these runs has nothing to write.
  for (const reason of ["Inappropriate ioctl for device", "Invalid argument"]) {
    const { code, stderr } = archiveUnsynced(box, reason, REMOVE);
    assert.equal(code, 3, stderr);
    assert.match(stderr, /no file was deleted: the repository's file system cannot sync/);
    assert.equal(Deno.readTextFileSync(`${box.source}/file`), "content");
  }
  assert.equal((await box.firn(["cat", "file"])).stdout, "content");
  box.write({ more: "more" });
  assert.equal(archiveUnsynced(box, "Input/output error").code, 1);
});

testWith(["root", "strace"], "no file is deleted where its pointer cannot be synced", async () => {
  using box = new Sandbox({ file: "content" });
  await box.archive();
  const inject = ["-P", box.source, "-e", "trace=fsync", "-e", "inject=fsync:error=EOPNOTSUPP"];
  const before = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", ...inject];
  const { code, stderr } = run(box, ["archive", box.source, ...REMOVE], { before });
  assert.equal(code, 3, stderr);
  assert.match(stderr, /this file system cannot sync/);
  assert.equal(Deno.readTextFileSync(`${box.source}/file`), "content");
});

/** The different owners, groups and modes below a folder. */
function accessBelow(folder) {
  return shell('find "$1" -mindepth 1 -printf "%y %U:%G %m\\n" | sort -u', folder).trim().split("\n");
}

testWith(["root"], "what root adds to a repository is its owner's, and as private as before", async () => {
  using box = new Sandbox({ file: "1" });
  shell('mkdir -m 755 "$1"; chown 1234:99 "$1"', box.repo);
  await box.archive();
  assert.deepEqual(accessBelow(box.repo), ["d 1234:99 700", "f 1234:99 600"]);
  shell('chown 0:99 "$1"; chmod 777 "$1"', box.repo);
  box.write({ file: "22" });
  await box.archive();
  assert.deepEqual(accessBelow(box.repo), ["d 1234:99 700", "f 1234:99 600"]);
});

testWith(["root", "setpriv"], "the members of a group share a repository", () => {
  using box = new Sandbox();
  box.handOver();
  shell('chmod 777 "$1"; mkdir -m 770 "$2"; chgrp 99 "$2"', box.root, box.repo);
  for (const user of ["1001", "1002", "1001"]) {
    box.write({ file: crypto.randomUUID() });
    const home = box.path(user);
    const { code, stderr } = run(box, ["archive", box.source, "--no-passphrase"], {
      before: ["setpriv", "--reuid", user, "--regid", user, "--groups", "99"],
      asUser: true,
      env: { HOME: home, DENO_DIR: `${home}/deno`, FIRN_CACHE_DIR: undefined, FIRN_STATE_DIR: undefined },
    });
    assert.equal(code, 0, stderr);
  }
  assert.deepEqual(accessBelow(box.repo).filter((line) => !/^(d \d+:99 770|f \d+:99 660)$/.test(line)), []);
  assert.equal(box.blobs("snapshots").length, 3);
});

testWith(
  ["mounting", "setpriv"],
  "root leaves nothing in the folders of a user whose HOME sudo has kept",
  () => {
    using box = new Sandbox({ file: "1" });
    box.write({ home: null }, box.root);
    box.handOver();
    using rootHome = new Sandbox();
    const args = ["archive", box.source, "--no-passphrase"];
    const defaults = { FIRN_CACHE_DIR: undefined, FIRN_STATE_DIR: undefined };
    const user = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"];
    const asOwner = () =>
      run(box, args, { before: user, asUser: true, env: { ...defaults, DENO_DIR: box.path("home/deno") } });
    assert.equal(asOwner().code, 0);
    const before = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /root && exec "$@"', rootHome.source];
    for (const env of [defaults, { SUDO_UID: "65534" }]) {
      box.write({ file: crypto.randomUUID() });
      const { code, stderr } = run(box, args, {
        before,
        asUser: true,
        env: { ...env, DENO_DIR: "/root/deno" },
      });
      assert.equal(code, 0, stderr);
    }
    assert.equal(shell('find "$1" -path "$1/bin" -prune -o -user 0 -print', box.root), "");
    assert.ok(pathsIn(rootHome.source).includes(".local/state/firn"));
    assert.equal(asOwner().code, 0);
  },
);

testWith(["Linux", "strace"], "a blob is synced before it gets its name, and its folder after", async () => {
  using box = new Sandbox({ file: "content" });
  await box.archive();
  box.write({ other: "more content" });
  const log = box.path("calls");
  const before = ["strace", "-f", "--seccomp-bpf", "-y", "-o", log, "-e", "trace=fsync,link,linkat"];
  const { code, stderr } = run(box, ["archive", box.source, "--connections", "1"], { before });
  assert.equal(code, 0, stderr);
  const calls = Deno.readTextFileSync(log).split("\n").filter((line) => line.includes(box.repo));
  const links = calls.flatMap((line, at) => {
    const [, file, folder] = /link.*?"(.*?\.tmp)".*"(.*)\/[^/]*"/.exec(line) ?? [];
    return file ? [{ at, file, folder }] : [];
  });
  assert.ok(links.length >= 3, calls.join("\n"));
  const syncs = (path) => (line) => line.includes("fsync(") && line.includes(`<${path}>`);
  for (const { at, file, folder } of links) {
    assert.ok(calls.slice(0, at).some(syncs(file)), `${file} is not synced`);
    assert.ok(calls.slice(at).some(syncs(folder)), `${folder} is not synced`);
  }
});
