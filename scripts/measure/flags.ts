import { tmpdir } from "node:os";
import { Command, Option } from "commander";
import { parsedBy } from "../../src/cli/flags.ts";
import { parseChoice } from "../../src/settings/parsers.ts";

export function measuringCommand(task: string, description: string): Command {
  return new Command(`deno task ${task}`).description(description)
    .option("--dir <dir>", "where to put the temporary data", tmpdir());
}

/** A list with commas, which is all of `choices` unless it is given. */
export function someOf(flag: string, choices: readonly string[]): Option {
  return new Option(`${flag} <list>`, `some of ${choices.join(",")}`).default(choices, "all")
    .argParser(parsedBy((text) => [...new Set(text.split(",").map((name) => parseChoice(name, choices)))]));
}
