import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { HOUR } from "../../src/base/time.ts";
import { readConfig } from "../../src/settings/config/config.ts";
import { Notifier } from "../../src/unattended/notify/notifier.ts";
import { runBackup } from "../../src/unattended/run.ts";
import { runScheduler } from "../../src/unattended/schedule/scheduler.ts";
import { Cloud } from "../retrieval/cloud.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { testWith } from "../support/needs.ts";
import { configured, DEFAULTS, until, webhookServer } from "./setup.ts";

const CTRL_C = 3;
const UNIX = { ignore: Deno.build.os === "windows" };
const bodies = (server) => server.requests.map(({ body }) => JSON.parse(body));

/** Runs the scheduler until it has printed this many results, and returns them. */
async function scheduled(box, count) {
  const scheduler = box.spawn(["schedule", "run", "--json"]);
  let text = "";
  for await (const bytes of scheduler.stdout.values({ preventCancel: true })) {
    if ((text += new TextDecoder().decode(bytes)).split("\n").length > count) break;
  }
  scheduler.kill("SIGTERM");
  await Promise.all([scheduler.stdout.cancel(), scheduler.stderr.cancel(), scheduler.status]);
  return text.split("\n").slice(0, count).map((line) => JSON.parse(line));
}

Deno.test("with dry-run, no scheduled job changes, records or sends anything", UNIX, async () => {
  await using server = webhookServer();
  const backup = `${DEFAULTS}grace = 0\n[backup.a]\npath = "source"\n`;
  using box = configured(backup);
  await box.firn(["init"]);
  await box.firn(["run", "a"]);
  Deno.removeSync(box.path("source/a.txt"));
  box.write({ "b.txt": "b" });
  await box.firn(["run", "a", "--force"]);
  const [oldest] = (await box.rows(["snapshots"])).sort((a, b) => a.time < b.time ? -1 : 1);
  await box.firn(["forget", oldest.id, "--force"]);
  const every = '"* * * * * *"';
  box.write({
    "source/c.txt": "c",
    "config.toml": `${backup}dry-run = true\nnotify = { url = "${server.url}" }
      schedule = { archive = ${every}, check = ${every}, prune = ${every} }`,
  }, box.root);
  const state = async () => [
    ["data", "meta", "snapshots"].map((one) => box.blobs(one)),
    await box.rows(["history"]),
  ];
  const before = await state();
  const results = await scheduled(box, 3);
  assert.deepEqual(results.map(({ action, dryRun }) => `${action} ${dryRun}`).sort(), [
    "archive true",
    "check true",
    "prune true",
  ]);
  assert.ok(results.find(({ action }) => action === "prune").packsDeleted > 0);
  assert.deepEqual([await state(), server.requests], [before, []]);
});

Deno.test("a scheduled job whose disk is away is planned again, also after a restart", UNIX, async () => {
  const config = (cron) => `${DEFAULTS}[backup.a]\npath = "source"\nschedule = { check = "${cron}" }`;
  using box = configured(config("* * * * * *"));
  const scheduler = box.spawn(["schedule", "run"]);
  let said = "";
  const heard = scheduler.stderr.pipeTo(
    new WritableStream({ write: (bytes) => void (said += new TextDecoder().decode(bytes)) }),
  );
  try {
    await until(() => said.includes("no repository"));
    box.write({ "next.toml": config("0 0 29 2 *") }, box.root);
    Deno.renameSync(box.path("next.toml"), box.env.FIRN_CONFIG);
    await until(() => said.includes("has changed"));
  } finally {
    scheduler.kill("SIGTERM");
    await Promise.all([heard, scheduler.stdout.cancel(), scheduler.status]);
  }
  const [{ retry, next }] = await box.rows(["schedule", "list"]);
  assert.ok(retry && Date.parse(next) < Date.now() + HOUR);
});

