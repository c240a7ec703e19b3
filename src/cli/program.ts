import { Command, CommanderError } from "commander";
import manifest from "../../deno.json" with { type: "json" };
import { EXIT, failureOf, Interrupted } from "../api/outcome.ts";
import { commandFirst, usageError } from "./command_line.ts";
import { COMMANDS } from "./commands.ts";
import { Finished } from "./define.ts";
import type { Session } from "./session.ts";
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
    .description("Deduplicated, compressed, encrypted backups to Azure Blob Storage or a directory.")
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
  const session: Session = { output, env, signal: interruptSignal(), entry };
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
