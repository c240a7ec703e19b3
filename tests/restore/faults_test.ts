import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { yieldToEvents } from "../../src/base/stages.ts";
import { FileError } from "../../src/files/file_system.ts";
import { openFileSystem } from "../../src/files/open_file_system.ts";
import { Keyring } from "../../src/format/keyring.ts";
import { MARKER_NAME, pinningRestore } from "../../src/local/restore_marker.ts";
import { restoreInto } from "../../src/restore/restore.ts";
import { StoreError } from "../../src/store/store.ts";
import { assertSameTree, pathsIn, seededBytes } from "../support/trees.ts";
import { inProcess, patched } from "./in_process.ts";

const MiB = 2 ** 20;
const isDataRead = ({ operation, name, phase }) =>
  operation === "read" && /^data\//.test(name) && phase === "before";

/** The ranges that are read from now on. */
function watchReads(store) {
  const reads = [];
  const readRange = store.readRange.bind(store);
  store.readRange = (name, range) => (reads.push({ name, ...range }), readRange(name, range));
  return reads;
}

function failAfter(store, count) {
  store.hook = (request) => {
    if (isDataRead(request) && count-- <= 0) throw new StoreError("unreachable", "The network is gone.");
  };
}

Deno.test("only the frames that are needed are fetched, and each once", async () => {
  const large = seededBytes(5 * MiB);
  const many = Array.from({ length: 1500 }, (_, at) => [`many/${at}`, `file ${at % 700}`]);
  using t = await inProcess({
    a: large,
    "b/same": large,
    c: seededBytes(2 * MiB, 2),
    ...Object.fromEntries(many),
  });
  await t.archive();
  const reads = watchReads(t.store);
  const whole = await t.restore();
  assertSameTree(t.target, t.box.source);
  const frames = t.dataPacks().flatMap((name) => t.repository.index.table(name.slice(5)).frames);
  assert.equal(whole.bytesDownloaded, frames.reduce((sum, { length }) => sum + length, 0));
  assert.equal(reads.reduce((sum, { length }) => sum + length, 0), whole.bytesDownloaded);

  const one = await t.restore({ target: t.box.path("one"), paths: ["c"] });
  assert.ok(one.bytesDownloaded < 3.5 * MiB, `${one.bytesDownloaded} bytes`);
});

Deno.test("a slow store gets all its connections used, and progress ends at its totals", async () => {
  using t = await inProcess({ large: seededBytes(24 * MiB), small: "small" });
  await t.archive();
  const [progress, steps] = [{}, new Set()];
  let [asked, open, most] = [0, 0, 0];
  // Each download ends only when all those before it have been written.
  t.store.hook = async (request) => {
    if (!isDataRead(request)) return;
    most = Math.max(most, ++open);
    const earlier = asked++;
    do await yieldToEvents(); while (steps.add(progress.bytes).size <= earlier);
    open--;
  };
  await t.restore({ progress });
  assert.equal(most, t.store.connections);
  const bytes = 24 * MiB + 5;
  assert.deepEqual(progress, { phase: "Restoring", files: 2, totalFiles: 2, bytes, totalBytes: bytes });
});

for (
  const [harm, apply] of Object.entries({
    flipped: (blobs, name) => blobs.get(name).bytes[100] ^= 1,
    truncated: (blobs, name) => blobs.get(name).bytes = blobs.get(name).bytes.slice(0, 100),
    missing: (blobs, name) => blobs.delete(name),
  })
) {
  Deno.test(`a ${harm} pack fails only its files, and leaves nothing of them`, async () => {
    using t = await inProcess({ large: seededBytes(3 * MiB) });
    await t.archive();
    const [victim] = t.dataPacks();
    t.box.write({ sound: "sound", "sound-large": seededBytes(2 * MiB, 2) });
    await t.archive();
    apply(t.store.blobs, victim);
    const result = await t.restore();
    assert.deepEqual([result.paths("failed"), result.lost, result.pending], [["large"], 1, 0]);
    assert.deepEqual(pathsIn(t.target), ["sound", "sound-large"]);
  });
}

