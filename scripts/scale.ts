// deno task scale: measures the bundle's time and peak memory on very large inputs, and prints Markdown tables.
import { InvalidArgumentError } from "commander";
import { plural } from "../src/base/text.ts";
import { GiB, MiB } from "../src/base/buffers.ts";
import { measuringCommand, someOf } from "./measure/flags.ts";
import { hardware, markdownTable, mebibytes, memoryVerdict, seconds, verdict } from "./measure/report.ts";
import { inWorkspace, type Workspace } from "./measure/workspace.ts";
import { besideIndexOf, everyCommandBeside, lifeOf, type Step } from "./scale/cases.ts";
import { largeFile, smallFiles, type Source, sparseFile } from "./scale/sources.ts";

const FILES_PER_FOLDER = 100;

const CASES: Record<string, (workspace: Workspace) => Promise<unknown>> = {
  async files(workspace): Promise<void> {
    const few = await printLife(smallFiles(scaled(100_000), FILES_PER_FOLDER), workspace);
    const many = await printLife(smallFiles(scaled(100_000) * 10, FILES_PER_FOLDER), workspace);
    printGrowth(few, many);
  },
  folder: (workspace) => printLife(smallFiles(scaled(500_000), Infinity), workspace),
  large: (workspace) => printLife(largeFile(scaled(20 * GiB / MiB) * MiB), workspace),
  sparse: (workspace) => printLife(sparseFile(scaled(100 * GiB / MiB) * MiB), workspace),
  async index(workspace): Promise<void> {
    const chunks = scaled(10_000_000);
    const [cold, warm, planning] = await besideIndexOf(chunks, workspace);
    printSteps(`An index of ${plural(chunks, "chunk")}`, [cold, warm, planning]);
    console.log(`The target for the warm run: ${verdict(warm.seconds, 2, seconds)}.\n`);
  },
  async packs(workspace): Promise<void> {
    const packs = scaled(1_600_000);
    printSteps(plural(packs, "pack"), await everyCommandBeside(packs, workspace));
  },
};

function parseFactor(text: string): number {
  if (Number(text) > 0 && Number(text) <= 100) return Number(text);
  throw new InvalidArgumentError("Give a number above 0 and up to 100, such as 0.1.");
}

const flags = measuringCommand(
  "scale",
  "Measures firn on very large inputs. At full size it needs 45 GiB of disk.",
)
  .addOption(someOf("--cases", Object.keys(CASES)))
  .option("--factor <number>", "multiplies every size; 0.01 is a quick try", parseFactor, 1)
  .parse().opts<{ dir: string; cases: string[]; factor: number }>();

function scaled(size: number): number {
  return Math.max(4, Math.round(size * flags.factor));
}

function printSteps(title: string, steps: readonly Step[]): void {
  const rows = steps.map((
    step,
  ) => [
    step.work,
    seconds(step.seconds),
    seconds(step.cpuSeconds),
    mebibytes(step.peakBytes),
    memoryVerdict(step.peakBytes),
  ]);
  console.log(`### ${title}\n\n${markdownTable(["", "Time", "CPU time", "Peak memory", "Target"], rows)}`);
}

async function printLife(source: Source, workspace: Workspace): Promise<Step[]> {
  const steps = await lifeOf(source, workspace);
  printSteps(source.title, steps);
  return steps;
}

function printGrowth(few: readonly Step[], many: readonly Step[]): void {
  const percent = (growth: number): string =>
    `${growth <= -0.005 ? "−" : "+"}${Math.abs(growth * 100).toFixed(0)}%`;
  const rows = few.map((step, at) => {
    const [time, memory] = [
      many[at].seconds / 10 / step.seconds - 1,
      many[at].peakBytes / step.peakBytes - 1,
    ];
    return [
      step.work,
      percent(time),
      verdict(time, 0.3, percent),
      percent(memory),
      verdict(memory, 0.25, percent),
    ];
  });
  const header = ["", "Time for each file", "Target", "Peak memory", "Target"];
  console.log(`### With ten times the files\n\n${markdownTable(header, rows)}`);
}

await inWorkspace(flags.dir, async (workspace) => {
  console.log(`${await hardware(workspace.root)}. One run of each.\n`);
  for (const name of flags.cases) await CASES[name](workspace);
});
