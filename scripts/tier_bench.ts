// deno task bench:tier: what it costs to restore a folder that has gained one note a day. The jobs are the real
// ones, on a store in memory with Azure's tiers. The prices are those of `restore --dry-run`.
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { archiveBackup } from "../src/api/archive.ts";
import { restoreSnapshot } from "../src/api/restore.ts";
import { MiB } from "../src/base/buffers.ts";
import { formatBytes, formatCount, plural } from "../src/base/text.ts";
import { parsedBy } from "../src/cli/flags.ts";
import { formatTotal } from "../src/retrieval/price_text.ts";
import { parseCount } from "../src/settings/parsers.ts";
import type { Tier } from "../src/store/tariff.ts";
import { MemoryBox } from "../tests/support/memory_box.ts";
import { markdownTable } from "./measure/report.ts";

const NOTE_BYTES = 2000;
/** What else changes each day in the same backup. */
const OTHER_BYTES = 2.5 * MiB;

const { days } = new Command("deno task bench:tier")
  .option(
    "--days <list>",
    "after how many days to take the prices",
    parsedBy((text) => text.split(",").map((count) => parseCount(count, 1))),
    [200, 730],
  ).parse().opts<{ days: number[] }>();

/** A dry run reads no data pack, so all of them can share one stretch of memory. */
const FILLER = new Uint8Array(128 * MiB);

async function archive(box: MemoryBox, name: string, folder: string, tier: Tier): Promise<void> {
  await box.call(archiveBackup, { name, operands: [folder], tier });
  for (const [name, blob] of box.store.blobs) {
    if (name.startsWith("data/")) blob.bytes = FILLER.subarray(0, blob.bytes.length);
  }
}

/** Packs, their size, and the price at each priority. */
async function priceOf(box: MemoryBox, name: string, path?: string[]): Promise<string[]> {
  const request = { name, path, target: box.path("target"), dryRun: true, region: "westeurope" };
  const { states, estimate, prices } = (await box.call(restoreSnapshot, request)).retrieval.quote!;
  return [
    formatCount(states.offline.count + states.online.count),
    states.offline.size > 0 ? formatBytes(states.offline.size) : "none",
    ...prices.priorities.map((priority) => formatTotal(estimate[priority].total, prices)),
  ];
}

function newRepository(): Promise<MemoryBox> {
  return new MemoryBox().init({ hasTiers: true }, "archive");
}

using shared = await newRepository();
using alone = await newRepository();
using cool = await newRepository();
const notes = join(shared.source, "notes");
mkdirSync(notes, { recursive: true });
for (let day = 1; day <= Math.max(...days); day++) {
  writeFileSync(join(notes, `${day}.txt`), randomBytes(NOTE_BYTES / 2).toString("hex"));
  writeFileSync(join(shared.source, "other"), randomBytes(OTHER_BYTES));
  await archive(shared, "all", shared.source, "archive");
  await archive(alone, "notes", notes, "archive");
  await archive(cool, "notes", notes, "cool");
  if (!days.includes(day)) continue;

  using fresh = await newRepository();
  await archive(fresh, "notes", notes, "archive");
  await archive(shared, "later", notes, "cool");
  console.log(`After ${plural(day, "day")}, the folder holds ${formatBytes(day * NOTE_BYTES)}.\n`);
  console.log(markdownTable(["The folder is", "Packs", "Rehydrated", "Standard", "High"], [
    ["in a backup with other changes", ...await priceOf(shared, "all", ["notes"])],
    ["the same, then also in a new backup in Cool", ...await priceOf(shared, "later")],
    ["a backup of its own in the Archive tier", ...await priceOf(alone, "notes")],
    ["a backup of its own in Cool", ...await priceOf(cool, "notes")],
    ["archived at once, to a new repository", ...await priceOf(fresh, "notes")],
  ]));
}
