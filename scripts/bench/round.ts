import { join } from "node:path";
import { type Invocation, measure, type Measurement, pipeline, run } from "../measure/process.ts";
import { seconds } from "../measure/report.ts";
import { expectRestored, sizeOf } from "../measure/trees.ts";
import { remove, type Workspace } from "../measure/workspace.ts";
import type { Corpus } from "./corpora.ts";
import { type Programs, type Tool, toolAt, type ToolName } from "./tools.ts";

export const WORKS = ["archive", "unchanged", "restore", "check", "copy", "insert"] as const;
export type Work = typeof WORKS[number];

export interface Sample extends Measurement {
  tool: ToolName;
  work: Work;
  /** How much the repository grew. */
  storedBytes: number;
}

function invocationOf(work: Work, tool: Tool, corpus: Corpus, target: string): Invocation | undefined {
  switch (work) {
    case "archive":
      return tool.archive(corpus.folder);
    case "unchanged":
      return tool.archiveAgain(corpus.folder);
    case "restore":
      return tool.restore(corpus.folder, target);
    case "check":
      return tool.check;
    case "copy":
      return tool.copy?.run;
    case "insert":
      return corpus.edited ? tool.archiveAgain(corpus.edited) : undefined;
  }
}

/** Every tool finds what it reads in the page cache, whatever ran before it. */
async function warm(...folders: string[]): Promise<void> {
  await run(pipeline('find "$@" -type f -exec cat {} + >/dev/null', ...folders));
}

/** Does each work once with each tool, from empty repositories. The first archive is always done. */
export async function runRound(
  workspace: Workspace,
  corpus: Corpus,
  names: readonly ToolName[],
  works: readonly Work[],
  programs: Programs,
): Promise<Sample[]> {
  const samples: Sample[] = [];
  for (const work of WORKS.filter((work) => work === "archive" || works.includes(work))) {
    for (const name of names) {
      const [home, target] = [workspace.folder("round", name), workspace.folder("round", name, "target")];
      const repository = join(home, "repository");
      const tool = toolAt(name, home, workspace, programs);
      const invocation = invocationOf(work, tool, corpus, target);
      if (!invocation || (work === "insert" && name === "floor")) continue;
      if (work === "archive") await run(tool.init);
      if (work === "copy" && tool.copy?.prepare) await run(tool.copy.prepare);
      await warm(repository, work === "insert" ? corpus.edited! : corpus.folder);
      const before = sizeOf(repository).bytes;
      const measurement = await measure(invocation);
      samples.push({ ...measurement, tool: name, work, storedBytes: sizeOf(repository).bytes - before });
      console.error(`  ${work}, ${name}: ${seconds(measurement.seconds)}`);
      if (work === "restore") expectRestored(target, corpus.fingerprint);
    }
  }
  // Only now, as a file system can be slow to create files just after it has deleted many.
  remove(workspace.folder("round"));
  return samples;
}
