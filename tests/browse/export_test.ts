import assert from "node:assert/strict";
import { memberHeader } from "../../src/browse/tar/pax.ts";
import { GiB, MiB } from "../../src/base/buffers.ts";
import { FILE } from "../format/arbitraries.ts";
import { testWith } from "../support/needs.ts";
import { Workbench } from "../support/workbench.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, flipBit, pathsIn, seededBytes } from "../support/trees.ts";

/** These need GNU tar and util-linux. */

function unpack(box, { bytes }) {
  const target = Deno.makeTempDirSync({ dir: box.root });
  Deno.writeFileSync(`${target}.tar`, bytes);
  const options = [
    "-xpf",
    `${target}.tar`,
    "--xattrs",
    "--xattrs-include=*",
    "--warning=no-timestamp",
    "-C",
    target,
  ];
  const { success, stderr } = new Deno.Command("tar", { args: options }).outputSync();
  return { target, success, stderr: new TextDecoder().decode(stderr) };
}

const AWKWARD_TREE = String.raw`
  cd "$1"; long=$(printf 'n%.0s' {1..254}); mkdir -p "d$long/"$'\xfe'"$long" empty
  echo 1 > "d$long/"$'\xfe'"$long/"$'\xff\n'; ln "d$long/"$'\xfe'"$long/"$'\xff\n' linked
  echo 2 > $'\xff'; echo 3 > "$(printf 'e%.0s' {1..100})"; echo 4 > $'caf\xc3\xa9'; echo 5 > $'cafe\xcc\x81'; : > nothing
  ln -s "$long/"$'\xfe' symlink; mkfifo fifo; echo 6 > old; echo 7 > whole-second
  echo head > sparse; truncate -s 3M sparse; echo middle >> sparse; truncate -s 5000001 sparse; truncate -s 2M hole
  setfattr -n 'user.a=b%3D' -v 0x00ff0a old; setfattr -n user.empty empty; setfacl -m u:123:r whole-second
  if [ "$(id -u)" = 0 ]; then chown 4000000000:3000000 old; mknod device c 1 3 2>/dev/null || true; fi
  chmod 4750 old; chmod 1555 empty
  touch -d '1969-07-20 20:17:40.123456789' old; touch -d @-0.25 nothing; touch -d @1000 whole-second
  touch -d @9000000000.5 linked; touch -h -d @5.000000001 symlink`;

testWith(["Linux", "tar", "getfattr", "setfacl"], "GNU tar unpacks an export to an equal tree", async () => {
  using box = new Sandbox({ "docs/large": seededBytes(3 * MiB + 1), "docs/block": seededBytes(512) });
  shell(AWKWARD_TREE, box.source);
  await box.archive();
  const { target, stderr } = unpack(box, await box.firn(["export"]));
  assert.equal(stderr, "");
  assertSameTree(target, box.source);
  const extras = (root) => shell(`cd "$1"; getfattr -h -d -m - -e hex *; stat -c '%n %h %t:%T' *`, root);
  assert.equal(extras(target), extras(box.source));
  assert.ok(Deno.statSync(`${target}/sparse`).blocks * 512 < MiB);
  assert.deepEqual(pathsIn(unpack(box, await box.firn(["export", "docs/"])).target), [
    "docs",
    "docs/block",
    "docs/large",
  ]);
  assert.equal(
    Deno.readTextFileSync(`${unpack(box, await box.firn(["export", "linked"])).target}/linked`),
    "1\n",
  );
  assert.deepEqual((await box.firn(["cat", "sparse"])).bytes, Deno.readFileSync(box.path("source/sparse")));
});