Deno.test("a chunk is taken from another pack when its first is damaged or has just gone", async () => {
  using t = await inProcess({ small: "small", large: seededBytes(2 * MiB) });
  await t.archive();
  const first = t.dataPacks().map((name) => [name, t.store.blobs.get(name)]);
  for (const [name] of first) t.store.blobs.delete(name);
  await t.archive();
  const second = t.dataPacks().map((name) => [name, t.store.blobs.get(name)]);
  for (const [name, blob] of first) t.store.blobs.set(name, blob);

  for (const [at, packs] of [first, second].entries()) {
    for (const [name, blob] of packs) {
      t.store.blobs.set(name, {
        ...blob,
        bytes: blob.bytes.map((byte) => ~byte),
      });
    }
    await t.restore({ target: t.box.path(`damaged-${at}`) });
    assertSameTree(t.box.path(`damaged-${at}`), t.box.source);
    for (const [name, blob] of packs) t.store.blobs.set(name, blob);
  }

  for (const [name] of second) t.store.blobs.delete(name);
  await t.repository.index.refresh();
  for (const [name] of first) t.store.blobs.delete(name);
  for (const [name, blob] of second) t.store.blobs.set(name, blob);
  await t.restore({ stale: true });
  assertSameTree(t.target, t.box.source);
});

Deno.test("a bad cache is not taken for damage", async () => {
  using t = await inProcess({ a: "a", b: "b" });
  await t.archive();
  t.repository.local.database.run("UPDATE slices SET start = start + 1");
  await t.restore();
  assertSameTree(t.target, t.box.source);
});

Deno.test("a substitute is the nearest version that is intact", async () => {
  using t = await inProcess();
  const snapshots = [];
  for (const version of [1, 2, 3, 4]) {
    const before = t.dataPacks();
    t.box.write({ file: `version ${version}`, ...version === 4 && { only: "here" } });
    snapshots.push(await t.archive());
    const pack = t.dataPacks().find((name) => !before.includes(name));
    if (version === 3) t.store.blobs.get(pack).bytes[20] ^= 1;
    if (version === 4) t.store.blobs.delete(pack);
  }
  assert.deepEqual((await t.restore({ substitute: true, dryRun: true })).paths("substituted"), ["file"]);
  const { events, paths } = await t.restore({ substitute: true });
  assert.equal(events.find(({ kind }) => kind === "substituted").snapshot, snapshots[1].id);
  assert.deepEqual([Deno.readTextFileSync(`${t.target}/file`), paths("failed")], ["version 2", ["only"]]);
});

Deno.test("an entry marked lost is named, unless its content has come back", async () => {
  using t = await inProcess();
  const content = { id: "1".repeat(64), depth: 0 };
  await t.forge([["back", "back", { lost: true }], ["gone", "gone", { lost: true, content }]]);
  const { events } = await t.restore();
  assert.deepEqual(events, [{
    kind: "failed",
    path: "gone",
    message: "The snapshot marks its content as lost",
  }]);
  assert.deepEqual(pathsIn(t.target), ["back"]);
});

Deno.test("a full disk stops the restore with one message, and a rerun finishes it", async () => {
  using t = await inProcess({ a: "a", b: "b", c: "c" });
  await t.archive();
  {
    let room = 2;
    const filling = (create, path, mode) =>
      room-- > 0 ? create(path, mode) : Object.assign(create(path, mode), {
        write() {
          throw new FileError("ENOSPC", "No space left on device", "write", path);
        },
      });
    using _ = patched(openFileSystem(), { create: filling, createUnnamed: filling });
    await assert.rejects(t.restore(), { code: "target-full", message: /No space left on device. Make room/ });
  }
  assert.deepEqual(pathsIn(t.target), [MARKER_NAME, "a"]);
  await t.restore();
  assertSameTree(t.target, t.box.source);
});

Deno.test("a rerun checks a half-written file, and fetches only what it lacks or has wrong", async () => {
  using t = await inProcess({ large: seededBytes(20 * MiB) });
  await t.archive();
  failAfter(t.store, 2);
  await assert.rejects(t.restore(), { code: "unreachable" });
  t.store.hook = undefined;
  const partial = pathsIn(t.target).find((name) => name.endsWith(".tmp"));
  using file = Deno.openSync(`${t.target}/${partial}`, { write: true });
  file.writeSync(Uint8Array.of(1, 2, 3, 4));
  assert.ok((await t.restore()).bytesDownloaded < 16 * MiB);
  assertSameTree(t.target, t.box.source);
});

