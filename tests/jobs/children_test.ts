import assert from "node:assert/strict";
import { SECRET_VARIABLES } from "../../src/base/child_process.ts";
import { testWith } from "../support/needs.ts";
import { CHECKOUT } from "../support/sandbox.ts";
import { configured, converse, DEFAULTS, until, webhookServer } from "./setup.ts";

const LINUX = { ignore: Deno.build.os !== "linux" };
const sh = (line) => JSON.stringify(["sh", "-c", line]);
const SECRETS = Object.values(SECRET_VARIABLES).flat();

function hasEnded(box, pidFile) {
  const pid = Number(Deno.readTextFileSync(box.path(pidFile)));
  try {
    return /\) Z /.test(Deno.readTextFileSync(`/proc/${pid}/stat`));
  } catch {
    return true;
  }
}

Deno.test("no child gets a secret unless pass-env names it", LINUX, async () => {
  using box = configured(`[defaults]\nrepo = "repo"\npassphrase-command = "env > asked; echo word"
    [backup.a]
    before = ["./before.sh"]
    command = ${sh("env > command")}
    as = "dump"
    after = ${sh("env > after")}
    [backup.b]
    path = "source"
    pass-env = ["AZURE_STORAGE_KEY"]
    after = ${sh("env > passed")}`);
  Deno.writeTextFileSync(box.path("before.sh"), "#!/bin/sh\nenv > before; echo chatter", { mode: 0o755 });
  await box.firn(["init"]);
  Object.assign(box.env, Object.fromEntries(SECRETS.map((name) => [name, "hush"])), {
    FIRN_REPO: "https://127.0.0.1/acme/backups?sv=1&sig=hush",
    PGPASSWORD: "not firn's",
  });
  const seen = (file) => {
    const text = Deno.readTextFileSync(box.path(file));
    assert.match(text, /PGPASSWORD=not firn's/);
    return text.match(/^\w+(?==.*hush)/gm) ?? [];
  };
  const { stdout, stderr } = await box.firn(["run", "b", "a"], { cwd: box.source });
  assert.deepEqual([stdout.includes("chatter"), stderr.includes("chatter")], [false, true]);
  assert.deepEqual(["asked", "before", "command", "after"].flatMap(seen), []);
  assert.deepEqual(seen("passed"), ["AZURE_STORAGE_KEY"]);
  const typed = ["archive", "--name", "a", "--as", "dump", "--pass-env"];
  await box.firn([...typed, "FIRN_REPO", "--", "sh", "-c", "env > typed"]);
  assert.deepEqual(seen("typed"), ["FIRN_REPO"]);
  assert.doesNotMatch((await box.firn([...typed, "A=hush", "--", "true"], { code: 2 })).stderr, /hush/);
});

Deno.test("the Azure CLI gets no secret, and may not print without end", LINUX, async () => {
  using box = configured("");
  Deno.writeTextFileSync(box.path("az"), '#!/bin/sh\nenv > "$0.env"; yes', { mode: 0o755 });
  const env = { PATH: `${box.root}:${box.env.PATH}`, FIRN_PASSPHRASE: "hush" };
  const args = ["snapshots", "--repo", "https://127.0.0.1:1/acme/backups", "--auth", "cli"];
  assert.match((await box.firn(args, { env, code: 1 })).stderr, /Azure CLI printed more than 256 KiB/);
  assert.doesNotMatch(Deno.readTextFileSync(box.path("az.env")), /hush/);
});

Deno.test("a passphrase command that prints without end is stopped", LINUX, async () => {
  using box = configured(DEFAULTS);
  const { error } = await box.json(["init", "--passphrase-command", "yes"], { code: 2 });
  assert.equal(error.message, "The passphrase command failed: it printed more than 64 KiB.");
});

const HANG = sh("sleep 600 & echo $! > $$.pid; mv $$.pid ${FIRN_BACKUP:-command}.pid; wait");

Deno.test(
  "a hook or command that hangs ends with all that it started, and a webhook tells",
  LINUX,
  async () => {
    await using server = webhookServer();
    using box = configured(`${DEFAULTS}hook-timeout = "1s"\nnotify = { url = "${server.url}" }
    [backup.before]\npath = "source"\nbefore = ${HANG}
    [backup.command]\ncommand = ${HANG}\nas = "dump"
    [backup.after]\npath = "source"\nafter = ${HANG}`);
    await box.firn(["init"]);
    const names = ["before", "command", "after"];
    const { runs } = await box.json(["run", ...names], { code: 1 });
    assert.deepEqual(runs.map(({ error }) => error.code), names.map((name) => `${name}-timeout`));
    for (const name of names) await until(() => hasEnded(box, `${name}.pid`));
    assert.equal(box.blobs("snapshots").length, 1);
    assert.equal(server.requests.length, 3);
    for (const { body } of server.requests) assert.match(JSON.parse(body).message, /failure.*hook-timeout/);
  },
);

testWith(["Linux", "script"], "on a terminal a hook can ask there, and still ends whole", async () => {
  const hook = sh("echo Password: > /dev/tty; sleep 600 & echo $! > pid; wait");
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nhook-timeout = "1s"\nbefore = ${hook}`);
  assert.match(await converse(box, ["run", "a"], {}, [], 1), /Password:[^]*hook-timeout/);
  await until(() => hasEnded(box, "pid"));
});

Deno.test("the manual names every secret variable", () => {
  const manual = Deno.readTextFileSync(`${CHECKOUT}/docs/security.md`);
  assert.deepEqual(SECRETS.filter((name) => !manual.includes(`\`${name}\``)), []);
});
