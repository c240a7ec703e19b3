// firn mount, as other programs see it. The mount is served by another process, or by this thread while the
// reader runs in another.
import assert from "node:assert/strict";
import { archiveBackup } from "../../src/api/archive.ts";
import { forget } from "../../src/api/forget.ts";
import { mount } from "../../src/api/mount.ts";
import { prune } from "../../src/api/prune.ts";
import { sleep } from "../../src/base/concurrency.ts";
import { StoreError } from "../../src/store/store.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { describeTree, seededBytes } from "../support/trees.ts";

const NEEDS = ["FUSE", "fusermount3"];
const AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups";

const isMounted = (folder) => Deno.readTextFileSync("/proc/mounts").includes(` ${folder} `);

/** Starts `firn mount`, and returns once it has said that the folder is mounted. */
async function started(box, ...flags) {
  const folder = box.path("mnt");
  const child = box.spawn(["mount", folder, "--json", ...flags]);
  const reader = child.stdout.getReader();
  assert.equal(JSON.parse(new TextDecoder().decode((await reader.read()).value)).status, "mounted");
  reader.releaseLock();
  const ended = child.output();
  const end = async (signal) => {
    if (isMounted(folder)) child.kill(signal);
    return (await ended).code;
  };
  return { folder, end, [Symbol.asyncDispose]: () => end("SIGTERM") };
}

/** Mounts a box's repository from this thread. `run` gives all that a script prints in the mount. */
async function served(box, request = {}, options = {}) {
  const [folder, stop, ready] = [box.path("mnt"), new AbortController(), Promise.withResolvers()];
  const onEvent = ({ kind }) => kind === "mounted" && ready.resolve();
  const job = box.call(mount, { folder, ...request }, { ...options, signal: stop.signal, onEvent });
  await Promise.race([ready.promise, job]);
  return {
    async run(script) {
      const args = ["-c", `exec 2>&1; cd "$0"; ${script}`, folder];
      return new TextDecoder().decode((await new Deno.Command("bash", { args }).output()).stdout).trim();
    },
    async [Symbol.asyncDispose]() {
      stop.abort();
      await job;
    },
  };
}

const archive = (box, name = "n") => box.call(archiveBackup, { name, operands: [box.source], force: true });

testWith(
  [...NEEDS, "setfacl", "getfattr"],
  "a mounted snapshot is the source, and a signal unmounts it",
  async () => {
    const many = Array.from({ length: 300 }, (_, at) => [`many/${at}`, `${at}`]);
    using box = new Sandbox({
      ...Object.fromEntries(many),
      ...{ large: seededBytes(5 << 20), "d/a": "a", empty: "", none: null, link: { link: "d/é" } },
    });
    shell(
      `cd "$1"; ln d/a second; echo x > $'byte\\xff'; mkfifo pipe; mknod device c 300 70000; truncate -s 5G holes
    echo end >> holes; chown 12:34 d/a; chmod 4751 large; setfattr -n user.note -v 0x00ff large
    setfacl -m u:12:r empty; touch -d '1960-01-01 01:02:03.123456789' d; touch -d 2200-01-01 empty`,
      box.source,
    );
    await box.archive(["--name", "nas:/srv/data"]);
    await using mounted = await started(box);
    const latest = `${mounted.folder}/nas_srv_data/latest`;
    const details = (root) =>
      shell(
        `cd "$1"; find . -printf '%p %y %m %U:%G %T@ %l\\n' ! -type d -printf '%p %s %n\\n' | sort
      getfattr -dm - large empty; stat -c %t:%T device; tail -c 9 holes; [ d/a -ef second ]`,
        root,
      );
    assert.equal(details(latest), details(box.source));
    shell('diff -r --no-dereference -x holes -x pipe -x device "$1/" "$2" >&2', latest, box.source);
    assert.match(shell('touch "$1/new" 2>&1 || true', latest), /Read-only/);
    box.write({ other: "x" }, box.root);
    const { stdout } = await box.firn(["archive", box.root, "--dry-run", "--exclude", "/source"]);
    assert.match(stdout, /`firn mount` shows backups there:\s+mnt/);
    using _busy = Deno.openSync(`${latest}/large`);
    assert.equal(await mounted.end("SIGINT"), 0);
    assert.ok(!isMounted(mounted.folder));
  },
);

