// Holds the manual to the program: its links resolve, and the commands, flags and keys that it names exist.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join, normalize } from "node:path";
import { COMMAND_GROUPS } from "../../src/settings/commands.ts";
import { parseConfig } from "../../src/settings/config/config.ts";
import { FIELDS } from "../../src/settings/config/webhook.ts";
import { configRows, OUTPUT } from "../../src/settings/table.ts";
import { CHECKOUT } from "../support/sandbox.ts";

const read = (path) => Deno.readTextFileSync(join(CHECKOUT, path)).replaceAll("\r", "");
const filesIn = (folder, ending) =>
  readdirSync(join(CHECKOUT, folder), { recursive: true }).filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));

const MANUAL = filesIn("docs", ".md");
const PAGES = [...MANUAL, "README.md", "CHANGELOG.md"];
/** These name the flags of build scripts and benchmarks too, or commands of the past. */
const FOR_USERS = PAGES.filter((page) => !/(architecture|development|performance|CHANGELOG)\.md$/.test(page));

const BLOCK = /^ *```(\w*)\n([^]*?)^ *```/gm;
const prose = (page) => read(page).replace(BLOCK, "");

/** Returns the anchors that GitHub gives a page's headings. */
const anchorsOf = (page) =>
  Array.from(
    prose(page).matchAll(/^#+ (.*)/gm),
    ([, title]) => title.toLowerCase().replace(/[^\p{L}\d _-]/gu, "").replaceAll(" ", "-"),
  );

const linksOf = (page) =>
  Array.from(prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g), ([, path, anchor]) => ({
    from: page,
    file: path ? normalize(join(dirname(page), path)) : page,
    anchor,
  }));

/** Returns each line of a page's shell examples, and each piece of code in its text. */
function codeOf(page) {
  const lines = Array.from(read(page).matchAll(BLOCK)).flatMap(([, kind, text]) => {
    const all = text.replaceAll("\\\n", "").split("\n");
    if (kind === "console") return all.filter((line) => line.startsWith("$ "));
    return ["sh", "crontab", "ini"].includes(kind) ? all : [];
  });
  const spans = Array.from(prose(page).matchAll(/`([^`]+)`/g), ([, code]) => code.replaceAll("\n", " "));
  return [...lines.map((line) => line.replace(/(^| )# .*/, "")), ...spans];
}

function flagsOf(command) {
  const rows = [...COMMAND_GROUPS[command], OUTPUT].flatMap(({ rows }) => Object.entries(rows));
  return [
    "--help",
    ...rows.filter(([, { only }]) => only !== "config").flatMap(([name, { short, undo }]) => [
      `--${name}`,
      ...short ? [`-${short}`] : [],
      ...undo?.[command] ? [`--no-${name}`] : [],
    ]),
  ];
}

const COMMANDS = Object.keys(COMMAND_GROUPS);
const flagsIn = (code) => code.match(/(?<=^| )(--[a-z][\w-]*|-[a-z])(?=$|[ =])/g) ?? [];

/** Returns what is wrong with each call of firn in a piece of code. */
function mistakesIn(code) {
  const calls = code.matchAll(
    /(?:^|\$ |\| |\(|bin\/|nohup |sudo |=\S+ )firn ([a-z].*?)(?=$| -- | [|>&]|[;)])/g,
  );
  return Array.from(calls).flatMap(([, call]) => {
    const commands = COMMANDS.filter((name) =>
      `${call} `.startsWith(`${name} `) || name.startsWith(`${call} `)
    );
    if (commands.length === 0) return [`firn ${call}: no such command`];
    const known = commands.flatMap(flagsOf);
    return flagsIn(call).filter((flag) => !known.includes(flag)).map((flag) => `firn ${call}: no ${flag}`);
  });
}

Deno.test("every link and anchor in the manual resolves", () => {
  const inCode = [...filesIn("src", ".ts"), ...filesIn("scripts", ".ts")].flatMap((from) =>
    Array.from(
      read(from).matchAll(/(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g),
      ([, file, anchor]) => ({ from, file, anchor }),
    )
  );
  const links = [...PAGES.flatMap(linksOf), ...inCode];
  assert.ok(links.length > 200);
  const broken = links.filter(({ file, anchor }) =>
    !existsSync(join(CHECKOUT, file)) || anchor && !anchorsOf(file).includes(anchor)
  );
  assert.deepEqual(broken.map(({ from, file, anchor }) => `${from}: ${file}#${anchor ?? ""}`), []);
});

Deno.test("the manual's front page links to every page", () => {
  const front = join("docs", "README.md");
  const linked = [front, ...linksOf(front).map(({ file }) => file)];
  assert.deepEqual(MANUAL.filter((page) => !linked.includes(page)), []);
});

Deno.test("every command in the manual exists, and takes the flags that it is shown with", () => {
  assert.equal(mistakesIn("firn key lst; ls | firn ls --keep-last 1 -x | sort -r").length, 3);
  const mistakes = FOR_USERS.flatMap((page) =>
    codeOf(page).flatMap(mistakesIn).map((mistake) => `${page}: ${mistake}`)
  );
  assert.deepEqual(mistakes, []);
});

Deno.test("every flag that the manual names by itself exists", () => {
  const ofOtherPrograms = ["--vfs-cache-mode", "--dir", "--version"];
  const known = [...COMMANDS.flatMap(flagsOf), ...ofOtherPrograms];
  const unknown = FOR_USERS.flatMap((page) =>
    codeOf(page).filter((code) => code.startsWith("--")).flatMap(flagsIn)
      .filter((flag) => !known.includes(flag)).map((flag) => `${page}: ${flag}`)
  );
  assert.deepEqual(unknown, []);
});

Deno.test("the manual names every command, config key and placeholder", () => {
  const code = FOR_USERS.flatMap(codeOf).join("\n");
  const [config, webhooks] = [read("docs/config.md"), read("docs/webhooks.md")];
  assert.deepEqual(COMMANDS.filter((name) => !code.includes(`firn ${name}`)), []);
  assert.deepEqual(Object.keys(configRows()).filter((key) => !config.includes(`\`${key}\``)), []);
  assert.deepEqual(FIELDS.filter((field) => !webhooks.includes(`\`${field}\``)), []);
});

Deno.test("the config examples of the reference pages are valid", () => {
  const examples = FOR_USERS.filter((page) => !page.includes("guides"))
    .flatMap((page) => Array.from(read(page).matchAll(BLOCK)).filter(([, kind]) => kind === "toml"));
  assert.ok(examples.length >= 4);
  const members = '[backup.shop]\npath = "a"\n[backup.wiki]\npath = "b"\n';
  for (const [, , example] of examples) {
    assert.ok(parseConfig(example + members, join(CHECKOUT, "c.toml"), {}).backups.size >= 2);
  }
});
