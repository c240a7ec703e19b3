import assert from "node:assert/strict";
import { join } from "node:path";
import { FileError } from "../../src/files/file_system.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";
import { inProcess, pick, settle } from "./in_process.ts";

const MiB = 1 << 20;

function inTmpfs() {
  const root = Deno.makeTempDirSync({ dir: "/dev/shm" });
  return {
    source: join(root, "source"),
    target: join(root, "target"),
    [Symbol.dispose]: () => Deno.removeSync(root, { recursive: true }),
  };
}

Deno.test("chmod 000 on a changed file, then on its folder, keeps what was there and says so every run", async () => {
  using box = new Sandbox({ "dir/file": "old", "dir/sub/other": "other", fine: "fine" });
  box.handOver();
  const partial = { unprivileged: true, code: 3 };
  const marks = async () =>
    Object.fromEntries(
      (await box.rows(["ls", "--unreadable"], { unprivileged: true })).map((
        row,
      ) => [row.path, row.unreadableSince]),
    );
  await box.archive([], { unprivileged: true });

  shell('cd "$1"; echo new > dir/file; chmod 000 dir/file', box.source);
  for (const status of ["created", "unchanged"]) {
    const run = await box.archive([], partial);
    assert.deepEqual(pick(run, "status", "files", "unreadable", "deleted"), {
      status,
      files: 3,
      unreadable: 1,
      deleted: 0,
    });
    assert.match(
      run.stderr,
      /^warning: dir\/file: cannot be read: Permission denied. Its earlier version is kept/,
    );
  }
  const { "dir/file": since } = await marks();

  for (const mode of ["000", "444"]) {
    shell('chmod $2 "$1/dir"', box.source, mode);
    const run = await box.archive([], partial);
    assert.deepEqual(pick(run, "files", "unreadable", "deleted"), { files: 3, unreadable: 2, deleted: 0 });
    assert.match(
      run.stderr,
      /^warning: dir: cannot be read: Permission denied. Its 2 earlier files are kept.*\n$/,
    );
  }
  const marked = await marks();
  assert.equal(marked["dir/file"], since);
  assert.ok(marked.dir > since);
  assert.equal((await box.rows(["snapshots"], { unprivileged: true })).at(-1).unreadable, 2);
  const restored = await box.restore([], { unprivileged: true, code: null });
  assert.equal(Deno.readTextFileSync(join(restored, "dir/file")), "old");

  shell('cd "$1"; chmod 755 dir; chmod 644 dir/file', box.source);
  assert.equal((await box.archive([], { unprivileged: true })).modified, 1);
  assert.deepEqual(await marks(), {});
});

Deno.test("a new unreadable file is named and left out, and an unreadable source loses nothing", async () => {
  using box = new Sandbox({ fine: "fine", new: "new" });
  shell('chmod 000 "$1/new"', box.source);
  box.handOver();
  const run = await box.archive([], { unprivileged: true, code: 3 });
  assert.deepEqual(pick(run, "files", "unreadable"), { files: 1, unreadable: 1 });
  assert.match(run.stderr, /warning: new: cannot be read: Permission denied. It is left out/);
  shell('chmod 000 "$1"', box.source);
  const locked = await box.archive([], { unprivileged: true, code: 3 });
  assert.deepEqual(pick(locked, "files", "deleted"), { files: 1, deleted: 0 });
  const first = await box.archive(["--name", "other"], { unprivileged: true, code: 1 });
  assert.match(first.error.message, /Permission denied/);
});

Deno.test("a read error halfway through a large file keeps its earlier version", async () => {
  using firn = await inProcess({ large: seededBytes(20 * MiB), z: "z" });
  const before = await firn.entries((await firn.archive()).snapshot);
  firn.box.write({ large: seededBytes(20 * MiB, 2), z: seededBytes(2 * MiB, 3) });
  let reads = 0;
  firn.afterReading("large", () => {
    if (++reads === 2) throw new FileError("EIO", "Input/output error", "read", "large");
  });
  const { snapshot } = await firn.archive();
  assert.deepEqual((await firn.entries(snapshot)).large.content, before.large.content);
  assert.match(firn.problems().join(), /^large: cannot be read: Input\/output error/);
  assert.deepEqual(Deno.readFileSync(join(await firn.restore(snapshot), "z")), seededBytes(2 * MiB, 3));
});

