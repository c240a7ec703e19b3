// Runs the commands of each guide in docs/guides as they stand, so that none can go stale.
//
// A `sh` block is run. A command that ends in `# exits N` must give that code, and any other must give 0.
// A block of another kind, whose first line is `# /some/path`, is added to that file.
// Paths move into a sandbox, and Azure becomes Azurite behind the test proxy.
import assert from "node:assert/strict";
import { startAzureProxy } from "../support/azure_proxy.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { testWith } from "../support/needs.ts";
import { CHECKOUT, Sandbox } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";

const GUIDES = `${CHECKOUT}/docs/guides`;

/** Returns a guide's sections that hold commands or files, as `{ title, script }`. */
function sectionsOf(guide) {
  return Deno.readTextFileSync(`${GUIDES}/${guide}`).split(/^#{2,3} /m).map((text) => ({
    title: text.split("\n")[0],
    script: Array.from(text.matchAll(/```(\w+)\n([^]*?)```/g), ([, kind, block]) => {
      if (kind === "sh") return block.replace(/^(.*?) +# exits (\d+)$/gm, "exits $2 $1");
      const file = /^# (\/\S+)\n/.exec(block)?.[1];
      assert.ok(file, `${guide} has a block that is neither run nor saved:\n${block}`);
      return `cat >> ${file} <<'END'\n${block}END\n`;
    }).join(""),
  })).filter(({ script }) => script);
}

