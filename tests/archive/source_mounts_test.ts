// Sources on mounts that go away, or that give wrong answers. Neither may pass for deleted files.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { FileError } from "../../src/files/file_system.ts";
import { Mount, needsOf } from "../support/mounts.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { flipBit, seededBytes } from "../support/trees.ts";
import { inProcess, pick, settle } from "./in_process.ts";

const tally = (counts) => pick(counts, "files", "unreadable", "deleted");

testWith(
  needsOf("bindfs"),
  "a former mount point keeps its files, whatever is left in its place",
  async () => {
    using box = new Sandbox({ a: "a" });
    using disk = new Mount("bindfs", join(box.source, "media/usb"));
    box.write({ b: "b", "sub/c": "c" }, disk.path);
    await box.archive();
    disk.unmount();
    for (
      const accident of [
        "echo stray > media/usb/log",
        "rm -r media/usb",
        "echo file > media/usb",
        "rm -r media",
      ]
    ) {
      shell(`cd "$1"; ${accident}`, box.source);
      const run = await box.archive([], { code: 3 });
      assert.deepEqual(tally(run), { files: 3, unreadable: 2, deleted: 0 }, accident);
      assert.match(
        run.stderr,
        /^warning: media(\/usb)?: cannot be read: It (was|held) a mount point.*--force/,
      );
    }
    assert.equal((await box.archive(["--exclude", "usb", "--exclude", "media", "--dry-run"])).deleted, 2);
    assert.equal((await box.archive(["--force"])).deleted, 2);
    assert.equal((await box.archive()).status, "unchanged");
  },
);

testWith(needsOf("bindfs"), "stray files do not stand in for a source whose disk is unmounted", async () => {
  using box = new Sandbox();
  using disk = new Mount("bindfs", box.source);
  const tree = { "photos/a": "a", "photos/b": "b" };
  const sources = [box.source, join(box.source, "photos")];
  box.write(tree);
  for (const source of sources) await box.firn(["archive", source, "--no-passphrase"]);
  disk.unmount();
  box.write({ "photos/stray": "x", "photos/another": "y" });
  for (const source of sources) {
    assert.equal((await box.json(["archive", source], { code: 4 })).error.code, "source-unmounted");
  }
  assert.equal((await box.json(["archive", sources[1], "--force"])).deleted, 2);
  // The files have moved from the disk to the folder below it.
  box.write(tree);
  assert.equal((await box.archive()).deleted, 0);
});

testWith(needsOf("tmpfs"), "the summary names the mounts that were skipped, on every run", async () => {
  using box = new Sandbox({ a: "a", "jail/proc": null });
  using disk = new Mount("tmpfs", join(box.source, "deep/disk"));
  box.write({ b: "b" }, disk.path);
  const proc = join(box.source, "jail/proc");
  shell('mount -t proc proc "$1"', proc);
  using _proc = { [Symbol.dispose]: () => void shell('umount "$1"', proc) };
  assert.deepEqual(pick(await box.archive(), "files", "skippedMounts"), {
    files: 2,
    skippedMounts: [{ path: "jail/proc", reason: "kernel" }],
  });
  assert.match(
    (await box.firn(["archive", box.source])).stdout,
    /^No change.*kernel's virtual files:\n {2}jail\/proc\n/s,
  );
  const { stdout } = await box.firn(["archive", box.source, "--one-file-system"]);
  assert.match(stdout, /Skipped because of --one-file-system:\n {2}deep\/disk\n/);
});

testWith(needsOf("tmpfs"), "a login's own mount may go without a warning, and a disk's may not", async () => {
  using box = new Sandbox();
  // In a namespace of its own, so that the machine's /run stays as it is.
  const script = `mount -t tmpfs none /run; cd /run; mkdir -p user/1000 media/usb
    for at in user/1000 media/usb; do mount -t tmpfs none $at; echo 1 > $at/f; done
    "$@" > /dev/null; umount user/1000 media/usb; rmdir user/1000 media/usb; "$@"`;
  const archive = box.commandLine(["archive", "/run", "--no-passphrase", "--json"]);
  const { stdout } = await new Deno.Command("unshare", {
    args: ["-m", "bash", "-ec", script, "bash", ...archive],
    clearEnv: true,
    env: box.variables(),
  }).output();
  assert.deepEqual(tally(JSON.parse(new TextDecoder().decode(stdout))), {
    files: 1,
    unreadable: 1,
    deleted: 1,
  });
});

