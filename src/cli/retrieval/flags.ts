import type { Command } from "commander";
import { parseCost, parseRegion, parseSize } from "../../settings/quantities.ts";
import type { Terms } from "../../retrieval/terms.ts";
import { oneOf, parsedBy } from "../options.ts";

export type RetrievalFlags = Omit<Terms, "ask" | "onEvent" | "signal"> & {
  /** Told when the command waits for the Archive tier. */
  onWait?(): void;
};

export function addRegionOption(command: Command): Command {
  return command.option(
    "--region <region>",
    "the Azure region whose prices apply (default: the one given to init)",
    parsedBy(parseRegion),
  );
}

/** For every command that may need offline data. */
export function addRetrievalOptions(command: Command): Command {
  command
    .optionsGroup("Archived data:")
    .option(
      "--priority <priority>",
      "standard (the default), or high: sooner and dearer",
      oneOf(["standard", "high"]),
    )
    .option("--max-cost <eur>", "agree if all that is left costs at most this", parsedBy(parseCost))
    .option("-y, --yes", "agree to the price without being asked")
    .option("--wait", "stay until the data is online, and finish")
    .option("--keep-rehydrated", "keep the rehydrated copies for other commands")
    .option("--wave-size <size>", "rehydrate this much at a time (default: 1TiB)", parsedBy(parseSize));
  return addRegionOption(command).optionsGroup("Options:");
}
