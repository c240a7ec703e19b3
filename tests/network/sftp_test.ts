import assert from "node:assert/strict";
import { join } from "node:path";
import { has, testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { startSftpRelay } from "../support/sftp_relay.ts";
import { freePort, NEEDS_SSHD, SFTP_SERVER, type Sshd, startSshd } from "../support/sshd.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";

let sshd: Sshd;
Deno.test.beforeAll(async () => {
  if (NEEDS_SSHD.every(has)) sshd = await startSshd();
});
Deno.test.afterAll(() => sshd?.[Symbol.asyncDispose]());

const test = (name, fn, needs = []) => testWith([...NEEDS_SSHD, ...needs], name, fn);

function setUp(env = sshd.env) {
  const box = new Sandbox({ "a/one.txt": "one", "b/two": seededBytes(2000) });
  Object.assign(box.env, env, { FIRN_REPO: sshd.location(box.repo) });
  return box;
}

const leftovers = (box) => pathsIn(box.repo).filter((path) => path.endsWith(".tmp"));

/** Types each answer once its question has appeared, and returns the screen and the exit code. */
async function converse(child, answers) {
  const keyboard = child.stdin.getWriter();
  let screen = "";
  for await (const text of child.stdout.pipeThrough(new TextDecoderStream())) {
    screen += text;
    if (answers[0]?.[0].test(screen)) await keyboard.write(new TextEncoder().encode(answers.shift()[1]));
  }
  await keyboard.close().catch(() => {});
  return { screen, code: (await child.status).code };
}

test("SFTP: with one request in five failing, archive and restore finish and the trees are equal", async () => {
  await using relay = await startSftpRelay(sshd);
  using box = setUp(relay.env);
  box.write({ large: seededBytes(7_000_000) });
  // A request to the store is several to the server. These are the ones that it begins with, or that decide it.
  let count = 0;
  relay.faultFor = ({ operation, path }) => {
    const counts = /^(opendir|hardlink|remove)$/.test(operation) && !path.endsWith(".tmp") ||
      operation === "open" && /\/repo\/(config|\w+\/.)/.test(path);
    return counts && ++count % 5 === 0 ? count % 2 ? "cut-before" : "cut-after" : undefined;
  };
  const run = await box.archive(["--pack-size", "5MiB"]);
  assert.partialDeepStrictEqual(run, { status: "created", unreadable: 0 });
  assert.match(run.stderr, /Cannot .*\. Trying again in /);
  box.dropCache();
  assertSameTree(await box.restore(), box.source);
  assert.equal(box.blobs("snapshots").length, 1);
  assert.ok(relay.connections > 10);
  await box.firn(["check", "--read-data", "--repo", box.repo]);
});

test("SFTP: an outage that outlasts --retry-for fails the run, and the rerun works", async () => {
  await using relay = await startSftpRelay(sshd);
  using box = setUp(relay.env);
  relay.faultFor = ({ path }) => path.includes("/pending/") ? "cut-before" : undefined;
  const { error } = await box.archive(["--retry-for", "0.3s"], { code: 1 });
  assert.equal(error.code, "unreachable");
  assert.match(error.message, /Cannot write pending.*--retry-for/);
  assert.equal((await box.archive([], { env: sshd.env })).status, "created");
});

test("what goes up over SFTP is a directory repository with parity, and reading it needs no write", async () => {
  using box = setUp();
  box.write({ large: seededBytes(500_000) });
  await box.archive();
  assert.deepEqual(leftovers(box), []);
  assert.equal(shell('find "$1" -perm /077', box.repo), "");
  await using readOnly = await startSftpRelay(sshd, ["-R"]);
  const { env } = readOnly;
  assert.match((await box.firn(["check"], { env })).stdout, /File content +1 pack/);
  await box.firn(["prune", "--dry-run"], { env });
  box.write({ later: "more" });
  assert.equal((await box.archive([], { env, code: 1 })).error.code, "denied");
  Deno.removeSync(join(box.source, "later"));
  shell('dd if=/dev/zero of="$1" bs=512 seek=100 count=1 conv=notrunc', join(box.repo, box.blobs("data")[0]));
  const healed = await box.firn(["cat", "large", "--repo", box.repo]);
  assert.deepEqual(healed.bytes, Deno.readFileSync(join(box.source, "large")));
  assert.match(healed.stderr, /parity/);
});

test("a copy to a server that is slower than its source is whole", async () => {
  using box = setUp();
  box.write({ large: seededBytes(60_000_000) });
  const local = ["--repo", box.path("local")];
  await box.archive(local);
  await box.firn([
    "copy",
    ...local,
    "--to",
    box.env.FIRN_REPO,
    "--limit-upload",
    "40MB/s",
    "--connections",
    "1",
  ]);
  assertSameTree(await box.restore(), box.source);
});

test("a server that cannot sync takes backups, but no file is deleted for it", async () => {
  await using relay = await startSftpRelay(sshd, ["-P", "fsync"]);
  using box = setUp(relay.env);
  await box.archive();
  const run = await box.archive(["--write-pointers", "--remove-local"], { code: 3 });
  assert.match(run.stderr, /sync/);
  assert.equal(Deno.readTextFileSync(join(box.source, "a/one.txt")), "one");
});

test("--remove-local deletes files, but not those that ssh needs", async () => {
  using box = setUp();
  box.write({ ".ssh/id": "a key", "key": Deno.readFileSync(`${sshd.folder}/key`) });
  Deno.chmodSync(join(box.source, "key"), 0o600);
  Object.assign(box.env, {
    HOME: box.source,
    FIRN_SSH_COMMAND: `${sshd.command({ key: "stranger" })} -i ~/key`,
  });
  await box.firn(["init", "--no-passphrase"]);
  await box.archive(["--write-pointers", "--remove-local"], { code: null });
  assert.deepEqual(pathsIn(box.source).filter((path) => /(id|key|txt)$/.test(path)), [".ssh/id", "key"]);
});

test("each way in which ssh cannot get there has one clear message", async () => {
  using box = setUp();
  shell('cd "$1"; echo "firn-test $(cat stranger.pub)" > other_hosts', sshd.folder);
  const causes = [
    [{ FIRN_SSH_COMMAND: sshd.command({ key: "stranger" }) }, "credentials", /refused the login/],
    [
      { FIRN_SSH_COMMAND: sshd.command({ knownHosts: "none" }) },
      "credentials",
      /not know.*host key.*`ssh -l \w+ -p \d+ 127/,
    ],
    [
      { FIRN_SSH_COMMAND: sshd.command({ knownHosts: "other_hosts" }) },
      "credentials",
      /host key has changed/,
    ],
    [{ FIRN_SSH_COMMAND: undefined, PATH: box.source }, "store-failed", /no ssh program/],
    [{ FIRN_SSH_COMMAND: `${sshd.command()} -oMisspelt=1` }, "store-failed", /misspelt.*Check ssh's config/],
    [{ FIRN_SSH_COMMAND: `echo Welcome; ${sshd.command()}` }, "store-failed", /login scripts/],
    [
      { FIRN_REPO: sshd.location(box.repo, await freePort()) },
      "unreachable",
      /Connection refused.*name and port/,
    ],
    [{}, "no-repository", /no repository at sftp:.*Check the location/],
    [{ FIRN_REPO: sshd.location(join(box.source, "a/one.txt")) }, "store-failed", /not a folder/],
  ];
  await Promise.all(causes.map(async ([env, code, message]) => {
    const { error, stderr } = await box.json(["check"], { env, code: 1 });
    assert.equal(error.code, code, stderr);
    assert.match(stderr, message);
    assert.equal(stderr.trimEnd().split("\n").length, 1, stderr);
  }));
});

test("a full disk on the server gives one message and no snapshot", async () => {
  using box = setUp();
  box.write({ large: seededBytes(3_000_000) });
  box.write({
    "small-disk":
      `mkdir ${box.repo}; mount -t tmpfs -o size=1m none ${box.repo}; ${SFTP_SERVER}; find ${box.repo} -type f > left`,
  }, box.root);
  const { error, stderr } = await box.archive(["--ssh-command", "unshare -m sh small-disk"], { code: 1 });
  assert.equal(error.code, "store-full");
  assert.match(
    stderr,
    /^(Created .*\n)?.*Cannot write data\/\w+ in sftp:.*: the server's disk is full\. Free some space and run again\.\n$/,
  );
}, ["mounting"]);

test("no secret reaches ssh, the output or a file, and a config's ssh-command runs in its folder", async () => {
  using box = setUp();
  const spy = `TOKEN=hidden-in-command sh spy`;
  box.write({
    "etc/spy": `(echo "$@"; env) > seen; exec ${sshd.command()} "$@"`,
    "etc/firn.toml": `[backup.a]\npath = "${box.source}"\n[defaults]\nssh-command = "${spy}"\n`,
  }, box.root);
  const env = { FIRN_PASSPHRASE: "hidden-passphrase", AWS_SECRET_ACCESS_KEY: "hidden-key", FIRN_DEBUG: "1" };
  const config = ["--config", box.path("etc/firn.toml")];
  const runs = [
    await box.firn(["archive", box.source, "-v", ...config], { env }),
    await box.firn(["config", "show", "a", ...config]),
    await box.firn(["snapshots", "--repo", "sftp://ann:hidden@127.0.0.1/a"], { code: 2 }),
  ];
  const seen = Deno.readTextFileSync(box.path("etc/seen"));
  assert.match(seen, /-oBatchMode=yes .*-s -- 127\.0\.0\.1 sftp\n/);
  assert.doesNotMatch(seen, /hidden-(passphrase|key)/);
  assert.doesNotMatch(runs.map(({ stdout, stderr }) => stdout + stderr).join(), /hidden-|:hidden/);
  assert.equal(shell('cd "$1"; grep -rl hidden- state cache repo || true', box.root), "");
});

test("on a terminal ssh asks its own questions, and Ctrl-C ends it there and in an upload", async () => {
  using box = setUp();
  shell('cd "$1"; cp key locked; ssh-keygen -q -p -a 1 -N open-sesame -f locked', sshd.folder);
  box.env.FIRN_SSH_COMMAND = sshd.command({ key: "locked", knownHosts: "accepted_hosts" });
  const archive = ["archive", box.source, "--no-passphrase"];
  const unlock = () => [/Enter passphrase for key/, "open-sesame\n"];
  const first = await converse(box.spawnOnTerminal(archive), [[/continue connecting/, "yes\n"], unlock()]);
  assert.equal(first.code, 0, first.screen);
  const atPrompt = await converse(box.spawnOnTerminal(archive), [[/Enter passphrase for key/, "\x03"]]);
  assert.equal(atPrompt.code, 130, atPrompt.screen);
  box.write({ large: seededBytes(8_000_000) });
  const slowly = box.spawnOnTerminal([...archive, "--limit-upload", "500kB/s"]);
  const inUpload = await converse(slowly, [unlock(), [/KiB uploaded/, "\x03"]]);
  assert.equal(inUpload.code, 130, inUpload.screen);
  assert.doesNotMatch(inUpload.screen, /Cannot|Trying again/);
  assert.deepEqual(leftovers(box), []);
}, ["script"]);
