import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { parseConfig } from "../../src/settings/config/config.ts";
import { runSchedule } from "../../src/unattended/schedule/scheduler.ts";
import { Timetable } from "../../src/unattended/schedule/timetable.ts";
import { Sandbox } from "../support/sandbox.ts";
import { configured, DEFAULTS, script, until, webhookServer } from "./setup.ts";

const at = (time) => Date.parse(`2026-${time}Z`);
const backup = (name, schedule, timezone = "UTC") =>
  `[backup.${name}]\npath = "x"\n${schedule ? `schedule = { ${schedule}, timezone = "${timezone}" }` : ""}\n`;
const DAILY = backup("a", 'archive = "0 3 * * *"');

/** Runs a scheduler on a clock of its own, from one time to another, and gives what it started. */
async function simulate(box, text, from, to, { jumps = {}, stopAt, away = () => false } = {}) {
  const config = parseConfig(text, box.path("config.toml"), {});
  const [started, stop] = [[], new AbortController()];
  let now = at(from);
  const label = () => new Date(now).toISOString().slice(5, 16);
  await runSchedule({
    timetable: new Timetable(box.path("state"), config.path, assert.fail),
    signal: stop.signal,
    config: () => config,
    clock: {
      now: () => now,
      sleep(milliseconds) {
        now += milliseconds;
        const jump = jumps[label()];
        delete jumps[label()];
        if (jump) now = at(jump);
        if (now >= at(to) && Object.keys(jumps).length === 0) stop.abort();
        return Promise.resolve();
      },
    },
    perform(_, { name }, action) {
      started.push(`${label()} ${action} ${name}`);
      now += 1000;
      if (name === stopAt) stop.abort();
      return Promise.resolve({ summary: away(name, label()) ? { errorCode: "unreachable" } : {} });
    },
  });
  return started;
}

Deno.test("jobs fire at their times, and a restart catches up once on all that it missed", async () => {
  using box = new Sandbox();
  assert.deepEqual(await simulate(box, DAILY, "06-01T12:00", "06-02T04:00"), ["06-02T03:00 archive a"]);
  assert.deepEqual(await simulate(box, DAILY, "06-02T05:00", "06-02T06:00"), []);
  assert.deepEqual(await simulate(box, DAILY, "06-09T23:00", "06-10T04:00"), [
    "06-09T23:00 archive a",
    "06-10T03:00 archive a",
  ]);
});

Deno.test("a job that never ran is still caught up, once the scheduler has seen it", async () => {
  using box = new Sandbox();
  await simulate(box, DAILY, "06-01T12:00", "06-01T12:01");
  assert.deepEqual(await simulate(box, DAILY, "06-02T09:00", "06-02T09:05"), ["06-02T09:00 archive a"]);
});

Deno.test("a restart resumes a group with the backup that was cut off", async () => {
  using box = new Sandbox();
  const text = ["a", "b", "c"].map((name) => backup(name)).join("") +
    '[group.g]\nbackups = ["a", "b", "c"]\nschedule = { archive = "0 3 * * *", timezone = "UTC" }';
  assert.equal((await simulate(box, text, "06-01T02:59", "06-01T04:00", { stopAt: "b" })).length, 2);
  assert.deepEqual(await simulate(box, text, "06-01T03:10", "06-01T04:00"), [
    "06-01T03:10 archive b",
    "06-01T03:10 archive c",
  ]);
});

Deno.test("a backup that cannot reach its store is tried again, and its group keeps its times", async () => {
  using box = new Sandbox();
  const text = backup("a") + backup("b") +
    '[group.g]\nbackups = ["a", "b"]\nschedule = { archive = "0,45 3 * * *", timezone = "UTC" }';
  const away = (name, time) => name === "a" && time < "06-01T04:00";
  const started = await simulate(box, text, "06-01T02:59", "06-01T07:00", { away });
  assert.deepEqual(started.map((line) => line.slice(6).replace("archive ", "")), [
    "03:00 a",
    "03:00 b",
    "03:30 a",
    "03:45 a",
    "03:45 b",
    "04:15 a",
  ]);
});

Deno.test("archives go first, and backups that share a repository share its check and prune", async () => {
  using box = new Sandbox();
  const all = 'prune = "@daily", check = "@daily", archive = "@daily"';
  const text = `${DEFAULTS}${backup("a", all)}${backup("b", all)}${
    backup("c", 'check = "@daily"')
  }repo = "other"`;
  const started = await simulate(box, text, "06-01T23:59", "06-02T00:05");
  assert.deepEqual(started.map((line) => line.slice(12)), [
    "archive a",
    "archive b",
    "check a",
    "check c",
    "prune a",
  ]);
});

