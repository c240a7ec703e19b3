import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { parseConfig } from "../../src/settings/config/config.ts";
import { configured, DEFAULTS, webhookServer } from "../jobs/setup.ts";
import { Cloud } from "../retrieval/cloud.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree } from "../support/trees.ts";

Deno.test("after a leak, --new-secrets keeps the history and the files that only pointers stand for", async () => {
  using box = new Sandbox({ "a.txt": "a", "old.txt": "old" });
  box.env.FIRN_PASSPHRASE = "leaked";
  await box.firn(["init"]);
  await box.firn(["archive", box.source, "--write-pointers", "--remove-local", "--remove-only", "old.txt"]);
  Deno.removeSync(box.path("source/a.txt.pointer.firn"));
  const open = await box.firn(["copy", "--to", "open", "--to-no-passphrase"], { code: 2 });
  assert.match(open.stderr, /would open the source too/);
  assert.ok(!existsSync(box.path("open")));
  assert.match((await box.firn(["copy", "--to", "./repo/"], { code: 2 })).stderr, /the source itself/);
  Deno.symlinkSync("repo", box.path("link"));
  const linked = await box.firn(["copy", "--repo", "link", "--to", "link"], { code: 2 });
  assert.match(linked.stderr, /the source itself/);

  box.write({ "new.txt": "\ufefffresh\r\n" }, box.root);
  const copied = await box.json(["copy", "--to", "new", "--new-secrets", "--to-passphrase-file", "new.txt"]);
  assert.deepEqual([copied.status, copied.copied, copied.sharesSecrets], ["copied", 1, false]);
  assert.match((await box.firn(["copy", "--to", "new"], { code: 1 })).stderr, /FIRN_TO_PASSPHRASE/);

  Object.assign(box.env, { FIRN_REPO: box.path("new"), FIRN_PASSPHRASE: "fresh" });
  const archived = await box.json(["archive", box.source]);
  assert.deepEqual([archived.cloudOnly, archived.unreadable], [1, 0]);
  assert.equal((await box.firn(["cat", "old.txt"])).stdout, "old");
});

Deno.test("copy-to gives each destination its own passphrase and retention, and a failed copy fails the run", async () => {
  await using server = webhookServer();
  using box = configured(`${DEFAULTS}
    [backup.docs]
    path = "source"
    keep-last = 1
    notify = { url = "${server.url}/hook" }
    copy-to = ["usb", { repo = "far", env-file = "far.env", keep-last = 2, new-secrets = true }]`);
  box.write({ "far.env": "FIRN_PASSPHRASE=far\n" }, box.root);
  const count = (repo) => [...Deno.readDirSync(box.path(repo, "snapshots"))].length;
  for (const text of ["1", "22"]) {
    box.write({ "a.txt": text });
    await box.firn(["run", "docs"]);
  }
  Deno.renameSync(box.path("usb"), box.path("unplugged"));
  box.write({ "a.txt": "333" });
  const { copies, snapshot, error } = await box.json(["run", "docs"], { code: 1 });
  assert.deepEqual(copies.map(({ status }) => status), ["failed", "copied"]);
  assert.match(error.message, /The copy to .*usb failed.*disk is mounted/);
  assert.deepEqual(["repo", "unplugged", "far"].map(count), [1, 2, 2]);
  const message = JSON.parse(server.requests.at(-1).body);
  assert.deepEqual([message.event, message.snapshot], ["failure", snapshot]);
  assert.match(message.message, /its copy to another repository failed/);

  Deno.renameSync(box.path("unplugged"), box.path("usb"));
  assert.match((await box.firn(["run", "docs"])).stdout, /No change[^]*Copied 1 snapshot to .*usb/);
  const rows = (await box.rows(["history"])).slice(-6).map(({ command, result }) => `${command} ${result}`);
  assert.deepEqual(rows, [
    "archive failure",
    "copy failure",
    "copy success",
    "archive success",
    "copy success",
    "copy success",
  ]);
  const far = ["--repo", box.path("far"), "--config", box.env.FIRN_CONFIG];
  assert.equal((await box.firn(["cat", "a.txt", ...far])).stdout, "333");
  assert.equal((await box.json(["forget", "--name", "docs", "--repo", "far"])).forgotten, 0);
});

