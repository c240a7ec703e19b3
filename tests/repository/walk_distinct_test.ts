import assert from "node:assert/strict";
import { hash } from "node:crypto";
import * as fc from "fast-check";
import { DamageError } from "../../src/base/errors.ts";
import { rootVisit, TreeReader } from "../../src/repository/tree/tree_reader.ts";
import { folderEntry } from "../support/drafts.ts";

function storeOf() {
  const chunks = new Map();
  const store = (chunk) => {
    const id = hash("sha256", chunk, "hex");
    chunks.set(id, chunk.slice());
    return id;
  };
  const read = (id) =>
    chunks.has(id) ? Promise.resolve(chunks.get(id)) : Promise.reject(new DamageError("Lost."));
  return { chunks, store, trees: new TreeReader({ read }) };
}

async function walkDistinct(trees, roots) {
  const [seen, gaps] = [new Set(), []];
  const walk = trees.walkDistinct(roots, {
    isNew: (key) => seen.size < seen.add(key).size,
    onDamage: (folder) => gaps.push(folder),
  });
  return { visits: (await Array.fromAsync(walk)).flat(), gaps };
}

Deno.test("a walk of many trees at once meets every entry and gap that separate walks meet", async () => {
  const folder = (value) => fc.dictionary(fc.constantFrom(..."abcd"), value, { noNullPrototype: true });
  const link = fc.constantFrom("x", "y");
  const tree = folder(fc.oneof(link, folder(fc.oneof(link, folder(link)))));
  const versions = fc.array(tree, { minLength: 1, maxLength: 15 });
  const property = fc.asyncProperty(versions, fc.array(fc.nat(), { maxLength: 3 }), async (all, lost) => {
    const { chunks, store, trees } = storeOf();
    const roots = all.map((tree) => folderEntry(tree, store));
    for (const at of lost) chunks.delete([...chunks.keys()][at % chunks.size]);
    const [expected, expectedGaps] = [[], []];
    for (const root of roots) {
      const walk = trees.walk(rootVisit(root), { onDamage: (folder) => expectedGaps.push(folder) });
      expected.push(...(await Array.fromAsync(walk)).flat());
    }
    const { visits, gaps } = await walkDistinct(trees, roots);
    const entries = (visits) => new Set(visits.map(({ entry }) => JSON.stringify(entry)));
    assert.deepEqual(entries(visits), entries(expected));
    const ids = (gaps) => gaps.map(({ entry }) => entry.content.id).sort();
    assert.deepEqual(ids(gaps), [...new Set(ids(expectedGaps))]);
    for (const { root, path, entry } of visits) assert.deepEqual((await trees.find(root, path)).entry, entry);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

Deno.test("versions of a folder share their entries, but not those of one that is malformed", async () => {
  const { chunks, store, trees } = storeOf();
  const names = Array.from({ length: 9000 }, (_, at) => `f${at}`);
  const wide = Object.fromEntries(names.map((name) => [name, { only: name }]));
  const roots = [wide, { ...wide, f5: "changed" }].map((tree) => folderEntry(tree, store));
  const { visits } = await walkDistinct(trees, roots);
  assert.equal(visits.filter(({ entry }) => entry.name === "only").length, names.length);
  assert.ok(visits.some(({ entry }) => entry.target === "changed"));

  const sound = folderEntry({ a: "1", b: "2" }, store);
  const [a, b] = new TextDecoder().decode(chunks.get(sound.content.id)).split("\n");
  const swapped = { ...sound, content: { id: store(new TextEncoder().encode(`${b}\n${a}\n`)), depth: 0 } };
  const edited = folderEntry({ a: "1", b: "3" }, store);
  for (const order of [[swapped, sound, edited], [sound, edited, swapped]]) {
    const { visits, gaps } = await walkDistinct(trees, order);
    assert.deepEqual(visits.flatMap(({ entry }) => entry.target ?? []), ["1", "2", "3"]);
    assert.deepEqual(gaps.map(({ root }) => root), [swapped]);
  }
});
