// deno task bench: times the bundle beside restic, borg and the floors, and prints Markdown tables.
import { resolve } from "node:path";
import { parsedBy } from "../src/cli/flags.ts";
import { plural } from "../src/base/text.ts";
import { parseCount } from "../src/settings/parsers.ts";
import { CORPORA, type CorpusFlags, type CorpusName, prepareCorpus } from "./bench/corpora.ts";
import { runRound, type Sample, type Work, WORKS } from "./bench/round.ts";
import { corpusTables } from "./bench/tables.ts";
import { type Programs, toolAt, type ToolName, TOOLS } from "./bench/tools.ts";
import { measuringCommand, someOf } from "./measure/flags.ts";
import { run } from "./measure/process.ts";
import { hardware } from "./measure/report.ts";
import { inWorkspace, remove, type Workspace } from "./measure/workspace.ts";

interface Flags extends CorpusFlags, Programs {
  dir: string;
  corpora: CorpusName[];
  tools: ToolName[];
  works: Work[];
  runs: number;
}

const count = parsedBy((text) => parseCount(text, 1));
/** Tools run in other folders, where a relative path would not find them. */
const program = (text: string): string => text.includes("/") ? resolve(text) : text;

const flags = measuringCommand("bench", "Times firn beside other tools, each with its default settings.")
  .addOption(someOf("--corpora", CORPORA))
  .addOption(someOf("--tools", TOOLS))
  .addOption(someOf("--works", WORKS))
  .option("--runs <n>", "how many runs to take the median of", count, 3)
  .option("--tree <dir>", "an unpacked source tree (default: fetch Debian's linux-source-6.1)")
  .option("--tar <file>", "that tree as an uncompressed tar file (default: make it)")
  .option("--random-files <n>", "how many random files of 5 MB", count, 200)
  .option("--restic <program>", "the restic to run", program, "restic")
  .option("--borg <program>", "the borg 1.x to run", program, "borg")
  .parse().opts<Flags>();

async function versionOf(name: ToolName, workspace: Workspace): Promise<string[]> {
  const { version } = toolAt(name, workspace.root, workspace, flags);
  if (!version) return [];
  const { stdout } = await run(version).catch((error) => {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
    throw new Error(`Cannot find ${name}. Name it with --${name}, or leave it out of --tools.`);
  });
  return [`${name} ${/\d+\.\d+\.\d+/.exec(stdout)}`];
}

await inWorkspace(flags.dir, async (workspace) => {
  const versions = await Promise.all(flags.tools.map((name) => versionOf(name, workspace)));
  console.log(`${await hardware(workspace.root)}. ${versions.flat().join(", ")}.`);
  const floors = "The floors are `tar | zstd -3 -T2`, `find -printf` and `cp -a`.";
  console.log(`Medians of ${plural(flags.runs, "run")}, with a warm page cache. ${floors}\n`);
  for (const name of flags.corpora) {
    const corpus = await prepareCorpus(name, workspace, flags);
    // Each tool has a repository and a restored copy.
    workspace.needRoom(corpus.bytes * flags.tools.length * 3.2);
    const samples: Sample[] = [];
    for (let round = 0; round < flags.runs; round++) {
      console.error(`${name}, run ${round + 1} of ${flags.runs}`);
      // No tool always goes first.
      const order = flags.tools.map((_, at, tools) => tools[(at + round) % tools.length]);
      samples.push(...await runRound(workspace, corpus, order, flags.works, flags));
    }
    console.log(corpusTables(corpus, flags.tools, samples));
    remove(workspace.folder("corpus"));
  }
});
