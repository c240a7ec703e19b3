import assert from "node:assert/strict";
import { planRetention } from "../../src/maintain/forget/retention.ts";
import { selectSnapshot } from "../../src/repository/select_snapshot.ts";
import { configured, DEFAULTS } from "../jobs/setup.ts";
import { DRAFT } from "../support/drafts.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";

const CONFIG = `${DEFAULTS}[backup.etc]\npath = "source"\nkeep-last = 1\n`;
const RENAMING = ["mounting", "unshare", "hostname"];

/** The options for a machine with a state folder of its own. */
const on = (box, host, more = {}) => ({ env: { FIRN_STATE_DIR: box.path(`state-${host}`) }, ...more });
const hostsIn = async (box) => (await box.rows(["snapshots"])).map(({ host }) => host);

/** Archives a file that says who wrote it. */
function runAs(box, host, flags = [], more = {}) {
  box.write({ "a.txt": `${host} ${crypto.randomUUID()}` });
  return box.json(["run", "etc", "--host", host, ...flags], on(box, host, more));
}

/** Runs a command on a machine that really has this host name, and gives its JSON. */
function underHostName(box, host, args, env = {}) {
  const { stdout } = new Deno.Command("unshare", {
    args: ["-u", "sh", "-c", 'hostname "$0" && exec "$@"', host, ...box.commandLine([...args, "--json"])],
    cwd: box.root,
    clearEnv: true,
    env: box.variables(env),
  }).outputSync();
  return JSON.parse(new TextDecoder().decode(stdout));
}

Deno.test("a second host is skipped, and with per-host neither touches the other's snapshots", async () => {
  using box = configured(CONFIG);
  await runAs(box, "alpha");
  const { error } = await runAs(box, "beta", [], { code: 4 });
  assert.match(error.message, /host alpha[^]*per-host = true[^]*--host alpha[^]*--force/);

  Deno.writeTextFileSync(box.env.FIRN_CONFIG, `${CONFIG}per-host = true`);
  await runAs(box, "beta");
  assert.equal((await runAs(box, "beta")).retention.forgotten, 1);
  assert.equal((await box.json(["forget", "--keep-last", "1"])).forgotten, 0);
  assert.match((await box.firn(["snapshots"])).stdout, / alpha [^]* beta /);
  assert.equal((await box.json(["restore", "out"], { code: 2 })).error.code, "ambiguous-host");
  assert.match((await box.firn(["cat", "a.txt", "--host", "ALPHA"])).stdout, /^alpha/);
  assert.match((await box.firn(["ls", "--host", "gamma"], { code: 1 })).stderr, /hosts are:\s+alpha\s+beta/);

  Deno.writeTextFileSync(box.env.FIRN_CONFIG, `${CONFIG}per-host = true\nhost = "alpha"`);
  assert.match((await box.firn(["cat", "a.txt", "--name", "etc"])).stdout, /^alpha/);
});

Deno.test("one --force moves a backup, changed or not, and the old host keeps its snapshot", async () => {
  using box = configured(CONFIG);
  await runAs(box, "alpha");
  await box.firn(["run", "etc", "--host", "beta", "--force"], on(box, "beta"));
  assert.equal((await runAs(box, "beta")).retention.forgotten, 1);
  assert.deepEqual(await hostsIn(box), ["alpha", "beta"]);
  assert.match((await box.firn(["cat", "a.txt"])).stdout, /^beta/);
  await runAs(box, "alpha", [], { code: 4 });
});

testWith(
  RENAMING,
  "a container that keeps its state folder, and CI runners, each continue one history",
  async () => {
    using box = configured(CONFIG);
    const run = (host, env = {}) => {
      box.write({ "a.txt": host });
      return underHostName(box, host, ["run", "etc"], env);
    };
    run("c1");
    shell('cp -r "$1/state" "$1/clone"', box.root);
    assert.equal(run("c2").retention.forgotten, 1);
    assert.equal(run("c1", { FIRN_STATE_DIR: box.path("clone") }).error.code, "other-host");
    for (const host of ["r1", "r2"]) run(host, { CI: "true", FIRN_STATE_DIR: box.path(host) });
    assert.deepEqual(await hostsIn(box), ["c2", "r2"]);
    assert.equal((await box.firn(["cat", "a.txt"])).stdout, "r2");
  },
);

Deno.test("where version 0.1 mixed two hosts, each keeps its own, and no other host's is restored unasked", () => {
  const origins = ["alpha", "beta", "alpha", "beta"].map((host) => ({ host }));
  const snapshots = [...origins, { host: "beta2", machine: "beta" }]
    .map((origin, at) => ({ ...DRAFT, ...origin, id: String(at).repeat(32), sequence: at + 1 }));
  const kept = planRetention(snapshots, {}, { keepLast: 1 }, Date.parse(DRAFT.time)).filter(({ keep }) =>
    keep
  );
  assert.deepEqual(kept.map(({ snapshot }) => snapshot.sequence), [3, 5]);
  const choose = (ownHost, wanted) =>
    selectSnapshot({ snapshots, unreadable: [] }, { ownHost }, wanted).sequence;
  assert.equal(choose("beta2", "latest~2"), 2);
  for (const host of ["alpha", "gamma"]) {
    assert.throws(() => choose(host, "latest"), { code: "ambiguous-host" });
  }
});

Deno.test("a new backup that looks like an old one says how to continue that", async () => {
  using box = new Sandbox({ a: "a", "sub/b": "b" });
  await box.archive(["--host", "3f2a"]);
  const { stderr } = await box.archive(["--host", "b71c", "-q"]);
  assert.ok(stderr.replaceAll("\n", " ").includes(`pass --name 3f2a:${box.source} --host 3f2a`), stderr);
  box.write({ "source/x": "x" }, box.path("other"));
  assert.equal((await box.json(["archive", "other/source", "--host", "b71c"])).stderr, "");
});

Deno.test("a source at a new path goes ahead though files grew, and only those are read", async () => {
  using box = new Sandbox({ "docs/a": "a", "docs/b": "b", "mail": "m" });
  // A file that was written a moment before it was read is read again.
  await new Promise((resolve) => setTimeout(resolve, 50));
  await box.archive(["--name", "server"]);
  shell('cd "$1"; mv source tuesday; echo more >> tuesday/mail', box.root);
  assert.equal((await box.json(["archive", "tuesday", "--name", "server"])).reused, 2);
  shell('cd "$1"; mv tuesday wednesday', box.root);
  assert.ok((await box.json(["archive", "wednesday"])).reused >= 2);
});
