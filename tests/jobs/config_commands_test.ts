import assert from "node:assert/strict";
import { startAzurite } from "../support/azurite.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox } from "../support/sandbox.ts";
import { configured, converse, DEFAULTS, script } from "./setup.ts";

Deno.test("config check fails on what would stop a backup, and only notes an absent sentinel", async () => {
  using box = configured(`${DEFAULTS}[backup.usb]\npath = "source"\nsentinel = ".mounted"\n`);
  const passed = await box.json(["config", "check"]);
  assert.equal(passed.status, "ok");
  assert.match(passed.stderr, /note: .*config\.toml:6: backup\.usb\.sentinel: .* is absent now/);

  box.write({
    "bad.scope": "+ a\nwhat\n",
    "config.toml": `[defaults]\nexclude-file = "missing"\n[backup.a]\npath = "gone"\nscope = "bad.scope"
      before = ["no such program"]\n[backup.b]\npaths = ["config.toml", "gone"]\nrepo = "repo"\npassphrase-file = "none"`,
  }, box.root);
  const { findings, status } = await box.json(["config", "check"], { code: 2 });
  assert.equal(status, "failed");
  const errors = findings.filter(({ level }) => level === "error");
  assert.deepEqual(errors.map(({ key, backups }) => `${backups} ${key}`), [
    "a repo",
    "a,b exclude-file",
    "a scope",
    "a before",
    "b paths",
    "b passphrase-file",
  ]);
  assert.match(errors[2].message, /bad\.scope:2/);
});

