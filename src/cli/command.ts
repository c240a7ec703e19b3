// What a command is given, and how it declares its action.
import type { Command } from "commander";
import { findSettings } from "../settings/merge.ts";
import type { Environment } from "../store/store_options.ts";
import { checkSettingsAreUtf8 } from "./byte_names.ts";
import type { Output } from "./terminal/output.ts";

/** What every command gets. */
export interface Session {
  output: Output;
  env: Environment;
  /** Aborted, with an `Interrupted`, by Ctrl-C and SIGTERM. */
  signal: AbortSignal;
  /** The module that workers start from. */
  entry: string;
  /** Loads every command with its flags. */
  wholeProgram(): Promise<Command>;
}

/** What a command's file exports: it adds its arguments, flags, help and action to `command`. */
export type Define = (command: Command, session: Session) => void;

const READS_CONFIG_ITSELF = ["run", "config", "scope", "schedule", "history", "ui", "status"];

/** Carries an action's exit code out through commander. */
export class Finished {
  constructor(readonly exitCode: number) {}
}

/**
 * Gives a command its examples and its action, which gives the exit code. Call it after `addFlags`.
 * An example is a command line, or a comment that starts with `#`.
 */
export function setAction<Flags>(
  command: Command,
  session: Session,
  examples: readonly string[],
  action: (flags: Flags, operands: string[]) => number | Promise<number>,
): void {
  const name = (command.parent?.parent ? command.parent : command).name();
  command
    .helpOption("-h, --help", "show this help")
    .addHelpText("after", `\nExamples:\n${examples.map((line) => `  ${line}`).join("\n")}`)
    .action(async () => {
      session.output.flags = command.opts();
      checkSettingsAreUtf8(command.opts(), session.env);
      const usesConfig = command.options.some(({ long }) => long === "--repo") &&
        !READS_CONFIG_ITSELF.includes(name);
      const { values, env } = usesConfig
        ? await findSettings(name, command.opts(), {
          env: session.env,
          operands: command.args,
          note: (message) => session.output.note(message),
        })
        : { values: command.opts(), env: session.env };
      session.env = env;
      throw new Finished(await action(values as Flags, command.args));
    });
}

/** How a job ended, yet to be printed: `run` and `forget --prune` join several into one. */
export interface Report {
  exitCode: number;
  json: object;
  lines: readonly string[];
  /** What went wrong, where the job has told of a failure instead of throwing it. */
  problem?: string;
}

/** Gives the exit code. */
export function printReport({ output }: Session, { exitCode, json, lines }: Report): number {
  output.summary(json, lines);
  return exitCode;
}