for (const kind of ["exfat", "sshfs"]) {
  testWith(
    needsOf(kind),
    `after ${kind} is mounted again, the summary says why files were read`,
    async () => {
      using box = new Sandbox();
      using disk = new Mount(kind, box.source);
      const names = ["d", "c", "b", "a"];
      box.write(Object.fromEntries(names.map((name, at) => [name, seededBytes(1 << 20, at + 1)])));
      // Both give out inodes in the order in which names are first used.
      const remount = (order) => (disk.remount(), shell(`cd "$1"; stat ${order}`, box.source));
      shell('touch -d 2020-01-01 "$1"/*', box.source);
      remount("d c b a");
      await box.archive();
      flipBit(join(box.source, "b"), 10_000);
      shell('touch -d 2020-01-01 "$1"/b', box.source);
      remount("a b c d");
      const { stdout } = await box.firn(["archive", box.source]);
      assert.match(
        stdout,
        /1 modified.*4 files were read again, because firn could not be sure.*--fast-hash/s,
      );
      remount("d c b a");
      assert.deepEqual(pick(await box.archive(["--fast-hash"]), "rehashed", "reread"), {
        rehashed: 0,
        reread: 0,
      });

      await box.archive();
      flipBit(join(box.source, "c"), 10_000);
      shell('touch -d 2020-01-01 "$1"/c', box.source);
      assert.equal((await box.archive()).modified, 1, "an edit between the samples, while it stays mounted");
    },
  );
}

testWith(
  ["strace", "setfattr", "getfattr"],
  "an error from extended attributes costs neither content nor the earlier attributes",
  async () => {
    using box = new Sandbox({ "sub/file": "old", link: { link: "sub" } });
    shell('cd "$1"; setfattr -n user.note -v kept sub sub/file', box.source);
    await box.archive();
    box.write({ "sub/file": "new", large: seededBytes(2 << 20) });
    shell('cd "$1"; setfattr -n user.later -v read large; ln -sfn elsewhere link', box.source);
    await settle();
    const failingWith = async (errno, ...args) => {
      const calls = "llistxattr,flistxattr";
      const tracing = [
        "-fqq",
        "--seccomp-bpf",
        "-o/dev/null",
        `-etrace=${calls}`,
        `-einject=${calls}:error=${errno}`,
      ];
      const { code, stderr } = await new Deno.Command("strace", {
        args: [...tracing, ...box.commandLine(["archive", box.source, "-q", ...args])],
        clearEnv: true,
        env: box.variables(),
      }).output();
      return { code, stderr: new TextDecoder().decode(stderr) };
    };
    assert.deepEqual(await failingWith("ENODATA", "--name", "none"), { code: 0, stderr: "" });
    const { code, stderr } = await failingWith("EIO", "--write-pointers", "--remove-local");
    assert.equal(code, 3);
    assert.match(
      stderr,
      /sub\/file: its extended attributes cannot be read: Input\/output error.*earlier attributes/,
    );
    assert.ok(existsSync(join(box.source, "sub/file")));
    const name = ["--name", `${Deno.hostname()}:${box.source}`];
    const shown = 'cd "$1"; cat sub/file; readlink link; getfattr -d --only-values sub sub/file large';
    assert.equal(shell(shown, await box.restore(name)), "newelsewhere\nkeptkept");
    await box.archive();
    assert.equal(shell(shown, await box.restore(name)), "newelsewhere\nkeptkeptread");
  },
);

Deno.test("a name that is listed but cannot be found keeps its earlier version", async () => {
  using firn = await inProcess({ file: "1", "folder/inner": "2", fine: "3" });
  await firn.archive();
  const isGhost = (path) => /\/(file|folder)$/.test(path);
  const missing = (real, path, ...rest) => {
    if (isGhost(path)) throw new FileError("ENOENT", "No such file or directory", "open", path);
    return real(path, ...rest);
  };
  for (const failing of [["find"], ["open", "names"]]) {
    firn.intercept("signature", () => undefined);
    for (const call of failing) {
      firn.intercept(
        call,
        call === "find" ? (find, path) => isGhost(path) ? undefined : find(path) : missing,
      );
    }
    assert.deepEqual(tally((await firn.archive({ trust: "nothing" })).counts), {
      files: 3,
      unreadable: 2,
      deleted: 0,
    });
    assert.match(
      firn.problems().join(),
      /^file: cannot be read: Its folder lists it.*,folder: cannot be read/,
    );
    firn.stopIntercepting();
  }
});

Deno.test("a folder that lists a name twice is archived, and nothing else that it says is trusted", async () => {
  using firn = await inProcess({ "d/twice": "1", "d/unlisted": "2", "d/sub/hidden": "3", other: "4" });
  await firn.archive();
  firn.intercept("signature", () => undefined);
  firn.intercept(
    "names",
    (names, path, limit) =>
      names(path, limit).filter((name) => name !== "hidden").map((name) =>
        name === "unlisted" ? "twice" : name
      ),
  );
  firn.intercept("find", (find, path) => path.endsWith("/hidden") ? undefined : find(path));
  const { counts } = await firn.archive();
  assert.deepEqual(tally(counts), { files: 4, unreadable: 1, deleted: 0 });
  assert.deepEqual(pick(counts, "rehashed", "reused"), { rehashed: 2, reused: 1 });
  assert.match(
    firn.problems().join(),
    /^d\/twice: its folder lists this name twice.*d\/sub\/hidden: cannot be read/,
  );
  assert.equal((await firn.archive({ writePointers: true, removeLocal: [] })).counts.removed, 0);
  assert.equal((await firn.archive({ force: true })).counts.deleted, 1);
});