/** Runs a script in the sandbox, and returns all that it printed. */
async function runScript(box, text) {
  await using proxy = text.includes("azure://")
    ? await startAzureProxy(await sharedAzurite(), { instantRehydration: true })
    : undefined;
  let script = text.replace(/(?<=[ ="])\/(srv|mnt|etc|tmp|root)\//g, `${box.root}/$1/`);
  if (proxy) {
    const { url, keyEnv, sasEnv } = await proxy.container();
    const secrets = { ...keyEnv, ...sasEnv("racwl") };
    script = script.replaceAll("azure://acme/backups", url)
      .replace(/(\w+)='…'/g, (_, name) => `${name}='${secrets[name]}'`);
  }
  const prelude = `exec 2>&1
    firn() { echo "$ firn $*"; ${box.commandLine([]).map((word) => `'${word}'`).join(" ")} "$@"; }
    exits() { local code=0; "\${@:2}" || code=$?; test $code = $1; }`;
  const { code, stdout } = await new Deno.Command("bash", {
    args: ["-eo", "pipefail", "-c", `${prelude}\n${script}`],
    cwd: box.root,
    clearEnv: true,
    env: box.variables({ FIRN_REPO: undefined }),
    stdin: "null",
  }).output();
  const output = new TextDecoder().decode(stdout);
  if (Deno.env.get("FIRN_TEST_SHOW_GUIDES")) console.log(output);
  assert.equal(code, 0, output);
  return output;
}

const followed = new Set();

/**
 * Tests one way through a guide. `files` exist at the start. `before` has what happens ahead of a section, and
 * `skip` the sections of another way, both by the start of the title. `verify` gets the sandbox and the output.
 */
function story(guide, name, { needs = [], files, before = {}, skip = [], verify }) {
  const sections = sectionsOf(guide).filter(({ title }) => !skip.some((start) => title.startsWith(start)));
  for (const { title } of sections) followed.add(`${guide}: ${title}`);
  testWith(["Linux", ...needs], `the guide ${name}`, async () => {
    using box = new Sandbox();
    box.write(files, box.root);
    const scripts = sections.map(({ script }) => script);
    for (const [start, script] of Object.entries(before)) {
      const at = sections.findIndex(({ title }) => title.startsWith(start));
      assert.ok(at >= 0, `${guide} has no section "${start}"`);
      scripts[at] = `${script}\n${scripts[at]}`;
    }
    await verify(box, await runScript(box, scripts.join("")));
  });
}

const read = (box, path) => Deno.readTextFileSync(box.path(path));
const PHOTOS = { "srv/photos/2019/rome.jpg": "rome", "srv/photos/2026/oslo.jpg": "oslo" };

story("nas-to-archive-tier.md", "takes a NAS to the Archive tier, and a folder back", {
  files: PHOTOS,
  verify(box, output) {
    assert.match(output, /--dry-run\n[^$]*Retrieval[^]*photos: ok/);
    assert.equal(read(box, "tmp/trial/2019/rome.jpg"), "rome");
  },
});

story("my-machine-died.md", "brings a dead machine back from its recovery sheet", {
  files: {
    ...PHOTOS,
    "root": null,
    "old.toml": '[backup.photos]\npath = "srv/photos"\nhost = "nas"\nexclude = ["*.tmp"]\nkeep-daily = 14\n',
  },
  before: {
    "1.": `(export FIRN_REPO=azure://acme/backups AZURE_STORAGE_KEY='…' FIRN_PASSPHRASE=forgotten
      firn run photos --create --config old.toml; firn key export | tail -n +2 > /root/sheet.txt)
      rm -r /srv/photos cache state
      mkdir -p /etc/firn; echo "a new passphrase" > /etc/firn/passphrase`,
  },
  verify(box, output) {
    assert.equal(read(box, "srv/photos/2026/oslo.jpg"), "oslo");
    assert.match(read(box, "etc/firn/config.toml"), /\*\.tmp[^]*keep-daily = 14/);
    assert.match(output, /photos.*: ok/);
  },
});

story("several-hosts.md", "backs up two hosts that can neither read nor delete", {
  files: { "etc/nginx/nginx.conf": "conf", "etc/firn": null, "srv/www/index.html": "one" },
  before: {
    "2.": `cp servers.passphrase /etc/firn/; admin=$(export -p)
      unset FIRN_REPO AZURE_STORAGE_KEY FIRN_PASSPHRASE`,
    "3.": `echo -n two > /srv/www/index.html
      FIRN_STATE_DIR=$PWD/state-2 firn run web --config /etc/firn/config.toml --host web2
      eval "$admin"`,
  },
  verify(box, output) {
    assert.match(output, /\$ firn status\n[^$]*web2/);
    assert.equal(read(box, "tmp/web2/srv/www/index.html"), "two");
  },
});

story("removing-a-secret.md", "removes a secret from a repository and its copy", {
  files: { "srv/www/shop/.env": "PASSWORD=hunter2", "srv/www/shop/index.php": "shop", "mnt/usb": null },
  before: {
    "1.": `firn archive /srv/www --name www --repo /mnt/backup/firn --no-passphrase
      firn copy --repo /mnt/backup/firn --to /mnt/usb/firn`,
  },
  async verify(box, output) {
    const searches = Array.from(output.matchAll(/\$ firn find .*\n([^$]*)/g), ([, found]) => found);
    assert.deepEqual(searches.map((found) => found.includes("shop/.env")), [true, false]);
    const left = await box.rows(["ls", "--repo", box.path("mnt/usb/firn")]);
    assert.deepEqual(left.map(({ path }) => path), ["shop", "shop/index.php"]);
  },
});

story("second-copy.md", "keeps a second copy, and recovers from it", {
  files: { ...PHOTOS, "srv/photos/film": seededBytes(100_000), "etc/firn/passphrase": "a long phrase\n" },
  before: {
    "1.": "firn run photos --create --config /etc/firn/config.toml",
    "If the disk has damage": "rm /mnt/backup/firn/data/*",
  },
  verify(box, output) {
    assert.equal(read(box, "tmp/trial/2019/rome.jpg"), "rome");
    assert.match(output, /--to \S+\/mnt\/new\/firn\n[^$]*Copied 1 /);
  },
});

story("from-restic-or-borg.md", "leads from restic to firn", {
  needs: ["restic"],
  files: { "srv/data/file": "old", "etc/restic/password": "secret\n" },
  before: {
    "From restic": `restic() { command restic -q --no-cache -r /srv/restic -p /etc/restic/password "$@"; }
      restic init; restic backup /srv/data; echo new > /srv/data/file`,
  },
  skip: ["From borg"],
  verify(box, output) {
    assert.match(output, /Would import 1 of 1[^]*Imported 1 of 1[^]*1 modified/);
    assert.equal(read(box, "tmp/trial/file"), "old");
  },
});

story("from-restic-or-borg.md", "leads from borg to firn", {
  needs: ["borg"],
  files: { "srv/data/file": "old" },
  before: {
    "From borg":
      "borg init -e none /srv/borg; borg create --timestamp 2020-05-06T07:08:09 /srv/borg::one /srv/data",
  },
  skip: ["From restic", "Before you delete"],
  verify: (_box, output) => assert.match(output, /1 added[^]*1 metadata only/),
});

Deno.test("a story runs every section of every guide", () => {
  const all = Array.from(Deno.readDirSync(GUIDES))
    .flatMap(({ name }) => sectionsOf(name).map(({ title }) => `${name}: ${title}`));
  assert.deepEqual(all.filter((section) => !followed.has(section)), []);
});
