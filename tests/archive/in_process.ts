// Archives on this thread and in memory, so that a test can step in between any two calls.
import { archive } from "../support/archiving.ts";
import { openFileSystem } from "../../src/files/open_file_system.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { rootVisit } from "../../src/repository/tree/tree_reader.ts";
import { MemoryBox, restore } from "../support/memory_box.ts";

/** Long enough for a new file's ctime to be trusted. */
export const settle = () => new Promise((resolve) => setTimeout(resolve, 40));

export async function inProcess(tree = {}, storeOptions = {}) {
  const box = await new MemoryBox(tree).init(storeOptions);
  const { store, repository } = box;
  const files = openFileSystem();
  const events = [];
  let targets = 0;
  await settle();
  return {
    box,
    store,
    repository,
    events,
    problems: () => events.filter(({ kind }) => kind === "problem").map((e) => `${e.path}: ${e.message}`),
    archive(options = {}) {
      events.length = 0;
      const onEvent = (event) => events.push(event);
      return archive(repository, { ...box.archiveOptions(), onEvent, ...options });
    },
    async restore(snapshot) {
      const target = box.path(`restored-${++targets}`);
      await restore(repository, { snapshot, target });
      return target;
    },
    snapshots: async () => (await listSnapshots(repository)).snapshots,
    /** A snapshot's entries by path. */
    async entries({ root }) {
      const visits = (await Array.fromAsync(repository.trees.walk(rootVisit(root)))).flat();
      return Object.fromEntries(visits.map(({ path, entry }) => [path, entry]));
    },
    /** Replaces a method of the file system. `replacement` gets the real one first. */
    intercept(method, replacement) {
      const real = Object.getPrototypeOf(files)[method].bind(files);
      files[method] = (...args) => replacement(real, ...args);
    },
    /** Calls `action` after each read of the file. */
    afterReading(name, action) {
      this.intercept("open", (open, path) => {
        const file = open(path);
        const read = file.read.bind(file);
        if (path !== box.path("source", name)) return file;
        return Object.assign(file, { read: (...args) => [read(...args), action()][0] });
      });
    },
    stopIntercepting() {
      for (const key of Object.keys(files)) if (typeof files[key] === "function") delete files[key];
    },
    [Symbol.dispose]() {
      this.stopIntercepting();
      box[Symbol.dispose]();
    },
  };
}

export function pick(object, ...keys) {
  return Object.fromEntries(keys.map((key) => [key, object[key]]));
}
