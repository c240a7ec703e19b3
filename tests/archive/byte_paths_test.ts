// Paths on the command line that are not UTF-8. Only a shell can pass them.
import assert from "node:assert/strict";
import { testWith } from "../support/needs.ts";
import { Sandbox } from "../support/sandbox.ts";

/** Runs a script in which `firn` is the program, and $E and $A are two Latin-1 names. */
async function script(box, text) {
  const firn = box.commandLine([]).map((word) => `'${word}'`).join(" ");
  const { code, stdout, stderr } = await new Deno.Command("bash", {
    args: ["-ec", `firn() { ${firn} "$@"; }; E=$'caf\\xe9' A=$'caf\\xe0'; exec 2>&1\n${text}`],
    cwd: box.root,
    clearEnv: true,
    env: box.variables(),
  }).output();
  const said = new TextDecoder().decode(stdout) + new TextDecoder().decode(stderr);
  assert.equal(code, 0, said);
  return said;
}

testWith(
  ["Linux"],
  "a source, a target, a flag's file and the working directory need not be UTF-8",
  async () => {
    using box = new Sandbox();
    const said = await script(
      box,
      `mkdir -p $E/$A $A; echo one > $E/$A/f; echo two > $A/f; touch $E/skip $E/$E
     echo skip > $E.rules; echo 'a long passphrase' > $E.key
     firn archive $E -q --exclude-file $E.rules --exclude /$E --passphrase-file $E.key > /dev/null
     export FIRN_PASSPHRASE='a long passphrase'
     name=$(uname -n):$PWD/$E
     cd $A
     firn archive . -q
     firn restore new$E/$A -q --name "$name"
     ls -b new$E/$A
     cat new$E/$A/$A/f
     firn cat $A/f --name "$name"
     firn cat f --name "$(uname -n):$PWD"
     firn check --local . -q
     cd ..; find . -name $'*\\xef\\xbf\\xbd*'`,
    );
    assert.match(said, /(^|\n)caf\\340\none\none\ntwo\n$/);
  },
);

testWith(
  ["Linux"],
  "a repository's or config file's path that is not UTF-8 is refused, and a symlink to it works",
  async () => {
    using box = new Sandbox({ a: "a" });
    const said = await script(
      box,
      `mkdir $E; archive() { firn archive "$OLDPWD/source" --no-passphrase -q "$@" || echo "exit $?"; }
     cd .
     archive --repo $E/repo
     FIRN_REPO=$E archive
     HOME=$PWD/$E archive
     archive --config $E/config.toml
     archive --cache-dir $E/cache
     (cd $E; archive --repo repo)
     ls $E; find . -name $'*\\xef\\xbf\\xbd*'
     ln -s $E link
     archive --repo link/repo &> /dev/null
     firn cat a --repo link/repo`,
    );
    assert.match(said, /^(error: .* not UTF-8.*symlink.*\nexit 2\n){6}a$/);
    assert.match(said, /caf\\xe9\/repo as a repository/);
  },
);
