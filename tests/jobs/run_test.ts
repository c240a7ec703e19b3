import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { worstExitCode } from "../../src/api/outcome.ts";
import { configured, DEFAULTS, script, until, webhookServer } from "./setup.ts";

const note = (word) =>
  script(`console.log("chatter"); Deno.writeTextFileSync("notes", ${word} + "\\n", { append: true })`);
const FAIL = script("Deno.exit(7)");

Deno.test("a group runs in order, goes on after a failure, and exits with the worst result", async () => {
  await using server = webhookServer();
  using box = configured(`${DEFAULTS}
    notify = { url = "${server.url}/hook" }
    after = ${note('Deno.env.get("FIRN_BACKUP") + " " + Deno.env.get("FIRN_RESULT")')}
    [backup.away]
    path = "source"
    sentinel = ".mounted"
    [backup.stopped]
    path = "source"
    before = ${FAIL}
    [backup.files]
    path = "source"
    before = ${note('(Deno.env.get("FIRN_RESULT") ?? "before")')}
    [backup.db]
    command = ${script('console.log(Deno.readTextFileSync("source/a.txt"))')}
    as = "dump.sql"
    [group.nightly]
    backups = ["away", "stopped", "files", "db"]`);
  const { runs, status, stderr } = await box.json(["run", "nightly", "files"], { code: 1, cwd: box.source });
  const results = ["away skipped", "stopped failure", "files success", "db success"];
  assert.equal(status, "failed");
  assert.deepEqual(runs.map(({ name, result }) => `${name} ${result}`), results);
  assert.match(stderr, /The before command, .*, exited with 7, so nothing was archived/);
  assert.equal(Deno.readTextFileSync(box.path("notes")), "away skipped\nbefore\nfiles success\ndb success\n");
  assert.equal(box.blobs("snapshots").length, 2);
  const messages = server.requests.map(({ body }) => JSON.parse(body));
  assert.deepEqual(messages.map(({ name, event }) => `${name} ${event}`).sort(), results.toSorted());
  assert.equal(messages.find(({ name }) => name === "files").snapshot, runs[2].snapshot);
  assert.deepEqual((await box.rows(["history"])).map(({ name, result }) => `${name} ${result}`), results);
  const stale = await box.rows(["history", "--stale", "2d"], { code: 1 });
  assert.deepEqual(stale.map(({ stale }) => stale), [true, true, false, false]);
});

Deno.test("exit codes rank from 1 to 5 and then 0, below an interrupt", () => {
  assert.deepEqual([[0, 0], [0, 5], [5, 4, 0], [4, 3], [3, 2], [2, 1], [1, 143]].map(worstExitCode), [
    0,
    5,
    4,
    3,
    2,
    1,
    143,
  ]);
});

Deno.test("retention follows only a commit, and touches only that backup", async () => {
  const backups = '[backup.a]\npath = "source"\nsentinel = "a.txt"\n[backup.b]\npath = "source"\n';
  using box = configured(DEFAULTS + backups);
  await box.firn(["run", "a", "b"]);
  box.write({ "second": "2" });
  await box.firn(["run", "a", "b"]);
  box.write({ "config.toml": `${DEFAULTS}keep-last = 1\n${backups}` }, box.root);
  assert.equal((await box.json(["run", "a"])).status, "unchanged");
  box.write({ "third": "3" });
  await box.firn(["run", "a", "--dry-run"]);
  assert.equal(box.blobs("snapshots").length, 4);
  assert.equal((await box.json(["run", "a", "--tag", "manual"])).retention.forgotten, 2);
  assert.deepEqual((await box.rows(["snapshots"])).map(({ name, files }) => `${name} ${files}`), [
    "a 3",
    "b 1",
    "b 2",
  ]);
  assert.equal((await box.rows(["history"])).length, 6);
});

