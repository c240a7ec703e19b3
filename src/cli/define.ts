import type { Command } from "commander";
import { checkSettingsAreUtf8 } from "./byte_names.ts";
import type { Session } from "./session.ts";
import { findSettings } from "../settings/merge.ts";

/** What a command's file exports: it adds its arguments, flags, help and action to `command`. */
export type Define = (command: Command, session: Session) => void;

const READS_CONFIG_ITSELF = ["run", "config", "scope", "schedule", "history"];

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
