import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { lastCommits, recentRuns, standingFailures, withStateDatabase } from "../../src/api/runs/history.ts";
import { FirnError, SkippedError } from "../../src/base/errors.ts";
import { judgeFreshness } from "../../src/api/history.ts";
import { Connection } from "../../src/api/open.ts";
import { recorded } from "../../src/api/runs/runs.ts";
import { Sandbox } from "../support/sandbox.ts";
import { sessionIn } from "./setup.ts";

const DAY = 86_400_000;
const DONE = { outcome: "success", summary: { status: "unchanged" } };
const done = () => Promise.resolve(DONE);

const record = ({ output, signal, env }, { flags = {}, ...plan }, job) =>
  recorded(
    { signal, progress: { phase: "" }, emit: ({ message }) => output.warn(message) },
    new Connection(flags, { env }),
    { ...plan, dryRun: flags.dryRun, account: (result) => result },
    job,
  );
const archive = (session, job = done, more = {}) =>
  record(session, { command: "archive", name: "a", ...more }, job);
const restore = (session, job = done, more = {}) =>
  record(session, { command: "restore", ...more }, (_, run) => (run.restoring("a"), job()));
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
  const stale = (repo, days) => {
    const config = repo && { backups: new Map([["a", { settings: { repo } }]]) };
    return judgeFreshness({}, session, { config, stale: 2 * DAY, now: Date.now() + days * DAY }).map((
      { stale },
    ) => stale);
  };
  assert.deepEqual([1, 3, -3].map((days) => stale(undefined, days)), [[false, true], [true, true], [
    true,
    true,
  ]]);
  assert.deepEqual([box.repo, box.path("other")].flatMap((repo) => stale(repo, 0)), [false, true]);
});

Deno.test("history --stale fails where nothing has ever run", async () => {
  using box = new Sandbox();
  assert.match((await box.firn(["history", "--stale", "2d"], { code: 1 })).stderr, /none is recorded/);
});

Deno.test("warnings are counted, and the first of them kept", async () => {
  using box = new Sandbox();
  await archive(sessionIn(box), ({ emit }) => {
    for (let at = 0; at < 50; at++) emit({ kind: "warning", message: `file ${at}` });
    return Promise.resolve({ ...DONE, outcome: "partial" });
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

Deno.test("logs keep a line on one line, and expire after 14 days", async () => {
  using box = new Sandbox();
  const dated = (days) => `${new Date(Date.now() - days * DAY).toISOString().slice(0, 10)}.files.log`;
  box.write({ [dated(16)]: "", [dated(12)]: "", "mine.log": "" }, box.path("state/logs"));
  await archive(sessionIn(box), done, { name: "two\nlines" });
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

Deno.test("logs name no files by default", async () => {
  using box = new Sandbox({ "private.txt": "a" });
  await box.archive();
  const logs = [...Deno.readDirSync(box.path("state/logs"))].map(({ name }) =>
    Deno.readTextFileSync(box.path("state/logs", name))
  );
  assert.match(logs.join(), /finished: success/);
  assert.doesNotMatch(logs.join(), /private/);
});

Deno.test("a run puts right one that failed while its symlink led to a missing disk", async () => {
  using box = new Sandbox();
  const [session, flags] = [sessionIn(box), { repo: box.path("link") }];
  Deno.symlinkSync("disk/firn", flags.repo);
  const away = () => Promise.reject(new FirnError("no-repository", "It is away."));
  await assert.rejects(archive(session, away, { flags }));
  assert.equal(read(box, standingFailures).length, 1);
  Deno.mkdirSync(box.path("disk/firn"), { recursive: true });
  await archive(session, done, { flags });
  assert.deepEqual(read(box, standingFailures), []);
});
