import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { encodeEntry } from "../../src/format/entry.ts";
import { utf8 } from "../../src/base/buffers.ts";
import { DRAFT } from "../support/drafts.ts";
import { testWith } from "../support/needs.ts";
import { Workbench } from "../support/workbench.ts";
import { CHECKOUT, Sandbox, shell } from "../support/sandbox.ts";
import { describeTree, flipBit } from "../support/trees.ts";
import { FILE } from "./arbitraries.ts";
import { buildFirst, changeToSecond, PARITY_TREE } from "./fixture_source.ts";

/** The expected trees are built with GNU tools, and hold names that other systems refuse. */
const ON_LINUX = { ignore: Deno.build.os !== "linux" };

function withFixture(name = "format-1") {
  const box = new Sandbox();
  cpSync(join(CHECKOUT, "tests/fixtures", name), box.repo, { recursive: true });
  box.env.FIRN_PASSPHRASE = "format one";
  return box;
}

/** Runs a copy of the script, where it can reach nothing of the checkout. */
function recover(box, args, code, env) {
  Deno.copyFileSync(join(CHECKOUT, "scripts/recover.ts"), box.path("recover.ts"));
  const output = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", "--no-config", "recover.ts", box.repo, ...args],
    cwd: box.root,
    clearEnv: true,
    env: box.variables(env),
  }).outputSync();
  const [stdout, stderr] = [output.stdout, output.stderr].map((bytes) => new TextDecoder().decode(bytes));
  assert.equal(output.code, code, stderr);
  return { stdout, stderr };
}

function assertLinkAndHoles(target) {
  assert.equal(Deno.statSync(`${target}/a`).ino, Deno.statSync(`${target}/docs/b`).ino);
  assert.ok(Deno.statSync(`${target}/sparse`).blocks < 2048);
}

testWith(
  ["Linux", "getfattr"],
  "firn restores both snapshots of the format-1 fixture, and still cuts its file the same way",
  async () => {
    using box = withFixture();
    for (const [snapshot, build] of [["latest~1", buildFirst], ["latest", changeToSecond]]) {
      build(box.source);
      const target = await box.restore(["--snapshot", snapshot]);
      assert.deepEqual(describeTree(target), describeTree(box.source));
      assertLinkAndHoles(target);
      assert.match(shell('getfattr -d -e hex "$1/tagged"', target), /user.colour=0x00ff/);
    }
    // Where holes begin is up to the file system.
    Deno.removeSync(box.path("source/sparse"));
    const packs = box.blobs("data");
    await box.archive();
    assert.deepEqual(box.blobs("data"), packs);
  },
);

testWith(
  ["Linux", "setfattr"],
  "the recovery script restores both snapshots of the fixture, and names what it cannot",
  () => {
    using box = withFixture();
    const inMilliseconds = (lines) =>
      lines.map((line) => line.replace(/( -?\d+\.\d{3})\d{7} /, "$1 ")).sort();
    const [first] = recover(box, [], 0).stdout.split(" ");
    for (const [args, build] of [[["first", first.slice(0, 8)], buildFirst], [["second"], changeToSecond]]) {
      build(box.source);
      const { stderr } = recover(box, args, 3);
      assert.match(
        stderr,
        /^.*tagged: Its extended attributes were left out.\n.*%FE%FF: Bytes that are not UTF-8.*\n$/,
      );
      const expected = describeTree(box.source).map((line) => line.replace("\xfe\xff", "%FE%FF"));
      assert.deepEqual(inMilliseconds(describeTree(box.path(args[0]))), inMilliseconds(expected));
      assertLinkAndHoles(box.path(args[0]));
      // The second round has only keys, snapshots and packs.
      shell('cd "$1"; rm -rf config toc index', box.repo);
    }
    assert.match(recover(box, ["second"], 1).stderr, /second exists/);
    assert.match(recover(box, ["third"], 1, { FIRN_PASSPHRASE: "wrong" }).stderr, /No key .* opens/);
  },
);

Deno.test(
  "the recovery script leaves no damaged file, and writes nothing outside its target",
  ON_LINUX,
  async () => {
    using box = new Sandbox();
    using bench = await Workbench.create(box);
    const [torn] = bench.file("torn");
    const { data: [pack] } = await bench.store();
    const entries = [
      { ...FILE, name: "../escaped" },
      { ...bench.root({ escaped: "x" }), name: ".." },
      { ...FILE, name: "door", kind: "symlink", target: box.source },
      { ...bench.root({ escaped: "x" }), name: "door" },
      { ...FILE, name: "trap", kind: "symlink", target: box.path("source/escaped") },
      { ...FILE, name: "trap" },
      { ...FILE, name: "torn", ...torn },
      { ...FILE, name: "sound" },
    ];
    const listing = bench.listing(utf8(entries.map((entry) => `${encodeEntry(entry)}\n`).join("")));
    await bench.commit({}, { root: { ...DRAFT.root, ...listing } });
    flipBit(box.path("repo", pack), 20);
    assert.equal(recover(box, ["source/target"], 3).stderr.split("\n").length - 1, 5);
    assert.deepEqual(shell('cd "$1"; find . -mindepth 1 | sort', box.source).split("\n"), [
      "./target",
      "./target/door",
      "./target/sound",
      "./target/trap",
      "",
    ]);
  },
);

function assertParityTree(target) {
  for (const [path, content] of Object.entries(PARITY_TREE)) {
    assert.deepEqual(readFileSync(join(target, path)), Buffer.from(content));
  }
}

Deno.test("the recovery script reads the fixture with parity", ON_LINUX, () => {
  using box = withFixture("format-1-parity");
  recover(box, ["target"], 0);
  assertParityTree(box.path("target"));
});

Deno.test("the fixture with parity opens whole, and heals from its parity, spares and second keys", async () => {
  using box = withFixture("format-1-parity");
  assert.equal((await box.json(["check", "--read-data"])).status, "ok");
  assert.equal((await box.rows(["snapshots"], { env: { FIRN_PASSPHRASE: "write only" } })).length, 1);
  const evenKeys = box.blobs("keys").filter((_, at) => at % 2 === 0);
  for (const name of ["config", ...evenKeys, ...box.blobs("snapshots"), ...box.blobs("meta")]) {
    Deno.removeSync(join(box.repo, name));
  }
  for (const name of box.blobs("data")) {
    for (const offset of [40, 8200]) flipBit(join(box.repo, name), offset);
  }
  box.dropCache();
  Deno.writeFileSync(box.path("all.tar"), (await box.firn(["export"])).bytes);
  shell('cd "$1"; tar xf ../all.tar', box.source);
  assertParityTree(box.source);
});
