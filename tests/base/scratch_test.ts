import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Scratch } from "../../src/base/scratch.ts";
import { privateDatabase } from "../../src/base/sqlite.ts";

const key = fc.string({ maxLength: 2, unit: fc.constantFrom("a", '"', "\0", "\udc80", "\udcff", "é", "\\") });
const step = fc.tuple(fc.constantFrom("add", "set", "delete"), key, fc.jsonValue({ maxDepth: 1 }));

Deno.test("a map on disk behaves as one in memory, whatever its keys hold", () => {
  const behaves = fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
    using scratch = new Scratch(() => privateDatabase([], "", "OFF"));
    const [map, model] = [scratch.map(), new Map()];
    for (const [action, key, given] of steps) {
      const [value, had] = [JSON.parse(JSON.stringify(given)), model.has(key)];
      if (action === "delete") assert.equal(map.delete(key), model.delete(key));
      else if (action === "add") assert.equal(map.add(key, value), !had);
      else map.set(key, value);
      if (action === "set" || (action === "add" && !had)) model.set(key, value);
      assert.deepEqual([map.size, map.has(key), map.get(key)], [model.size, model.has(key), model.get(key)]);
    }
    assert.deepEqual(new Map(map), model);
  });
  fc.assert(behaves, { seed: 1 });
});

Deno.test("a set and a list on disk give back more than a page of items, in order", () => {
  using scratch = new Scratch(() => privateDatabase([], "", "OFF"));
  const items = Array.from({ length: 700 }, (_, at) => String(at).padStart(3, "0"));
  const [set, list] = [scratch.set(), scratch.list()];
  for (const item of items) for (const collection of [set, list]) collection.add(item);
  assert.deepEqual([[...set], [...list.batches()].flat()], [items, items]);
  assert.deepEqual([[...list.drain()].flat(), list.isEmpty], [items, true]);
});
