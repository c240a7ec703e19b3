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
import type { Snapshot } from "../../../src/format/snapshot.ts";
import { MemoryStore } from "../../support/memory_store.ts";
import { pathsIn, seededBytes } from "../../support/trees.ts";
import { Determinism } from "./determinism.ts";

/** A letter stands for one content. `S` has a hole, and so a chunk list. */
const SOURCES = ["a b", "a c", "b c d/e", "a d/e", "f d/e d/g", "S b", "S a f", "g"];
/** The names that a purge removes: one at the top, and one in a folder. */
export const PURGED = /(^|\/)[ae]$/;
const HOLE_BYTES = 128 * 1024;

function writeSource(folder: string, paths: string[], isPurged: boolean) {
  for (const path of paths) {
    Deno.mkdirSync(dirname(join(folder, path)), { recursive: true });
    if (isPurged && PURGED.test(path)) continue;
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
    // With parity, packs this small would not shrink, and prune would never compact them.
    parity: "none",
    workers: INLINE_WORKERS,
    force: true,
  });
}

/** What a restore must give, and the chunks that its snapshot needs. */
interface Expected {
  root?: string;
  tree: ReturnType<typeof describeFolder>;
  chunks: string[];
}

export class Stage {
  readonly root = Deno.realPathSync(
    Deno.makeTempDirSync({
      prefix: "firn-simulation-",
      dir: existsSync("/dev/shm") ? "/dev/shm" : undefined,
    }),
  );
  /** By path: the source as it is, and as a purge leaves it. */
  readonly sources = new Map<string, [whole: Expected, purged: Expected]>();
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

  expected({ id, source, root, replaces }: Snapshot) {
    const [whole, purged] = this.sources.get(source)!;
    if (root.content?.id === whole.root) return whole;
    assert.ok(replaces && root.content?.id === purged.root, `Snapshot ${id} holds another tree.`);
    return purged;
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
      this.sources.set(folder, [
        await this.#prepare(folder, paths, false),
        await this.#prepare(`${folder}-purged`, paths, true),
      ]);
    }
  }

  async #prepare(folder: string, paths: string, isPurged: boolean): Promise<Expected> {
    writeSource(folder, paths.split(" "), isPurged);
    const { root } = (await archiveSource(this.model, folder, folder)).snapshot!;
    const needed = new NeededChunks(this.model);
    await needed.mark([root], ({ error }) => assert.fail(error));
    return {
      root: root.content?.id,
      tree: describeFolder(folder),
      chunks: Array.from(needed, ({ id }) => id),
    };
  }
}
