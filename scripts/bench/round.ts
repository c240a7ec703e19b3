import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { type Invocation, measure, type Measurement, pipeline, run } from "../measure/process.ts";
import { mebibytes, seconds } from "../measure/report.ts";
import { expectRestored, fingerprint, sizeOf } from "../measure/trees.ts";
import { remove, type Workspace } from "../measure/workspace.ts";
import { type Corpus, editForNight } from "./corpora.ts";
import { LOCAL_FOLDERS, type Programs, type Tool, toolAt, type ToolName } from "./tools.ts";

/** In the order in which they are done. */
export const WORKS = [
  "archive",
  "night",
  "ls",
  "check",
  "read-data",
  "cat",
  "restore",
  "copy",
  "unchanged",
  "cold",
  "insert",
  "prune",
] as const;
export type Work = typeof WORKS[number];

const TREE_ONLY: readonly Work[] = ["night", "ls", "check", "cat", "cold", "prune"];
const EMPTY_CACHE: readonly Work[] = ["cat", "cold"];
/** These are so short that one timing says little. */
const REPEATS: Partial<Record<Work, number>> = { ls: 3, check: 3, cat: 3, unchanged: 3 };

export interface Sample extends Omit<Measurement, "stdout"> {
  tool: ToolName;
  work: Work;
  /** How much the repository grew. */
  storedBytes: number;
  /** Only after the last night, and after the prune. */
  cacheBytes?: number;
}

export interface RoundPlan {
  tools: readonly ToolName[];
  works: readonly Work[];
  nights: number;
  programs: Programs;
}

function invocationOf(work: Work, tool: Tool, corpus: Corpus, target: string): Invocation | undefined {
  switch (work) {
    case "archive":
      return tool.archive(corpus.folder);
    case "night":
    case "cold":
      return tool.archiveAgain?.(corpus.folder);
    case "unchanged":
      return (tool.scan ?? tool.archiveAgain)?.(corpus.folder);
    case "ls":
      return tool.ls;
    case "check":
      return tool.checkMetadata;
    case "read-data":
      return tool.checkData;
    case "cat":
      return tool.cat?.(corpus.oneFile);
    case "restore":
      return tool.restore(corpus.folder, target);
    case "copy":
      return tool.copy?.run;
    case "insert":
      return corpus.edited ? tool.archiveAgain?.(corpus.edited) : undefined;
    case "prune":
      return tool.prune;
  }
}

/** Every tool finds what it reads in the page cache, whatever ran before it. */
async function warm(folder: string): Promise<void> {
  await run(pipeline('find "$1" -type f -exec cat {} + >/dev/null', folder));
}

/** Measures as on a new machine, and then puts the tool's cache back for the works that follow. */
async function measureWithEmptyCache(home: string, invocation: Invocation): Promise<Measurement> {
  const folders = LOCAL_FOLDERS.map((name) => join(home, name));
  const present = folders.filter((folder) => existsSync(folder));
  for (const folder of present) renameSync(folder, `${folder}.kept`);
  const measurement = await measure(invocation);
  folders.forEach(remove);
  for (const folder of present) renameSync(`${folder}.kept`, folder);
  return measurement;
}

function expectOutput(work: Work, name: ToolName, stdout: string, corpus: Corpus): void {
  if (work === "ls" && stdout.split("\n").length < corpus.files) {
    throw new Error(`${name} listed fewer files than there are.`);
  }
  if (work === "cat" && stdout !== readFileSync(join(corpus.folder, corpus.oneFile), "utf8")) {
    throw new Error(`${name} printed something other than ${corpus.oneFile}.`);
  }
}

/** How often a work is done. Every work needs the first archive, and those that follow the nights need them. */
function timesOf(work: Work, corpus: Corpus, { works, nights }: RoundPlan): number {
  if (work === "archive") return 1;
  if (corpus.name !== "tree" && TREE_ONLY.includes(work)) return 0;
  if (work === "night") return works.some((other) => other !== "archive") ? nights : 0;
  return works.includes(work) ? REPEATS[work] ?? 1 : 0;
}

/** Does the works with each tool in turn, from empty repositories. */
export async function runRound(workspace: Workspace, corpus: Corpus, plan: RoundPlan): Promise<Sample[]> {
  const samples: Sample[] = [];
  const entrants = plan.tools.map((name) => {
    const home = workspace.folder("round", name);
    return { name, home, tool: toolAt(name, home, plan.programs) };
  });
  for (const { tool } of entrants) await run(tool.init);
  for (const work of WORKS) {
    const times = timesOf(work, corpus, plan);
    if (times === 0) continue;
    await warm(work === "insert" && corpus.edited || corpus.folder);
    const expected = work === "restore" ? fingerprint(corpus.folder) : undefined;
    for (let time = 1; time <= times; time++) {
      if (work === "night") editForNight(corpus, time);
      for (const { name, home, tool } of entrants) {
        const [repository, target] = [join(home, "repository"), workspace.folder("round", name, "target")];
        const invocation = invocationOf(work, tool, corpus, target);
        if (!invocation) continue;
        if (work === "copy" && tool.copy?.prepare) await run(tool.copy.prepare);
        await warm(repository);
        const before = sizeOf(repository).bytes;
        const { stdout, ...figures } = EMPTY_CACHE.includes(work)
          ? await measureWithEmptyCache(home, invocation)
          : await measure(invocation);
        expectOutput(work, name, stdout, corpus);
        if (expected) expectRestored(target, expected);
        const weighsCache = work === "prune" || (work === "night" && time === times);
        samples.push({
          ...figures,
          tool: name,
          work,
          storedBytes: sizeOf(repository).bytes - before,
          cacheBytes: weighsCache ? sizeOf(join(home, "cache")).bytes : undefined,
        });
        console.error(
          `  ${work}, ${name}: ${seconds(figures.seconds)}, ${seconds(figures.cpuSeconds)} of CPU, ` +
            mebibytes(figures.peakBytes),
        );
      }
    }
  }
  // Only now, as a file system can be slow to create files just after it has deleted many.
  remove(workspace.folder("round"));
  return samples;
}
