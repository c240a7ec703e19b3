// Usage: deno task simulate [SCHEDULES [FIRST_SEED]] [--no-create-only] [--purges] [--copies].
// A single schedule is shown request by request.
import { parseCount } from "../src/settings/parsers.ts";
import { playSchedule, type Tally } from "../tests/prune/simulation/schedule.ts";
import { Stage } from "../tests/prune/simulation/stage.ts";

const numbers = Deno.args.filter((text) => !["--no-create-only", "--purges", "--copies"].includes(text));
const racy = Deno.args.includes("--no-create-only") ? "known" : undefined;
const purges = Deno.args.includes("--purges");
const copies = Deno.args.includes("--copies");
const [count = 20_000, first = 1] = numbers.map((text) => parseCount(text, 1));
const tally: Tally = {};
let failures = 0;
using stage = await Stage.build();
for (let seed = first; seed < first + count; seed++) {
  const { trace, failure } = await playSchedule(stage, seed, { tally, racy, purges, copies });
  if (count === 1) console.log(trace.join("\n"));
  if (failure) {
    console.error(`Seed ${seed} failed: ${count === 1 ? failure.stack : failure.message.split("\n")[0]}`);
  }
  if (failure) failures++;
  if (seed % 1000 === 0) console.error(`Played up to seed ${seed}.`);
}
for (const what of Object.keys(tally).sort()) console.log(`${String(tally[what]).padStart(8)}  ${what}`);
console.log(`${failures} of ${count} schedules failed.`);
Deno.exitCode = failures > 0 ? 1 : 0;
