import type { Store } from "../store/store.ts";
import { runForEach } from "../base/concurrency.ts";

/** Resolves once all are gone. If one cannot be deleted, it fails only when no request is under way. */
export function deleteAll(store: Store, names: Iterable<string>): Promise<void> {
  return runForEach(names, store.connections, (name) => store.delete(name));
}
