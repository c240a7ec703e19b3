import assert from "node:assert/strict";
import { join } from "node:path";
import { LocalState } from "../../src/repository/local_state.ts";
import { Mount, needsOf } from "../support/mounts.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree } from "../support/trees.ts";

const FILL = 'cat /dev/zero > "$1/fill" 2> /dev/null || true';

/** Puts the cache, the state folder and the temporary folder on one small disk. */
function homeDisk(box, options = "") {
  const disk = new Mount("tmpfs", box.path("disk"), { size: "24M", options });
  const at = (name) => join(disk.path, name);
  Object.assign(box.env, { FIRN_CACHE_DIR: at("cache"), FIRN_STATE_DIR: at("state"), TMPDIR: disk.path });
  return disk;
}

for (const [lacking, options] of [["block", ""], ["inode", "nr_inodes=2"]]) {
  testWith(
    needsOf("tmpfs"),
    `commands work with no ${lacking} free for cache, state or temporary files`,
    async () => {
      using box = new Sandbox({ "sub/a": "1" });
      using disk = homeDisk(box, options);
      await box.archive();
      shell(FILL, disk.path);
      box.write({ "sub/a": "2" });
      const { status, stderr } = await box.archive();
      assert.equal(status, "created");
      assert.match(stderr, /warning: .*cache/);
      assertSameTree(await box.restore(), box.source);
      assert.equal((await box.json(["forget", "--keep-last", "1", "--prune"])).forgotten, 1);
      await box.firn(["check", "--read-data"]);
    },
  );
}

testWith(needsOf("tmpfs"), "a disk that fills in mid-run does not make a command run twice", async () => {
  using box = new Sandbox();
  using disk = homeDisk(box);
  const script = `echo ran >> runs; echo before; ${FILL}; sleep 0.1; echo after`;
  const command = ["--", "sh", "-c", script, "sh", disk.path];
  await box.firn(["archive", "--no-passphrase", "--name", "db", "--as", "dump", ...command]);
  assert.equal(Deno.readTextFileSync(box.path("runs")), "ran\n");
  assert.equal((await box.firn(["cat", "dump"])).stdout, "before\nafter\n");
});

testWith(
  needsOf("tmpfs"),
  "databases outgrow their disk, and the cache catches up once there is room",
  async () => {
    using box = new Sandbox();
    using disk = new Mount("tmpfs", box.path("disk"), { size: "24M" });
    const open = () => new LocalState(disk.path, "id", "location");
    const local = open();
    const scratch = local.newScratch().sql("CREATE TABLE snapshots (id, sealed)");
    const pause = () => new Promise((resolve) => setTimeout(resolve, 50));
    const count = (database) => database.get("SELECT count(*) AS count FROM snapshots").count;
    shell(FILL, disk.path);
    await pause();
    for (const database of [local.database, scratch]) {
      const insert = (id) => database.run("INSERT INTO snapshots VALUES (?, zeroblob(1000000))", id);
      for (let id = 0; id < 12; id++) database.transaction(() => insert(id));
      assert.equal(count(database), 12);
    }
    assert.throws(() =>
      local.database.transaction(() => assert.fail(local.database.run("DELETE FROM snapshots")))
    );
    Deno.removeSync(join(disk.path, "fill"));
    await pause();
    local.remember("key", "value");
    local.close();
    disk.remount("size=64M");
    const again = open();
    assert.equal(count(again.database), 12);
    again.close();
  },
);

Deno.test("a cache that breaks while a command runs does not start the command again", async () => {
  using box = new Sandbox();
  const script = `import { DatabaseSync } from "node:sqlite";
    import { globSync } from "node:fs";
    Deno.writeTextFileSync("runs", "ran", { append: true });
    new DatabaseSync(globSync("cache/*/*/state.db")[0]).exec("DROP TABLE packs");
    console.log("dump");`;
  const command = ["--", Deno.execPath(), "eval", "--no-config", script];
  const args = ["archive", "--no-passphrase", "--name", "db", "--as", "dump", ...command];
  assert.equal((await box.json(args, { code: 1 })).error.code, "cache-failed");
  assert.equal(Deno.readTextFileSync(box.path("runs")), "ran");
});

testWith(needsOf("tmpfs"), "a history that a full disk keeps empty is not called damaged", async () => {
  using box = new Sandbox({ a: "1" });
  using disk = homeDisk(box);
  shell(FILL, disk.path);
  const { stderr } = await box.archive();
  assert.match(stderr, /Cannot keep history/);
  assert.doesNotMatch(stderr, /damaged/);
});