testWith(
  ["Linux", "tar"],
  "holes of any size and place, devices, and link groups whose members differ come through",
  async () => {
    using box = new Sandbox();
    using bench = await Workbench.create(box);
    const hardLink = "ab".repeat(16);
    await bench.commit({
      dev: { disk: [{ kind: "block", device: [259, 1048575] }] },
      files: {
        a: bench.file("new", { hardLink }),
        b: bench.file("old", { hardLink }),
        huge: bench.file(["start", 9 * GiB, "end"]),
        ragged: bench.file([700, "x", 3, "y", 2000, 1500, "z", 1000]),
      },
    });
    const { target, stderr } = unpack(box, await box.firn(["export", "files"]));
    assert.equal(stderr, "");
    assert.equal(
      shell('cd "$1"/files; cat a b; stat -c %s huge; head -c 5 huge; tail -c 3 huge', target),
      `newold${9 * GiB + 8}\nstartend`,
    );
    assert.equal(
      Deno.readTextFileSync(`${target}/files/ragged`),
      [700, "x", 3, "y", 3500, "z", 1000].map((part) => part > 0 ? "\0".repeat(part) : part).join(""),
    );
    Deno.writeFileSync(box.path("dev.tar"), (await box.firn(["export", "dev"])).bytes);
    assert.match(shell('tar -tvf "$1"', box.path("dev.tar")), /^brwxr-xr-x 0\/0 +259,1048575 .* dev\/disk$/m);
  },
);

testWith(["Linux", "tar"], "GNU tar reads the size of a file over 8 GiB", () => {
  using box = new Sandbox();
  const header = memberHeader("huge", { ...FILE, size: 8 * GiB + 512 });
  Deno.writeFileSync(box.path("huge.tar"), header);
  Deno.truncateSync(box.path("huge.tar"), header.length + 8 * GiB + 512 + 1024);
  assert.match(shell('tar -tvf "$1"', box.path("huge.tar")), / 8589935104 .* huge\n$/);
});

testWith(
  ["Linux", "tar"],
  "a damaged file is left out with its links and named, and cat gives none of it",
  async () => {
    using box = new Sandbox();
    using bench = await Workbench.create(box);
    const torn = bench.file("torn", { hardLink: "ab".repeat(16) });
    const { data: [pack] } = await bench.store();
    await bench.commit({ a: torn, b: torn, sound: bench.file("sound") });
    flipBit(box.path("repo", pack), 20);
    const run = await box.firn(["export"], { code: 3 });
    assert.match(run.stderr, /Cannot export a: data\/\w+ is damaged.*\n.*Cannot export b: data/);
    const { target, success } = unpack(box, run);
    assert.deepEqual([pathsIn(target), success], [["sound"], true]);
    const shown = await box.firn(["cat", "a"], { code: 1 });
    assert.deepEqual([shown.stdout, /Cannot read a: data/.test(shown.stderr)], ["", true]);
  },
);

testWith(["Linux", "tar"], "damage deep in a large file stops the stream where tar must notice", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  const [head, tail] = [new Uint8Array(4 * MiB).fill(1), seededBytes(1000)];
  bench.file([tail]);
  const { data: [pack] } = await bench.store();
  await bench.commit({ large: bench.file([...Array(8).fill(head), tail]) });
  flipBit(box.path("repo", pack), 20);
  const run = await box.firn(["export"], { code: 1 });
  assert.match(run.stderr, /Cannot export large: .*stops inside this file/);
  assert.match(unpack(box, run).stderr, /Unexpected EOF/);
  const shown = await box.firn(["cat", "large"], { code: 1 });
  assert.deepEqual([shown.bytes.length, /output is incomplete/.test(shown.stderr)], [32 * MiB, true]);
  Deno.removeSync(box.path("repo", pack));
  assert.equal((await box.firn(["cat", "large"], { code: 1 })).stdout, "");
});

testWith(["Linux", "script"], "cat takes only a file, and export refuses a terminal", async () => {
  using box = new Sandbox();
  using bench = await Workbench.create(box);
  await bench.commit({ folder: {}, link: "elsewhere" });
  assert.match((await box.firn(["cat", "folder"], { code: 1 })).stderr, /folder is a folder/);
  assert.match((await box.firn(["cat", "link"], { code: 1 })).stderr, /symlink to elsewhere/);
  assert.equal((await box.json(["export"], { code: 2 })).error.code, "usage");
  const terminal = box.spawnOnTerminal(["export"]);
  const { code, stdout } = await terminal.output();
  await terminal.stdin.close();
  assert.equal(code, 2);
  assert.match(new TextDecoder().decode(stdout), /does not write a tar stream to a terminal/);
});
