import assert from "node:assert/strict";
import { resolve } from "node:path";
import { mergeSettings } from "../../src/settings/merge.ts";
import { buildProgram } from "../../src/cli/program.ts";
import { configRows } from "../../src/settings/table.ts";
import { parseConfig, readConfig } from "../../src/settings/config/config.ts";
import { configured, sessionIn } from "./setup.ts";

const FILE = resolve("/etc/firn/config.toml");
const parse = (text) => parseConfig(text, FILE, { HOME: resolve("/home/me") });
const settingsOf = (keys, defaults = "") =>
  parse(`[defaults]\n${defaults}\n[backup.a]\npath = "/a"\n${keys}`).backups.get("a").settings;

function complaint(text) {
  try {
    parse(text);
  } catch (error) {
    assert.equal(error.code, "bad-config", error.stack);
    return error.message.replaceAll(FILE, "F");
  }
  assert.fail(`This was accepted:\n${text}`);
}

/** What each key is set to, in the file and on the command line alike. Any other is a switch. */
const SAMPLES = {
  "7":
    "connections workers compression keep-last keep-hourly keep-daily keep-weekly keep-monthly keep-yearly max-dead max-cost",
  "36 hours": "retry-for partial-every keep-within grace",
  "2MiB": "limit-upload limit-download pack-size small-file-size wave-size exclude-larger-than",
  "word":
    "tag host keep-tag exclude iexclude sentinel no-compress no-group remove-only passphrase-command ssh-command pass-env region as",
  [resolve(".")]: "repo passphrase-file cache-dir ca-file exclude-file scope from",
  ".nobackup": "exclude-if-present",
  "sas": "auth",
  "None": "parity",
  "Cool": "tier",
  "high": "priority",
};

Deno.test("every option of archive and forget has a key that means the same", async () => {
  using box = configured("");
  const session = sessionIn(box);
  // The key for --no-create is create = false.
  const without = [
    "no-create",
    "remove-local",
    "force",
    "nothing-running",
    "time",
    "name",
    "config",
    "json",
    "quiet",
    "verbose",
  ];
  for (const name of ["archive", "forget"]) {
    const commandOf = async () =>
      (await buildProgram(session, (one) => one === name)).commands.find((one) => one.name() === name);
    const options = (await commandOf()).options.filter(({ long }) => !without.includes(long.slice(2)));
    assert.ok(options.length > 20);
    for (const option of options) {
      const key = option.long.slice(2);
      assert.ok(key in configRows(), `${name} --${key} has no key`);
      // Only `run` takes the source from the file; and to forget, a tag or a host would be a filter.
      if (
        ["as", "files-from", "root"].includes(key) || (name === "forget" && ["tag", "host"].includes(key))
      ) continue;
      const sample = Object.keys(SAMPLES).find((value) => SAMPLES[value].split(" ").includes(key));
      const command = await commandOf();
      command.parseOptions(sample ? [option.long, sample] : [option.long]);
      const settings = settingsOf(`${key} = ${JSON.stringify(sample ?? true)}`);
      const { values: flags } = mergeSettings(name, { removeLocal: true }, {
        env: {},
        section: { settings },
      });
      const field = /exclude(-file)?$/.test(key) ? "exclusions" : option.attributeName();
      assert.notEqual(flags[field], undefined, key);
      assert.deepEqual(flags[field], command.opts()[field], key);
    }
  }
});

Deno.test("an absent key inherits, a present one overrides, and an empty list means none", () => {
  const defaults =
    'tier = "cool"\nexclude = ["*.tmp"]\niexclude = ["*.BAK"]\nkeep-last = 5\ngitignore = true';
  const inherited = settingsOf("", defaults);
  assert.deepEqual(inherited, {
    tier: "cool",
    exclude: ["*.tmp"],
    iexclude: ["*.BAK"],
    "keep-last": 5,
    gitignore: true,
    path: resolve("/a"),
  });
  assert.deepEqual(settingsOf('exclude = ["*.log"]\ngitignore = false', defaults), {
    ...inherited,
    exclude: ["*.log"],
    gitignore: false,
  });
  const none = settingsOf("iexclude = []\nkeep-last = []", defaults);
  assert.deepEqual([none.exclude, none.iexclude, none["keep-last"]], [["*.tmp"], undefined, undefined]);
});

Deno.test("a backup's own way to get the passphrase replaces the inherited one", () => {
  const settings = settingsOf('passphrase-command = "pass firn"', 'passphrase-file = "secret"');
  assert.deepEqual([settings["passphrase-command"], settings["passphrase-file"]], ["pass firn", undefined]);
});

Deno.test("paths are relative to the file, and ~ is the home folder", () => {
  const settings = settingsOf('repo = "../repo"\nexclude-file = "rules"\ncache-dir = "~/cache"');
  assert.equal(settings.repo, resolve("/etc/repo"));
  assert.deepEqual(settings["exclude-file"], [resolve("/etc/firn/rules")]);
  assert.equal(settings["cache-dir"], resolve("/home/me/cache"));
  assert.equal(settingsOf('repo = "azure://acme/backups"').repo, "azure://acme/backups");
});

