// Sorting, pairing and batching more items than fit in memory.
import type { DiskList, Scratch } from "./scratch.ts";

const RUN_ITEMS = 20_000;

export type Compare<Item> = (a: Item, b: Item) => number;

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : a.name > b.name ? 1 : 0;
}

/** Of equal items, those of an earlier run come first. */
function* merge<Item>(runs: readonly Iterable<Item>[], compare: Compare<Item>): Generator<Item> {
  /** The next item of each run, the least one last. */
  const heads: { item: Item; rest: Iterator<Item>; run: number }[] = [];
  const advance = (rest: Iterator<Item>, run: number): void => {
    const { done, value: item } = rest.next();
    if (done) return;
    let [low, high] = [0, heads.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((compare(heads[middle].item, item) || heads[middle].run - run) > 0) low = middle + 1;
      else high = middle;
    }
    heads.splice(low, 0, { item, rest, run });
  };
  runs.forEach((items, run) => advance(items[Symbol.iterator](), run));
  for (let head; (head = heads.pop()); advance(head.rest, head.run)) yield head.item;
}

/**
 * Items that come out sorted, as often as they are read. Equal ones keep their order. A few stay in memory, and
 * more go to the scratch through JSON.
 */
export class SortedList<Item> {
  readonly #runs: DiskList<Item>[] = [];
  #latest: Item[] = [];

  constructor(
    private readonly scratch: Scratch,
    private readonly compare: Compare<Item>,
    private readonly runItems = RUN_ITEMS,
  ) {}

  add(item: Item): void {
    if (this.#latest.push(item) < this.runItems) return;
    const run = this.scratch.list<Item>();
    for (const item of this.#latest.sort(this.compare)) run.add(item);
    this.#runs.push(run);
    this.#latest = [];
  }

  addAll(items: Iterable<Item>): this {
    for (const item of items) this.add(item);
    return this;
  }

  values(): IteratorObject<Item> {
    this.#latest.sort(this.compare);
    return this.#runs.length === 0
      ? this.#latest.values()
      : merge([...this.#runs, this.#latest], this.compare);
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.values();
  }
}

/** Pairs the items of two lists that are sorted by name. An item that has no partner comes alone. */
export function* pairByName<Left extends { name: string }, Right extends { name: string }>(
  lefts: Iterable<Left>,
  rights: Iterable<Right>,
): Generator<[Left | undefined, Right | undefined]> {
  const rest = rights[Symbol.iterator]();
  let right: Right | undefined = rest.next().value;
  for (const left of lefts) {
    for (; right && right.name < left.name; right = rest.next().value) yield [undefined, right];
    if (right?.name !== left.name) yield [left, undefined];
    else {
      yield [left, right];
      right = rest.next().value;
    }
  }
  for (; right; right = rest.next().value) yield [undefined, right];
}

export function* inBatches<Item>(items: Iterable<Item>, size: number): Generator<Item[]> {
  let batch: Item[] = [];
  for (const item of items) {
    if (batch.push(item) < size) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}
