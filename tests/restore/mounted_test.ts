// Restores onto real file systems: what they cannot hold, and what outlasts a power cut.
import assert from "node:assert/strict";
import { Mount, needsOf } from "../support/mounts.ts";
import { testWith } from "../support/needs.ts";
import { CHECKOUT, Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";

const MARKER = ".firn-restore";
const SMALL = Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`dir/${at}`, `file ${at}`]));

testWith(needsOf("ext4"), "a power cut as a restore ends loses nothing, on any disk below it", async () => {
  using box = new Sandbox({ ...SMALL, large: seededBytes(3 << 20), "inner/file": "inner" });
  await box.archive();
  using outer = new Mount("ext4", box.path("disk"));
  using inner = new Mount("ext4", box.path("disk/out/inner"));
  await box.firn(["restore", box.path("disk/out"), "--conflict", "overwrite"]);
  // An image holds what has reached the disk, and nothing of the page cache.
  using outerCopy = new Mount("ext4", box.path("copy"), { image: outer.backing });
  using _innerCopy = new Mount("ext4", box.path("copy/out/inner"), { image: inner.backing });
  shell('diff -r -x lost+found "$1" "$2" >&2', box.source, `${outerCopy.path}/out`);
});

/** Restores under strace, and gives the calls that it saw. */
function traced(box, target, options, env = {}) {
  const log = box.path("trace");
  const args = ["-f", "-y", "--seccomp-bpf", "-o", log, ...options, ...box.commandLine(["restore", target])];
  const { code, stderr } = new Deno.Command("strace", { args, clearEnv: true, env: box.variables(env) })
    .outputSync();
  return { code, stderr: new TextDecoder().decode(stderr), calls: Deno.readTextFileSync(log).split("\n") };
}

testWith(["root", "strace"], "a failed sync fails the restore, and its marker stays", async () => {
  using box = new Sandbox(SMALL);
  await box.archive();
  const target = box.path("out");
  const failed = traced(box, target, ["-e", "trace=syncfs,fsync", "-e", "inject=syncfs:error=EIO"]);
  assert.equal(failed.code, 1);
  assert.match(failed.stderr, /Cannot sync .*out: Input\/output error/s);
  assert.ok(pathsIn(target).includes(MARKER));
  assert.equal(failed.calls.filter((call) => call.includes("syncfs(")).length, 1);
  assert.deepEqual(failed.calls.filter((call) => call.includes(`${target}/dir`)), []);

  const unsupported = traced(box, target, ["-e", "trace=syncfs", "-e", "inject=syncfs:error=EOPNOTSUPP"]);
  assert.equal(unsupported.code, 0);
  assert.match(unsupported.stderr, /this file system cannot sync/);
  assertSameTree(target, box.source);
});

testWith(
  ["root", "strace"],
  "with many folders the disk is synced twice, and a failure of the first counts",
  async () => {
    using box = new Sandbox(Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`${at}/file`, ""])));
    await box.archive();
    const syncsIn = ({ calls }) => calls.filter((call) => call.includes("syncfs(")).length;
    const failed = traced(box, box.path("failed"), ["-e", "trace=syncfs", "-e", "inject=syncfs:error=EIO"]);
    assert.deepEqual([failed.code, syncsIn(failed)], [1, 1]);
    assert.match(failed.stderr, /Cannot sync .*failed: Input\/output error/s);
    assert.ok(pathsIn(box.path("failed")).includes(MARKER));

    const synced = traced(box, box.path("out"), ["-e", "trace=syncfs"]);
    assert.deepEqual([synced.code, syncsIn(synced)], [0, 2]);
    assertSameTree(box.path("out"), box.source);
  },
);

testWith(
  [...needsOf("bindfs"), "strace"],
  "where no sync covers the disk, each file and folder gets one",
  async () => {
    using box = new Sandbox(SMALL);
    await box.archive();
    using disk = new Mount("bindfs", box.path("disk"));
    for (const [target, system] of [[`${disk.path}/out`, undefined], [box.path("out"), "portable"]]) {
      const { code, calls } = traced(box, target, ["-e", "trace=fsync,unlink,unlinkat"], {
        FIRN_FILE_SYSTEM: system,
      });
      const before = calls.slice(0, calls.findIndex((call) => call.includes(`${MARKER}"`)));
      const syncs = before.filter((call) => call.includes("fsync(") && call.includes(`${target}/dir`));
      assert.deepEqual([code, syncs.length], [0, 21]);
    }
  },
);

testWith(["Linux"], "as on macOS, the disk is synced whole, and a failure counts", async () => {
  using box = new Sandbox(SMALL);
  await box.archive();
  const [failed, synced] = ["5", "0"].map((errno) =>
    new Deno.Command(Deno.execPath(), {
      args: ["run", "-A", `${CHECKOUT}/tests/support/foreign_system.ts`, "restore", box.path("out")],
      cwd: box.root,
      clearEnv: true,
      env: box.variables({
        FOREIGN_SYSTEM: "darwin",
        FOREIGN_PROGRAM: `file://${CHECKOUT}/${Deno.env.get("FIRN_TEST_BUNDLE") ?? "main.ts"}`,
        FOREIGN_SYNC_ERRNO: errno,
      }),
    }).outputSync()
  );
  const shown = [failed, synced].map(({ code, signal, stderr }) =>
    `Exit ${signal ?? code}:\n${new TextDecoder().decode(stderr)}`
  );
  assert.deepEqual([failed.code, synced.code], [1, 0], shown.join("\n"));
  assert.match(shown[0], /Cannot sync .*: Input\/output error/);
});

