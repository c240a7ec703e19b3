import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { DamageError } from "../../src/base/errors.ts";
import { TreeReader } from "../../src/repository/tree/tree_reader.ts";
import { folderEntry } from "../support/drafts.ts";

Deno.test("a name in a large folder is found by reading few chunks, and despite damage past it", async () => {
  const names = Array.from({ length: 400 }, (_, at) => `é${String(at).padStart(3, "0")}`);
  const chunks = new Map();
  // One entry is longer than any chunk, so some chunks hold no whole line.
  const tree = Object.fromEntries(
    names.map((name, at) => [name, "ü".repeat(at === 40 ? 4_500_000 : 20_000 + at)]),
  );
  const root = folderEntry(tree, (chunk) => {
    const id = hash("sha256", chunk, "hex");
    chunks.set(id, chunk.slice());
    return id;
  });
  let reads = 0;
  const trees = new TreeReader({
    read: (id) =>
      chunks.has(id) ? Promise.resolve((reads++, chunks.get(id))) : Promise.reject(new DamageError("Lost.")),
  });
  const pieces = (await Array.fromAsync(trees.pieces(root))).flat();
  assert.ok(pieces.length > 30);

  for (const name of names.filter((_, at) => at % 13 === 0 || Math.abs(at - 40) < 2 || at === 399)) {
    assert.equal((await trees.find(root, name))?.entry.target, tree[name], name);
    assert.equal(await trees.find(root, `${name}x`), undefined);
  }
  const rest = (await Array.fromAsync(trees.listing(root, names[350]))).flat().map(({ name }) => name);
  assert.deepEqual(rest, names.slice(-rest.length));
  assert.ok(rest.length >= 50 && rest.length < 100);

  for (const { id } of pieces.slice(8)) chunks.delete(id);
  reads = 0;
  assert.ok(await trees.find(root, names[15]));
  assert.ok(reads < 12);
  await assert.rejects(trees.find(root, names[399]), DamageError);
});