Deno.test("the marker outlasts a restore of other paths, and another snapshot's restore clears what was left", async () => {
  using t = await inProcess({ "gone/large": seededBytes(12 * MiB), small: "small" });
  const { id } = await t.archive();
  const pinned = (chosenBy) =>
    pinningRestore(t.target, t.repository.config.id, { chosenBy, isWhole: true })?.snapshot;
  failAfter(t.store, 1);
  await assert.rejects(t.restore());
  t.store.hook = undefined;
  assert.deepEqual([pinned(), pinned("latest~1")], [id, undefined]);
  await t.restore({ paths: ["small"] });
  assert.equal(pinned(), id);

  Deno.removeSync(`${t.box.source}/gone`, { recursive: true });
  await t.archive();
  await t.restore();
  assert.deepEqual(pathsIn(t.target), ["gone", "small"]);
});

Deno.test("a file that spans waves and reruns pays once for each pack, and a refusal writes nothing", async () => {
  using t = await inProcess({ large: seededBytes(12 * MiB), small: "small" }, { hasTiers: true });
  await t.archive({ tier: "archive", packSize: 4 * MiB });
  assert.equal((await t.restore()).pending, 2);
  assert.throws(() => Deno.statSync(t.target));

  const requests = [];
  t.store.hook = ({ operation, name, phase }) =>
    void (operation === "rehydrate" && phase === "after" && requests.push(name));
  let runs = 0;
  for (; (await t.restore({ terms: { yes: true, waveSize: MiB } })).pending > 0; runs++) {
    assert.ok(pathsIn(t.target).includes(MARKER_NAME));
    t.store.finishRehydration();
  }
  assert.ok(runs >= 3);
  assert.deepEqual(requests.sort(), t.dataPacks().map((name) => name.replace("data", "rehydrated")).sort());
  assert.ok(!t.store.blobs.keys().some((name) => name.startsWith("rehydrated/")));
  assertSameTree(t.target, t.box.source);
});

Deno.test("a write-only key is refused before anything is written", async () => {
  using t = await inProcess({ a: "a" });
  const snapshot = await t.archive();
  const keys = new Keyring({ ...t.repository.keys.secrets, privateKey: undefined });
  await assert.rejects(
    restoreInto({}, { ...t.repository, keys }, undefined, { snapshot, target: t.target }),
    {
      code: "write-only-key",
    },
  );
  assert.throws(() => Deno.statSync(t.target));
});

Deno.test("a half-written file that goes missing, or has another name, never becomes wrong bytes", async () => {
  using t = await inProcess({ large: seededBytes(12 * MiB) });
  await t.archive();
  const interrupt = async () => {
    failAfter(t.store, 1);
    await assert.rejects(t.restore());
    t.store.hook = undefined;
    return `${t.target}/${pathsIn(t.target).find((name) => name.endsWith(".tmp"))}`;
  };
  const partial = await interrupt();
  t.store.hook = (request) => void (isDataRead(request) && rmSync(partial, { force: true }));
  assert.deepEqual([(await t.restore()).paths("failed"), pathsIn(t.target)], [["large"], []]);

  Deno.linkSync(await interrupt(), t.box.path("outside"));
  const before = Deno.readFileSync(t.box.path("outside"));
  await t.restore();
  assertSameTree(t.target, t.box.source);
  assert.deepEqual(Deno.readFileSync(t.box.path("outside")), before);
});

Deno.test("a large file whose close tells of a failed write is not named", async () => {
  using t = await inProcess({ large: seededBytes(3 * MiB), small: "small" });
  await t.archive();
  let closes = 0;
  using _ = patched(openFileSystem(), {
    reopen(real, path) {
      const file = real(path);
      const close = file.close.bind(file);
      return Object.assign(file, {
        close() {
          close();
          if (closes++ === 0) throw new FileError("EIO", "Input/output error", "close", path);
        },
      });
    },
  });
  assert.deepEqual([(await t.restore()).paths("failed"), pathsIn(t.target)], [["large"], ["small"]]);
});

Deno.test("a file is synced before it replaces another", async () => {
  using t = await inProcess({ small: "new", large: seededBytes(3_000_000) });
  await t.archive();
  t.box.write({ small: "old", large: "old" }, t.target);
  const [synced, replacements] = [new Set(), []];
  const watch = (real, path, mode) => {
    const file = real(path, mode);
    const sync = file.sync.bind(file);
    synced.delete(path);
    return Object.assign(file, { sync: () => (sync(), synced.add(path)) });
  };
  using _ = patched(openFileSystem(), {
    create: watch,
    reopen: watch,
    rename: (real, from, to) => (replacements.push(synced.has(from)), real(from, to)),
  });
  await t.restore({ conflict: "overwrite" });
  assert.deepEqual(replacements, [true, true]);
});
