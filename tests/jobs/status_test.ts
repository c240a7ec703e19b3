import assert from "node:assert/strict";
import { archiveBackup } from "../../src/api/archive.ts";
import { copy } from "../../src/api/copy.ts";
import { forget } from "../../src/api/forget.ts";
import { Connection } from "../../src/api/open.ts";
import { prune } from "../../src/api/prune.ts";
import { repositoryStatus } from "../../src/api/status.ts";
import { tag } from "../../src/api/tag.ts";
import { DAY, HOUR } from "../../src/base/time.ts";
import { StoreError } from "../../src/store/store.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { seededBytes } from "../support/trees.ts";
import { configured, DEFAULTS } from "./setup.ts";

/** Runs `work` with the clock set forward. */
async function later(span, work) {
  const RealDate = Date;
  globalThis.Date = class extends RealDate {
    constructor(...parts) {
      super(...parts.length > 0 ? parts : [RealDate.now() + span]);
    }
    static now = () => RealDate.now() + span;
  };
  try {
    return await work();
  } finally {
    globalThis.Date = RealDate;
  }
}

const archive = (box, request = {}, options = {}) =>
  box.call(archiveBackup, { name: "docs", operands: [box.source], ...request }, options);

/** As another machine sees it, which has no history of the runs. */
function observe(box, span, request = {}) {
  const connection = box.connect({ cold: true });
  connection.caller.env = { ...box.env, FIRN_STATE_DIR: box.path("observer") };
  return box.call(repositoryStatus, { now: Date.now() + span, ...request }, { connection });
}

const kindsOf = ({ backups }) =>
  Object.fromEntries(backups.map(({ host, problems }) => [host, problems.map(({ kind }) => kind).join()]));

Deno.test("a repository alone tells an idle host from a dead one", async () => {
  using box = await new MemoryBox({ "a.txt": "a" }).init();
  const recordedSettings = { schedule: { archive: "0 3 * * *", timezone: "UTC" } };
  const run = (host) => archive(box, { host, perHost: true, recordedSettings });
  for (const host of ["idle", "dead", "idle"]) await run(host);
  assert.deepEqual(box.names("unchanged/"), []);
  assert.deepEqual(kindsOf(await observe(box, 12 * HOUR)), { idle: "", dead: "" });

  for (const day of [1, 2, 3, 3]) {
    assert.equal((await later(day * DAY, () => run("idle"))).status, "unchanged");
  }
  assert.equal(box.names("unchanged/").length, 1);
  const found = await observe(box, 3 * DAY + HOUR);
  assert.deepEqual([kindsOf(found), found.needsAttention], [{ idle: "", dead: "overdue" }, true]);
  assert.equal(new Date(found.backups[0].nextRun).getUTCHours(), 3);
  assert.deepEqual(kindsOf(await observe(box, 6 * DAY)), { idle: "overdue", dead: "overdue" });
  assert.deepEqual(kindsOf(await observe(box, 6 * DAY, { stale: 4 * DAY })), { idle: "", dead: "overdue" });

  const mirror = new Connection({ repo: box.path("mirror") }, { env: box.env });
  await later(3 * DAY, () => copy(...box.caller(), mirror, { toNoPassphrase: true }));
  const inCopy = await box.call(repositoryStatus, { now: Date.now() + 3 * DAY + HOUR }, {
    connection: mirror,
  });
  assert.deepEqual(kindsOf(inCopy), kindsOf(found));

  // The record outlasts a new id of its snapshot, and goes with its backup.
  await box.call(tag, { snapshots: ["latest"], host: "idle", add: ["kept"] });
  assert.deepEqual(kindsOf(await observe(box, 3 * DAY + HOUR, { host: "idle" })), { idle: "" });
  await box.call(forget, { snapshots: ["latest"], host: "idle", prune: true });
  assert.deepEqual(box.names("unchanged/"), []);
});

Deno.test("an unchanged run succeeds where it may not delete or write, and prune tidies its records", async () => {
  using box = await new MemoryBox({ "a.txt": "a" }).init();
  await archive(box);
  const refusing = (...operations) => ({
    hook({ operation }) {
      if (operations.includes(operation)) throw new StoreError("denied", "Not allowed.");
    },
  });
  for (const day of [1, 2, 3]) await later(day * DAY, () => archive(box, {}, refusing("delete")));
  const readOnly = await later(4 * DAY, () => archive(box, {}, refusing("delete", "create")));
  assert.deepEqual([readOnly.status, box.warnings], ["unchanged", []]);
  const records = box.names("unchanged/");
  assert.equal(records.length, 3);
  await later(4 * DAY, () => box.call(prune, {}));
  assert.deepEqual(box.names("unchanged/"), records.slice(-1));

  // With no schedule, its rhythm of a day decides. A record from a wrong clock vouches for nothing.
  await later(400 * DAY, () => archive(box, {}, refusing("delete")));
  assert.equal((await observe(box, 6 * DAY)).needsAttention, false);
  assert.equal((await observe(box, 8 * DAY)).backups[0].overdue, true);
});

