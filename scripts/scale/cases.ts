import { join } from "node:path";
import { formatBytes, plural } from "../../src/base/text.ts";
import { measure, type Measurement, run } from "../measure/process.ts";
import { seconds } from "../measure/report.ts";
import { expectRestored, fingerprint } from "../measure/trees.ts";
import { remove, type Workspace } from "../measure/workspace.ts";
import { smallFiles, type Source } from "./sources.ts";
import { addSyntheticSnapshot } from "./synthetic_index.ts";

export interface Step extends Measurement {
  work: string;
}

/** What the index, its copies and the local cache take on disk for one chunk, generously. */
const INDEX_BYTES_PER_CHUNK = 600;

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

  /** Gives what the command printed. */
  async measure(work: string, ...args: string[]): Promise<{ status: string; bytesRead: number }> {
    const measurement = await measure(this.workspace.firn(this.home, ...args));
    console.error(`  ${work}: ${seconds(measurement.seconds)}`);
    this.steps.push({ work, ...measurement });
    return JSON.parse(measurement.stdout);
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
  smallFiles(100, 10).create(trial.source);
  await trial.run("init");
  const cache = join(trial.home, "cache");
  await addSyntheticSnapshot(join(trial.home, "repository"), cache, { chunks });
  remove(cache);
  await trial.measure("Cold start: a first archive of 100 files", "archive", trial.source);
  await trial.measureNoChange("Warm, no change");
  await trial.measure("Prune's planning", "prune", "--dry-run", "--grace=0s");
  remove(trial.home);
  return trial.steps;
}