Deno.test("an unreadable file whose content the repository has lost is marked, until it is read again", async () => {
  using firn = await inProcess({ file: "content" });
  await firn.archive();
  for (const name of firn.store.blobs.keys()) if (name.startsWith("data/")) firn.store.blobs.delete(name);
  firn.afterReading("file", () => {
    throw new FileError("EIO", "Input/output error", "read", "file");
  });
  const { snapshot, counts } = await firn.archive();
  assert.equal((await firn.entries(snapshot)).file.lost, true);
  assert.equal(counts.lost, 1);
  assert.match(firn.problems()[1], /^file: the repository has no good copy/);
  firn.stopIntercepting();
  assert.deepEqual(pick((await firn.archive()).counts, "lost", "problems"), { lost: 0, problems: 0 });
});

Deno.test("a file that vanishes mid-run is simply gone, and one swapped for a FIFO cannot hang the run", async () => {
  using firn = await inProcess({ stays: "1", swapped: "2", vanishes: "3" });
  await firn.archive();
  firn.intercept("open", (open, path) => {
    if (path.endsWith("vanishes")) Deno.removeSync(path);
    if (path.endsWith("swapped")) shell('rm "$1"; mkfifo "$1"', path);
    return open(path);
  });
  const { counts } = await firn.archive({ trust: "nothing" });
  assert.deepEqual(pick(counts, "files", "deleted", "unreadable"), { files: 2, deleted: 1, unreadable: 1 });
  assert.match(firn.problems().join(), /^swapped: cannot be read: Something that is not a regular file/);
});

Deno.test("a disk that goes mid-run does not pass for deleted files", async () => {
  using firn = await inProcess({ a: "1", b: "2", c: "3" });
  await firn.archive();
  firn.afterReading("a", () => Deno.renameSync(firn.box.source, firn.box.path("away")));
  await assert.rejects(firn.archive({ trust: "nothing" }), { code: "source-vanished" });
  assert.equal((await firn.snapshots()).length, 1);
});

for (const [kind, size] of [["small", 1000], ["large", 9 * MiB]]) {
  Deno.test(`a ${kind} file that changes while it is read is read again, five times at most`, async () => {
    using firn = await inProcess({ log: seededBytes(size) });
    const path = join(firn.box.source, "log");
    let changesLeft = 5;
    firn.afterReading("log", () => changesLeft-- > 0 && Deno.writeTextFileSync(path, "x", { append: true }));
    const calm = await firn.archive();
    assert.deepEqual(firn.problems(), []);
    assert.deepEqual(
      Deno.readFileSync(join(await firn.restore(calm.snapshot), "log")),
      Deno.readFileSync(path),
    );

    changesLeft = Infinity;
    const restless = await firn.archive({ trust: "nothing" });
    assert.match(firn.problems().join(), /^log: it changed during each of 6 reads/);
    const kept = Deno.readFileSync(join(await firn.restore(restless.snapshot), "log"));
    assert.equal(kept.length, size + 10);
    assert.deepEqual(kept, Deno.readFileSync(path).subarray(0, kept.length));

    changesLeft = 0;
    await settle();
    assert.equal((await firn.archive()).counts.rehashed, 1);
  });
}

