// What a run cannot read well must stay within reach, from whichever snapshot has it.
import assert from "node:assert/strict";
import { FileError } from "../../src/files/file_system.ts";
import { forgetSnapshots } from "../../src/maintain/forget/forget.ts";
import { StoreError } from "../../src/store/store.ts";
import { MiB } from "../../src/base/buffers.ts";
import { pathsIn } from "../support/trees.ts";
import { inProcess, settle } from "./in_process.ts";

/** Each large file ends a batch, and so brings a partial snapshot. */
const large = (names, letter) =>
  Object.fromEntries(names.map((name) => [name, name + letter.repeat(2 * MiB)]));
const NAMES = ["a/1", "a/2", "a/3", "a/4", "a/5", "a/6"];

/** Runs an archive whose store goes down once a partial snapshot has at least `files`. Gives that snapshot. */
async function stopAfter(firn, files) {
  let isDown = false;
  firn.store.hook = () => {
    if (isDown) throw new StoreError("unreachable", "Down.");
  };
  const onEvent = ({ message }) => isDown ||= Number(/holds the (\d+)/.exec(message)?.[1]) >= files;
  await assert.rejects(firn.archive({ partialEvery: 0.001, trust: "nothing", onEvent }), /Down/);
  firn.store.hook = () => {};
  return (await firn.snapshots()).at(-1);
}

function spoil(firn, folder) {
  firn.intercept("stat", (stat, path, ...rest) => {
    if (!path.startsWith(firn.box.path("source", folder, "/"))) return stat(path, ...rest);
    throw new FileError("EIO", "Input/output error", "stat", path);
  });
  firn.intercept("signature", () => undefined);
}

Deno.test("a folder that only a partial snapshot holds is carried over, past a rerun that stops sooner", async () => {
  using firn = await inProcess(large([...NAMES, "z"], "x"));
  const far = await stopAfter(firn, 4);
  const near = await stopAfter(firn, 1);
  assert.ok(near.counts.files < far.counts.files);
  await forgetSnapshots(firn.repository, { policy: { keepLast: 1 }, filter: {} });
  spoil(firn, "a");
  const { snapshot, counts } = await firn.archive();
  assert.equal(counts.kept, far.counts.files);
  assert.ok((await firn.entries(snapshot)).a.unreadableSince);
  assert.deepEqual(pathsIn(await firn.restore(snapshot)), ["a", ...NAMES.slice(0, counts.kept), "z"]);
  assert.deepEqual((await firn.snapshots()).map(({ id }) => id), [snapshot.id]);
});

Deno.test("a folder that a partial snapshot holds in part gets the rest from the last finished one", async () => {
  using firn = await inProcess({ ...Object.fromEntries(NAMES.map((name) => [name, "old"])), z: "z" });
  await firn.archive();
  firn.box.write(large(NAMES, "x"));
  const { counts: { files } } = await stopAfter(firn, 2);
  assert.ok(files < NAMES.length);
  spoil(firn, "a");
  const entries = await firn.entries((await firn.archive()).snapshot);
  assert.deepEqual(NAMES.map((name) => entries[name].size > MiB), NAMES.map((_, at) => at < files));
});

Deno.test("an empty source does not replace a partial snapshot", async () => {
  using firn = await inProcess(large(NAMES, "x"));
  await stopAfter(firn, 1);
  Deno.removeSync(firn.box.path("source", "a"), { recursive: true });
  await assert.rejects(firn.archive(), { code: "empty-source" });
});

Deno.test("a changing file's last whole version stays until the file is read whole again", async () => {
  using firn = await inProcess({ db: "whole" });
  const left = async () => {
    await forgetSnapshots(firn.repository, { policy: { keepLast: 1 }, filter: {} });
    return (await firn.snapshots()).map(({ sequence }) => sequence);
  };
  await firn.archive();
  const write = () => Deno.writeTextFileSync(firn.box.path("source", "db"), "x", { append: true });
  write();
  firn.afterReading("db", write);
  for (const sequence of [2, 3]) {
    assert.equal((await firn.archive()).counts.changing, 1);
    assert.deepEqual(await left(), [1, sequence]);
  }
  firn.stopIntercepting();
  await settle();
  assert.equal((await firn.entries((await firn.archive()).snapshot)).db.changingSince, undefined);
  assert.deepEqual(await left(), [4]);
});
