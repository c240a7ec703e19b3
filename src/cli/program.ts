// The command line. This file parses it and ends with an exit code. commands.ts lists the commands, and each is a
// thin file in commands/: it runs a job of the API through job.ts, and prints the result through terminal/.
import { Command, CommanderError } from "commander";
import manifest from "../../deno.json" with { type: "json" };
import { EXIT, failureOf, Interrupted } from "../api/outcome.ts";
import { UsageError } from "../base/errors.ts";
import { Finished, type Session } from "./command.ts";
import { COMMANDS } from "./commands.ts";
import { githubReport } from "./terminal/github_report.ts";
import { ClosedPipe, Output } from "./terminal/output.ts";

const EXAMPLES = `
Examples:
  firn archive ~/photos --repo /mnt/backup/firn
  firn archive /srv --repo azure://acme/backups --tier cold
  firn restore ~/restored --repo /mnt/backup/firn

Run "firn COMMAND --help" for a command's flags and examples.`;

/** How long an interrupted job may take to tidy up. Stopping at any moment is safe. */
const GRACE_MS = 10_000;

/** `wanted` says which commands get their flags and action; the others are only listed. */
export async function buildProgram(session: Session, wanted: (name: string) => boolean): Promise<Command> {
  const program = new Command("firn")
    .description("Deduplicated, compressed, encrypted backups to Azure, S3, SFTP or a folder.")
    .version(manifest.version)
    .addHelpText("after", EXAMPLES)
    .configureOutput({ outputError: () => {} })
    .exitOverride();
  for (const [name, summary, load] of COMMANDS) {
    const command = program.command(name).summary(summary);
    if (wanted(name)) (await load()).define(command, session);
  }
  return program;
}

const SIGHUP = 1;
const SIG_IGN = 1n;

/** Returns whether hang-ups were ignored already, as they are under `nohup`. Children inherit the setting. */
function ignoreHangUps(): boolean {
  const library = Deno.build.os === "darwin" ? "libSystem.B.dylib" : "libc.so.6";
  const libc = Deno.dlopen(library, { signal: { parameters: ["i32", "usize"], result: "usize" } });
  return libc.symbols.signal(SIGHUP, SIG_IGN) === SIG_IGN;
}

function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  const listen = (name: Deno.Signal, exitCode: Interrupted["exitCode"]): void =>
    Deno.addSignalListener(name, () => {
      if (controller.signal.aborted) return;
      controller.abort(new Interrupted(exitCode));
      setTimeout(() => Deno.exit(exitCode), GRACE_MS);
    });
  const hasHangUps = Deno.build.os !== "windows";
  // With its first listener Deno takes over SIGHUP too, and would die of it. So ask before, and set it after.
  const isUnderNohup = hasHangUps && ignoreHangUps();
  listen("SIGINT", 130);
  listen("SIGTERM", 143);
  if (isUnderNohup) ignoreHangUps();
  else if (hasHangUps) listen("SIGHUP", 129);
  return controller.signal;
}

/** Runs one command line, and gives the exit code. `entry` is the module that workers start from. */
export async function runProgram(commandLine: readonly string[], entry: string): Promise<number> {
  const args = commandFirst(commandLine);
  const env = Deno.env.toObject();
  const named = COMMANDS.find(([name]) => name === args[args[0] === "help" ? 1 : 0])?.[0];
  const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  const output = new Output({ json: own.includes("--json") }, env, githubReport(env, named));
  const session: Session = {
    output,
    env,
    signal: interruptSignal(),
    entry,
    wholeProgram: () => buildProgram(session, () => true),
  };
  try {
    try {
      await (await buildProgram(session, (name) => name === named)).parseAsync(args, { from: "user" });
      return EXIT.ok;
    } finally {
      output.flush();
    }
  } catch (thrown) {
    if (thrown instanceof Finished) return thrown.exitCode;
    if (thrown instanceof ClosedPipe) return EXIT.ok;
    if (thrown instanceof CommanderError && /help|version/.test(thrown.code)) {
      return thrown.exitCode && EXIT.usage;
    }
    const { exitCode, ...failure } = failureOf(
      session,
      thrown instanceof CommanderError ? usageError(thrown, named) : thrown,
    );
    output.error(failure.error.message);
    if (failure.error.code !== "output-failed") output.summary(failure, []);
    return exitCode;
  }
}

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

function usageError({ message }: CommanderError, command: string | undefined): UsageError {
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
