import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { githubReport } from "../../src/cli/terminal/github_report.ts";
import { runnerBackupName } from "../../src/settings/environment.ts";
import { Sandbox } from "../support/sandbox.ts";

const ODD_NAMES = [
  "::error::one",
  "  ::add-mask::two",
  "three\n::stop-commands::x",
  "four\r::error::x",
  "five ##[error]x",
  "six %0A::error::x",
  "```\n# seven <img src=x> [link](x)",
];

function onRunner(box) {
  Object.assign(box.env, {
    GITHUB_ACTIONS: "true",
    GITHUB_REPOSITORY: "acme/site",
    GITHUB_WORKSPACE: box.root,
    GITHUB_STEP_SUMMARY: box.path("summary.md"),
  });
}

/** The lines that a runner would take as commands. */
function commandsIn({ stdout, stderr }) {
  return `${stdout}\n${stderr}`.split(/[\r\n]/).filter((line) => /^\s*::|##\[/.test(line));
}

/** What Markdown would interpret: all that is not within a code fence. */
function outsideFences(markdown) {
  let fence;
  const lines = markdown.split(/[\r\n]/).filter((line) => {
    const ticks = /^ {0,3}(`{3,})/.exec(line)?.[1];
    if (!fence) return !(fence = ticks) && line !== "";
    if (ticks?.length >= fence.length && line.trim() === ticks) fence = undefined;
    return false;
  });
  assert.equal(fence, undefined);
  return lines;
}

Deno.test("on a runner, no file name becomes a workflow command or Markdown", async () => {
  using box = new Sandbox(Object.fromEntries(ODD_NAMES.map((name) => [name, "first"])));
  onRunner(box);
  assert.deepEqual(commandsIn(await box.firn(["archive", box.source, "--no-passphrase", "-v"])), []);
  assert.deepEqual(commandsIn(await box.firn(["ls"])), []);
  const json = await box.firn(["ls", "--json"]);
  assert.deepEqual(commandsIn(json), []);
  assert.deepEqual(json.stdout.trim().split("\n").map((line) => JSON.parse(line).path), ODD_NAMES.toSorted());

  box.write(Object.fromEntries(ODD_NAMES.map((name) => [name, "differs"])));
  const warnings = commandsIn(await box.firn(["restore", box.source], { code: 3 }));
  for (const line of warnings) assert.match(line, /^::warning title=firn::(?!.*(##\[|%0A))/);
  for (const word of ["one", "two", "three", "four", "five", "six %250A", "seven"]) {
    assert.ok(warnings.some((line) => line.includes(word)), word);
  }

  const summary = Deno.readTextFileSync(box.path("summary.md"));
  assert.match(outsideFences(summary).join("\n"), /^### firn archive: created\n### firn restore: \w+$/);
  assert.match(summary, /seven <img src=x>/);
});

Deno.test("on a runner, a failure is one error annotation and a summary", async () => {
  using box = new Sandbox();
  onRunner(box);
  const commands = commandsIn(
    await box.firn(["check", "--repo", "./absent\n::notice::x"], { code: 1, cwd: box.root }),
  );
  assert.equal(commands.length, 1);
  assert.match(commands[0], /^::error title=firn::There is no repository/);
  assert.match(Deno.readTextFileSync(box.path("summary.md")), /firn check: failed[^]*There is no repository/);
});

Deno.test("a summary that cannot be written does not fail the command, and keys never reach one", async () => {
  using box = new Sandbox({ "a.txt": "a" });
  onRunner(box);
  const { stderr } = await box.archive([], { env: { GITHUB_STEP_SUMMARY: box.source } });
  assert.match(stderr, /^::warning title=firn::Cannot report the result/m);
  await box.firn(["key", "export"], { code: null });
  assert.ok(!existsSync(box.path("summary.md")));
});

Deno.test("a summary stays within GitHub's limit, and keeps the error", () => {
  using box = new Sandbox();
  onRunner(box);
  const report = githubReport(box.env, "archive");
  for (let count = 0; count < 1100; count++) report.annotation("warning", "数".repeat(4000));
  report.annotation("error", "The disk is full.");
  report.summarize({ status: "failed" }, Array(500).fill("数".repeat(4000)));
  assert.ok(Deno.statSync(box.path("summary.md")).size < 1024 * 1024);
  assert.match(
    Deno.readTextFileSync(box.path("summary.md")),
    /The disk is full\.\n```\n\nThe log has 1,000 more/,
  );
});

Deno.test("a runner names a backup after the GitHub repository and the path within the workspace", () => {
  using box = new Sandbox();
  onRunner(box);
  Deno.symlinkSync(box.root, box.path("link"));
  const name = (path, env = {}) => runnerBackupName({ ...box.env, ...env }, path);
  assert.equal(name(box.root), "acme/site:.");
  assert.equal(name(box.path("..build/out")), "acme/site:..build/out");
  assert.equal(name(box.source, { GITHUB_WORKSPACE: box.path("link") }), "acme/site:source");
  assert.equal(name(`${box.root}-beside`), `acme/site:${box.root}-beside`);
  assert.equal(name("/srv", { RUNNER_ENVIRONMENT: "self-hosted" }), undefined);
  assert.equal(name(box.source, { GITHUB_ACTIONS: undefined }), undefined);
});
