// The completion script of each shell, made from commander's definitions. A script finds the subcommand by walking
// the words typed so far, as flags may come before it.
import type { Command, Option } from "commander";
import { isPathSetting, type Setting } from "../../settings/setting.ts";

interface Word {
  text: string;
  help: string;
}

interface Flag {
  /** Such as `-r` and `--repo`. */
  names: string[];
  help: string;
  /** What follows it: nothing, a path, one of some words, or text that cannot be guessed. */
  value: "none" | "path" | "text" | readonly string[];
}

interface CommandModel {
  /** Such as `firn key add`. */
  path: string;
  flags: Flag[];
  /** Subcommands, or the choices of an argument. With none, operands complete as file names. */
  words: Word[];
}

function valueOf({ required, row }: Option & { row?: Setting }): Flag["value"] {
  if (!required || !row) return "none";
  return row.choices ?? (isPathSetting(row) || row.kind === "subpath" ? "path" : "text");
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

function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function quoteFish(text: string): string {
  return `'${text.replace(/['\\]/g, "\\$&")}'`;
}

function subcommandPatterns(commands: readonly CommandModel[], separator: string): string {
  return commands.slice(1).map(({ path }) => quote(path)).join(separator);
}

function bashValueCase(path: string, { names, value }: Flag): string[] {
  if (value === "none") return [];
  const action = value === "path" ? "return" : `words=${quote(value === "text" ? "" : value.join(" "))}`;
  return [`    ${names.map((name) => quote(`${path} ${name}`)).join("|")}) ${action} ;;`];
}

function bashWordCases({ path, flags, words }: CommandModel): string[] {
  return [
    `      ${quote(`${path}:-`)}*) words=${quote(flags.flatMap(({ names }) => names).join(" "))} ;;`,
    ...words.length
      ? [`      ${quote(`${path}:`)}*) words=${quote(words.map(({ text }) => text).join(" "))} ;;`]
      : [],
  ];
}

function bash(commands: readonly CommandModel[]): string {
  return `_firn() {
  local current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD-1]} command=firn at words
  # --flag=value arrives as three words.
  if [[ $current == = ]]; then current=; elif [[ $previous == = ]]; then previous=\${COMP_WORDS[COMP_CWORD-2]}; fi
  for ((at = 1; at < COMP_CWORD; at++)); do
    case "$command \${COMP_WORDS[at]}" in
      ${subcommandPatterns(commands, "|")}) command="$command \${COMP_WORDS[at]}" ;;
    esac
  done
  COMPREPLY=()
  case "$command $previous" in
${commands.flatMap(({ path, flags }) => flags.flatMap((flag) => bashValueCase(path, flag))).join("\n")}
    *) case "$command:$current" in
${commands.flatMap(bashWordCases).join("\n")}
      *) return ;;
    esac ;;
  esac
  compopt +o default 2>/dev/null
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _firn firn
`;
}

function zshFlag({ names, help, value }: Flag): string[] {
  const action = value === "path" ? "_files" : typeof value === "string" ? " " : `(${value.join(" ")})`;
  return names.map((name) => {
    const joint = value === "none" ? "" : name.startsWith("--") ? "=" : "+";
    const described = `*${name}${joint}[${help.replace(/[[\]\\]/g, "\\$&")}]`;
    return quote(value === "none" ? described : `${described}:value:${action}`);
  });
}

function zshCase({ path, flags, words }: CommandModel): string {
  const choices = words.map(({ text, help }: Word) => quote(help ? `${text}:${help}` : text));
  const operands = words.length ? "{_describe command choices}" : "_files";
  const specs = [...flags.flatMap(zshFlag), quote(`*:operand:${operands}`)];
  return `    ${quote(path)})
      choices=(${choices.join(" ")})
      _arguments -s -S \\\n        ${specs.join(" \\\n        ")} ;;`;
}

function zsh(commands: readonly CommandModel[]): string {
  return `#compdef firn
_firn() {
  local command=firn word
  local -a choices
  for word in "\${(@)words[2,CURRENT-1]}"; do
    case "$command $word" in
      ${subcommandPatterns(commands, "|")}) command="$command $word" ;;
    esac
  done
  case $command in
${commands.map(zshCase).join("\n")}
  esac
}
# Loaded from fpath, this file is the function itself.
if [[ $funcstack[1] == _firn ]]; then _firn "$@"; else compdef _firn firn; fi
`;
}

function fishLines({ path, flags, words }: CommandModel): string[] {
  const complete = (what: string, help: string): string =>
    `complete -c firn -n "__firn_is '${path}'" ${what}${help && ` -d ${quoteFish(help)}`}`;
  const takes = ({ value }: Flag): string =>
    typeof value === "string"
      ? { none: "", path: " -r -F", text: " -x" }[value]
      : ` -x -a ${quoteFish(value.join(" "))}`;
  const names = (flag: Flag): string =>
    flag.names.map((name) => name.replace(/^--?/, (dashes) => dashes === "-" ? "-s " : "-l ")).join(" ");
  return [
    ...words.map(({ text, help }) => complete(`-f -a ${quoteFish(text)}`, help)),
    ...flags.map((flag) => complete(names(flag) + takes(flag), flag.help)),
  ];
}

function fish(commands: readonly CommandModel[]): string {
  return `function __firn_is
  set -l command firn
  for word in (commandline -opc)[2..-1]
    if contains -- "$command $word" ${subcommandPatterns(commands, " ")}
      set command "$command $word"
    end
  end
  test "$command" = "$argv[1]"
end
complete -c firn -e
${commands.flatMap(fishLines).join("\n")}
`;
}

export const SCRIPTS: Record<string, (commands: readonly CommandModel[]) => string> = { bash, zsh, fish };