Deno.test("a run creates no destination unless create is set", async () => {
  using box = configured(`${DEFAULTS}[backup.docs]\npath = "source"
    copy-to = ["mistyped", { repo = "wanted", create = true }]`);
  box.env.FIRN_CREATE = undefined;
  await box.firn(["init"]);
  for (const flags of [[], ["--dry-run"]]) {
    const { stderr } = await box.firn(["run", "docs", ...flags], { code: 1 });
    assert.match(stderr, /no repository at .*mistyped.*`firn copy` by hand/);
  }
  await box.firn(["copy", "--to", "mistyped"], { code: 1, env: { FIRN_CREATE: "false" } });
  assert.deepEqual(["mistyped", "wanted"].map((name) => existsSync(box.path(name))), [false, true]);
});

Deno.test("a destination may be a location or a table, and its mistakes have their line", () => {
  const read = (text) =>
    parseConfig(`[backup.b]\npath = "p"\n${text}`, "/etc/firn/c.toml", {}).backups.get("b")
      .settings["copy-to"];
  const expected = [{ repo: "azure://acme/second" }];
  assert.deepEqual(read('copy-to = "azure://acme/second"'), expected);
  assert.deepEqual(read('[backup.b.copy-to]\nrepo = "azure://acme/second"\nkeep-last = []'), expected);
  assert.deepEqual(read('[[backup.b.copy-to]]\nrepo = "azure://acme/second"\ntier = "Cool"'), [{
    ...expected[0],
    tier: "cool",
  }]);
  assert.throws(
    () => read('[[backup.b.copy-to]]\nrepo = "x"\nkeep-lats = 1'),
    /c.toml:5: .*Did you mean "keep-last"/,
  );
  assert.throws(() => read('copy-to = { tier = "hot" }'), /needs repo/);
  assert.throws(() => read('copy-to = { repo = "x", passphrase = "s" }'), /does not belong in this file/);
  assert.throws(() => read('copy-to = { repo = "x", keep-last = 0 }'), /keep all/);
  assert.throws(
    () => read('copy-to = { repo = "x", no-passphrase = true, passphrase-file = "p" }'),
    /together/,
  );
});

Deno.test("a key's label is listed, outlives a new passphrase, and is hidden from the store", async () => {
  using box = new Sandbox();
  box.env.FIRN_PASSPHRASE = "first";
  await box.firn(["init"]);
  await box.firn(["key", "add", "--label", "build server"], { env: { FIRN_NEW_PASSPHRASE: "second" } });
  await box.firn(["key", "passwd"], { env: { FIRN_PASSPHRASE: "second", FIRN_NEW_PASSPHRASE: "third" } });
  assert.match((await box.firn(["key", "list"])).stdout, /in use\n.* build server\n$/);
  for (const { name } of Deno.readDirSync(box.path("repo/keys"))) {
    assert.doesNotMatch(Deno.readTextFileSync(box.path("repo/keys", name)), /build server/);
  }
});

Deno.test("history goes to Azure's Archive tier and, at a price, back to a directory", async () => {
  await using cloud = await Cloud.create("--tier", "hot");
  const [azure, disk] = [cloud.env.FIRN_REPO, cloud.path("disk")];
  await cloud.firn(["copy", "--to", disk]);
  await cloud.firn(["tag", "latest", "--add", "kept"]);
  await cloud.firn(["tag", "latest", "--add", "other", "--repo", disk]);
  assert.equal((await cloud.json(["copy", "--to", disk])).status, "unchanged");

  const second = `${azure}/second`;
  await cloud.firn(["copy", "--repo", disk, "--to", second, "--tier", "archive"]);
  const back = ["copy", "--repo", second, "--to", cloud.path("back")];
  const { awaiting, packsOffline, cost } = await cloud.json(back, { code: 5 });
  assert.ok(awaiting === "consent" && packsOffline > 1 && cost);
  assert.equal((await cloud.json([...back, "--from", cloud.source])).status, "copied");
  assert.deepEqual(cloud.copied(), []);
  await cloud.firn(["restore", cloud.target, "--repo", cloud.path("back")]);
  assertSameTree(cloud.target, cloud.source);
});
