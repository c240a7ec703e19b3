// A passphrase that the user gave beforehand: in a file, by a command, or in the environment.
import { resolve } from "node:path";
import { KiB } from "../base/buffers.ts";
import { ChildFailure, readChild } from "../base/child_process.ts";
import { UsageError } from "../base/errors.ts";
import { MINUTE } from "../base/time.ts";
import { decodeText, readTextFile, splitLines } from "../files/text_file.ts";
import type { Values } from "../settings/setting.ts";
import type { REPOSITORY } from "../settings/table.ts";
import type { Environment } from "../store/store_options.ts";

type Asker = { env: Environment; signal: AbortSignal };

export interface PassphraseFlags
  extends Pick<Values<typeof REPOSITORY>, "passphraseFile" | "passphraseCommand" | "passEnv"> {
  /** Where the command runs: the config file's folder, if it came from there. */
  workingDirectory?: string;
}

const MAX_PASSPHRASE_BYTES = 64 * KiB;
/** The command may be waiting for a person to unlock a password manager. */
const COMMAND_TIMEOUT_MS = 10 * MINUTE;

function filledLines(text: string): string[] {
  return splitLines(text).filter((line) => line.trim() !== "");
}

/** Spaces at either end are dropped, whatever the source: nobody can see them, and editors add and strip them. */
function onlyLine(lines: readonly string[], origin: string): string {
  if (lines.length === 1) return lines[0].trim();
  throw new UsageError(
    "bad-passphrase",
    lines.length === 0
      ? `${origin} holds no passphrase.`
      : `${origin} holds ${lines.length} lines; a passphrase is one.`,
  );
}

export function readPassphraseFile(path: string): string {
  return onlyLine(filledLines(readTextFile(path, "the passphrase file", MAX_PASSPHRASE_BYTES)), path);
}

/** `origin` names the text in an error. */
export function passphraseIn(text: string, origin: string): string {
  return onlyLine(filledLines(text.replace(/^\ufeff/, "")), origin);
}

/** An empty variable counts as not set. */
export function passphraseFromEnvironment(
  { env }: { env: Environment },
  variable: string,
): string | undefined {
  return env[variable] ? passphraseIn(env[variable], variable) : undefined;
}

async function runPassphraseCommand(
  { env, signal }: Asker,
  command: string,
  { workingDirectory: cwd, passEnv }: PassphraseFlags,
): Promise<string> {
  const shell = Deno.build.os === "windows" ? ["cmd", "/c"] : ["/bin/sh", "-c"];
  const stdout = await readChild([...shell, command], {
    ...{ env, passEnv, cwd, signal, timeout: COMMAND_TIMEOUT_MS, maxBytes: MAX_PASSPHRASE_BYTES },
    ...{ stdin: "inherit", keepsTerminal: true, rawArguments: true },
  }).catch((error) => {
    if (!(error instanceof ChildFailure)) throw error;
    throw new UsageError("bad-passphrase", `The passphrase command failed: it ${error.message}.`);
  });
  // Password managers print notes below the first line.
  const origin = "The passphrase command's output";
  return onlyLine(filledLines(decodeText(stdout, origin)).slice(0, 1), origin);
}

/** The passphrase from a file, a command or the environment, if the user gave one. */
export async function givenPassphrase(
  asker: Asker,
  flags: PassphraseFlags,
): Promise<string | undefined> {
  if (flags.passphraseFile !== undefined) return readPassphraseFile(flags.passphraseFile);
  if (flags.passphraseCommand !== undefined) {
    return await runPassphraseCommand(asker, flags.passphraseCommand, flags);
  }
  return passphraseFromEnvironment(asker, "FIRN_PASSPHRASE");
}

/** Returns what `givenPassphrase` would, but only from a source that can safely be read twice. */
export function passphraseAtHand(asker: { env: Environment }, flags: PassphraseFlags): string | undefined {
  const { passphraseFile: file, passphraseCommand: command } = flags;
  if (file === undefined) {
    return command === undefined ? passphraseFromEnvironment(asker, "FIRN_PASSPHRASE") : undefined;
  }
  // A pipe can be read only once. On macOS, so can a file that stands behind /dev/stdin.
  return !file.startsWith("/dev/") && Deno.statSync(file).isFile ? readPassphraseFile(file) : undefined;
}

/** Names what `givenPassphrase` takes. A command is not quoted, because it may hold the passphrase itself. */
export function passphraseOrigin({ env }: { env: Environment }, flags: PassphraseFlags): string | undefined {
  if (flags.passphraseFile !== undefined) return `the passphrase in ${resolve(flags.passphraseFile)}`;
  if (flags.passphraseCommand !== undefined) return "the passphrase from the passphrase command";
  return env.FIRN_PASSPHRASE ? "the passphrase in FIRN_PASSPHRASE" : undefined;
}
