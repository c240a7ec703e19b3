// What every shell's script needs to know, taken from commander's definitions.
import type { Command, Option } from "commander";

export interface Word {
  text: string;
  help: string;
}

export interface Flag {
  /** Such as `-r` and `--repo`. */
  names: string[];
  help: string;
  /** What follows it: nothing, a path, one of some words, or text that cannot be guessed. */
  value: "none" | "path" | "text" | readonly string[];
}

export interface CommandModel {
  /** Such as `firn key add`. */
  path: string;
  flags: Flag[];
  /** Subcommands, or the choices of an argument. With none, operands complete as file names. */
  words: Word[];
}

const PATH_VALUE = /<(file|dir|folder|path|location)(\.\.\.)?>/i;

function valueOf(option: Option): Flag["value"] {
  if (!option.required) return "none";
  const choices = option.argChoices ?? (option.parseArg as { choices?: string[] } | undefined)?.choices;
  return choices ?? (PATH_VALUE.test(option.flags) ? "path" : "text");
}

/** The command and all below it, parents first. */
export function modelCommands(command: Command, path: string = command.name()): CommandModel[] {
  const help = command.createHelp();
  const children = help.visibleCommands(command).filter((child) => command.commands.includes(child));
  const flags = help.visibleOptions(command).map((option) => ({
    names: [option.short, option.long].filter((name) => name !== undefined),
    help: option.description,
    value: valueOf(option),
  }));
  const words = [
    ...children.map((child) => ({ text: child.name(), help: help.subcommandDescription(child) })),
    ...command.registeredArguments.flatMap(({ argChoices = [] }) =>
      argChoices.map((text) => ({ text, help: "" }))
    ),
  ];
  return [
    { path, flags, words },
    ...children.flatMap((child) => modelCommands(child, `${path} ${child.name()}`)),
  ];
}
