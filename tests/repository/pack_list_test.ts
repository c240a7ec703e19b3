import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { Scratch } from "../../src/base/scratch.ts";
import { byName, pairByName, SortedList } from "../../src/base/sorting.ts";
import { privateDatabase } from "../../src/base/sqlite.ts";
import { PackList, PackListing } from "../../src/repository/index/pack_list.ts";

const newScratch = () => new Scratch(() => privateDatabase([], "", "OFF"));
const nameOf = (number) => hash("md5", String(number), "hex");

Deno.test("a sorted list agrees with a stable sort, in any number of runs and when read twice", () => {
  const compare = (a, b) => a.key - b.key;
  for (const [count, runItems] of [[0, 5], [4, 5], [5, 5], [333, 7], [1500, 300]]) {
    using scratch = newScratch();
    const items = Array.from({ length: count }, (_, at) => ({ at, key: nameOf(at).charCodeAt(0) }));
    const sorted = new SortedList(scratch, compare, runItems).addAll(items);
    assert.deepEqual([[...sorted], [...sorted]], [items.toSorted(compare), items.toSorted(compare)]);
  }
});

Deno.test("two sorted lists are paired by name", () => {
  const pairs = (...lists) =>
    [...pairByName(...lists.map((names) => [...names].map((name) => ({ name }))))]
      .map((pair) => pair.map((item) => item?.name ?? "-").join("")).join(" ");
  assert.equal(pairs("bdef", "acdfgh"), "-a b- -c dd e- ff -g -h");
  assert.deepEqual([pairs("ab", ""), pairs("", "ab"), pairs("ac", "a")], ["a- b-", "-a -b", "aa c-"]);
});

for (const [place, mostInMemory] of [["in memory", Infinity], ["on disk", 100]]) {
  Deno.test(`a list of packs ${place} finds them, and tells when a good one is lost`, () => {
    using listings = new DisposableStack();
    const listingOf = (packs) => {
      const listing = listings.use(new PackListing(newScratch(), mostInMemory));
      for (const pack of packs) listing.add(pack);
      return listing;
    };
    const [late, ...packs] = Array.from({ length: 2100 }, (_, at) => {
      const name = nameOf(at);
      const blob = { name: `data/${name}`, size: 2 ** 40 + at, created: Date.now(), access: "online" };
      return { name, kind: "data", blob, number: 2100 - at };
    });
    const list = new PackList(listingOf(packs));
    const digest = list.digest(Infinity);
    assert.equal(list.get(late.name), undefined);
    list.add(late);
    list.add(late);
    const all = [late, ...packs].sort(byName);
    assert.deepEqual([list.size, [...list.values()], all.map(({ name }) => list.get(name))], [
      2100,
      all,
      all,
    ]);
    assert.equal(list.digest(parseInt(digest)), digest);

    // A reader that is halfway goes on in the new listing.
    const reader = list.values();
    const first = reader.next().value;
    assert.equal(list.replace(listingOf(all)), false);
    assert.deepEqual([first, ...reader], all);

    assert.equal(list.replace(listingOf(packs)), true);
    assert.equal(list.replace(listingOf(packs.with(7, { ...packs[7], fault: "noticed" }))), true);
    assert.equal(list.get(packs[7].name).fault, "noticed");
    assert.notEqual(list.digest(parseInt(digest)), digest);
  });
}