Deno.test("a 100 MB log that is appended to throughout is kept as it stood at some moment, and marked", async () => {
  using box = new Sandbox({ log: seededBytes(100_000_000) });
  const path = join(box.source, "log");
  const writer = new Deno.Command("bash", {
    args: ["-c", 'while :; do echo line; sleep 0.001; done >> "$0"', path],
  }).spawn();
  const run = await box.archive([], { code: 3 }).finally(() => (writer.kill(), writer.status));
  assert.match(run.stderr, /log: it changed during each of 6 reads/);
  const restore = await box.json(["restore", box.path("target")]);
  const restored = box.path("target", "log");
  assert.equal(Deno.statSync(restored).size, run.bytes);
  shell('cmp -n "$3" "$1" "$2"', restored, path, `${run.bytes}`);

  assert.deepEqual([run.changing, restore.changing], [1, 1]);
  for (const { stderr } of [restore, await box.firn(["cat", "log"]), await box.firn(["export"])]) {
    assert.match(stderr, /log changed while it was archived/);
  }
  assert.match((await box.firn(["ls", "--unreadable"])).stdout, /^log .*changing while read since/);
  assert.match((await box.firn(["snapshots"])).stdout, /1 changed while read/);
});

Deno.test("a file whose size says nothing of its content is read to its end", async () => {
  using box = new Sandbox();
  await box.firn([
    "archive",
    "/proc/sys/kernel",
    "--no-passphrase",
    "--exclude",
    "*",
    "--exclude",
    "!ostype",
  ]);
  assert.equal((await box.firn(["cat", "ostype"])).stdout, "Linux\n");
});

Deno.test("a path too long for the system is named, and the rest is archived", async () => {
  using box = new Sandbox({ fine: "fine" });
  shell(
    'cd "$1"; for n in $(seq 17); do mkdir $2; cd $2; done; echo deep > file',
    box.source,
    "d".repeat(250),
  );
  const run = await box.archive([], { code: 3 }).finally(() => shell('rm -r "$1"/d*', box.source));
  assert.match(run.stderr, /cannot be read: File name too long/);
  assert.equal(run.files, 1);
});

// Few file systems but tmpfs take such sizes.
testWith(
  ["/dev/shm"],
  "a file of 8 PiB counts as unreadable, and files that only add up to more are stored",
  async () => {
    using box = new Sandbox();
    using paths = inTmpfs();
    const { source, target } = paths;
    const largest = String(Number.MAX_SAFE_INTEGER);
    shell(
      'mkdir "$1"; cd "$1"; truncate -s 8P over; truncate -s $2 a b; printf x | dd of=b bs=1 seek=5P conv=notrunc status=none',
      source,
      largest,
    );
    await box.firn(["init", "--no-passphrase"]);

    const { stderr } = await box.firn(["archive", source], { code: 3 });
    assert.match(stderr, /over: cannot be read: It holds 8 PiB or more. It is left out/);
    await box.firn(["check", "--read-data"]);
    await box.firn(["restore", target]);
    assert.equal(
      shell('cd "$1"; stat -c "%n %s" *; dd if=b bs=1 skip=5P count=1 status=none', target),
      `a ${largest}\nb ${largest}\nx`,
    );
  },
);

// Few file systems but tmpfs take so many, and it does since Linux 6.6.
testWith(
  ["/dev/shm", "Linux 6.6", "getfattr"],
  "a file with over 9 MiB of extended attributes is stored without them, and one with less keeps them",
  async () => {
    using box = new Sandbox();
    using paths = inTmpfs();
    const { source, target } = paths;
    shell(
      `mkdir "$1"; cd "$1"; value=$(printf %65000s)
     fill() { touch $1; for at in $(seq $2); do setfattr -n user.$at -v "$value" $1; done; }
     fill under 145; fill over 146`,
      source,
    );
    await box.firn(["init", "--no-passphrase"]);

    const { stderr } = await box.firn(["archive", source], { code: 3 });
    assert.match(stderr, /over: its extended attributes cannot be read: They take over 9 MiB/);
    await box.firn(["restore", target]);
    assert.equal(shell('cd "$1"; ls; getfattr under | grep -c user', target), "over\nunder\n145\n");
  },
);
