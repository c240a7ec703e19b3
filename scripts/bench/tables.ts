import { formatCount, plural } from "../../src/base/text.ts";
import { markdownTable, mebibytes, memoryVerdict, seconds, verdict } from "../measure/report.ts";
import type { Corpus, CorpusName } from "./corpora.ts";
import type { Sample, Work } from "./round.ts";
import type { ToolName } from "./tools.ts";

interface Figure {
  label: string;
  work: Work;
  field: "seconds" | "storedBytes";
  /** The most that firn may take, as a ratio to restic. */
  ratios?: Record<CorpusName, number>;
  /** The same, as an amount. */
  limit?: number;
}

const FIGURES: Figure[] = [
  {
    label: "First archive",
    work: "archive",
    field: "seconds",
    ratios: { tree: 0.55, tar: 0.6, random: 0.75 },
  },
  { label: "No change", work: "unchanged", field: "seconds", ratios: { tree: 0.3, tar: 0.6, random: 0.6 } },
  { label: "Restore", work: "restore", field: "seconds", ratios: { tree: 0.5, tar: 0.8, random: 0.9 } },
  {
    label: "`check --read-data`",
    work: "check",
    field: "seconds",
    ratios: { tree: 0.8, tar: 0.8, random: 1 },
  },
  { label: "Copy", work: "copy", field: "seconds", ratios: { tree: 0.5, tar: 1, random: 1 } },
  {
    label: "Bytes stored",
    work: "archive",
    field: "storedBytes",
    ratios: { tree: 0.8, tar: 1, random: 1.01 },
  },
  { label: "Stored for 100 bytes inserted", work: "insert", field: "storedBytes", limit: 5_000_000 },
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

/** Times and sizes with their targets, then peak memory. */
export function corpusTables(corpus: Corpus, tools: readonly ToolName[], samples: readonly Sample[]): string {
  const valueOf = (tool: ToolName, work: Work, field: Figure["field"] | "peakBytes"): number | undefined =>
    median(samples.filter((sample) => sample.tool === tool && sample.work === work).map((one) => one[field]));
  const cell = (value: number | undefined, format: (value: number) => string): string =>
    value === undefined ? "" : format(value);
  const measured = FIGURES.filter(({ work }) => samples.some((sample) => sample.work === work));

  const rows = measured.map(({ label, work, field, ratios, limit }) => {
    const format = field === "seconds" ? seconds : megabytes;
    const [firn, restic] = [valueOf("firn", work, field), valueOf("restic", work, field)];
    const ratio = firn !== undefined && restic ? firn / restic : undefined;
    return [
      label,
      ...tools.map((tool) => cell(valueOf(tool, work, field), format)),
      cell(ratio, (value) => value.toFixed(2)),
      ratios
        ? cell(ratio, (value) => verdict(value, ratios[corpus.name]))
        : cell(firn, (value) => verdict(value, limit!, format)),
    ];
  });
  const programs = tools.filter((tool) => tool !== "floor");
  const memoryRows = measured.filter(({ field }) => field === "seconds").map(({ label, work }) => [
    label,
    ...programs.map((tool) => cell(valueOf(tool, work, "peakBytes"), mebibytes)),
    cell(valueOf("firn", work, "peakBytes"), memoryVerdict),
  ]);
  return [
    `### ${TITLES[corpus.name]}: ${plural(corpus.files, "file")}, ${megabytes(corpus.bytes)}\n`,
    markdownTable(["", ...tools, "firn ÷ restic", "Target"], rows),
    markdownTable(["Peak memory", ...programs, "Target"], memoryRows),
  ].join("\n");
}
