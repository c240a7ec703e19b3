import { formatCount, plural } from "../../src/base/text.ts";
import { markdownTable, mebibytes, seconds } from "../measure/report.ts";
import type { Corpus, CorpusName } from "./corpora.ts";
import type { Sample, Work } from "./round.ts";
import type { ToolName } from "./tools.ts";

type Field = Exclude<keyof Sample, "tool" | "work">;
type Row = [label: string, work: Work, field: Field];

const LABELS: Record<Exclude<Work, "insert">, string> = {
  "archive": "First archive",
  "night": "A night's archive",
  "unchanged": "No change",
  "cold": "No change, empty cache",
  "ls": "`ls` of the whole tree",
  "cat": "`cat` of one file, empty cache",
  "restore": "Restore",
  "check": "`check`, metadata only",
  "read-data": "`check --read-data`",
  "prune": "`forget --prune`",
  "copy": "Copy",
};

const SIZES: Row[] = [
  ["Stored by the first archive", "archive", "storedBytes"],
  ["Stored by a night", "night", "storedBytes"],
  ["Stored for 100 bytes inserted", "insert", "storedBytes"],
  ["Cache after the nights", "night", "cacheBytes"],
  ["Cache after the prune", "prune", "cacheBytes"],
];

const TITLES: Record<CorpusName, string> = {
  tree: "Source tree",
  tar: "The tree as one tar file",
  random: "Random files",
};

function megabytes(bytes: number): string {
  return `${bytes < 1e8 ? (bytes / 1e6).toFixed(1) : formatCount(Math.round(bytes / 1e6))} MB`;
}

function median(values: number[]): number | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return sorted.length > 0 ? (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2 : undefined;
}

function cell(value: number | undefined, format: (value: number) => string): string {
  return value === undefined ? "" : format(value);
}

/** Times and sizes with firn's ratio to the others, then peak memory and CPU time. */
export function corpusTables(corpus: Corpus, tools: readonly ToolName[], samples: readonly Sample[]): string {
  const valueOf = (tool: ToolName, work: Work, field: Field): number | undefined =>
    median(samples.flatMap((one) => one.tool === tool && one.work === work ? one[field] ?? [] : []));
  const measured = ([, work, field]: Row): boolean =>
    tools.some((tool) => valueOf(tool, work, field) !== undefined);
  const timed = Object.entries(LABELS).map(([work, label]): Row => [label, work as Work, "seconds"])
    .filter(measured);
  const programs = tools.filter((tool) => tool !== "floor");
  const builds = tools.filter((tool) => tool === "firn" || tool === "baseline");
  const rivals = tools.filter((tool) => tools.includes("firn") && (tool === "restic" || tool === "baseline"));

  const figures = [...timed, ...SIZES.filter(measured)].map(([label, work, field]) => [
    label,
    ...tools.map((tool) => cell(valueOf(tool, work, field), field === "seconds" ? seconds : megabytes)),
    ...rivals.map((rival) => {
      const [ours, theirs] = [valueOf("firn", work, field), valueOf(rival, work, field)];
      return ours !== undefined && theirs ? (ours / theirs).toFixed(2) : "";
    }),
  ]);
  const memory = timed.map(([label, work]) => [
    label,
    ...programs.map((tool) => cell(valueOf(tool, work, "peakBytes"), mebibytes)),
  ]);
  const cpu = timed.map(([label, work]) => [
    label,
    ...programs.map((tool) => cell(valueOf(tool, work, "cpuSeconds"), seconds)),
    ...builds.map((tool) => cell(valueOf(tool, work, "mainThreadSeconds"), seconds)),
  ]);
  return [
    `### ${TITLES[corpus.name]}: ${plural(corpus.files, "file")}, ${megabytes(corpus.bytes)}\n`,
    markdownTable(["", ...tools, ...rivals.map((rival) => `firn ÷ ${rival}`)], figures),
    markdownTable(["Peak memory", ...programs], memory),
    markdownTable(["CPU time", ...programs, ...builds.map((tool) => `${tool}'s main thread`)], cpu),
  ].join("\n");
}
