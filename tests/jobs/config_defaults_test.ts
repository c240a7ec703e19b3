import assert from "node:assert/strict";
import { findSettings } from "../../src/settings/merge.ts";
import { configured, DEFAULTS } from "./setup.ts";

const CONFIG = `${DEFAULTS}
iexclude = ["*.BAK"]
keep-last = 5
keep-within = "1d"
require-all = true
[backup.photos]
path = "source"
exclude = ["*.tmp"]
tier = "cool"
tag = ["nightly"]
remove-only = ["old/"]
`;
const SECOND_REPOSITORY = '[backup.db]\npath = "db"\nrepo = "other"\npassphrase-file = "secret"\n';

const merged = (box, command, flags, { operands = [], env = {} } = {}) =>
  findSettings(command, flags, { env: box.variables(env), operands, note() {} });
const flagsFor = async (...args) => (await merged(...args)).values;

Deno.test("flags win over the file, and add to its exclusions", async () => {
  using box = configured(CONFIG);
  const typed = { flag: "exclude", value: "!keep.tmp" };
  const flags = await flagsFor(box, "archive", { name: "photos", tier: "hot", exclusions: [typed] });
  assert.deepEqual([flags.repo, flags.tier, flags.tag], [box.repo, "hot", ["nightly"]]);
  assert.deepEqual(flags.exclusions.map(({ value }) => value), ["*.BAK", "*.tmp", "!keep.tmp"]);
  assert.equal(flags.removeOnly, undefined);
});

Deno.test("a command that reads snapshots takes the repository, and not the tags, as a filter", async () => {
  using box = configured(CONFIG);
  assert.deepEqual(await flagsFor(box, "restore", { name: "photos" }), {
    name: "photos",
    repo: box.repo,
    passphrase: false,
  });
});

Deno.test("forget takes the file's policy only for a named backup, and not for named snapshots", async () => {
  using box = configured(CONFIG);
  const policy = async (flags, operands) => {
    const { keepLast, requireAll, tag } = await flagsFor(box, "forget", flags, { operands });
    return [keepLast, requireAll, tag];
  };
  assert.deepEqual(await policy({ name: "photos" }), [5, true, undefined]);
  assert.deepEqual(await policy({ name: "photos", keepLast: 9 }), [9, undefined, undefined]);
  assert.deepEqual(await policy({ name: "photos" }, ["latest"]), [undefined, undefined, undefined]);
  assert.deepEqual(await policy({}), [undefined, undefined, undefined]);
  assert.deepEqual(await policy({ name: "unknown" }), [undefined, undefined, undefined]);
});

Deno.test("a passphrase flag replaces the file's, and no-passphrase holds only for its own repository", async () => {
  using box = configured(CONFIG + SECOND_REPOSITORY);
  assert.equal((await flagsFor(box, "ls", { name: "db", passphraseCommand: "x" })).passphraseFile, undefined);
  const elsewhere = { name: "photos", repo: box.path("new") };
  const { values, env } = await merged(box, "archive", elsewhere, { env: { FIRN_PASSPHRASE: "wanted" } });
  assert.deepEqual([values.passphrase, env.FIRN_PASSPHRASE], [undefined, "wanted"]);
});

Deno.test("a command with no name uses the file's repository only if it has no other", async () => {
  using box = configured(CONFIG);
  const env = { FIRN_REPO: "/elsewhere" };
  assert.equal((await flagsFor(box, "prune", {})).repo, box.repo);
  assert.deepEqual(await flagsFor(box, "prune", {}, { env }), {});
  assert.equal((await flagsFor(box, "prune", { config: box.env.FIRN_CONFIG }, { env })).repo, box.repo);

  box.write({ "config.toml": `[backup.a]\npath = "a"\nrepo = "repo"\n${SECOND_REPOSITORY}` }, box.root);
  await assert.rejects(flagsFor(box, "prune", {}), /several repositories/);
  const chosen = await flagsFor(box, "prune", { repo: box.path("other"), config: box.env.FIRN_CONFIG });
  assert.equal(chosen.passphraseFile, box.path("secret"));
});

Deno.test("only a config file that was asked for has to exist, and one that is not needed is not read", async () => {
  using box = configured("not toml");
  assert.deepEqual(await flagsFor(box, "ls", { repo: "r" }), { repo: "r" });
  assert.deepEqual(await flagsFor(box, "ls", { name: "n" }, { env: { FIRN_CONFIG: undefined } }), {
    name: "n",
  });
  await assert.rejects(
    flagsFor(box, "ls", { name: "n", config: box.path("missing") }),
    /Cannot read the config/,
  );
});

Deno.test("a stray FIRN_REPO and FIRN_PASSPHRASE redirect nothing", async () => {
  using box = configured(CONFIG, { "a.txt": "a", "b.tmp": "b", "c.bak": "c" });
  const options = { env: { FIRN_REPO: box.path("stray"), FIRN_PASSPHRASE: "stray" }, cwd: box.source };
  assert.equal((await box.json(["run", "photos"], options)).files, 1);
  assert.equal((await box.json(["archive", ".", "--name", "photos"], options)).status, "unchanged");
  assert.deepEqual((await box.rows(["ls", "--name", "photos"], options)).map(({ path }) => path), ["a.txt"]);
  assert.equal(box.blobs("snapshots").length, 1);
  assert.throws(() => Deno.statSync(box.path("stray")), Deno.errors.NotFound);
});

Deno.test("check and repair read the source by the backup's rules, and take no tag", async () => {
  using box = configured(CONFIG);
  for (const command of ["check", "repair"]) {
    const { exclusions, tag } = await flagsFor(box, command, { name: "photos" });
    assert.deepEqual([exclusions.map(({ value }) => value), tag], [["*.BAK", "*.tmp"], undefined]);
  }
});

Deno.test("the file's no-passphrase lets a plain archive create the repository", async () => {
  using box = configured(CONFIG);
  assert.equal((await box.json(["archive", box.source, "--name", "photos"])).status, "created");
});
