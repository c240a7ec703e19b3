import assert from "node:assert/strict";
import { resolve } from "node:path";
import { Command } from "commander";
import { modelCommands } from "../../src/cli/commands/completions_scripts.ts";
import { addFlags } from "../../src/cli/flags.ts";
import { buildProgram } from "../../src/cli/program.ts";
import { COMMAND_GROUPS } from "../../src/settings/commands.ts";
import { parseConfig } from "../../src/settings/config/config.ts";
import { effectiveValues } from "../../src/settings/config/effective_values.ts";
import { mergeSettings } from "../../src/settings/merge.ts";
import { plainSelection } from "../../src/settings/selection.ts";
import { isCommandSetting, oneOf, setting } from "../../src/settings/setting.ts";
import * as table from "../../src/settings/table.ts";

const configWith = (text) => parseConfig(text, resolve("/etc/firn/config.toml"), {});
const GROUPS = Object.values(table).filter((each) => each.rows);

function typed(name, args) {
  const command = addFlags(new Command().exitOverride(), name);
  assert.deepEqual(command.parseOptions(args), { operands: [], unknown: [] });
  return command.opts();
}

Deno.test("one new row gives a flag, its help, a completion, a config key and a value", async () => {
  using cleanUp = new DisposableStack();
  cleanUp.defer(() => delete table.SELECTION.rows["skip-colour"]);
  table.SELECTION.rows["skip-colour"] = setting(oneOf("colour", ["red", "blue"]), "leave out this colour", {
    default: "none",
  });

  const program = await buildProgram({}, (name) => ["archive", "check"].includes(name));
  for (const command of program.commands.filter(({ options }) => options.length > 0)) {
    assert.match(
      command.helpInformation(),
      /Choosing files:\n( {2}.*\n)+ {2}--skip-colour <colour> +leave out this colour \(default: none\)/,
    );
  }
  const { flags } = modelCommands(program).find(({ path }) => path === "firn archive");
  assert.deepEqual(flags.find(({ names }) => names.includes("--skip-colour")).value, ["red", "blue"]);

  assert.throws(() => configWith('[defaults]\nskip-color = "red"'), /Did you mean "skip-colour"/);
  assert.throws(() => configWith('[defaults]\nskip-colour = "green"'), /is not one of: red, blue/);
  const config = configWith('[defaults]\nskip-colour = "Red"\n[backup.a]\npath = "a"');
  const section = config.backups.get("a");
  const valueWith = (args) =>
    mergeSettings("archive", typed("archive", args), { env: {}, section }).values.skipColour;
  assert.deepEqual([valueWith([]), valueWith(["--skip-colour", "blue"])], ["red", "blue"]);
  const { values } = mergeSettings("archive", typed("archive", ["--gitignore", "--rehash"]), {
    env: {},
    section,
  });
  assert.deepEqual(plainSelection(values), { gitignore: true, skipColour: "red" });
  assert.deepEqual(effectiveValues(config, section, {})[0], {
    key: "skip-colour",
    value: "Red",
    from: "defaults",
    line: 2,
  });
});

/** What is typed, and the value that has to arrive: by the flag's name, or else by its kind. */
const SAMPLES = {
  "update to": ["v1.2.3", "1.2.3"],
  time: ["2024-06-30 22:15Z", "2024-06-30T22:15:00.000Z"],
  "newer-than": ["2024-06-30 22:15Z", Date.parse("2024-06-30T22:15Z")],
  "older-than": ["2024-06-30 22:15Z", Date.parse("2024-06-30T22:15Z")],
  text: ["word", "word"],
  number: ["7", 7],
  size: ["2MiB", 2 ** 21],
  rate: ["16kbit", 2000],
  duration: ["36h", 36 * 3_600_000],
  percent: ["12%", 12],
  share: ["12%", 12],
  cost: ["€2,50", "2.5 EUR"],
};

function sampleFor(command, name, { kind, choices }) {
  if (choices) return [choices.at(-1).toUpperCase(), choices.at(-1)];
  return SAMPLES[`${command} ${name}`] ?? SAMPLES[name] ?? SAMPLES[kind] ?? SAMPLES.text;
}