testWith(
  [...NEEDS, "setpriv"],
  "only --allow-other lets others in, and kill -9 leaves no dead mount",
  async () => {
    using box = new Sandbox({ open: "open", closed: "closed" });
    shell('chmod 755 "$1" "$2"; chmod 600 "$2/closed"', box.root, box.source);
    await box.archive();
    for (const [flags, seen] of [[[], ""], [["--allow-other"], "open"]]) {
      await using mounted = await started(box, "--snapshot", "latest", ...flags);
      assert.deepEqual(describeTree(mounted.folder), describeTree(box.source));
      assert.equal(shell(`${AS_NOBODY} cat "$1/open" "$1/closed" || true`, mounted.folder), seen);
      await mounted.end("SIGKILL");
      for (let tries = 0; isMounted(mounted.folder); await sleep(10)) assert.ok(++tries < 500);
    }
  },
);

testWith(NEEDS, "each backup has a folder, with its snapshots by date", async () => {
  using box = await new MemoryBox({ file: "1" }).init();
  for (const name of ["a/b", "a:b", ".."]) await archive(box, name);
  box.write({ file: "22" });
  await archive(box, "a/b");
  await assert.rejects(box.call(mount, { folder: box.source }), /not empty/);
  await assert.rejects(served(box, { name: "other" }), /No snapshot is named "other"/);
  await using mounted = await served(box);
  assert.match(await mounted.run("LC_ALL=C ls"), /^_\.\na_b\na_b_[0-9a-f]{8}$/);
  assert.match(await mounted.run("ls a_b"), /^(\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d\w*\n){2}latest$/);
  assert.equal(await mounted.run("cat a_b/latest/file a_b_*/latest/file"), "221");
});

testWith(
  NEEDS,
  "a file that is lost or in the Archive tier fails with its reason, and nothing is requested",
  async () => {
    using box = await new MemoryBox({ lost: "lost" }).init({ hasTiers: true }, "archive");
    await archive(box);
    const [first] = box.names("data/");
    box.write({ cold: "cold" });
    await archive(box);
    box.lose(first);
    const operations = new Set();
    await using mounted = await served(box, { snapshot: "latest" }, {
      hook: ({ operation }) => void operations.add(operation),
    });
    assert.equal((await mounted.run("cat cold lost cold")).match(/Input\/output error/g).length, 3);
    assert.deepEqual(
      box.warnings.map((line) =>
        /^Cannot read (\w+):.*?(Archive tier|missing from the repository)/i.exec(line)?.[1]
      ),
      ["cold", "lost"],
    );
    assert.deepEqual([...operations].filter((operation) => !/^(list|read)/.test(operation)), []);
  },
);

testWith(NEEDS, "a mount outlasts an outage and a prune, and then shows the new snapshot", async () => {
  using box = await new MemoryBox({ stays: "stays", more: "more", goes: seededBytes(50_000) }).init();
  const { snapshot } = await archive(box);
  let isDown = false;
  const hook = () => {
    if (isDown) throw new StoreError("unreachable", "The store is down.");
  };
  await using mounted = await served(box, {}, { hook });
  const first = await mounted.run("readlink n/latest");
  assert.equal(await mounted.run("ls n/latest/"), "goes\nmore\nstays");
  isDown = true;
  assert.match(await mounted.run("cat n/latest/stays"), /Input\/output error/);
  assert.match(box.warnings[0], /stays: The store is down/);
  isDown = false;

  const packs = box.names("data/");
  Deno.removeSync(`${box.source}/goes`);
  await archive(box);
  await box.call(forget, { snapshots: [snapshot.id] });
  await box.call(prune, { grace: 0, nothingRunning: true });
  assert.deepEqual(box.names("data/").filter((name) => packs.includes(name)), []);
  assert.equal(await mounted.run(`cat n/${first}/stays`), "stays");

  const now = performance.now.bind(performance);
  performance.now = () => now() + 60_000;
  try {
    assert.notEqual(await mounted.run("ls n | head -1"), first);
  } finally {
    delete performance.now;
  }
});

testWith(NEEDS, "a backup that took up per-host later has one folder, with its true latest", async () => {
  using box = await new MemoryBox({ file: "old" }).init();
  await archive(box);
  box.write({ file: "newer" });
  await box.call(archiveBackup, { name: "n", operands: [box.source], perHost: true });
  await using mounted = await served(box);
  assert.equal(await mounted.run("ls | wc -l; cat n@*/latest/file"), "1\nnewer");
});