Deno.test("a retry that fails in the same way sends no second message", async () => {
  await using server = webhookServer();
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nnotify = { url = "${server.url}" }`);
  const [config, notifier] = [readConfig(box.env.FIRN_CONFIG, {}), new Notifier()];
  const request = { config, backup: config.backups.get("a"), action: "check" };
  const watcher = { signal: new AbortController().signal, progress: { phase: "" }, emit() {} };
  for (const isRetry of [false, true]) {
    await runBackup(watcher, { env: box.env }, { ...request, isRetry }, notifier);
  }
  await notifier.settle();
  assert.deepEqual(bodies(server).map(({ errorCode }) => errorCode), ["no-repository"]);
});

Deno.test("an error names files only to a template that asks for them", async () => {
  await using server = webhookServer();
  using box = configured(`${DEFAULTS}[backup.a]\npath = "private-folder"\nnotify = [
    { url = "${server.url}/default" },
    { url = "${server.url}/asks", template = '{"all": {{errorDetail}}}' },
  ]`);
  const { error } = await box.json(["run", "--all"], { code: null });
  const sent = Object.fromEntries(server.requests.map(({ pathname, body }) => [pathname, body]));
  assert.match(sent["/asks"], /private-folder/);
  assert.doesNotMatch(sent["/default"], /private-folder/);
  assert.equal(JSON.parse(sent["/default"]).errorCode, error.code);
  await box.firn(["run", "--all", "a"], { code: 2 });
});

Deno.test("a test message reaches each webhook once, and a broken one fails the command", async () => {
  await using server = webhookServer();
  using box = configured(`${DEFAULTS}notify = { url = "${server.url}", on = ["failure"] }
    [backup.a]\npath = "source"\n[backup.b]\npath = "source"
    [backup.c]\npath = "source"\nnotify = { url = "${server.url}/broken/SECRET" }`);
  const { stdout, stderr } = await box.firn(["config", "test-notify"], { code: 1 });
  assert.deepEqual(bodies(server).map(({ name, event }) => `${name} ${event}`), ["a test", "c test"]);
  assert.match(stderr, /for c .*HTTP 500/);
  assert.doesNotMatch(stdout + stderr, /SECRET/);
  await box.firn(["config", "test-notify", "b"]);
});

Deno.test("only a restore that has waited for the Archive tier tells the webhooks", async () => {
  await using server = webhookServer();
  await using cloud = await Cloud.create("--name", "a");
  cloud.write({ "c.toml": `[backup.a]\npath = "source"\nnotify = { url = "${server.url}" }` }, cloud.root);
  cloud.env.FIRN_CONFIG = cloud.path("c.toml");
  await cloud.restoreTo(5);
  cloud.proxy.settings.onRequest = ({ operation }) =>
    cloud.proxy.advance(operation === "list" ? 8 * HOUR : 0);
  await cloud.restoreTo(0, "--yes", "--wait");
  assert.equal(server.requests.length, 1);
  assert.match(bodies(server)[0].message, /^firn restore a on .*: success\. 12 files restored\.$/);
});

Deno.test("each backup has the credentials of its env-file, for run and for --name", async () => {
  const azurite = await sharedAzurite();
  const { FIRN_REPO: repo, ...credentials } = (await azurite.container({ create: true })).sasEnv();
  using box = configured(`[backup.a]\npath = "source"\nrepo = "${repo}"\nenv-file = "a.env"
    [backup.b]\npath = "source"\nrepo = "repo"\nenv-file = "b.env"`);
  const lines = Object.entries(credentials).map(([name, value]) => `export ${name}="${value}"`);
  box.write({
    "a.env": ["\ufeff# Saved on Windows", "", ...lines, "FIRN_PASSPHRASE = 'a#1' # mine"].join("\r\n"),
    "b.env": "FIRN_PASSPHRASE=b=2",
  }, box.root);
  await box.firn(["init", "--repo", repo], { env: { ...credentials, FIRN_PASSPHRASE: "a#1" } });
  await box.firn(["init", "--repo", "repo"], { env: { FIRN_PASSPHRASE: "b=2" } });
  Object.assign(box.env, {
    AZURE_STORAGE_KEY: "b3RoZXI=",
    AZURE_STORAGE_CONNECTION_STRING: "of another",
    FIRN_PASSPHRASE: "wrong",
  });
  assert.deepEqual((await box.json(["run", "--all"])).runs.map(({ status }) => status), [
    "created",
    "created",
  ]);
  assert.equal((await box.rows(["snapshots", "--name", "a"])).length, 1);
});

Deno.test("a line of an env-file that could be misread fails that backup, and stays secret", async () => {
  await using server = webhookServer();
  const lines = ["hush", "A=hush#1", 'A="hush', "A=“hush”", "A='hush'es", "FIRN_STATE_DIR=hush"];
  const backups = lines.map((_, at) => `[backup.b${at}]\npath = "source"\nenv-file = "source/${at}"\n`);
  using box = configured(
    `${DEFAULTS}notify = { url = "${server.url}" }\n${backups.join("")}`,
    { ...lines.map((line) => `\n${line}`) },
  );
  const { runs, stderr } = await box.json(["run", "--all"], { code: 2 });
  lines.forEach((_, at) => assert.match(runs[at].error.message, new RegExp(`${at}:2: `)));
  assert.doesNotMatch(stderr, /hush/);
  assert.deepEqual(bodies(server).map(({ errorCode }) => errorCode), lines.map(() => "bad-env-file"));
});

testWith(
  ["root"],
  "root refuses a config or environment file that others can write",
  async () => {
    using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nenv-file = "source/env"`, { env: "A=1" });
    const refusal = async () => (await box.json(["run", "a"], { code: 2 })).error.message;
    Deno.chmodSync(box.path("source/env"), 0o664);
    assert.match(await refusal(), /environment file .* other users can write/);
    Deno.chownSync(box.env.FIRN_CONFIG, 1234, 0);
    assert.match(await refusal(), /config file .* belongs to user 1234/);
  },
);

