// What firn takes from the machine around it: the time zone and the home folder.
import assert from "node:assert/strict";
import { join } from "node:path";
import { placeBundle, runIn } from "../release/programs.ts";
import { testWith } from "../support/needs.ts";
import { CHECKOUT, Sandbox, shell } from "../support/sandbox.ts";

const BERLIN_RULE = "CET-1CEST,M3.5.0,M10.5.0/3";
const BERLIN_FILE = "/usr/share/zoneinfo/Europe/Berlin";

/** Prints local times and scheduled ones, around both changes of the clock in 2026. */
const CLOCK_SCRIPT = `
  import { onLocalClock } from "${join(CHECKOUT, "src/base/time.ts")}";
  import { nextTime } from "${join(CHECKOUT, "src/settings/config/schedule.ts")}";
  const next = (after) => new Date(nextTime("30 2 * * *", undefined, Date.parse(after)));
  console.log(JSON.stringify([
    ...["2026-01-15T23:30Z", "2026-07-15T22:30Z"].map(onLocalClock),
    ...["2026-03-28T12:00Z", "2026-03-29T01:30Z", "2026-10-24T12:00Z", "2026-10-25T00:30Z"].map(next),
  ].map((date) => date.toISOString().slice(5, 16))));`;
const IN_BERLIN = ["01-16T00:30", "07-16T00:30", "03-29T01:30", "03-30T00:30", "10-25T00:30", "10-26T01:30"];

async function clockWith(box, TZ, wrapper = []) {
  const deno = [Deno.execPath(), "eval", "--config", join(CHECKOUT, "deno.json"), CLOCK_SCRIPT];
  return JSON.parse((await runIn(box, [...wrapper, ...deno], { env: { TZ } })).stdout);
}

testWith(
  ["Linux", BERLIN_FILE],
  "every spelling of a time zone gives the same clock and schedule",
  async () => {
    using box = new Sandbox();
    for (const zone of ["Europe/Berlin", BERLIN_RULE, `:${BERLIN_FILE}`]) {
      assert.deepEqual(await clockWith(box, zone), IN_BERLIN, zone);
    }
  },
);

testWith(["mounting"], "/etc/TZ gives the time zone where nothing else does", async () => {
  using box = new Sandbox({ TZ: `${BERLIN_RULE}\n` });
  const withOwnEtc = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', box.source];
  assert.deepEqual(await clockWith(box, undefined, withOwnEtc), IN_BERLIN);
});

testWith(["Linux"], "output, dates, logs and retention follow a time zone that is a rule", async () => {
  using box = new Sandbox({ a: "1" });
  await box.archive();
  Deno.writeTextFileSync(join(box.source, "a"), "22");
  await new Promise((resolve) => setTimeout(resolve, 1000));
  await box.archive();
  const [first, second] = await box.rows(["snapshots"]);
  // In this zone, midnight falls between the two snapshots.
  const TZ = `XYZ${second.time.slice(11, 19)}`;
  const day = shell('TZ=$1 date -d "$2" +%F', TZ, first.time).trim();
  const options = { env: { TZ } };
  assert.match((await box.firn(["snapshots"], options)).stdout, new RegExp(`${day} 23:5`));
  assert.equal((await box.firn(["cat", "a", "--snapshot", day], options)).stdout, "1");
  await box.firn(["forget", "--keep-daily=2"], options);
  assert.equal((await box.rows(["snapshots"])).length, 2);
  await box.archive([], { env: { TZ, FIRN_STATE_DIR: box.path("zoned") } });
  assert.match(shell('cat "$1"/logs/*', box.path("zoned")), /^\S+ 00:0\d:\d\d .*started/);
});

testWith(["root", "setpriv"], "a user with no home and no passwd entry can archive", async () => {
  using box = new Sandbox({ a: "1" });
  const program = await placeBundle(box.path("bin/firn"));
  shell(
    'chown -R 4321 "$1"; ln "$2" "$1/bin/deno" 2>/dev/null || cp "$2" "$1/bin/deno"',
    box.root,
    Deno.execPath(),
  );
  const unset = ["HOME", "DENO_DIR", "FIRN_CACHE_DIR", "FIRN_STATE_DIR", "XDG_CONFIG_HOME"];
  const env = {
    ...Object.fromEntries(unset.map((name) => [name, undefined])),
    PATH: `${box.path("bin")}:${box.env.PATH}`,
  };
  const firn = (args, code = 0) =>
    runIn(box, ["setpriv", "--reuid=4321", "--regid=4321", "--clear-groups", program, ...args], {
      env,
      code,
    });
  // The launcher's setting for malloc is for firn alone.
  const print = ["sh", "-c", 'echo "$DENO_DIR$MALLOC_ARENA_MAX"'];
  await firn(["archive", "--no-passphrase", "--name=env", "--as=env", "--", ...print]);
  // Deno loads bytecode from its cache, so that must be nowhere that another user can write.
  assert.equal((await firn(["cat", "env"])).stdout, "/dev/null/deno\n");
  assert.match((await firn(["snapshots", "--repo=~/repo"], 2)).stderr, /no home folder\. Set HOME/);
});