Deno.test("config show tells each value's origin, hides secrets, and foretells inherited retention", async () => {
  const backup = `[backup.db]\ncommand = ${script("console.log(Math.random())")}\nas = "dump"\n`;
  using box = configured(DEFAULTS + backup);
  await box.firn(["run", "db"]);
  await box.firn(["run", "db"]);
  const secrets =
    `notify = { url = "https://me:SECRET@example.com/SECRET", headers = { Key = "SECRET" }, on = [] }
    after = ["curl", "https://example.com/ping/SECRET", "postgres://me:SECRET@host/db"]\n`;
  box.write({ "config.toml": `${DEFAULTS}keep-last = 2\n${backup}${secrets}` }, box.root);
  const { stdout } = await box.firn(["config", "show", "db"]);
  assert.match(stdout, /^keep-last = 2 +# defaults, line 4$/m);
  assert.match(stdout, /^as = "dump" +# backup\.db, line 7$/m);
  assert.match(stdout, /^cache-dir = .* # FIRN_CACHE_DIR$/m);
  assert.match(stdout, /would\s+forget\s+1\s+of\s+2\s+snapshots/);
  assert.doesNotMatch(stdout, /SECRET/);

  box.write({ "config.toml": `${DEFAULTS}keep-last = 2\n${backup}` }, box.root);
  assert.equal((await box.json(["run", "db"])).retention.forgotten, 1);
  assert.match((await box.firn(["config", "show", "bd"], { code: 2 })).stderr, /Did you mean "db"/);
});

Deno.test("config import lets a new machine carry on a repository's backups", async () => {
  using box = new Sandbox({ "a.txt": "a" });
  const { name } = await box.archive();
  await box.firn(["archive", "--name", 'd"b', "--as", "dump", "--", Deno.execPath(), "--version"]);
  box.dropCache();
  const { imported, path } = await box.json(["config", "import"]);
  assert.deepEqual(imported.toSorted(), ['d"b', name].sort());
  assert.match(Deno.readTextFileSync(path), /^# \[backup\."d\\"b"\]\n# command = .*\n# as = "dump"$/m);
  const env = { FIRN_REPO: undefined };
  assert.equal((await box.json(["run", name], { env })).status, "unchanged");
  const before = Deno.readTextFileSync(path);
  assert.equal((await box.json(["config", "import"], { env })).status, "unchanged");
  assert.equal(Deno.readTextFileSync(path), before);
});

Deno.test("config import reaches the repository with the variables of its env-file", async () => {
  using box = configured('[backup.a]\npath = "source"\nrepo = "repo"\nenv-file = "secrets.env"\n');
  box.write({ "secrets.env": "FIRN_PASSPHRASE=sesame\n" }, box.root);
  await box.firn(["archive", "source", "--name", "b", "--repo", "repo"], {
    env: { FIRN_PASSPHRASE: "sesame" },
  });
  assert.deepEqual((await box.json(["config", "import"])).imported, ["b"]);
  assert.equal((await box.json(["run", "b"])).status, "unchanged");
});

Deno.test("scope keeps its file minimal, draws a level, and decides what a run stores", async () => {
  const tree = { "docs/2025/a": "", "docs/2026/b": "b", "docs/2026/tmp/c": "", "music/d": "" };
  using box = configured(`${DEFAULTS}[backup.home]\npath = "source"\n`, tree);
  const rules = () => Deno.readTextFileSync(box.path("home.scope"));
  await box.firn(["scope", "home", "remove", "music", ".", "docs/2025"]);
  assert.equal(rules(), "-\n");
  await box.firn(["scope", "home", "add", `${box.source}/docs/2026/`, "./docs/2026/b"]);
  await box.firn(["scope", "home", "remove", "docs/2026/tmp"]);
  assert.equal(rules(), "-\n+ docs/2026\n- docs/2026/tmp\n");
  await box.firn(["scope", "home", "add", "../outside"], { code: 2 });
  assert.equal((await box.json(["run", "home"])).files, 1);

  const { stdout } = await box.firn(["scope", "home", "show"]);
  assert.deepEqual(stdout.split("\n").slice(1), ["[~] mixed     ├─ docs/", "[ ] excluded  └─ music/", ""]);
  Deno.removeSync(box.source, { recursive: true });
  assert.deepEqual(await box.rows(["scope", "home", "show", "docs/2026"]), [
    { path: "docs/2026", state: "mixed" },
    { path: "docs/2026/tmp", state: "excluded" },
  ]);
});

Deno.test("config init without a terminal says what to write", async () => {
  using box = new Sandbox();
  assert.match(
    (await box.firn(["config", "init"], { code: 2 })).stderr,
    /needs a terminal[^]*\[backup\.photos\]/,
  );
});

testWith(
  ["Linux", "script"],
  "config init lists an account's containers, and writes a file that runs",
  async () => {
    using box = new Sandbox({ "a.txt": "a" });
    await using azurite = await startAzurite();
    const [used, empty] = [await azurite.container(), await azurite.container({ create: true })];
    await box.firn(["init", "--tier", "hot"], { env: { ...used.env, FIRN_PASSPHRASE: "open sesame" } });
    const env = { ...used.env, FIRN_REPO: undefined };
    const screen = await converse(box, ["config", "init"], env, [
      ["Repository: ", `azure://${azurite.account}`],
      ["Container", used.name],
      ["Passphrase file", ""],
      ["Passphrase: ", "open sesame"],
      ["Folder to back up: ", "nowhere"],
      ["Folder to back up: ", "source"],
      ["Its name [source]", ""],
      ["Time each day", "11:30pm"],
      ["How many", "30"],
      ["another", "n"],
    ]);
    assert.match(screen, new RegExp(`${used.name} +holds a firn repository`));
    assert.match(screen, new RegExp(`${empty.name} +empty`));
    assert.doesNotMatch(screen, /sesame/);
    const folder = box.path("home/.config/firn");
    assert.equal(Deno.statSync(`${folder}/passphrase`).mode & 0o777, 0o600);
    assert.match(
      Deno.readTextFileSync(`${folder}/config.toml`),
      /archive = "30 23 \* \* \*" }\nkeep-last = 30/,
    );
    assert.equal((await box.json(["run", "source"], { env })).status, "created");
  },
);
