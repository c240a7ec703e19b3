// Retention must not forget the last good state, whatever became of the source or the clock.
import assert from "node:assert/strict";
import { configured, DEFAULTS, webhookServer } from "../jobs/setup.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";

const six = (content) => Object.fromEntries([..."abcdef"].map((name) => [name, content && name + content]));
const fates = ({ snapshots }) => snapshots.map(({ fate }) => fate).join(" ");

/** Runs a command under another clock, and gives its JSON and its warnings. */
async function at(time, box, args) {
  const { code, stdout, stderr } = await new Deno.Command("faketime", {
    args: [time, ...box.commandLine([...args, "--json"])],
    clearEnv: true,
    env: box.variables(),
  }).output();
  const [json, said] = [stdout, stderr].map((bytes) => new TextDecoder().decode(bytes));
  assert.equal(code, 0, said);
  return { ...JSON.parse(json), stderr: said };
}

testWith(
  ["faketime"],
  "a policy keeps yesterday's state and the oldest, and a wrong clock is named",
  async () => {
    using box = new Sandbox();
    const archiveAt = (time) => {
      box.write({ ledger: time });
      return at(time, box, ["archive", box.source, "--no-passphrase"]);
    };
    for (const day of ["01-10", "02-20", "06-01"]) await archiveAt(`2020-${day}`);
    const within = ["forget", "--keep-within", "30d", "--dry-run"];
    assert.equal(fates(await box.json(within)), "forget keep keep");
    assert.equal(fates(await box.json(["forget", "--keep-yearly", "2", "--dry-run"])), "keep forget keep");

    const { snapshot } = await archiveAt("2099-01-01");
    assert.equal(fates(await at("2099-01-02", box, within)), "forget keep keep keep");
    for (const command of [["archive", box.source], ["snapshots"], within]) {
      const { stderr } = await box.firn([...command, "--quiet"]);
      assert.match(stderr, new RegExp(`${snapshot.slice(0, 8)} .* in the future \\(2099-01-01`));
    }
  },
);

Deno.test("a mass change warns, is marked, reaches the webhooks, and keeps the snapshot before it", async () => {
  await using server = webhookServer();
  const hooks = ["partial", "success", "failure"].map((on) =>
    `{ url = "${server.url}/${on}", on = ["${on}"] }`
  );
  using box = configured(
    `${DEFAULTS}keep-last = 1\nnotify = [${hooks}]\n[backup.b]\npath = "source"\n`,
    six("good"),
  );
  const good = await box.archive(["--name", "b"]);
  assert.equal(good.massChange, false);
  box.write(six("evil"));
  assert.match((await box.firn(["run", "b", "--dry-run"])).stdout, /Would forget 0 snapshots/);
  const { stderr } = await box.firn(["run", "b", "--quiet"]);
  assert.match(stderr, new RegExp(`Mass change: 6 of 6 files were rewritten.*${good.snapshot.slice(0, 8)}`));
  const heard = server.requests.map(({ pathname, body }) => [pathname, JSON.parse(body)])
    .map(([path, { event, exitCode, massChange }]) => `${path} ${event} ${exitCode} ${massChange}`);
  assert.deepEqual(heard.sort(), ["/partial partial 0 true", "/success success 0 true"]);

  box.write({ a: "later" });
  assert.equal((await box.firn(["run", "b", "--quiet"])).stderr, "");
  assert.deepEqual((await box.rows(["snapshots"])).map(({ massChange }) => massChange), [false, true, false]);
  assert.match((await box.firn(["snapshots"])).stdout, /6 files .* mass change\n/);
  assert.equal((await box.firn(["cat", "a", "--snapshot", good.snapshot])).stdout, "agood");
});

Deno.test("a folder that is rewritten every time is no mass change, until it is emptied or loses its bytes", async () => {
  using box = new Sandbox();
  const archive = (tree) => (box.write(tree), box.archive());
  await archive(six("1"));
  assert.equal((await archive(six("2"))).massChange, true, "nothing is usual yet");
  assert.equal((await archive(six("3"))).massChange, false);
  await box.firn(["forget", "latest~1", "latest~2"]);
  assert.equal((await archive({ ...six("4"), big: "x".repeat(5000) })).massChange, false);
  assert.equal(fates(await box.json(["forget", "--keep-last", "1"])), "forget keep");
  assert.match((await archive({ big: "x".repeat(1000) })).stderr, /Mass change: files lost 79% of/);
  assert.match((await archive(six(""))).stderr, /Mass change: 6 of 7 files were emptied/);
});

Deno.test("a dump that shrinks by over half is a mass change, and one that only differs is not", async () => {
  using box = new Sandbox();
  const dump = (text) =>
    box.json(["archive", "--no-passphrase", "--name", "db", "--as", "x", "--", "echo", text]);
  await dump("row ".repeat(100));
  assert.equal((await dump("new ".repeat(60))).massChange, false);
  const { massChange, stderr } = await dump("-- no tables");
  assert.deepEqual([massChange, /output shrank by 94%/.test(stderr)], [true, true]);
  assert.equal(fates(await box.json(["forget", "--keep-last", "1"])), "forget keep keep");
});

Deno.test("a dump that is new every night is no mass change, until garbage of its size replaces it", async () => {
  using box = new Sandbox();
  const dump = (content) => {
    box.write({ dump: content });
    return box.json([
      "archive",
      "--no-passphrase",
      "--name",
      "db",
      "--as",
      "x",
      "--",
      "cat",
      box.path("source/dump"),
    ]);
  };
  await dump("row 1\n".repeat(1000));
  assert.equal((await dump("row 2\n".repeat(1000))).massChange, false);
  assert.match((await dump(seededBytes(6000))).stderr, /Mass change: 100% .* looks encrypted/);
  assert.equal(fates(await box.json(["forget", "--keep-last", "1"])), "forget keep keep");
});

Deno.test("a new version of a file that was encrypted all along is no mass change", async () => {
  using box = new Sandbox({ vault: seededBytes(6000, 1) });
  await box.archive();
  box.write({ vault: seededBytes(6000, 2) });
  assert.equal((await box.archive()).massChange, false);
});

Deno.test("a large file that is overwritten is a mass change by its bytes, and one that grows is not", async () => {
  using box = new Sandbox(six("small"));
  const text = (mebibytes, seed) => seededBytes(mebibytes << 19, seed).toHex();
  const archive = (large) => (box.write({ large }), box.archive());
  const start = text(4, 1);
  await archive(start);
  assert.equal((await archive(start + text(17, 2))).massChange, false);
  assert.match(
    (await archive(text(21, 3))).stderr,
    /1 of 7 files was rewritten, with 99% of the backup's bytes/,
  );
});
