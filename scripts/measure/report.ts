import { availableParallelism, cpus, release, totalmem } from "node:os";
import { MiB } from "../../src/base/buffers.ts";
import { formatBytes, formatCount } from "../../src/base/text.ts";
import { run } from "./process.ts";

export function markdownTable(header: readonly string[], rows: readonly (readonly string[])[]): string {
  return [header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |\n`).join("");
}

export function seconds(value: number): string {
  return `${value.toFixed(value < 100 ? 2 : 0)} s`;
}

export function mebibytes(bytes: number): string {
  return `${formatCount(Math.round(bytes / MiB))} MiB`;
}

/** Such as "≤ 0.55, met". */
export function verdict(value: number, limit: number, format: (value: number) => string = String): string {
  return `≤ ${format(limit)}, ${value <= limit ? "met" : "**missed**"}`;
}

export function memoryVerdict(peakBytes: number): string {
  return verdict(peakBytes, 350 * MiB, mebibytes);
}

/** The machine, and the file system that `folder` is on. */
export async function hardware(folder: string): Promise<string> {
  const { stdout } = await run({ args: ["df", "--output=fstype", folder] });
  const model = cpus()[0]?.model.trim().replace(/^unknown$/i, "");
  return `${availableParallelism()} ${Deno.build.arch} cores${model ? ` (${model})` : ""}, ` +
    `${formatBytes(totalmem())} of memory, ${stdout.trim().split("\n")[1]}, Linux ${release()}, ` +
    `Deno ${Deno.version.deno}`;
}
