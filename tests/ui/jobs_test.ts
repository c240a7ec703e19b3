import assert from "node:assert/strict";
import { HOUR } from "../../src/base/time.ts";
import { Cloud } from "../retrieval/cloud.ts";
import { startUi } from "../support/page.ts";
import { Sandbox, shell } from "../support/sandbox.ts";

const inState = (wanted) => (jobs) => jobs[0]?.state === wanted;
const history = async (ui) =>
  (await ui.get("history", { limit: 10 })).runs.map(({ command, result }) => `${command} ${result}`);

Deno.test("a restore from the Archive tier asks, and after a kill carries on within the agreed price", async () => {
  await using cloud = await Cloud.create();
  let at;
  const savedOrder = () =>
    cloud.path("state/restores", [...Deno.readDirSync(cloud.path("state/restores"))][0].name);
  {
    await using ui = await startUi(cloud);
    const [repository] = (await ui.get("session")).repositories;
    at = { repository, snapshot: (await ui.get("snapshots", { repository })).backups[0].snapshots[0].id };
    const [file] = (await ui.get("folder", { ...at, path: "a" })).entries;
    assert.deepEqual([file.tier, file.state], ["archive", "offline"]);
    for (const [route, path] of [["preview", "a/1"], ["link", "a/1"], ["link", "a"]]) {
      assert.match((await ui.post(route, { ...at, path }, 409)).error.message, /Archive tier/);
    }

    const { job: check } = await ui.post("check", { repository, readsData: true });
    await ui.jobs(inState("asking"));
    await ui.post("jobs/cancel", { id: check });
    await ui.jobs();
    assert.deepEqual(await history(ui), ["archive success"]);

    const order = { ...at, paths: ["a", "b/2"], target: cloud.target, conflict: "skip" };
    const { job: id } = await ui.post("restore", order);
    await ui.post("restore", order, 409);
    const [{ price: { offers } }] = await ui.jobs(inState("asking"));
    assert.deepEqual(offers.map(({ priority, wait }) => [priority, wait]), [["standard", "15 h"], [
      "high",
      "1 h",
    ]]);
    await ui.post("jobs/agree", { id, priority: "high", cap: offers[1].cap + 1 }, 409);
    assert.deepEqual(cloud.copied(), []);
    await ui.post("jobs/agree", { id, priority: "high", cap: offers[1].cap });
    await ui.jobs(inState("waiting"));
    const capLeft = JSON.parse(Deno.readTextFileSync(savedOrder())).terms.maxCost;
    assert.ok(capLeft < offers[1].cap);
    await ui.stop("SIGKILL");
  }
  const paidFor = cloud.copied();
  assert.ok(paidFor.length > 0);
  cloud.proxy.advance(2 * HOUR);
  await using ui = await startUi(cloud);
  await ui.jobs();
  shell(
    'diff -r "$1/a" "$2/a" && cmp "$1/b/2" "$2/b/2" && test "$(ls "$2/b")" = 2',
    cloud.source,
    cloud.target,
  );
  assert.deepEqual(cloud.copied(), paidFor);
  assert.deepEqual(await cloud.stored("rehydrated/"), []);
  assert.deepEqual(await history(ui), ["restore success", "restore killed", "archive success"]);
  assert.deepEqual([...Deno.readDirSync(cloud.path("state/restores"))], []);

  // With its money spent, a restore that needs its data brought back again must ask again.
  await ui.post("restore", { ...at, paths: ["c"], target: cloud.target, conflict: "skip" });
  await ui.jobs(inState("asking"));
  await ui.stop();
  const spent = {
    ...JSON.parse(Deno.readTextFileSync(savedOrder())),
    terms: { priority: "high", maxCost: 0 },
  };
  Deno.writeTextFileSync(savedOrder(), JSON.stringify(spent));
  await using again = await startUi(cloud);
  const [{ id }] = await again.jobs(inState("asking"));
  await again.post("jobs/cancel", { id });
  await again.jobs();
  assert.deepEqual(cloud.copied(), paidFor);
  assert.deepEqual([...Deno.readDirSync(cloud.path("state/restores"))], []);
});

Deno.test("metadata in the Archive tier comes back through the page, and only once its price is agreed", async () => {
  await using cloud = await Cloud.create("--tier", "hot");
  await cloud.moveToArchive(await cloud.stored("snapshots/"));
  cloud.dropCache();
  await using ui = await startUi(cloud);
  const [{ location: repository, error }] = (await ui.get("overview")).repositories;
  const listing = await ui.get("snapshots", { repository }, 409);
  assert.deepEqual([error.code, listing.error.code], ["no-consent", "no-consent"]);
  const { job: id } = await ui.post("check", { repository, readsData: false });
  const [{ price: { subject, offers: [{ priority, cap }] }, notices }] = await ui.jobs(inState("asking"));
  assert.deepEqual([subject, cloud.sent("tier")], ["metadata", []]);
  assert.match(notices[0].message, /lifecycle rule/);
  cloud.proxy.settings.onRequest = ({ operation }) =>
    cloud.proxy.advance(operation === "list" ? 16 * HOUR : 0);
  await ui.post("jobs/agree", { id, priority, cap });
  await ui.jobs();
  assert.deepEqual(await history(ui), ["check success", "archive success"]);
  assert.equal((await ui.get("snapshots", { repository })).backups.length, 1);
});

Deno.test("--schedule takes up a config file that comes later, and its runs can be cancelled", async () => {
  using box = new Sandbox({ a: "a" });
  await using ui = await startUi(box, ["--schedule"]);
  assert.equal((await ui.get("session")).hasConfig, false);
  box.write({
    "config.toml":
      `[backup.slow]\npath = "${box.source}"\nbefore = ["sleep", "9999"]\nschedule = { archive = "* * * * * *" }\n`,
  }, box.path("home/.config/firn"));
  const [job] = await ui.jobs((jobs) => jobs.length > 0);
  assert.deepEqual([job.command, job.name, job.repository], ["archive", "slow", box.repo]);
  await ui.post("backup", { name: "slow" }, 409);
  await using onlooker = await startUi(box);
  assert.equal((await onlooker.get("overview")).lacksScheduler, false);
  await ui.post("jobs/cancel", { id: job.id });
  await ui.jobs((jobs) => jobs.some(({ id }) => id !== job.id));
  assert.equal((await ui.get("history", { limit: 10 })).runs.at(-1).result, "interrupted");
  assert.equal((await ui.stop()).code, 0);
  assert.equal((await onlooker.get("overview")).lacksScheduler, true);
});
