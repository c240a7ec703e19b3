import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { recordedRun } from "../../src/cli/recording/recorded_run.ts";
import { FirnError, SkippedError } from "../../src/base/errors.ts";
import { lastCommits, recentRuns, standingFailures } from "../../src/api/runs/history.ts";
import { freshness } from "../../src/api/runs/stale.ts";
import { withStateDatabase } from "../../src/api/runs/state_database.ts";
import { Sandbox } from "../support/sandbox.ts";
import { sessionIn } from "./setup.ts";

const DAY = 86_400_000;
const DONE = { exitCode: 0, json: { status: "unchanged" } };
const done = () => Promise.resolve(DONE);

const archive = (session, job = done, more = {}) =>
  recordedRun(session, { command: "archive", flags: {}, name: "a", ...more }, job);
const restore = (session, job = done, more = {}) =>
  recordedRun(session, { command: "restore", flags: {}, ...more }, (_, run) => (run.restoring("a"), job()));
const read = (box, query) => withStateDatabase(box.path("state"), assert.fail, query);

Deno.test("a running archive keeps out only another of its name and repository, and a restore into its source", async () => {
  using box = new Sandbox();
  const session = sessionIn(box);
  await archive(session, async () => {
    await assert.rejects(archive(session, done, { flags: { repo: `${box.repo}/../repo/` } }), SkippedError);
    await assert.rejects(restore(session, done, { folder: box.source }), /is being archived/);
    await archive(session, done, { name: "b", folder: box.source });
    await archive(session, done, { flags: { repo: box.path("other") } });
    await archive(session, done, { flags: { dryRun: true } });
    return await restore(session, done, { folder: box.path("target") });
  }, { folder: box.source });
  await archive(session);
});

Deno.test("a running restore keeps out an archive of that backup, but not another restore", async () => {
  using box = new Sandbox();
  const session = sessionIn(box);
  await restore(session, async () => {
    await assert.rejects(archive(session), /already being restored/);
    return await restore(session);
  });
  await archive(session);
});

Deno.test("a skipped run does not hide a failure, and a good run puts it right", async () => {
  using box = new Sandbox();
  const session = sessionIn(box);
  await assert.rejects(archive(session, () => Promise.reject(new FirnError("x", "Disk full."))));
  await assert.rejects(archive(session, () => Promise.reject(new SkippedError("x", "Not mounted."))));
  assert.deepEqual(read(box, standingFailures).map(({ error }) => error), ["Disk full."]);
  const rows = await box.rows(["history", "--limit", "1"]);
  assert.deepEqual(rows.map(({ result, unresolved }) => [result, unresolved]), [["failure", true], [
    "skipped",
    false,
  ]]);
  await archive(session);
  assert.deepEqual(read(box, standingFailures), []);
});

Deno.test("a backup is stale unless it lately committed, or found nothing changed, in its own repository", async () => {
  using box = new Sandbox();
  const session = sessionIn(box);
  await archive(session);
  await assert.rejects(archive(session, () => Promise.reject(new SkippedError("x", "")), { name: "b" }));
  const stale = (configured, days) =>
    freshness(read(box, lastCommits), configured, {}, { limit: 2 * DAY, now: Date.now() + days * DAY })
      .map(({ stale }) => stale);
  assert.deepEqual([1, 3, -3].map((days) => stale([], days)), [[false, true], [true, true], [true, true]]);
  const configured = [box.repo, box.path("other")].map((repo) => ({ name: "a", settings: { repo } }));
  assert.deepEqual(stale(configured, 0), [false, true]);
});

Deno.test("history --stale fails where nothing has ever run", async () => {
  using box = new Sandbox();
  assert.match((await box.firn(["history", "--stale", "2d"], { code: 1 })).stderr, /none is recorded/);
});

Deno.test("warnings are counted, and the first of them kept", async () => {
  using box = new Sandbox();
  await archive(sessionIn(box), ({ output }) => {
    for (let at = 0; at < 50; at++) output.warn(`file ${at}`);
    return Promise.resolve({ ...DONE, exitCode: 3 });
  });
  const [run] = read(box, (database) => recentRuns(database, "a", 9));
  assert.deepEqual([run.result, run.committed, run.warningCount, run.warnings.length], [
    "partial",
    true,
    50,
    20,
  ]);
});

Deno.test("a dry run leaves nothing, and a broken state folder costs one warning", async () => {
  using box = new Sandbox();
  const session = sessionIn(box);
  await archive(session, done, { flags: { dryRun: true } });
  assert.ok(!existsSync(box.path("state")));

  box.write({ "state": "a file" }, box.root);
  assert.equal(await archive(session), DONE);
  assert.match(session.said.join("\n"), /^Cannot keep history.*$/);

  Deno.removeSync(box.path("state"));
  box.write({ "state/history.db": "garbage ".repeat(999) }, box.root);
  await archive(session);
  assert.match(session.said.slice(1).join("\n"), /^The history was damaged.*$/);
  assert.deepEqual(read(box, lastCommits).map(({ result }) => result), ["success"]);
});

Deno.test("logs name no files by default, keep a line on one line, and expire after 14 days", async () => {
  using box = new Sandbox();
  const dated = (days) => `${new Date(Date.now() - days * DAY).toISOString().slice(0, 10)}.files.log`;
  box.write({ [dated(16)]: "", [dated(12)]: "", "mine.log": "" }, box.path("state/logs"));
  await archive(sessionIn(box), (_, run) => {
    run.onArchiveEvent({ kind: "change", change: "added", path: "private" });
    return done();
  }, { name: "two\nlines" });
  const [kept, today, ...rest] = [...Deno.readDirSync(box.path("state/logs"))].map(({ name }) => name).sort();
  assert.deepEqual([kept, rest], [dated(12), ["mine.log"]]);
  assert.match(
    Deno.readTextFileSync(box.path("state/logs", today)),
    /^.*two\\nlines\] started.*\n.*finished.*\n$/,
  );
});

Deno.test("a check that finds damage is recorded with what it found", async () => {
  using box = new Sandbox({ "a.txt": "a" });
  await box.archive();
  Deno.removeSync(`${box.repo}/${box.blobs("data")[0]}`);
  const { stdout } = await box.firn(["check"], { code: 1 });
  const [{ command, error }] = read(box, standingFailures);
  assert.deepEqual([command, error.split("\n")[0]], ["check", stdout.split("\n")[0]]);
});