Deno.test("status tells of a mass change for a week, and not of a host that the backup has left", async () => {
  const files = (seed) =>
    Object.fromEntries(Array.from({ length: 120 }, (_, at) => [`${at}.txt`, `${seed} ${at}`]));
  using box = await new MemoryBox(files("old")).init();
  await archive(box, { host: "old" });
  box.write(files("encrypted"));
  await archive(box, { host: "new", force: true });
  assert.deepEqual(kindsOf(await observe(box, HOUR)), { new: "mass-change" });
  assert.deepEqual(kindsOf(await observe(box, 8 * DAY, { stale: 9 * DAY })), { new: "" });
});

Deno.test("the backups' costs follow their tiers, and add up to the repository's", async () => {
  using box = await new MemoryBox({ "a/x": seededBytes(200_000, 1), "b/x": seededBytes(200_000, 2) }).init(
    { hasTiers: true },
    "archive",
  );
  await archive(box, { name: "a", operands: [box.path("source/a")] });
  await archive(box, { name: "b", operands: [box.path("source/b")], tier: "cool" });
  const { backups: [a, b], repositories: [{ monthlyCost, tiers }] } = await observe(box, 0);
  assert.ok(Math.abs((a.monthlyCost + b.monthlyCost) / monthlyCost - 1) < 1e-9);
  assert.ok(
    Math.abs((b.monthlyCost - a.monthlyCost) / (tiers.cool.monthlyCost - tiers.archive.monthlyCost) - 1) <
      1e-9,
  );
});

Deno.test("status shows each configured backup, whatever is wrong with the others", async () => {
  const odd = 'say "hi"\\';
  using box = configured(`${DEFAULTS}
[backup.docs]
path = "source"
schedule = { archive = "0 3 * * *" }
copy-to = [{ repo = "mirror" }]

[backup.${JSON.stringify(odd)}]
path = "source"
repo = "usb"
`);
  await box.firn(["run", "--all"]);
  const fine = await box.json(["status"]);
  assert.deepEqual([fine.status, fine.backups.map(({ files, lastCheck }) => [files, lastCheck])], ["ok", [[
    1,
    null,
  ], [1, null]]]);
  assert.match(fine.backups[0].nextRun, /T03:00:00/);
  assert.deepEqual(fine.backups[0].copies.map(({ location, state }) => [location, state]), [[
    box.path("mirror"),
    "current",
  ]]);
  assert.equal((await box.firn(["status", "--quiet"])).stdout, "");

  await box.firn(["check", "--name", "docs"]);
  Deno.renameSync(box.path("usb"), box.path("unplugged"));
  const { stdout } = await box.firn(["status"], { code: 1 });
  assert.match(
    stdout,
    /^docs: ok\n[^]*no damage\n[^]*NEEDS ATTENTION\n {2}! The repository cannot be read[^]*1 of 2 backups needs/,
  );

  box.write({ "a.txt": "newer than the copy" });
  await box.firn(["archive", "source", "--name", "docs"]);
  Deno.renameSync(box.repo, box.path("away"));
  assert.equal((await box.json(["status"], { code: 1 })).backups[0].copies[0].state, "behind");
  Deno.renameSync(box.path("away"), box.repo);

  Deno.renameSync(box.path("mirror"), box.path("lost"));
  box.write({ "b.txt": "b" });
  await box.firn(["run", "docs"], { code: 1 });
  const metrics = (await box.firn(["status", "--prometheus"], { code: 1 })).stdout;
  for (const line of metrics.trimEnd().split("\n")) {
    assert.match(line, /^(# (HELP|TYPE) firn_\w+ .+|firn_\w+(\{(\w+="(\\["\\]|[^"\\])*",?)+\})? [\d.e-]+)$/);
  }
  assert.match(metrics, /^firn_backup_problem\{name="docs",.*kind="copy"\} 1$/m);
  assert.match(metrics, /^firn_backup_files\{name="docs",.*\} 2$/m);
  assert.match(metrics, /^firn_backup_problem\{name="say \\"hi\\"\\\\",.*kind="unreachable"\} 1$/m);
});

Deno.test("a failed run stands in the status until a later one succeeds", async () => {
  using box = configured(`${DEFAULTS}[backup.docs]\npath = "source"\n[backup.idle]\npath = "source"\n`);
  await box.firn(["run", "docs"]);
  Deno.renameSync(box.repo, box.path("away"));
  await box.firn(["run", "docs"], { code: 1 });
  Deno.renameSync(box.path("away"), box.repo);
  const kinds = async (args, code) =>
    (await box.json(["status", ...args], { code })).backups.map(({ problems }) =>
      problems.map(({ kind }) => kind).join()
    );
  assert.deepEqual(await kinds([], 1), ["failed", "no-snapshot"]);
  await box.firn(["run", "docs"]);
  assert.deepEqual(await kinds(["--name", "docs"], 0), [""]);
  assert.deepEqual(await kinds(["--repo", box.repo], 0), [""]);

  // A source that is away may come back by itself, but an empty one needs a decision.
  Deno.renameSync(box.source, box.path("away"));
  await box.firn(["run", "docs"], { code: 4 });
  assert.deepEqual(await kinds(["--name", "docs"], 0), [""]);
  Deno.mkdirSync(box.source);
  await box.firn(["run", "docs"], { code: 4 });
  assert.deepEqual(await kinds(["--name", "docs"], 1), ["skipped"]);
});
