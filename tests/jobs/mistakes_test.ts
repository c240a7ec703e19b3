import assert from "node:assert/strict";
import { wrap } from "../../src/base/text.ts";
import { commandFirst } from "../../src/cli/program.ts";
import { Output } from "../../src/cli/terminal/output.ts";
import { selectSnapshot } from "../../src/repository/select_snapshot.ts";
import { backupsNamed, parseConfig } from "../../src/settings/config/config.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox } from "../support/sandbox.ts";
import { converse } from "./setup.ts";

Deno.test("any flag may come before the command", () => {
  for (
    const [typed, meant] of [
      ["--tier cool -q archive src", "archive src --tier cool -q"],
      ["--dry-run prune", "prune --dry-run"],
      ["--name check ls", "ls --name check"],
      ["--tag=a --json nope", "nope --tag=a --json"],
      ["--as f archive -- sh -c x", "archive --as f -- sh -c x"],
      ["--version", "--version"],
    ]
  ) assert.equal(commandFirst(typed.split(" ")).join(" "), meant);
});

Deno.test("a mistaken command line gets a hint, and no secret in it is repeated", async () => {
  using box = new Sandbox();
  const mistakes = [
    [["backup", "source"], /use `firn archive`/],
    [["--passphrase", "SECRET", "ls"], /Set FIRN_PASSPHRASE/],
    [["ls", "-pSECRET"], /unknown option '-p'/],
    [["ls", "--password=SECRET"], /unknown option '--password'/],
    [["restore", "out", "http://127.0.0.1/a/c?sig=SECRET"], /after --path/],
  ];
  for (const [args, hint] of mistakes) {
    const { stderr } = await box.firn(args, { code: 2 });
    assert.match(stderr, hint);
    assert.doesNotMatch(stderr, /SECRET/);
  }
});

Deno.test("run without a name lists the names", () => {
  const config = parseConfig('[backup.a]\npath = "a"\n[group.g]\nbackups = ["a"]', "/c.toml", {});
  assert.throws(() => backupsNamed(config, []), /It has: a, g\./);
});

testWith(["Linux", "script"], "a mistyped passphrase is asked for again", async () => {
  using box = new Sandbox();
  await box.firn(["init"], { env: { FIRN_PASSPHRASE: "right" } });
  const screen = await converse(box, ["snapshots"], {}, [["Passphrase: ", "wrong"], [
    "Passphrase: ",
    "right",
  ]]);
  assert.match(screen, /That passphrase is wrong/);
});

testWith(
  ["Linux", "script"],
  "a mistake on a terminal, or a run without a repository, stands as no failure",
  async () => {
    using box = new Sandbox();
    await converse(box, ["archive", "mistyped"], {}, [], 4);
    await box.firn(["archive", "source"], { code: 2, env: { FIRN_REPO: undefined } });
    const runs = await box.rows(["history"]);
    assert.deepEqual(runs.map(({ exitCode, unresolved }) => [exitCode, unresolved]), [[2, false]]);
  },
);

Deno.test("the time spent at a prompt is not part of a run's time", async () => {
  const output = new Output({}, {});
  const waited = await output.withoutProgress(async () => {
    const started = performance.now();
    await new Promise((resolve) => setTimeout(resolve, 5));
    return performance.now() - started;
  });
  assert.ok(output.clock() + waited <= performance.now());
});

Deno.test("a suggested command is not broken across lines", () => {
  assert.deepEqual(wrap("To go on, run `firn key import` now or later.", 24), [
    "To go on, run",
    "`firn key import` now or",
    "later.",
  ]);
});

Deno.test("a date without a snapshot stands for the last one before it, except to forget it", () => {
  const snapshots = [["a", "05-28"], ["b", "06-10"], ["c", "06-20"]].map(([id, day]) => (
    { id: id.repeat(32), name: "notes", host: "desk", tags: [], time: `2025-${day}T12:00:00.000Z` }
  ));
  const select = (date, dates) => () => selectSnapshot({ snapshots, unreadable: [] }, {}, date, dates);
  assert.deepEqual(["2025-06-15", "2025-06-05 08:00", "2025-08"].map((date) => select(date)().id[0]), [
    "b",
    "a",
    "c",
  ]);
  assert.throws(select("2025-06-15", "within"), /last before it:\n {2}bbbbbbbb {2}2025-06-1\d {2}notes$/);
  assert.throws(select("2025-04"), /lists them/);
  for (const slip of ["2025-06-31", "2025-30-06", "2925-06-15", "4821"]) {
    assert.throws(select(slip), /No snapshot matches/);
  }
});
