import assert from "node:assert/strict";
import { testWith } from "../support/needs.ts";
import { Sandbox } from "../support/sandbox.ts";

/** Oldest first. June 14 was a Sunday. */
const TIMES = [
  "2018-03-01 12:00",
  "2018-11-01 12:00",
  "2019-07-01 12:00",
  "2020-04-10 12:00",
  "2020-05-12 12:00",
  "2020-06-03 12:00",
  "2020-06-14 12:00",
  "2020-06-15 12:00",
  "2020-06-16 10:00",
  "2020-06-16 14:00",
  "2020-06-16 14:40",
];

const KEPT_BY_THREE = {
  "keep-hourly": ["2020-06-15 12:00", "2020-06-16 10:00", "2020-06-16 14:40"],
  "keep-daily": ["2020-06-14 12:00", "2020-06-15 12:00", "2020-06-16 14:40"],
  "keep-weekly": ["2020-06-03 12:00", "2020-06-14 12:00", "2020-06-16 14:40"],
  "keep-monthly": ["2020-04-10 12:00", "2020-05-12 12:00", "2020-06-16 14:40"],
  "keep-yearly": ["2018-11-01 12:00", "2019-07-01 12:00", "2020-06-16 14:40"],
};

testWith(
  ["faketime"],
  "each calendar flag of forget keeps the last snapshot of its own periods",
  async () => {
    using box = new Sandbox();
    for (const time of TIMES) {
      box.write({ ledger: time });
      const args = [time, ...box.commandLine(["archive", box.source, "--name", "n", "--no-passphrase"])];
      const { code, stderr } = await new Deno.Command("faketime", {
        args,
        clearEnv: true,
        env: box.variables(),
      })
        .output();
      assert.equal(code, 0, new TextDecoder().decode(stderr));
    }
    const kept = async (...args) => {
      const { snapshots } = await box.json(["forget", ...args]);
      return TIMES.filter((_, at) => snapshots[at].fate === "keep");
    };
    for (const [flag, times] of Object.entries(KEPT_BY_THREE)) {
      assert.deepEqual(await kept(`--${flag}`, "3", "--dry-run"), times, flag);
    }

    // A typed rule joins the rules of the config file.
    box.write({ "c.toml": '[backup.n]\npath = "source"\nkeep-weekly = 3' }, box.root);
    assert.deepEqual(
      await kept("--name", "n", "--config", box.path("c.toml"), "--keep-yearly", "2"),
      ["2019-07-01 12:00", ...KEPT_BY_THREE["keep-weekly"]],
    );
    assert.equal((await box.rows(["snapshots"])).length, 4);
  },
);