Deno.test("a dry run foretells the retention of a real one, from the first run on", async () => {
  const backups = '[backup.a]\npath = "source"\n[backup.b]\npath = "source"';
  using box = configured(`${DEFAULTS}keep-last = 1\nprune = true\ngrace = 0\n${backups}`);
  assert.equal((await box.json(["run", "a", "--dry-run"])).result, "success");
  await box.firn(["run", "a"]);
  box.write({ "second": "2" });
  const [a, b] = (await box.json(["run", "a", "b", "--dry-run"])).runs;
  assert.deepEqual([a.retention.forgotten, a.retention.prune.packsDeleted], [1, 0]);
  assert.deepEqual([b.result, b.retention.forgotten], ["success", 0]);
  assert.equal(box.blobs("snapshots").length, 1);
  assert.equal((await box.json(["run", "a"])).retention.forgotten, 1);
});

Deno.test("a failed after command fails the run, though its snapshot counts", async () => {
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nafter = ${FAIL}`);
  const { error, snapshot } = await box.json(["run", "a"], { code: 1 });
  assert.equal(error.code, "after-failed");
  assert.deepEqual(box.blobs("snapshots"), [`snapshots/${snapshot}`]);
  await box.firn(["history", "--stale", "1h"]);
});

Deno.test("a busy backup is skipped, and a kill leaves no lock and shows in the history", async () => {
  const wait = 'Deno.writeTextFileSync("pid", `${Deno.pid}`); setTimeout(() => {}, 60000)';
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nbefore = ${script(wait)}`);
  const first = box.spawn(["run", "a"]);
  await until(() => existsSync(box.path("pid")));
  try {
    const second = await box.json(["run", "a"], { code: 4 });
    assert.match(second.stderr, /warning: Skipped "a": it is already being archived/);
    first.kill("SIGKILL");
    await first.status;
    const { stdout } = await box.firn(["history"]);
    assert.match(stdout, /a +killed[^]*a +skipped[^]*Unresolved: archive a failed/);
    // The killed run's before command is still there, and must not hold the lock.
    await box.firn(["archive", "source", "--name", "a"]);
  } finally {
    Deno.kill(Number(Deno.readTextFileSync(box.path("pid"))), "SIGKILL");
    await first.output();
  }
});

Deno.test("a dead webhook neither fails nor holds up a backup, and its URL stays secret", async () => {
  await using server = webhookServer();
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nlog-files = true\nnotify = [
    { url = "${server.url}/hang/SECRET", on = ["start"] },
    { url = "${server.url}/broken?key=SECRET", on = ["success"] },
  ]`);
  const { stdout, stderr } = await box.firn(["run", "a", "-v"]);
  assert.match(
    stderr,
    /Cannot send "success" .* HTTP 500[^]*Cannot send "start" .* no answer|Cannot send "start"[^]*HTTP 500/,
  );
  const [run] = await box.rows(["history"]);
  assert.deepEqual([run.result, run.warningCount], ["success", 2]);
  const [files, log] = [...Deno.readDirSync(box.path("state/logs"))].map(({ name }) => name).sort()
    .map((name) => Deno.readTextFileSync(box.path("state/logs", name)));
  assert.match(files, /added a\.txt/);
  assert.match(log, /started[^]*phase: Archiving[^]*finished: success/);
  assert.doesNotMatch(log, /a\.txt/);
  assert.doesNotMatch(stdout + stderr + log + JSON.stringify(run), /SECRET/);
});

Deno.test(
  { name: "many unreadable files make one message, which names none", ignore: Deno.build.os === "windows" },
  async () => {
    await using server = webhookServer();
    const names = Array.from({ length: 30 }, (_, at) => `locked-${at}`);
    using box = configured(
      `${DEFAULTS}[backup.a]\npath = "source"\nnotify = { url = "${server.url}", on = ["start", "partial"] }`,
      Object.fromEntries([...names, "fine"].map((name) => [name, name])),
    );
    box.handOver();
    for (const name of names) Deno.chmodSync(`${box.source}/${name}`, 0);
    await box.firn(["run", "a"], { code: 3, unprivileged: true });
    const [start, end, ...more] = server.requests.map(({ body }) => JSON.parse(body));
    assert.deepEqual([start.event, end.event, end.unreadable, end.warningCount, more], [
      "start",
      "partial",
      30,
      30,
      [],
    ]);
    assert.match(end.message, /partial.* 30 unreadable, 30 warnings/);
    assert.doesNotMatch(JSON.stringify(end), /locked-/);
  },
);