Deno.test("sizes, durations and switches are taken as people write them", () => {
  for (const size of ["1048576", '"1048576"', '"1MiB"', '"1 mib"', '"1M"', "1_048_576"]) {
    assert.equal(settingsOf(`pack-size = ${size}`)["pack-size"], 1048576);
  }
  for (const span of ['"36h"', '"1d 12h"', '"1.5 days"']) {
    assert.equal(settingsOf(`keep-within = ${span}`)["keep-within"], 36 * 3600_000);
  }
  assert.deepEqual(settingsOf('keep-last = "3"\nrehash = "false"\ntier = "COLD"'), {
    path: resolve("/a"),
    "keep-last": 3,
    rehash: false,
    tier: "cold",
  });
});

Deno.test("a mistake is named with its line, its key and the nearest spelling", () => {
  const cases = [
    ["keep_last = 3", /^F:6: backup\.b\.keep_last: there is no such key\. Did you mean "keep-last"\?$/],
    ["KeepLast = 3", /^F:6: .*"keep-last"/],
    ['exlcude = ["x"]', /^F:6: .*"exclude"/],
    ['repository = "x"', /^F:6: .*"repo"/],
    ['tier = "archiv"', /^F:6: backup\.b\.tier: .*Did you mean "archive"/],
    ["keep-last = -1", /^F:6: .*not a whole number/],
    ["keep-within = 30", /^F:6: .*not a duration/],
    ['keep-within = "6m"', /^F:6: .*months or minutes/],
    ["keep-within = 30d", /^F:6:\d+: .*go in quotes/],
    ["keep-last = 0", /^F:4: backup\.b: This policy keeps nothing/],
    ['schedule = "0 3 * * *"', /^F:6: .*takes a table/],
    ['schedule = { archive = "61 3 * * *" }', /^F:6: backup\.b\.schedule\.archive: .*not a cron/],
    ['schedule = { archive = "0 3 30 2 *" }', /never comes/],
    ['schedule = { archive = "03:00" }', /not a cron/],
    ['\n[backup.b.schedule]\nchek = "@daily"', /^F:8: .*"check"/],
    [
      '[[backup.b.notify]]\nurl = "http://x"\n[[backup.b.notify]]\nurl = "http://y"\non = ["failed"]',
      /^F:10: .*"failure"/,
    ],
    ['notify = { url = "http://x", template = "{{mesage}}" }', /^F:6: .*"message"/],
    ['before = "mount /mnt"', /^F:6: .*as a list/],
    ["remove-local = true", /^F:6: .*cannot be set in this file.*--remove-local/],
    ["force = true", /^F:6: .*cannot be set in this file.*--force/],
    ['command = ["x"]', /^F:6: .*together with path/],
    ['as = "x"', /^F:6: .*output of a command/],
    ['path = "/again"', /^F:6:\d+: .*only once/],
    ["tag = “x”", /^F:6:\d+: .*typographic/],
    ["rehash = True", /^F:6:\d+: .*lower case/],
    ['scope = "C:\\Users\\me"', /^F:6:\d+: .*backslash.*single quotes/],
    ['scope = "C:\\temp\\new"', /^F:6: .*backslash.*single quotes/],
    ['scope = "$HOME/x"', /^F:6: .*not expanded/],
    ['[backups.c]\npath = "x"', /^F:6: backups: .*"backup"/],
    [
      '[group.g]\nbackups = ["a", "bb"]',
      /^F:7: group\.g\.backups: there is no backup named "bb"\. Did you mean "b"/,
    ],
    ['[group.a]\nbackups = ["b"]', /^F:6: group\.a: a backup has this name/],
    ["[backup.c]", /^F:6: backup\.c: a backup needs a path/],
    ["__proto__ = 1", /^F:6: .*no such key/],
  ];
  const start = '[backup.a]\npath = "/a" # tier = 1\ntier = "hot"\n[backup.b]\npath = "/b"\n';
  for (const [line, expected] of cases) assert.match(complaint(start + line), expected);
  assert.match(complaint('repo = "x"'), /^F:1: repo: a key needs a table/);
  assert.equal(complaint(`${start}teir = 1\nkep-last = 1`).split("\n").length, 2);
});

Deno.test("a complaint repeats no secret", () => {
  for (
    const line of [
      'notify = [{ url = "https://x/SECRET" ',
      'notify = [{ url = "htps://x/SECRET" }]',
      'notify = ["https://x/SECRET"]',
      'passphrase = "SECRET"',
      'repo = "https://a.blob.core.windows.net/?sig=SECRET"',
    ]
  ) assert.doesNotMatch(complaint(`[defaults]\n${line}`), /SECRET/);
});

Deno.test("the file means the same however an editor saved it, and has a size limit", () => {
  const text = '[backup.a]\npath = "é"\n\nexclude = [\n  "*.tmp",\n]\n';
  using box = configured(text);
  const read = (content) => {
    box.write({ "config.toml": content }, box.root);
    return readConfig(box.env.FIRN_CONFIG, {}).backups.get("a").settings;
  };
  for (
    const saved of [
      text,
      `\ufeff${text}`,
      text.replaceAll("\n", "\r\n"),
      text.replaceAll("\n", "\r"),
      text.trim(),
    ]
  ) {
    assert.deepEqual(read(saved), { path: box.path("é"), exclude: ["*.tmp"] });
  }
  assert.throws(() => read(new Uint8Array([0xff, 0xfe, 91, 0])), /Save it as UTF-8/);
  assert.throws(() => read("#".repeat(2 ** 20 + 1)), /larger than 1,048,576 bytes/);
});
