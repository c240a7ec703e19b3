/** One link of a chain, for `pipeThrough`. */
export interface Stage<In, Out> {
  writable: WritableStream<In>;
  readable: ReadableStream<Out>;
}

/** A stage written as a generator, for work that yields many results for one input, or holds state. */
export function generatorStage<In, Out>(
  generate: (input: AsyncIterable<In>) => AsyncIterable<Out>,
): Stage<In, Out> {
  const { writable, readable } = new TransformStream<In, In>();
  return { writable, readable: ReadableStream.from(generate(readable)) };
}

/**
 * Like `generatorStage`, but it takes the next item only once the generator asks for it. A row of these holds one
 * item between them, so work on this thread can be cut into as many stages as is clear, at no cost in memory.
 */
export function lockstepStage<In, Out>(
  generate: (input: AsyncIterable<In>) => AsyncIterable<Out>,
): Stage<In, Out> {
  let done = Promise.withResolvers<void>();
  const { writable, readable } = new TransformStream<In, In>({
    transform(item, controller): Promise<void> {
      done = Promise.withResolvers();
      controller.enqueue(item);
      return done.promise;
    },
  });
  async function* oneByOne(): AsyncGenerator<In> {
    for await (const item of readable) {
      try {
        yield item;
      } finally {
        done.resolve();
      }
    }
  }
  return { writable, readable: ReadableStream.from(generate(oneByOne())) };
}

/** A lockstep stage that gives one result for each item. */
export function mapStage<In, Out>(map: (item: In) => Out | Promise<Out>): Stage<In, Out> {
  return lockstepStage(async function* (items) {
    for await (const item of items) yield map(item);
  });
}

/** Maps up to `limit` items at once, and passes the results on in the order of the items. */
export function mapInOrder<In, Out>(limit: number, map: (item: In) => Out | Promise<Out>): Stage<In, Out> {
  const started = new TransformStream<In, { result: Promise<Out> }>(
    {
      transform(item, controller): void {
        const result = Promise.resolve(map(item));
        // It is awaited in its turn, or never if the chain has failed by then.
        result.catch(() => {});
        controller.enqueue({ result });
      },
    },
    undefined,
    { highWaterMark: Math.max(0, limit - 1) },
  );
  async function* inTurn(): AsyncGenerator<Out> {
    for await (const { result } of started.readable) yield await result;
  }
  return { writable: started.writable, readable: ReadableStream.from(inTurn()) };
}

/** The results of `map` for each item, in order, with up to `limit` under way at once. */
export function mapEach<In, Out>(
  items: Iterable<In> | AsyncIterable<In>,
  limit: number,
  map: (item: In) => Promise<Out>,
): ReadableStream<Out> {
  return ReadableStream.from(items).pipeThrough(mapInOrder(limit, map));
}

/** Lets timers, signals and messages in. A chain of streams alone never does: it runs on microtasks. */
export function yieldToEvents(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
