// A repository in memory, for restores that need a hand in the store or a listing that no archive would write.
import { utf8 } from "../../src/base/buffers.ts";
import { encodeEntry } from "../../src/format/entry.ts";
import { randomId } from "../../src/format/ids.ts";
import { archive } from "../support/archiving.ts";
import { MemoryBox, restore } from "../support/memory_box.ts";
import { Workbench } from "../support/workbench.ts";

export async function inProcess(tree = {}, storeOptions = {}) {
  const box = await new MemoryBox(tree).init(storeOptions);
  const { store, repository } = box;
  const target = box.path("target");
  const bench = new Workbench(box, repository);
  let latest;

  /** `nodes` is a list of `[name, text or a list or { link }, more fields]`, written as it is. */
  function listing(nodes) {
    const base = { mode: 0o755, uid: Deno.uid() ?? 0, gid: Deno.gid() ?? 0, mtime: [1e9, 0], size: 0 };
    const lines = nodes.map(([name, value, fields]) => {
      const own = Array.isArray(value)
        ? listing(value)
        : typeof value === "object"
        ? { kind: "symlink", target: value.link }
        : { kind: "file", ...value && bench.file(value)[0] };
      return `${encodeEntry({ ...base, ...own, name, ...fields })}\n`;
    });
    return {
      ...base,
      name: "",
      kind: "directory",
      ...lines.length > 0 && bench.listing(utf8(lines.join(""))),
    };
  }

  return {
    box,
    store,
    repository,
    target,
    latest: () => latest,
    dataPacks: () => box.names("data/"),

    async archive(options = {}) {
      const result = await archive(repository, { ...box.archiveOptions(), ...options });
      return latest = result.snapshot;
    },

    async forge(nodes) {
      latest = { id: randomId(), name: "forged", source: "/forged", counts: {}, root: listing(nodes) };
      await bench.store();
    },

    /** The counts, with the events, and `paths(kind)` for those of one kind. */
    async restore({ stale, ...options } = {}) {
      if (!stale) await repository.index.refresh();
      const events = [];
      const emit = (event) => events.push(event);
      const { counts } = await restore(repository, { snapshot: latest, target, emit, ...options });
      const paths = (wanted) => events.filter(({ kind }) => kind === wanted).map(({ path }) => path).sort();
      return { ...counts, events, paths };
    },

    [Symbol.dispose]: () => box[Symbol.dispose](),
  };
}

/** Replaces methods of this thread's file system and its open folders, until disposed. Each gets the real one first. */
export function patched(files, methods) {
  const shared = Object.getPrototypeOf(files);
  const originals = Object.fromEntries(Object.keys(methods).map((name) => [name, shared[name]]));
  for (const [name, method] of Object.entries(methods)) {
    shared[name] = function (...args) {
      return method(originals[name].bind(this), ...args);
    };
  }
  return { [Symbol.dispose]: () => void Object.assign(shared, originals) };
}