Deno.test("every flag of every command arrives under its own name, and nothing else does", () => {
  const typedRows = new Set();
  for (const [command, groups] of Object.entries(COMMAND_GROUPS)) {
    for (const [name, row] of [...groups, table.OUTPUT].flatMap(({ rows }) => Object.entries(rows))) {
      if (row.only === "config") continue;
      typedRows.add(row);
      const field = name.split("-").map((word, at) => at ? word[0].toUpperCase() + word.slice(1) : word).join(
        "",
      );
      const [text, value] = row.kind === "toggle" ? [undefined, true] : sampleFor(command, name, row);
      for (const flag of [`--${name}`, ...row.short ? [`-${row.short}`] : []]) {
        const once = text === undefined ? [flag] : [flag, text];
        const given = typed(command, row.many ? [...once, ...once] : once);
        const { passphrase, ...values } = mergeSettings(command, given, { env: {} }).values;
        const item = row.joins ? { flag: name, value } : value;
        const expected = row.turnsOff ? {} : { [row.joins ?? field]: row.many ? [item, item] : item };
        assert.deepEqual(values, expected, `${command} ${flag}`);
        if (row.turnsOff) assert.equal(passphrase, false);
      }
    }
  }
  const flagRows = GROUPS.flatMap(({ rows }) => Object.entries(rows)).filter(([, row]) =>
    row.only !== "config"
  );
  assert.deepEqual(flagRows.filter(([, row]) => !typedRows.has(row)), []);
  assert.equal(typed("archive", ["--no-create"]).create, false);
  assert.equal(typed("check", ["--read-data"]).readData, true);
});

Deno.test("every command takes its flags from the table alone", async () => {
  const leaves = modelCommands(await buildProgram({}, () => true)).filter(({ flags }) => flags.length > 2);
  const names = (flags) => flags.map(({ names }) => names.join()).toSorted();
  assert.deepEqual(
    leaves.map(({ path }) => path.slice("firn ".length)).sort(),
    Object.keys(COMMAND_GROUPS).sort(),
  );
  for (const { path, flags } of leaves) {
    const [bare] = modelCommands(addFlags(new Command("bare"), path.slice("firn ".length)));
    assert.deepEqual(names(flags), names(bare.flags), path);
  }
});

Deno.test("each row that is not only a flag is a config key, and the names that rows mention exist", () => {
  const keys = table.configRows();
  for (const [name, row] of GROUPS.flatMap(({ rows }) => Object.entries(rows))) {
    assert.equal(keys[name] === row, row.only !== "flag", name);
    for (const other of row.excludes ?? []) assert.ok(GROUPS.some(({ rows }) => other in rows), other);
    for (const command of Object.keys({ ...row.helpFor, ...row.undo })) {
      assert.ok(COMMAND_GROUPS[command].some(({ rows }) => rows[name] === row), `${command} --${name}`);
    }
  }
});

Deno.test("the commands that firn runs are marked, so that no form can set them", () => {
  const commands = Object.entries(table.configRows()).filter(([, row]) => isCommandSetting(row));
  assert.deepEqual(commands.map(([key]) => key), [
    "command",
    "passphrase-command",
    "ssh-command",
    "copy-to",
    "before",
    "after",
  ]);
  assert.ok(commands.every(([, row]) => row.secret));
});

Deno.test("the merge tells where each value came from", () => {
  const text =
    '[defaults]\ntier = "cool"\nrehash = true\nworkers = 2\n[backup.a]\npath = "a"\nworkers = []\ntag = "x"';
  const input = { env: { FIRN_REPO: "/r" }, section: configWith(text).backups.get("a") };
  const { values, sourceOf } = mergeSettings("archive", { tag: ["y"], fastHash: true }, input);
  assert.deepEqual(values, { tier: "cool", tag: ["y"], fastHash: true });
  assert.deepEqual(["tag", "tier", "workers", "repo", "pack-size", "rehash"].map(sourceOf), [
    { kind: "given" },
    { kind: "file", path: ["defaults", "tier"], written: "cool" },
    { kind: "file", path: ["backup", "a", "workers"], written: [] },
    { kind: "variable", name: "FIRN_REPO" },
    { kind: "default", shown: "64MiB" },
    { kind: "default", shown: undefined },
  ]);
});

Deno.test("the table and the merge load no package", () => {
  const loaded = new Set(
    ["commands", "merge"].map((name) => import.meta.resolve(`../../src/settings/${name}.ts`)),
  );
  for (const url of loaded) {
    const text = Deno.readTextFileSync(new URL(url));
    for (const [, specifier] of text.matchAll(/^import (?!type )[^;]*?"([^"]+)";/gm)) {
      assert.match(specifier, /^(\.|node:)/, url);
      if (specifier.startsWith(".")) loaded.add(new URL(specifier, url).href);
    }
  }
  // Of each store, the table needs only the form of its locations and its prices.
  const isHeavy = (path) => /\/(config|azure|s3|sftp|net|directory)\/(?!location|prices)/.test(path);
  assert.deepEqual([...loaded].filter((url) => isHeavy(url.split("/src/").at(-1))), []);
});
