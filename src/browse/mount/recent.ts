/** Keeps the values that were used last. */
export class Recent<Key, Value> {
  readonly #values = new Map<Key, Value>();
  #latest?: Key;

  constructor(private readonly capacity: number) {}

  /** `make` gives the value if it is not kept. */
  get(key: Key, make: () => Value): Value {
    const values = this.#values;
    const value = values.get(key) ?? make();
    if (key === this.#latest) return value;
    values.delete(key);
    values.set(this.#latest = key, value);
    if (values.size > this.capacity) values.delete(values.keys().next().value!);
    return value;
  }
}
