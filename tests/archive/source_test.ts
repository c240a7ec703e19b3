import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { buildListings } from "../../src/repository/tree/build_listings.ts";
import { seededBytes } from "../support/trees.ts";
import { inProcess, pick } from "./in_process.ts";

const entry = (name, kind) => ({ name, kind, mode: 0o700, uid: 0, gid: 0, mtime: [1, 0], size: 0 });
const folder = (path, ...items) => [
  { type: "enter", path, entry: entry(path, "directory") },
  ...items,
  { type: "leave" },
];
const stream = (path, ...parts) => ({
  type: "stream",
  path,
  entry: entry(path.split("/").at(-1), "file"),
  content: ReadableStream.from(parts),
});
const sourceOf = (items, path = "made up") => ({
  source: { describe: () => ({ path }), read: () => ({ items: ReadableStream.from([{ items }]) }) },
});

Deno.test("a source that only gives items gets the commit, the counts and the guards", async () => {
  using firn = await inProcess();
  const [large, small] = [seededBytes(9 << 20), seededBytes(10)];
  const tree = () => folder("", ...folder("d", stream("d/large", large, small)), stream("empty"));
  const first = await firn.archive(sourceOf(tree()));
  assert.deepEqual(pick(first.counts, "files", "directories", "added"), {
    files: 2,
    directories: 1,
    added: 2,
  });
  const restored = Deno.readFileSync(`${await firn.restore(first.snapshot)}/d/large`);
  assert.ok(Buffer.concat([large, small]).equals(restored));
  assert.equal((await firn.archive(sourceOf(tree()))).status, "unchanged");
  await assert.rejects(firn.archive(sourceOf(folder(""))), { code: "empty-source" });
  await assert.rejects(firn.archive(sourceOf(tree(), "another")), { code: "different-source" });
});

Deno.test("a source may reuse a whole subtree, but only one that is stored", async () => {
  using firn = await inProcess({ "d/f": "four" });
  const { d } = await firn.entries((await firn.archive()).snapshot);
  const reusing = (name) => ({
    ...sourceOf(folder("", { type: "subtree", entry: d, totals: { files: 1, directories: 0, bytes: 4 } })),
    name,
  });
  const { snapshot, counts } = await firn.archive(reusing("copy"));
  assert.deepEqual(pick(counts, "files", "bytes", "bytesRead"), { files: 1, bytes: 4, bytesRead: 0 });
  assert.equal(Deno.readTextFileSync(`${await firn.restore(snapshot)}/d/f`), "four");
  for (const pack of firn.box.names("data/")) firn.box.lose(pack);
  await assert.rejects(firn.archive(reusing("too late")), /lacks part of the folder "d"/);
});

Deno.test("listings built without a run are those of an archive, and need a whole tree", async () => {
  using firn = await inProcess();
  const tree = () => folder("", ...folder("d"), { type: "entry", path: "p", entry: entry("p", "fifo") });
  const build = async (items) => {
    const listings = buildListings(firn.repository.keys);
    await Array.fromAsync(ReadableStream.from([{ items, chunks: [] }]).pipeThrough(listings));
    return await listings.root;
  };
  assert.deepEqual(await build(tree()), (await firn.archive(sourceOf(tree()))).snapshot.root);
  await assert.rejects(build(tree().slice(0, -1)), /ended inside a folder/);
});