Deno.test("a daily job fires once on the nights when the clocks change", async () => {
  const text = backup("a", 'archive = "30 2 * * *"', "Europe/Berlin");
  using spring = new Sandbox();
  assert.deepEqual(await simulate(spring, text, "03-29T00:00", "03-29T03:00"), ["03-29T01:00 archive a"]);
  using autumn = new Sandbox();
  assert.deepEqual(await simulate(autumn, text, "10-25T00:00", "10-25T03:00"), ["10-25T00:30 archive a"]);
});

Deno.test("a suspend is caught up once, and a clock that is set back neither repeats nor stalls a job", async () => {
  const run = async (jumps, to) => {
    using box = new Sandbox();
    return (await simulate(box, DAILY, "06-01T02:50", to, { jumps })).map((line) => line.slice(0, 11));
  };
  assert.deepEqual(await run({ "06-01T02:55": "06-05T08:00" }, "06-05T09:00"), ["06-05T08:00"]);
  assert.deepEqual(await run({ "06-01T03:01": "06-01T02:58" }, "06-01T04:00"), ["06-01T03:00"]);
  const wrongForAWhile = { "06-01T02:52": "12-24T10:00", "12-24T10:05": "06-01T02:57" };
  assert.deepEqual(await run(wrongForAWhile, "06-01T04:00"), ["12-24T10:00", "06-01T03:00"]);
});

Deno.test("schedule list shows the next times, soonest first", async () => {
  using box = configured(backup("a", 'check = "0 5 29 2 *", archive = "0 3 * * *"', "Asia/Tokyo"));
  const rows = await box.rows(["schedule", "list"]);
  assert.deepEqual(rows.map(({ action, next }) => `${action} ${next.slice(11, 16)}`), [
    "archive 18:00",
    "check 20:00",
  ]);
  assert.ok(Date.parse(rows[0].next) - Date.now() <= 86_400_000);
});

const SIGNALS = { ignore: Deno.build.os === "windows" };

Deno.test({
  name: "schedule run archives, checks, prunes and notifies, and outlives a broken edit",
  ...SIGNALS,
}, async () => {
  await using server = webhookServer();
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nnotify = { url = "${server.url}" }
    schedule = { archive = "* * * * * *", check = "* * * * * *", prune = "* * * * * *" }`);
  const scheduler = box.spawn(["schedule", "run"]);
  try {
    await until(() => server.requests.length > 0);
    await box.firn(["schedule", "run"], { code: 4 });
    box.write({ "config.toml": "[broken" }, box.root);
    const seen = server.requests.length;
    await until(() => server.requests.length > seen + 2);
  } finally {
    scheduler.kill("SIGTERM");
  }
  const { code, stderr } = await scheduler.output();
  assert.ok([0, 143].includes(code));
  assert.equal(new TextDecoder().decode(stderr).match(/last good config/g).length, 1);
  const told = server.requests.slice(0, 3).map(({ body }) => JSON.parse(body));
  assert.deepEqual(told.map(({ command, event }) => `${command} ${event}`).sort(), [
    "archive success",
    "check success",
    "prune success",
  ]);
});

Deno.test({ name: "SIGTERM cuts a job off cleanly, and the next start resumes it", ...SIGNALS }, async () => {
  const config = (cron, more) =>
    `${DEFAULTS}[backup.a]\npath = "source"\nschedule = { archive = "${cron}" }\n${more}`;
  const wait = script('Deno.writeTextFileSync("waiting", ""); setTimeout(() => {}, 60000)');
  using box = configured(config("* * * * * *", `before = ${wait}`));
  const first = box.spawn(["schedule", "run"]);
  await until(() => existsSync(box.path("waiting"))).finally(() => first.kill("SIGTERM"));
  assert.equal((await first.output()).code, 143);

  box.write({ "config.toml": config("0 0 29 2 *", "") }, box.root);
  const second = box.spawn(["schedule", "run"]);
  try {
    let text = "";
    for await (const bytes of second.stdout.values({ preventCancel: true })) {
      if (/archive a: /.test(text += new TextDecoder().decode(bytes))) break;
    }
  } finally {
    second.kill("SIGTERM");
  }
  await Promise.all([second.stdout.cancel(), second.stderr.cancel()]);
  assert.equal((await second.status).code, 0);
  assert.deepEqual((await box.rows(["history"])).map(({ result }) => result), ["interrupted", "success"]);
});
