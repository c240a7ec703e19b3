import { Interrupted } from "../../api/outcome.ts";
import { fromUtf8 } from "../../base/buffers.ts";
import { interruptible } from "../../base/concurrency.ts";
import { UsageError } from "../../base/errors.ts";
import type { Session } from "../command.ts";

export function canAsk(): boolean {
  return Deno.stdin.isTerminal() && Deno.stderr.isTerminal();
}

const CTRL_C = 3;
const CTRL_D = 4;
const CTRL_U = 21;
const NEWLINE = 10;
const RETURN = 13;
const BACKSPACES = [8, 127];

function startsCharacter(byte: number): boolean {
  return byte >> 6 !== 0b10;
}

/** Byte by byte, so that what was typed ahead is left for the next question. */
async function readLine(signal: AbortSignal, lineEnds: readonly number[]): Promise<string> {
  const typed: number[] = [];
  for (const one = new Uint8Array(1);;) {
    const count = await interruptible(() => Deno.stdin.read(one), signal);
    const [byte] = one;
    if (count === null || byte === CTRL_C || byte === CTRL_D) throw new Interrupted(130);
    if (lineEnds.includes(byte)) return fromUtf8(Uint8Array.from(typed));
    if (byte === CTRL_U) typed.length = 0;
    else if (BACKSPACES.includes(byte)) typed.length = Math.max(0, typed.findLastIndex(startsCharacter));
    else typed.push(byte);
  }
}

/** Call these only if `canAsk()`. */
export async function ask({ output, signal }: Session, question: string): Promise<string> {
  output.flush();
  output.prompt(question);
  return (await output.withoutProgress(() => readLine(signal, [NEWLINE]))).trim();
}

export async function confirm(session: Session, question: string): Promise<boolean> {
  return /^y(es)?$/i.test(await ask(session, `${question} [y/N] `));
}

export async function askSecret({ output, signal }: Session, question: string): Promise<string> {
  Deno.stdin.setRaw(true);
  try {
    output.prompt(question);
    return await output.withoutProgress(() => readLine(signal, [NEWLINE, RETURN]));
  } finally {
    Deno.stdin.setRaw(false);
    output.prompt("\n");
  }
}

/** Asks twice for a new passphrase. */
export async function choosePassphrase(session: Session): Promise<string> {
  session.output.prompt(
    "Choose a passphrase, and keep a copy somewhere other than this machine:\nwithout it, nobody can restore anything.\n",
  );
  for (let tries = 0; tries < 3; tries++) {
    const passphrase = (await askSecret(session, "New passphrase: ")).trim();
    if (passphrase === "") session.output.prompt("The passphrase cannot be empty.\n");
    else if (passphrase === (await askSecret(session, "The same again: ")).trim()) return passphrase;
    else session.output.prompt("The two passphrases differ.\n");
  }
  throw new UsageError("no-passphrase", "No passphrase was chosen, so nothing was changed.");
}
