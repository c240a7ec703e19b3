// What commander does not do for a command line: flags before the command, and hints for common mistakes.
import type { CommanderError } from "commander";
import { UsageError } from "../base/errors.ts";
import { COMMANDS } from "./commands.ts";

const FLAG = /^-[^-]|^--./;
const SWITCH = /^(-[qvhV]+|--(json|quiet|verbose|help|version)|--.*=.*)$/s;
/** Their value may well be a command's name. */
const TAKES_NAME = /^(-r|--(repo|passphrase-file|passphrase-command|cache-dir|config|name|tag|path))$/;

const HINTS: [mistake: RegExp, hint: string][] = [
  [/^unknown command '(backup|create)'/, "To make a backup, use `firn archive`."],
  [/^unknown command 'list'/, "`firn snapshots` lists snapshots, and `firn ls` their files."],
  [/^unknown option '(-p|--pass(word|phrase))'/, "Set FIRN_PASSPHRASE, or pass --passphrase-file."],
  [
    /^too many arguments for 'restore'/,
    "A file to restore goes after --path, and the repository after --repo.",
  ],
  [/^command-argument .* argument 'action'/, "The backup comes first, as in `firn scope photos add 2019`."],
];

/** Flags that come before the command, as in `firn -r DIR archive`, are moved behind it. */
export function commandFirst(args: readonly string[]): string[] {
  const isValue = (flag: string, next = ""): boolean =>
    TAKES_NAME.test(flag) ||
    !(SWITCH.test(flag) || FLAG.test(next) || COMMANDS.some(([name]) => name === next));
  let at = 0;
  while (FLAG.test(args[at] ?? "")) at += isValue(args[at], args[at + 1]) ? 2 : 1;
  if (at === 0 || at >= args.length) return [...args];
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  return [...args.slice(at, end), ...args.slice(0, at), ...args.slice(end)];
}

export function usageError({ message }: CommanderError, command: string | undefined): UsageError {
  // What was not understood may be a secret, as in --passphrase=…, -p… or a stray URL with a SAS.
  const text = message.replace(/^error: /, "")
    .replace(/^(unknown option '(?:-[^-]|--[^=']*(?==))).*'/s, "$1'")
    .replace(/^(option '--pass-env <name>') argument '.*' is invalid\./s, "$1:")
    .replace(/^(too many arguments.*? got \d+):.*/s, "$1.");
  const hints = HINTS.filter(([mistake]) => mistake.test(text)).map(([, hint]) => hint);
  return new UsageError(
    "usage",
    [text, ...hints, `See "firn ${command ? `${command} ` : ""}--help".`].join("\n"),
  );
}