Deno.test("a hang-up interrupts a run, but under nohup neither firn nor its command", UNIX, async () => {
  using box = configured(DEFAULTS);
  await box.firn(["init"]);
  const dump = "touch started; until [ -e go ]; do sleep 0.05; done";
  const firn = box.commandLine(["archive", "--name", "a", "--as", "dump", "--", "sh", "-c", dump]);
  for (const [wrapper, code] of [["env", 129], ["nohup", 0]]) {
    const options = { args: firn, cwd: box.root, clearEnv: true, env: box.variables(), detached: true };
    const child = new Deno.Command(wrapper, { ...options, stdin: "null", stdout: "null", stderr: "null" })
      .spawn();
    await until(() => existsSync(box.path("started")));
    Deno.removeSync(box.path("started"));
    Deno.kill(wrapper === "nohup" ? -child.pid : child.pid, "SIGHUP");
    if (wrapper === "nohup") box.write({ go: "" }, box.root);
    assert.equal((await child.status).code, code);
  }
  assert.deepEqual((await box.rows(["history"])).map(({ result }) => result), ["interrupted", "success"]);
});

Deno.test("a scheduler in this process goes on after one of its runs is cancelled", async () => {
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nschedule = { archive = "* * * * * *" }`);
  const [stop, results] = [new AbortController(), []];
  const emit = (event) => {
    if (event.kind === "run-started" && results.length === 0) event.cancel();
    if (event.kind === "run-finished" && results.push(event.result) === 2) stop.abort();
  };
  const config = readConfig(box.env.FIRN_CONFIG, {});
  await runScheduler({ signal: stop.signal, progress: { phase: "" }, emit }, { env: box.env }, { config });
  assert.deepEqual(results.map(({ run, archive }) => [run.result, archive?.result.status]), [
    ["interrupted", undefined],
    ["success", "created"],
  ]);
});

Deno.test("a run that is interrupted in its copy says so once", async () => {
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\ncopy-to = "mirror"\nkeep-last = 1`);
  const [config, stop] = [readConfig(box.env.FIRN_CONFIG, {}), new AbortController()];
  const emit = ({ message = "" }) => /^Created .*mirror/.test(message) && stop.abort();
  const request = { config, backup: config.backups.get("a"), action: "archive" };
  const watcher = { signal: stop.signal, progress: { phase: "" }, emit };
  const { run } = await runBackup(watcher, { env: box.env }, request, new Notifier());
  assert.deepEqual([run.result, run.error], [
    "interrupted",
    "Interrupted. Run the same command again to carry on.",
  ]);
});

testWith(["Linux", "script"], "on a terminal, a scheduled job fails rather than ask", async () => {
  const every = '"* * * * * *"';
  using box = configured(`[backup.a]\nrepo = "repo"\npath = "source"\nkeep-last = 1\nprune = true
    schedule = { archive = ${every}, prune = ${every} }`);
  await box.firn(["init", "--name", "a"], { env: { FIRN_PASSPHRASE: "secret" } });
  const terminal = box.spawnOnTerminal(["schedule", "run", "--json"]);
  const keyboard = terminal.stdin.getWriter();
  let [screen, stopped] = ["", undefined];
  for await (const text of terminal.stdout.pipeThrough(new TextDecoderStream())) {
    screen += text;
    if (/"action":"prune"|Passphrase:/.test(screen)) stopped ??= keyboard.write(Uint8Array.of(CTRL_C));
  }
  await Promise.all([stopped, keyboard.close(), terminal.status]);
  assert.doesNotMatch(screen, /Passphrase:/);
  for (const action of ["archive", "prune"]) {
    assert.match(screen, new RegExp(`^(?=.*"action":"${action}").*"no-passphrase"`, "m"));
  }
});
