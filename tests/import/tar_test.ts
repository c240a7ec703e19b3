import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { gzipSync, zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { importTar } from "../../src/api/import_tar.ts";
import { FirnError } from "../../src/base/errors.ts";
import { END_OF_ARCHIVE, memberHeader, paddingAfter } from "../../src/browse/tar/pax.ts";
import { encodeEntry } from "../../src/format/entry.ts";
import { MemoryBox } from "../support/memory_box.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";
import { archiveFolder, entriesOf, snapshotsIn, writeEverything } from "./support.ts";

function* inPieces(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

const importBytes = (box, bytes, { piece = 100_003, ...request } = {}) =>
  box.call(importTar, {
    name: "tar",
    label: "it",
    content: ReadableStream.from(inPieces(bytes, piece)),
    ...request,
  });

function gnuTar(box, options) {
  shell(`tar -cf "$1" -C "$2" ${options} .`, box.path("made.tar"), box.source);
  return Deno.readFileSync(box.path("made.tar"));
}

/** `content` is a file's text, or the fields of another kind of member. */
function member(path, content, form = {}) {
  const bytes = Buffer.from(typeof content === "string" ? content : "");
  const entry = { kind: "file", mode: 0o644, uid: 1, gid: 2, mtime: [3, 0], size: bytes.length };
  const fields = typeof content === "string" ? {} : content;
  return Buffer.concat([
    memberHeader(path, { ...entry, ...fields }, form),
    bytes,
    paddingAfter(bytes.length),
  ]);
}

const hardLink = (path, sameAs) => member(path, {}, { sameAs });
const tarOf = (...members) => Buffer.concat([...members, END_OF_ARCHIVE]);

testWith(
  ["root", "tar", "setfacl", "setfattr"],
  "a pax file gives the tree of its folder's archive",
  async () => {
    using box = await new MemoryBox().init();
    writeEverything(box);
    // Without the attribute that holds it, an ACL has to be read from its text.
    for (const [name, options] of [["raw", ""], ["text", "--xattrs-exclude='system.*'"]]) {
      const tar = gnuTar(box, `--format=pax --acls --xattrs ${options}`);
      const imported = await importBytes(box, tar, { name });
      assert.equal(imported.outcome, "success");
      const { snapshot, counts } = await archiveFolder(box);
      assert.equal(counts.bytesNew, 0);
      assert.deepEqual(await entriesOf(box, imported.snapshot), await entriesOf(box, snapshot));
      assert.equal(encodeEntry(imported.snapshot.root), encodeEntry(snapshot.root));
      assert.equal(imported.snapshot.owners.users[0], "root");
    }
    const withoutExtras = (entries) =>
      Object.values(entries).map(({ attributes: _, mtime, content, size, ...entry }) => (
        { ...entry, mtime: mtime[0], ...entry.kind === "file" && { content, size } }
      ));
    const gnu = await importBytes(box, gnuTar(box, "--format=gnu --label=label"));
    assert.deepEqual(
      withoutExtras(await entriesOf(box, gnu.snapshot)),
      withoutExtras(await entriesOf(box, (await archiveFolder(box)).snapshot)),
    );
  },
);

testWith(["Linux", "tar"], "each form of a sparse member keeps its holes", async () => {
  using box = await new MemoryBox().init();
  shell(
    `cd "$1"; truncate -s 1T holes; truncate -s 300K short
     for at in $(seq 30); do echo data$at | dd of=holes bs=4K seek=$((at * at * at)) conv=notrunc status=none; done
     echo end >> short; echo after > zzz`,
    box.source,
  );
  const contents = async (snapshot) =>
    Object.entries(await entriesOf(box, snapshot)).filter(([path]) => path)
      .map(([path, { size, content }]) => [path, size, content]);
  const expected = await contents((await archiveFolder(box)).snapshot);
  for (
    const form of [
      "--format=gnu",
      ...["0.0", "0.1", "1.0"].map((one) => `--format=pax --sparse-version=${one}`),
    ]
  ) {
    const { snapshot } = await importBytes(box, gnuTar(box, `--sparse ${form}`), { piece: 333 });
    assert.deepEqual(await contents(snapshot), expected, form);
  }
});

Deno.test("members come in any order, and a later one replaces an earlier one", async () => {
  using box = await new MemoryBox().init();
  const first = tarOf(
    member("z/deep/file", "old"),
    hardLink("keeps old", "z/deep/file"),
    member("/absolute", "slash"),
    member("was a folder", { kind: "directory" }),
    member("./z//deep/file", "new"),
    hardLink("a/link", "./z/deep/file"),
  );
  const second = tarOf(member("was a folder", "file"), member("z", { kind: "directory", mode: 0o711 }));
  const { snapshot, outcome } = await importBytes(box, Buffer.concat([first, second]));
  assert.equal(outcome, "success");
  const { target } = await box.restoreCold(snapshot);
  const texts = ["z/deep/file", "a/link", "keeps old", "absolute", "was a folder"]
    .map((path) => Deno.readTextFileSync(`${target}/${path}`));
  assert.deepEqual(texts, ["new", "new", "old", "slash", "file"]);
  const entries = await entriesOf(box, snapshot);
  assert.deepEqual([entries.z.mode, entries["z/deep"].mode], [0o711, 0o755]);
  assert.ok(entries["a/link"].hardLink);
  assert.equal(entries["a/link"].hardLink, entries["z/deep/file"].hardLink);
  assert.equal(entries["keeps old"].hardLink, undefined);
});

Deno.test("an unsafe member is named and left out, and the rest is kept", async () => {
  using box = await new MemoryBox().init();
  const { snapshot, outcome } = await importBytes(
    box,
    tarOf(
      member("../up", "x"),
      member("a/../../up", "x"),
      member("etc", { kind: "symlink", target: "/etc" }),
      member("etc/passwd", "x"),
      hardLink("shadow", "/etc/shadow"),
      hardLink("climbs", "../up"),
      member("nowhere", { kind: "symlink", target: "" }),
      member(`${"d/".repeat(2048)}f`, "x"),
      member("n".repeat(70_000), "x"),
      member(`${"n".repeat(100)}\0ul`, "x"),
      member(".", "x"),
      member("good", "x"),
    ),
  );
  assert.equal(outcome, "partial");
  assert.equal(box.warnings.length, 10, box.warnings.join("\n"));
  const entries = await entriesOf(box, snapshot);
  assert.deepEqual(Object.keys(entries).filter(Boolean), ["etc", "etc/passwd", "good"]);
  assert.equal(entries.etc.kind, "directory");
});

Deno.test("a tar file that is cut off or damaged makes no snapshot", async () => {
  using box = await new MemoryBox().init();
  const members = [member("a".repeat(120), "x".repeat(700)), member("b", seededBytes(600).toHex())];
  const whole = tarOf(...members);
  const end = whole.length - END_OF_ARCHIVE.length;
  const refused = (bytes, message) => assert.rejects(importBytes(box, bytes), { code: "bad-tar", message });
  for (let length = 512; length <= end; length += 256) await refused(whole.subarray(0, length), /cut off/);
  for (const packed of [gzipSync(whole), zstdCompressSync(whole)]) {
    for (const length of [20, packed.length >> 1, packed.length - 12]) {
      await refused(packed.subarray(0, length), /cut off|empty/);
    }
  }
  await refused(Buffer.from(gzipSync(whole)).fill(0, gzipSync(whole).length - 8), /gzip data cannot be read/);
  const second = members[0].length;
  await refused(Buffer.from(whole).fill(1, second, second + 1), /damaged at byte 2,560/);
  await refused(Buffer.from(whole).fill(0, second, second + 512), /damaged/);
  await refused(Buffer.from("just text"), /not a tar file/);
  await refused(Buffer.alloc(0), /empty/);
  await refused(Buffer.from("fd377a585a0000", "hex"), /xz -dc/);
  const huge = [["user.x", Buffer.alloc(17 << 20).toString("base64")]];
  await refused(tarOf(member("x", { attributes: huge })), /over 16/);
  assert.deepEqual(await snapshotsIn(box), []);
  assert.equal((await importBytes(box, Buffer.concat([whole, Buffer.from("more")]))).outcome, "partial");
});

Deno.test("compressed files are read to their end, through every frame", async () => {
  using box = await new MemoryBox().init();
  const tar = tarOf(member("BZh", seededBytes(400_000).toHex()), member("b", "b"));
  const { root } = (await importBytes(box, tar)).snapshot;
  const skippable = Buffer.from("502a4d180400000000000000", "hex");
  for (const [pack, ...between] of [[gzipSync], [zstdCompressSync], [zstdCompressSync, skippable]]) {
    const frames = Buffer.concat([...inPieces(tar, 300_000)].flatMap((part) => [...between, pack(part)]));
    for (const piece of [999, 1 << 20]) {
      assert.deepEqual((await importBytes(box, frames, { piece })).snapshot.root, root);
    }
  }
});

Deno.test("any bytes in a header give a clear error or a snapshot that can be read", async () => {
  using box = await new MemoryBox().init();
  const tar = tarOf(
    member("n".repeat(101), { mtime: [-5, 5], uid: 2 ** 22, attributes: [["user.a", "AA=="]] }),
    member("sparse", { size: 1 << 20 }, { regions: [[1 << 20, 0]] }),
    member("device", { kind: "block", device: [1, 2] }),
  );
  const used = [...tar.keys()].filter((at) => tar[at] !== 0);
  const change = fc.tuple(
    fc.constantFrom(...used),
    fc.constantFrom(...Buffer.from("\0\xff\x80 -./019LSgx\n=", "latin1")),
  );
  const property = fc.asyncProperty(fc.array(change, { minLength: 1, maxLength: 3 }), async (changes) => {
    const bytes = Buffer.from(tar);
    for (const [at, byte] of changes) bytes[at] = byte;
    for (const block of inPieces(bytes, 512)) {
      if (!block.includes("ustar")) continue;
      block.write(`${block.fill(32, 148, 156).reduce((sum, byte) => sum + byte).toString(8)}\0`, 148);
    }
    const result = await importBytes(box, bytes, { force: true }).catch((error) => {
      assert.ok(error instanceof FirnError && error.code === "bad-tar", error);
    });
    if (result) await entriesOf(box, result.snapshot);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

testWith(
  ["Linux", "tar"],
  "old tar files join a backup's history, and the next archive continues it",
  async () => {
    using box = new Sandbox({ "docs/a.txt": "old" });
    shell(`tar -czf "$1" --format=pax "$2" 2>/dev/null`, box.path("old.tgz"), box.source);
    const flags = ["--name", "data", "--root", box.source, "--no-passphrase"];
    const old = ["import", "tar", "old.tgz", "--time", "2019-06-30", ...flags];
    assert.match((await box.firn([...old, "--dry-run"])).stdout, /Would create a snapshot of data/);
    assert.deepEqual(box.blobs("snapshots"), []);

    box.write({ "docs/a.txt": "newer" });
    const command = box.commandLine(["import", "tar", "-", "--time", "2020-01-01", ...flags]);
    const variables = Object.entries(box.variables()).map((pair) => pair.join("="));
    shell(
      `set -o pipefail; tar -c --format=pax "$1" 2>/dev/null | env "\${@:2}" 2>&1`,
      box.source,
      ...variables,
      ...command,
    );
    assert.equal((await box.json(old)).status, "created");
    assert.equal((await box.json(old)).status, "unchanged");
    assertSameTree(await box.restore(), box.source);
    const next = await box.archive(["--name", "data"]);
    assert.deepEqual([next.unchanged, next.bytesNew], [1, 0]);
    const outside = await box.firn([...old, "--root", "/other", "--force"], { code: 2 });
    assert.match(outside.stderr, /not in \/other/);
  },
);
