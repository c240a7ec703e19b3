// A rule does what its writer meant, or the run says that it did nothing.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseRule } from "../../src/files/ignore_rules.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { inProcess, settle } from "./in_process.ts";

const filesNamed = (...names) => Object.fromEntries(names.map((name) => [name, name]));
const filesIn = async (box) =>
  (await box.rows(["ls"])).map(({ path }) => path).filter((path) => /\bf$/.test(path));
const warnings = ({ stderr }) => stderr.split("\n").filter((line) => line.startsWith("warning: "));

Deno.test("an exclude rule works in the ways that people write a path", async () => {
  const folders = [
    "tilde",
    "home",
    "braces",
    "user",
    "full",
    "glob",
    "single",
    "two words",
    "U\u0308bung",
    "kept",
  ];
  using box = new Sandbox(filesNamed(...folders.map((name) => `${name}/f`)));
  Deno.symlinkSync(box.source, box.path("link [1]"));
  const rules = ["~/tilde/", "$HOME/home", "${HOME}/braces", `${box.root}/$USER/user`, `${box.source}/full`];
  rules.push(`${box.root}/*/glob`, "'single'", '"~/two words"', "/\u00dcbung");
  Deno.writeTextFileSync(box.path("rules"), rules.join("\r\n"));
  const env = { HOME: box.path("link [1]"), USER: "source" };
  assert.deepEqual(warnings(await box.archive(["--exclude-file", "rules"], { env })), []);
  assert.deepEqual(await filesIn(box), ["kept/f"]);
});

Deno.test("a scope works in the ways that people write a path, and names the rules that do nothing", async () => {
  const kept = ["U\u0308bung/f", "case/f", "full/f", "quoted/f", "tilde/f"];
  using box = new Sandbox(filesNamed(...kept, "case/private/f", "other/f"));
  const archive = async (...lines) => {
    Deno.writeTextFileSync(box.path("scope"), lines.join("\n"));
    return warnings(await box.archive(["--scope", "scope"], { env: { HOME: box.source } }));
  };
  const lines = [
    `- ${box.source}`,
    "+ \u00dcbung",
    "+ Case",
    `+ ${box.source}/full/`,
    "+ 'quoted'",
    "+ ~/tilde",
  ];
  for (let run = 0; run < 2; run++) {
    assert.deepEqual(await archive(...lines, "- Case/private", "+ missing", "+ other/f/below"), [
      'warning: scope:7: "- Case/private" leaves out case/private, though the letter case differs. Correct the line.',
      `warning: scope:8: "+ missing" matches nothing in ${box.source}. Check the path.`,
      `warning: scope:9: "+ other/f/below" matches nothing in ${box.source}. Check the path.`,
    ]);
  }
  assert.deepEqual(await filesIn(box), kept);
  assert.match(
    (await archive("+ full")).join(),
    /^warning: scope:1: a scope with only "\+" lines leaves nothing out/,
  );
});

Deno.test("anchored rules that match nothing are named, also where the folders come from the cache", async () => {
  using firn = await inProcess({
    ...filesNamed("a/b/secret", "a/b/f", "logs/x/old.gz", "logs/f", "skip/inner", "sub/own", "z/f"),
    "sub/.firnignore": "/own\n/absent\nanywhere\n",
  });
  const patterns = [
    "/a/b/secret",
    "secret",
    "logs/**/*.gz",
    "/skip",
    "/skip/inner",
    "!/skip/inner",
    "/Z",
    "*.none",
  ];
  const exclude = patterns.map((pattern) => parseRule(pattern, false, "--exclude"));
  const unmatched = async () => {
    await settle();
    await firn.archive({ exclude });
    return firn.events.map(({ message }) => message.match(/the rule "(.*)" matches nothing/)[1]);
  };
  const always = ["!/skip/inner", "/Z"];
  assert.deepEqual(await unmatched(), ["/absent", ...always]);
  const listed = [];
  firn.intercept(
    "names",
    (names, path, limit) => (listed.push(path.slice(firn.box.source.length)), names(path, limit)),
  );
  assert.deepEqual(await unmatched(), ["/absent", ...always]);
  assert.deepEqual(listed, []);
  firn.box.write({ "z/f": "changed" });
  assert.deepEqual(await unmatched(), ["/absent", ...always]);
  assert.deepEqual(listed, ["", "/z"]);
  shell('cd "$1"; rm logs/x/old.gz; touch sub/absent', firn.box.source);
  assert.deepEqual(await unmatched(), ["logs/**/*.gz", ...always]);
});

Deno.test("a malformed .firnignore costs its bad rules, and nothing below it is deleted", async () => {
  using box = new Sandbox({
    ...filesNamed("bad/f", "bad/gone/f", "latin/f", "latin/gone/f", "wide/f", "fine/f"),
    "bad/.firnignore": "[unclosed\n'gone'\n",
    "latin/.firnignore": Uint8Array.from("# caf\xe9\ngone\ncaf\xe9\n", (letter) => letter.charCodeAt(0)),
    "wide/.firnignore": new Uint8Array([0xff, 0xfe, 0x66, 0]),
  });
  await box.archive([], { code: 3 });
  const run = await box.archive(["--write-pointers", "--remove-local"], { code: 3 });
  assert.match(run.stderr, /1 rule was not applied. bad\/.firnignore:1: the rule "\[unclosed"/);
  assert.match(run.stderr, /1 rule was not applied. latin\/.firnignore:3: the line is not UTF-8/);
  assert.match(run.stderr, /wide\/.firnignore: its rules were not applied: It is not UTF-8/);
  assert.deepEqual(await filesIn(box), ["bad/f", "fine/f", "latin/f", "wide/f"]);
  assert.equal(run.removed, 1);
});

Deno.test("an Arius pointer is never deleted, and every run says if its file is absent", async () => {
  const hash = "0123456789abcdeF".repeat(4);
  using box = new Sandbox({
    "old/film.pointer.arius": `${hash}\r\n`,
    "old/song.POINTER.ARIUS": `\ufeff{"BinaryHash":"${hash}"}`,
    "old/notes.pointer.arius": "about pointers",
    "photo.pointer.arius": hash,
    "photo": "here",
  });
  await settle();
  for (const args of [[], [], ["--write-pointers", "--remove-local"], []]) {
    const said = warnings(await box.archive(args));
    assert.equal(said.length, 1);
    assert.match(said[0], /The content of old\/film, old\/song is not in this backup/);
  }
  const isThere = (name) => existsSync(join(box.source, name));
  assert.deepEqual(["photo", "photo.pointer.arius", "old/film.pointer.arius"].map(isThere), [
    false,
    true,
    true,
  ]);
});

Deno.test("a rule that looks like a full path stays as it is where the source holds such a folder", async () => {
  using box = new Sandbox({ "cache/f": "kept" });
  box.write({ [`${box.root}/other/cache/f`]: "left out" });
  await box.archive(["--exclude", `${box.root}/*/cache`]);
  assert.deepEqual(await filesIn(box), ["cache/f"]);
});
