// Runs the commands of docs/guides/from-restic-or-borg.md as they stand, with its paths moved into a sandbox.
import assert from "node:assert/strict";
import { testWith } from "../support/needs.ts";
import { CHECKOUT, Sandbox, shell } from "../support/sandbox.ts";

const sections = Deno.readTextFileSync(`${CHECKOUT}/docs/guides/from-restic-or-borg.md`).split(/^## /m);

/** Runs `setup`, and then the commands of the guide's start and of the named sections. */
function follow(box, setup, ...titles) {
  const text = [sections[0], ...titles.map((title) => sections.find((one) => one.startsWith(title)))].join(
    "",
  );
  const commands = Array.from(text.matchAll(/```sh\n([^]*?)```/g), ([, block]) => block).join("");
  const script = `${setup}\n${commands}`.replace(/(?<=[ =])\/(srv|mnt|etc|tmp)\//g, `${box.root}/$1/`);
  const firn = `firn() { ${box.commandLine([]).map((word) => `'${word}'`).join(" ")} "$@"; }`;
  const variables = Object.entries(box.variables()).map((pair) => pair.join("="));
  return shell(`env -i "\${@:2}" bash -eo pipefail -c "$1"`, `${firn}\n${script}`, ...variables);
}

testWith(["restic"], "the guide leads from restic to firn", () => {
  using box = new Sandbox();
  box.write({ "srv/data/file": "old", "etc/restic/password": "secret\n" }, box.root);
  const setup = `restic() { command restic -q --no-cache -r /srv/restic -p /etc/restic/password "$@"; }
    restic init; restic backup /srv/data; echo new > /srv/data/file`;
  const output = follow(box, setup, "From restic", "Before you delete");
  assert.match(output, /Would import 1 of 1[^]*Imported 1 of 1[^]*1 modified/);
  assert.equal(Deno.readTextFileSync(box.path("tmp/trial/file")), "old");
});

testWith(["borg"], "the guide leads from borg to firn", () => {
  using box = new Sandbox();
  box.write({ "srv/data/file": "old" }, box.root);
  const setup =
    "borg init -e none /srv/borg; borg create --timestamp 2020-05-06T07:08:09 /srv/borg::one /srv/data";
  assert.match(follow(box, setup, "From borg"), /1 added[^]*1 metadata only/);
});
