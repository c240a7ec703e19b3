import { ROOT } from "../../files/names.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import type { LocalState } from "../../repository/local_state.ts";
import { yieldToEvents } from "../../base/stages.ts";
import type { Selection } from "../archive_options.ts";
import { SubtreeCache } from "../hashcache/subtree_cache.ts";
import { rootContext } from "./folder_rules.ts";
import { type Probe, probe } from "./probe.ts";

const FOLDERS_PER_TURN = 64;
/** A run may wait hours for its store, and its snapshot must be of the source as it is afterwards. */
const FRESH_FOR_MS = 10_000;

/** Probes the source while the passphrase is stretched and the store is listed. Probing needs neither. */
export class HeadStart implements Disposable {
  readonly #began = Date.now();
  #steps?: Generator<void, Probe>;
  #result?: Probe;

  /** It takes over `local`. `onChange` is told if the source turns out to need walking. */
  constructor(
    private readonly local: LocalState,
    root: string,
    name: string,
    selection: Selection,
    private readonly onChange?: () => void,
  ) {
    const subtrees = new SubtreeCache(local.database, name, true);
    const context = rootContext(selection);
    this.#steps = probe(
      { files: openFileSystem(), subtrees, root },
      ROOT,
      (record) => record.context === context,
    );
    // The walk will meet the same fault, where it can be dealt with.
    this.#advance().catch(() => this.#steps = undefined);
  }

  /** The rest of the root's probe. Undefined if it has failed, is stale, or has been taken before. */
  take(): Iterator<void, Probe> | undefined {
    const steps = this.#steps;
    const value = this.#result;
    this.#steps = undefined;
    if (!steps || Date.now() - this.#began > FRESH_FOR_MS) return undefined;
    return value ? { next: () => ({ done: true, value }) } : steps;
  }

  async #advance(): Promise<void> {
    for (let count = 0; !this.#result; count++) {
      if (count % FOLDERS_PER_TURN === 0) await yieldToEvents();
      if (!this.#steps) return;
      this.#result = this.#steps.next().value ?? undefined;
    }
    if (!this.#result.unchanged) this.onChange?.();
  }

  [Symbol.dispose](): void {
    this.#steps = undefined;
    this.local.close();
  }
}
