// deno task bench: times the bundle beside restic, borg and the floors, and prints Markdown tables.
import { resolve } from "node:path";
import { parsedBy } from "../src/cli/flags.ts";
import { plural } from "../src/base/text.ts";
import { parseCount } from "../src/settings/parsers.ts";
import { CORPORA, type CorpusFlags, type CorpusName, EDITS_A_NIGHT, prepareCorpus } from "./bench/corpora.ts";
import { runRound, type Sample, type Work, WORKS } from "./bench/round.ts";
import { corpusTables } from "./bench/tables.ts";
import { type Programs, toolAt, type ToolName, TOOLS } from "./bench/tools.ts";
import { measuringCommand, someOf } from "./measure/flags.ts";
import { run } from "./measure/process.ts";
import { hardware } from "./measure/report.ts";
import { firnEnvironment, inWorkspace, remove } from "./measure/workspace.ts";

interface Flags extends CorpusFlags, Pick<Programs, "restic" | "borg"> {
  firn?: string;
  baseline?: string;
  nights: number;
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
  .option("--nights <n>", `how many nights edit ${EDITS_A_NIGHT} files of the tree each`, count, 7)
  .option("--tree <dir>", "an unpacked source tree (default: fetch Debian's linux-source-6.1)")
  .option("--tar <file>", "that tree as an uncompressed tar file (default: make it)")
  .option("--random-files <n>", "how many random files of 5 MB", count, 200)
  .option("--firn <program>", "the firn to run (default: a bundle of this checkout)", program)
  .option("--baseline <program>", "another build of firn, to compare with", program)
  .option("--restic <program>", "the restic to run", program, "restic")
  .option("--borg <program>", "the borg 1.x to run", program, "borg")
  .parse().opts<Flags>();

async function versionOf(name: ToolName, home: string, programs: Programs): Promise<string[]> {
  const { version } = toolAt(name, home, programs);
  if (!version) return [];
  const { stdout } = await run(version).catch((error) => {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
    throw new Error(`Cannot find ${name}. Name it with --${name}, or leave it out of --tools.`);
  });
  return [`${name} ${/\d+\.\d+\.\d+/.exec(stdout)}`];
}

await inWorkspace(flags.dir, async (workspace) => {
  const { works, nights, firn = workspace.bundle, baseline } = flags;
  const help = baseline && await run({ args: [baseline, "--help"], env: firnEnvironment(workspace.root) });
  const baselineIsFirstRelease = !!help && !/^ +copy /m.test(help.stdout);
  const programs = { ...flags, firn, baseline: baseline ?? firn, baselineIsFirstRelease };
  const tools: ToolName[] = baseline ? [...flags.tools, "baseline"] : flags.tools;
  const versions = await Promise.all(tools.map((name) => versionOf(name, workspace.root, programs)));
  console.log(`${await hardware(workspace.root)}. ${versions.flat().join(", ")}.`);
  console.log(
    `Medians of ${plural(flags.runs, "run")}, with a warm page cache, until the writes are on disk. ` +
      `The tree has had ${plural(nights, "night")} of ${EDITS_A_NIGHT} edits each.`,
  );
  if (tools.includes("floor")) console.log("The floors are `tar | zstd -3 -T2`, `find -printf` and `cp -a`.");
  console.log();
  for (const name of flags.corpora) {
    const corpus = await prepareCorpus(name, workspace, flags);
    // Each tool has a repository and a restored copy.
    workspace.needRoom(corpus.bytes * tools.length * 3.2);
    const samples: Sample[] = [];
    for (let round = 0; round < flags.runs; round++) {
      console.error(`${name}, run ${round + 1} of ${flags.runs}`);
      // No tool always goes first.
      const order = tools.map((_, at) => tools[(at + round) % tools.length]);
      samples.push(...await runRound(workspace, corpus, { tools: order, works, nights, programs }));
    }
    console.log(corpusTables(corpus, tools, samples));
    remove(workspace.folder("corpus"));
  }
});
