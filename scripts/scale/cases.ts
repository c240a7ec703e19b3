import { join } from "node:path";
import { formatBytes, plural } from "../../src/base/text.ts";
import { type Invocation, measure, type Measurement, run } from "../measure/process.ts";
import { seconds } from "../measure/report.ts";
import { expectRestored, fingerprint } from "../measure/trees.ts";
import { remove, type Workspace } from "../measure/workspace.ts";
import { smallFiles, type Source } from "./sources.ts";
import { addSyntheticSnapshot, type IndexShape } from "./synthetic_index.ts";

export interface Step extends Measurement {
  work: string;
}

/** What the index, its copies and the local cache take on disk for one chunk, generously. */
const INDEX_BYTES_PER_CHUNK = 600;
/** The same for a pack, whose table of contents takes a whole block. */
const INDEX_BYTES_PER_PACK = 8000;

/** One repository, and the commands that were measured on it. */
class Trial {
  readonly steps: Step[] = [];
  readonly home: string;
  readonly source: string;

  constructor(private readonly workspace: Workspace) {
    this.home = workspace.folder("trial");
    this.source = workspace.folder("trial", "source");
  }

  async run(...args: string[]): Promise<void> {
    await run(this.workspace.firn(this.home, ...args));
  }

  /** Returns what the command printed. */
  async measure(work: string, ...args: string[]): Promise<{ status: string; bytesRead: number }> {
    return JSON.parse(await this.#measure(work, this.workspace.firn(this.home, ...args)));
  }

  /** Without `--json`, which a command that prints file content does not have. */
  async measurePlain(work: string, ...args: string[]): Promise<void> {
    const firn = this.workspace.firn(this.home, ...args);
    await this.#measure(work, { ...firn, args: firn.args.filter((arg) => arg !== "--json") });
  }

  async #measure(work: string, invocation: Invocation): Promise<string> {
    const measurement = await measure(invocation);
    console.error(`  ${work}: ${seconds(measurement.seconds)}`);
    this.steps.push({ work, ...measurement });
    return measurement.stdout;
  }

  /** Makes the repository, with a synthetic snapshot and no cache, and a source of 100 files. */
  async startBeside(shape: IndexShape): Promise<void> {
    smallFiles(100, 10).create(this.source);
    await this.run("init");
    const cache = join(this.home, "cache");
    await addSyntheticSnapshot(join(this.home, "repository"), cache, shape);
    remove(cache);
    await this.measure("Cold start: a first archive of 100 files", "archive", this.source);
    await this.measureNoChange("Warm, no change");
  }

  async measureNoChange(work: string): Promise<void> {
    const { status } = await this.measure(work, "archive", this.source);
    if (status !== "unchanged") throw new Error(`A run with no change ended as "${status}".`);
  }
}

/** A repository's life: archive, no change, check, restore and prune. The restore is compared with the source. */
export async function lifeOf(source: Source, workspace: Workspace): Promise<Step[]> {
  console.error(source.title);
  // A large source is removed before the restore, so two copies are the most there is.
  workspace.needRoom(source.diskBytes * 2.1);
  const trial = new Trial(workspace);
  source.create(trial.source);
  const expected = fingerprint(trial.source);
  await trial.run("init");
  const { bytesRead } = await trial.measure("First archive", "archive", trial.source);
  if (bytesRead > (source.dataBytes ?? Infinity)) {
    throw new Error(`The archive read ${formatBytes(bytesRead)}, more than the source has on disk.`);
  }
  await trial.measureNoChange("No change");
  await trial.measure("`check`", "check", "--read-data=none");
  await trial.measure("`check --read-data`", "check", "--read-data");
  source.halve(trial.source);
  await trial.run("archive", trial.source, "--force");
  if (source.files === 1) remove(trial.source);
  const target = join(trial.home, "target");
  await trial.measure("Restore", "restore", target, "--snapshot=latest~1");
  expectRestored(target, expected);
  remove(target);
  await trial.run("forget", "--keep-last=1");
  await trial.measure("Prune, half of it dead", "prune", "--grace=0s");
  await trial.run("check");
  remove(trial.home);
  return trial.steps;
}

/** A small source, archived to a repository that holds this many other chunks. */
export async function besideIndexOf(chunks: number, workspace: Workspace): Promise<Step[]> {
  console.error(`An index of ${plural(chunks, "chunk")}`);
  workspace.needRoom(chunks * INDEX_BYTES_PER_CHUNK);
  const trial = new Trial(workspace);
  await trial.startBeside({ chunks });
  await trial.measure("Prune's planning", "prune", "--dry-run", "--grace=0s");
  remove(trial.home);
  return trial.steps;
}

/** Runs each command on a repository with this many packs. They are holes, so no command may read them. */
export async function everyCommandBeside(packs: number, workspace: Workspace): Promise<Step[]> {
  console.error(plural(packs, "pack"));
  workspace.needRoom(packs * INDEX_BYTES_PER_PACK);
  const trial = new Trial(workspace);
  await trial.startBeside({ chunks: packs, chunksPerPack: 1 });
  const { source, home } = trial;
  Deno.writeTextFileSync(join(source, "note"), "A new file.\n");
  await trial.measure("Archive of a new file", "archive", source);
  const [small, all] = [`--name=${Deno.hostname()}:${source}`, "--name=synthetic"];
  const commands: Record<string, string[]> = {
    "`snapshots`": ["snapshots"],
    "`status`": ["status"],
    "`ls`": ["ls", small],
    "`find`": ["find", "note"],
    "`diff`": ["diff", "latest~1", "latest", small],
    "`cat`": ["cat", "note", small],
    "`export`": ["export", small],
    "`stats`": ["stats"],
    "Restore of the 100 files": ["restore", join(home, "target"), small],
    "Restore's plan for all packs": ["restore", join(home, "all"), all, "--dry-run"],
    "`copy` of the 100 files": ["copy", "--to", join(home, "copy"), small],
    "`check`": ["check", "--read-data=none"],
    "`repair`": ["repair"],
    "`forget`": ["forget", small, "--keep-last=1"],
    "Prune, a twentieth of it dead": ["prune", "--grace=0s"],
    "`purge`": ["purge", "note", small, "--yes"],
  };
  for (const [work, args] of Object.entries(commands)) await trial.measurePlain(work, ...args);
  remove(home);
  return trial.steps;
}
