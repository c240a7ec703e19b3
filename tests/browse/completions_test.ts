import assert from "node:assert/strict";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";

/** What is typed, and the word that Tab makes of it. */
const CASES = [
  ["firn res", "restore"],
  ["firn key pa", "passwd"],
  ["firn key add --wri", "--write-only"],
  ["firn ls docs --unr", "--unreadable"],
  ["firn restore --priority h", "high"],
  ["firn completions f", "fish"],
  ["firn ls --name ", ""],
];

async function assertCompletes(name, complete) {
  using box = new Sandbox();
  Deno.writeFileSync(box.path("script"), (await box.firn(["completions", name])).bytes);
  for (const [line, expected] of CASES) {
    assert.equal(complete(box, line).trim(), expected, line);
  }
}

Deno.test("bash completes commands, flags and their values", () =>
  assertCompletes("bash", (box, line) =>
    shell(
      `. "$1"; COMP_WORDS=($2); [[ $2 == *" " ]] && COMP_WORDS+=(""); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
       set +e; _firn; printf '%s\\n' "\${COMPREPLY[@]}"`,
      box.path("script"),
      line,
    )));

testWith(
  ["fish"],
  "fish completes commands, flags and their values",
  () =>
    assertCompletes("fish", (box, line) =>
      shell(
        `HOME=$1 fish --no-config -c 'source ~/script; complete -C $argv[1]' "$2" | cut -f1`,
        box.root,
        line,
      )),
);

// zsh completes only in its line editor, so one zsh types at another.
const ZSH_DRIVER = String.raw`
  zmodload zsh/zpty; zpty inner zsh -f
  zpty -w inner 'autoload compinit; compinit -u -C -d ~/dump; . ~/script'
  zpty -w inner 'finish() { zle complete-word; print -r -- "$BUFFER" > ~/line; print DO""NE }'
  zpty -w inner 'zle -N finish; bindkey "^I" finish; print REA""DY'
  zpty -r inner seen '*READY*'; zpty -w -n inner "$1"$'\t'; zpty -r inner seen '*DONE*'; zpty -d inner
  cut -d ' ' -f $(tr -cd ' ' <<< "$1 " | wc -c) ~/line`;

testWith(["zsh"], "zsh completes commands, flags and their values", () =>
  assertCompletes(
    "zsh",
    (box, line) => shell('HOME=$1 timeout 30 zsh -fc "$2" zsh "$3"', box.root, ZSH_DRIVER, line),
  ));

Deno.test("completions names the shells that it knows", async () => {
  using box = new Sandbox();
  assert.match((await box.firn(["completions", "tcsh"], { code: 2 })).stderr, /bash, zsh, fish/);
});
