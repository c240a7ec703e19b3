// Turns the rows of the settings table into commander's options.
import { type Command, InvalidArgumentError, Option } from "commander";
import { UsageError } from "../base/errors.ts";
import { COMMAND_GROUPS, type CommandName } from "../settings/commands.ts";
import { fieldOf, helpOf, type Setting, type SettingGroup } from "../settings/setting.ts";
import { OUTPUT } from "../settings/table.ts";

/** Has commander report a parser's complaint together with the flag. */
export function parsedBy<Value>(parse: (text: string) => Value): (text: string) => Value {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw error instanceof UsageError ? new InvalidArgumentError(error.message) : error;
    }
  };
}

function optionFor(name: string, row: Setting, help: string): Option {
  const flag = `${row.short ? `-${row.short}, ` : ""}--${name}`;
  if (row.kind === "toggle") return new Option(flag, help);
  const placeholder = row.kind === "share" ? `[${row.placeholder}]` : `<${row.placeholder}>`;
  const option = new Option(`${flag} ${placeholder}`, help);
  // Commander would take a flag such as --no-group for the undoing of another.
  option.negate = false;
  option.attributeName = () => fieldOf(name, row);
  const parse = parsedBy(row.parse ?? String);
  const read = (text: string, earlier: unknown): unknown => {
    const value = row.joins ? { flag: name, value: parse(text) } : parse(text);
    return row.many ? [...earlier as unknown[] ?? [], value] : value;
  };
  // The row tells a shell what to complete.
  return Object.assign(option.argParser(read), { row });
}

/** Gives a command all its flags. Its help starts with the `common` ones. */
export function addFlags(
  command: Command,
  commandName: CommandName,
  common: readonly string[] = [],
): Command {
  const groups: SettingGroup[] = [...COMMAND_GROUPS[commandName], OUTPUT];
  const flags = groups.flatMap(({ heading, rows }) =>
    Object.entries(rows).map(([name, row]) => ({ heading, name, row }))
  );
  const first = common.map((name) => ({
    ...flags.find((flag) => flag.name === name)!,
    heading: "Common options",
  }));
  for (const { heading, name, row } of [...first, ...flags.filter(({ name }) => !common.includes(name))]) {
    if (row.only === "config") continue;
    command.optionsGroup(`${heading}:`);
    const option = optionFor(name, row, helpOf(row, commandName));
    // The job explains a clash with --no-passphrase, since a variable can cause the same one.
    if (row.excludes && !row.turnsOff) option.conflicts(row.excludes.map((other) => fieldOf(other, row)));
    command.addOption(option);
    if (row.undo?.[commandName]) command.option(`--no-${name}`, row.undo[commandName]);
  }
  return command;
}
