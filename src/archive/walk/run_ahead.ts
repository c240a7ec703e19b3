import { generatorStage, type Stage, yieldToEvents } from "../../base/stages.ts";
import type { Batch } from "../items.ts";
import type { Pass } from "../pass.ts";
import { SpillingQueue } from "./spilling_queue.ts";

/** Lets the walk finish while the rest of the chain is still reading, so that the totals are known early. */
export function runAhead(pass: Pass): Stage<Batch, Batch> {
  const queue = new SpillingQueue(pass.repository.local);
  let state: "filling" | "full" | "stopped" | { error: unknown } = "filling";
  let arrival = Promise.withResolvers<void>();
  let departure = Promise.withResolvers<void>();
  let totalsAreDue = false;

  async function fill(input: AsyncIterable<Batch>): Promise<void> {
    let totalFiles = 0, totalBytes = 0;
    for await (const batch of input) {
      if (state === "stopped") return;
      for (const item of batch.items) {
        if (item.type === "subtree") {
          totalFiles += item.subtree.files;
          totalBytes += item.subtree.bytes;
        }
        if (item.type !== "file" && item.type !== "entry") continue;
        totalFiles++;
        totalBytes += item.entry.size;
      }
      queue.push(batch);
      arrival.resolve();
      // Spilling takes time, and nobody sees the totals of a run that ends before its progress is first shown.
      while (queue.isFull && state === "filling" && !totalsAreDue) {
        await (departure = Promise.withResolvers()).promise;
      }
      // The stages behind take what they can first, so that a run with little to read spills nothing.
      await yieldToEvents();
    }
    Object.assign(pass.progress, { phase: "Archiving", totalFiles, totalBytes });
    state = "full";
  }

  return generatorStage(async function* (input) {
    const timer = setTimeout(() => {
      totalsAreDue = true;
      departure.resolve();
    }, pass.options.totalsAfter);
    fill(input).catch((error) => state = { error }).finally(() => arrival.resolve());
    try {
      while (true) {
        if (typeof state === "object") throw state.error;
        const batch = queue.shift();
        departure.resolve();
        if (batch) yield batch;
        else if (state === "full") return;
        else await (arrival = Promise.withResolvers()).promise;
      }
    } finally {
      state = "stopped";
      clearTimeout(timer);
      departure.resolve();
      queue.close();
    }
  });
}
