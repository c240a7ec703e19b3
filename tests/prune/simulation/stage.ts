// What all schedules share: a repository's keys, and source folders that overlap in content.
import assert from "node:assert/strict";
import { existsSync, lstatSync, readFileSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { archive } from "../../support/archiving.ts";
import { NeededChunks } from "../../../src/repository/tree/needed_chunks.ts";
import { createRepository } from "../../../src/repository/open.ts";
import { Repository } from "../../../src/repository/repository.ts";
import type { Store } from "../../../src/store/store.ts";
import { INLINE_WORKERS } from "../../../src/base/workers.ts";
import { MemoryStore } from "../../support/memory_store.ts";
import { pathsIn, seededBytes } from "../../support/trees.ts";
import { Determinism } from "./determinism.ts";

/** A letter stands for one content. `S` has a hole, and so a chunk list. */
const SOURCES = ["a b", "a c", "b c d/e", "a d/e", "f d/e d/g", "S b", "S a f", "g"];
const HOLE_BYTES = 128 * 1024;

function writeSource(folder: string, paths: string[]) {
  for (const path of paths) {
    Deno.mkdirSync(dirname(join(folder, path)), { recursive: true });
    using file = Deno.createSync(join(folder, path));
    if (path === "S") file.seekSync(HOLE_BYTES, Deno.SeekMode.Start);
    file.writeSync(seededBytes(300, path.charCodeAt(path.length - 1)));
  }
  for (const path of ["", ...pathsIn(folder)]) utimesSync(join(folder, path), 1e9, 1e9);
}

export function describeFolder(folder: string) {
  return pathsIn(folder).map((path) => {
    const stat = lstatSync(join(folder, path));
    return {
      path,
      mode: stat.mode,
      mtime: stat.mtimeMs,
      bytes: stat.isFile() && readFileSync(join(folder, path)),
    };
  });
}

export function archiveSource(repository: Repository, name: string, path: string, packSize?: number) {
  const source = { kind: "folder", path } as const;
  return archive(repository, {
    source,
    name,
    packSize,
    smallFileSize: 4096,
    workers: INLINE_WORKERS,
    force: true,
  });
}

export class Stage {
  readonly root = Deno.realPathSync(
    Deno.makeTempDirSync({
      prefix: "firn-simulation-",
      dir: existsSync("/dev/shm") ? "/dev/shm" : undefined,
    }),
  );
  /** By path: what a restore must give, and the chunks that a snapshot of it needs. */
  readonly sources = new Map<string, { tree: ReturnType<typeof describeFolder>; chunks: string[] }>();
  model!: Repository;

  static async build() {
    const stage = new Stage();
    using determinism = new Determinism(0);
    await determinism.drive(stage.#fill());
    return stage;
  }

  open(store: Store, cacheDirectory: string) {
    const { config, keys, keyId } = this.model;
    const repository = new Repository(store, config, keys, keyId, cacheDirectory);
    return Object.assign(repository, { [Symbol.dispose]: () => repository.close() });
  }

  [Symbol.dispose]() {
    this.model.close();
    Deno.removeSync(this.root, { recursive: true });
  }

  async #fill() {
    const access = {
      store: new MemoryStore(),
      cacheDirectory: join(this.root, "cache"),
      askPassphrase: () => assert.fail(),
    };
    this.model = (await createRepository(access, { dataTier: "hot", indexTier: "hot" })).repository;
    for (const [at, paths] of SOURCES.entries()) {
      const folder = join(this.root, `source-${at}`);
      writeSource(folder, paths.split(" "));
      const { snapshot } = await archiveSource(this.model, folder, folder);
      const needed = new NeededChunks(this.model);
      await needed.mark(snapshot!.root, ({ error }) => assert.fail(error));
      this.sources.set(folder, { tree: describeFolder(folder), chunks: Array.from(needed, ({ id }) => id) });
    }
  }
}
