import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { digestOf, RELEASED_CACHE_FOLDER } from "../../src/repository/local_state.ts";
import { configured, converse, DEFAULTS } from "../jobs/setup.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";

Deno.test("a location on another host does not become a local folder", async () => {
  using box = new Sandbox({ a: "a" });
  for (const repo of ["backup@host:/srv/x", "nas:backup", "[::1]:/x"]) {
    assert.equal((await box.archive(["--repo", repo], { code: 2 })).error.code, "bad-location");
    assert.ok(!existsSync(box.path(repo)));
  }
  await box.archive(["--repo", "./nas:backup"]);
});

Deno.test("two disks take turns on one mount point, and every command refuses a third", async () => {
  using box = new Sandbox({ a: "a" });
  const swap = (out, into) =>
    shell('cd "$1"; mv repo "$2"; mkdir -p "$3"; mv "$3" repo', box.root, out, into);
  await box.archive();
  swap("first", "second");
  box.dropCache();
  assert.equal((await box.archive([], { code: 1 })).error.code, "repository-changed");
  await box.firn(["init", "--no-passphrase"]);
  await box.archive();
  swap("second", "first");
  assert.equal((await box.archive()).status, "unchanged");

  await box.archive(["--repo", "third"]);
  swap("first", "third");
  for (const command of [["restore", "out"], ["snapshots"], ["prune"], ["check"]]) {
    assert.equal((await box.json(command, { code: 1 })).error.code, "repository-changed");
  }
  assert.match((await box.firn(["init", "-q"])).stderr, /has no passphrase/);
  await box.restore();
});

Deno.test("the locations that version 0.1 noted in the cache stay guarded once it is cleared", async () => {
  using box = new Sandbox({ a: "a" });
  box.write(
    { [`${RELEASED_CACHE_FOLDER}/locations/${digestOf(box.path("usb"))}`]: "0".repeat(32) },
    box.cache,
  );
  await box.archive();
  box.dropCache();
  assert.equal((await box.archive(["--repo", "usb"], { code: 1 })).error.code, "repository-changed");
});

Deno.test("init, prune and key find a repository by a backup's name, and refuse a mistyped one", async () => {
  using box = configured(`${DEFAULTS}[backup.files]\npath = "source"\nrepo = "usb"`);
  assert.equal((await box.json(["init", "--name", "files"])).location, box.path("usb"));
  await box.firn(["prune", "--name", "files"]);
  assert.match((await box.firn(["key", "list", "--name", "files"])).stdout, /in use/);
  assert.match((await box.firn(["prune", "--name", "flies"], { code: 2 })).stderr, /flies/);
});

Deno.test("run creates a repository only with `create`, and a creation is told even with --quiet", async () => {
  using box = configured(
    `${DEFAULTS}[backup.a]\npath = "source"\n[backup.b]\npath = "source"\ncreate = true`,
  );
  box.env.FIRN_CREATE = undefined;
  assert.match((await box.json(["run", "a"], { code: 1 })).error.message, /no repository.*firn init/);
  await box.archive(["--no-create"], { code: 1 });
  assert.ok(!existsSync(box.repo));
  assert.equal((await box.json(["run", "b"])).repositoryCreated, true);
  assert.equal((await box.json(["run", "a"])).repositoryCreated, false);
  assert.match((await box.archive(["--repo", "typo", "-q"])).stderr, /Created a repository at .*typo/);
});

testWith(["Linux", "script"], "config init creates the repository that its runs need", async () => {
  using box = new Sandbox({ a: "a" });
  await converse(box, ["config", "init"], {}, [
    ["Repository: ", box.path("usb")],
    ["Passphrase file", "none"],
    ["Folder to back up: ", "source"],
    ["Its name", ""],
    ["Time each day", "never"],
    ["How many", ""],
    ["another", "n"],
  ]);
  assert.equal((await box.json(["run", "source"])).status, "created");
});

Deno.test("a wrong passphrase is traced to its file, variable or command", async () => {
  using box = new Sandbox();
  box.write({ secret: "wrong" }, box.root);
  await box.firn(["init"], { env: { FIRN_PASSPHRASE: "right" } });
  const complaint = async (...flags) =>
    (await box.json(["snapshots", ...flags], { env: { FIRN_PASSPHRASE: "stale" }, code: 1 })).error.message;
  assert.match(await complaint(), /the passphrase in FIRN_PASSPHRASE/);
  assert.ok(
    (await complaint("--passphrase-file", "secret")).includes(`passphrase in ${box.path("secret")}.`),
  );
  const fromCommand = await complaint("--passphrase-command", "echo hunter2");
  assert.match(fromCommand, /the passphrase command/);
  assert.doesNotMatch(fromCommand, /hunter2|FIRN_PASSPHRASE/);
});