const LIMITS = {
  exfat: [
    "cannot set the owner",
    "does not keep the mode",
    "cannot hold symlinks",
    "cannot hold FIFOs",
    "not a hard link",
  ],
  ntfs: ["does not keep the owner", "does not keep the mode"],
  rclone: [
    "does not keep the owner",
    "does not keep the mode",
    "cannot hold symlinks",
    "cannot hold FIFOs",
    "not a hard link",
  ],
  sshfs: ["does not keep the owner", "does not keep the time", "cannot hold FIFOs"],
  bindfs: [],
};

for (const [kind, causes] of Object.entries(LIMITS)) {
  testWith(
    needsOf(kind),
    `${kind} gets all that it can hold, and one line for each thing that it cannot`,
    async () => {
      using box = new Sandbox({ ...SMALL, large: seededBytes(9 << 20), empty: "", link: { link: "large" } });
      shell(
        `cd "$1"; ln dir/0 hard; mkfifo fifo; truncate -s 2M hole; truncate -s 3M sparse; echo x >> sparse
      truncate -s 5M sparse; chown -hR 1234:1234 .; chmod 640 dir/*; chown -h 7:7 link
      find . -exec touch -h -d @1000000000 {} +; touch -h -d @1100000000 link`,
        box.source,
      );
      await box.archive();
      using disk = new Mount(kind, box.path("disk"));
      const target = `${disk.path}/out`;
      const { stderr } = await box.firn(["restore", target], { code: causes.length > 0 ? 3 : 0 });
      const lines = stderr.split("\n").filter((line) => /warning/i.test(line));
      assert.deepEqual(
        lines.map((line) => causes.find((cause) => line.includes(cause)) ?? line).sort(),
        causes.toSorted(),
      );
      disk.remount();
      shell('diff -r -x link -x fifo "$1" "$2" >&2', box.source, target);
      assert.equal(shell('find "$1" -type f -printf "%Ts\\n" | sort -u', target), "1000000000\n");
      assert.equal(shell('find "$1" -name ".firn-*" -o -name "firn-staging-*"', box.root), "");
    },
  );
}

testWith(needsOf("rclone"), "a rerun onto rclone's mount finds its files identical", async () => {
  using box = new Sandbox({ file: "x" });
  await box.archive();
  using disk = new Mount("rclone", box.path("disk"));
  await box.firn(["restore", disk.path]);
  assert.equal((await box.json(["restore", disk.path])).identical, 1);
});

testWith(needsOf("exfat"), "names that exFAT cannot tell apart are never merged", async () => {
  using box = new Sandbox({ Readme: "upper", readme: "lower", "Docs/a": "a", "docs/b": "b", "why?": "" });
  await box.archive();
  using disk = new Mount("exfat", box.path("disk"));
  for (const flags of [[], ["--conflict", "overwrite"], ["--conflict", "overwrite"]]) {
    const { metadataOnly, stderr } = await box.json(["restore", disk.path, ...flags], { code: 3 });
    assert.match(stderr, /Cannot restore readme/);
    assert.match(stderr, /Cannot restore docs/);
    assert.match(stderr, /why\?: This file system does not allow \? in a name/);
    assert.equal(metadataOnly, 0);
    assert.deepEqual(pathsIn(disk.path), ["Docs", "Docs/a", "Readme"]);
    assert.equal(Deno.readTextFileSync(`${disk.path}/Readme`), "upper");
    disk.remount();
  }
});

testWith(
  needsOf("bindfs"),
  "an owner or mode that is ignored is found on any file, and lends no rights",
  async () => {
    using box = new Sandbox({ a: "fits", b: "other owner", c: "set-id", "folder/d": "fits" });
    shell('cd "$1"; chown 7:7 b c folder; chmod 4755 c', box.source);
    await box.archive();
    using disk = new Mount("bindfs", box.path("disk"), { options: "--chown-ignore --chgrp-ignore" });
    const { stderr } = await box.firn(["restore", `${disk.path}/out`], { code: 3 });
    assert.match(stderr, /b, c, folder: this file system does not keep the owner/);
    assert.equal(shell('stat -c "%u %a" "$1/out/c"', disk.backing), "0 755\n");
  },
);

Deno.test("a day without a snapshot restores the state of that day, but forgets nothing", async () => {
  using box = new Sandbox({ file: "then" });
  await box.archive();
  const [{ time }] = await box.rows(["snapshots"]);
  // The next millisecond has no snapshot, as a day without a change has none.
  const date = new Date(Date.parse(time) + 1).toISOString();
  box.write({ file: "later" });
  await box.archive();
  assert.equal(Deno.readTextFileSync(`${await box.restore(["--snapshot", date])}/file`), "then");
  await box.firn(["forget", date], { code: 1 });
  assert.equal((await box.rows(["snapshots"])).length, 2);
});

Deno.test("a snapshot in the folder's place is refused", async () => {
  using box = new Sandbox({ file: "x" });
  await box.archive();
  const [{ id }] = await box.rows(["snapshots"]);
  const before = pathsIn(box.root).filter((path) => !path.includes("/"));
  for (const typed of ["latest", "latest~1", id.slice(0, 5), "0cebecdf"]) {
    const { stderr } = await box.firn(["restore", typed], { code: 2 });
    assert.ok(stderr.includes(`--snapshot ${typed}`), stderr);
  }
  assert.deepEqual(pathsIn(box.root).filter((path) => !path.includes("/")), before);
  for (const args of [["./latest"], ["latest"], ["20260630"], [id, "--snapshot", id]]) {
    await box.firn(["restore", ...args]);
    assert.deepEqual(pathsIn(box.path(args[0])), ["file"]);
  }
});
