// The recovery sheet: a repository's secrets and settings as numbered lines that can be retyped from paper.
import { hash } from "node:crypto";
import { UsageError } from "../base/errors.ts";
import { splitLines } from "../files/text_file.ts";
import type { RepositorySettings } from "./repository_config.ts";
import type { Secrets } from "./secrets.ts";

export const SHEET_LINES = 9;
const DIGITS_PER_LINE = 16;
const CHECK_DIGITS = 4;
const SETTINGS = /^(hot|cool|cold|archive)\/(hot|cool|cold)(?:\/([a-z0-9]{1,64}))?$/;
/** What PKCS #8 puts before an X25519 key. */
const PKCS8_PREFIX = "302e020100300506032b656e04220420";

export interface Sheet {
  secrets: Secrets;
  settings: RepositorySettings;
}

/** It covers the line's number, so that lines cannot change places unseen. */
function checkDigits(number: number, value: string): string {
  return hash("sha256", `firn 1 sheet ${number} ${value}`, "hex").slice(0, CHECK_DIGITS);
}

/** The numbered lines. `secrets` must be those of a full key. */
export function encodeSheet({ secrets, settings: { dataTier, indexTier, region } }: Sheet): string[] {
  const digits = (secrets.master + secrets.privateKey!).match(RegExp(`.{${DIGITS_PER_LINE}}`, "g"))!;
  const values = [...digits, [dataTier, indexTier, ...region ? [region] : []].join("/")];
  return values.map((value, at) => {
    const shown = at < digits.length ? value.match(/.{4}/g)!.join(" ") : value;
    return `${at + 1}: ${shown.padEnd(19)}   ${checkDigits(at + 1, value)}`;
  });
}

/** Letters that are no hex digits, but look like one on paper. */
function asHex(text: string): string {
  return text.replace(/o/g, "0").replace(/[il]/g, "1");
}

/** No message repeats any of the sheet, which is a secret. */
function badSheet(problem: string): UsageError {
  return new UsageError("bad-sheet", `${problem} Nothing was changed.`);
}

/** What a line holds, given what follows its number; undefined if that fails the line's check. */
export function lineValue(number: number, typed: string): string | undefined {
  const text = typed.toLowerCase().replace(/[\s\p{Pd}]/gu, "");
  const body = text.slice(0, -CHECK_DIGITS);
  const value = number < SHEET_LINES ? asHex(body) : body;
  const fits = number < SHEET_LINES ? /^[0-9a-f]{16}$/.test(value) : SETTINGS.test(value);
  return fits && checkDigits(number, value) === asHex(text.slice(-CHECK_DIGITS)) ? value : undefined;
}

function named(numbers: readonly number[]): string {
  return `${numbers.length === 1 ? "Line" : "Lines"} ${numbers.join(", ")} of the recovery sheet`;
}

/** The values of the numbered lines, wherever they stand among other text. */
export function sheetValues(text: string): string[] {
  const numbers = Array.from({ length: SHEET_LINES }, (_, at) => at + 1);
  const lines = splitLines(text).flatMap((line) => {
    const match = /^[\s>]*([1-9])(?:\s*[:.)]|\s)(.*)$/s.exec(line);
    return match ? [{ number: Number(match[1]), value: lineValue(Number(match[1]), match[2]) }] : [];
  });
  if (lines.length === 0) {
    throw badSheet(
      `This is not a recovery sheet: it has no lines that start with "1:" to "${SHEET_LINES}:".`,
    );
  }
  const valuesOf = (number: number): string[] => [
    ...new Set(lines.flatMap((line) => line.number === number ? line.value ?? [] : [])),
  ];
  const lacking = numbers.filter((number) => valuesOf(number).length === 0);
  const mistyped = lacking.filter((number) => lines.some((line) => line.number === number));
  if (mistyped.length > 0) {
    const verb = mistyped.length === 1 ? "has" : "have";
    throw badSheet(
      `${named(mistyped)} ${verb} a wrong, missing or extra character. Compare with the original.`,
    );
  }
  if (lacking.length > 0) {
    throw badSheet(
      `${named(lacking)} ${lacking.length === 1 ? "is" : "are"} missing. Each starts with its number.`,
    );
  }
  if (numbers.some((number) => valuesOf(number).length > 1)) {
    throw badSheet("This holds more than one recovery sheet. Give only the one for this repository.");
  }
  return numbers.flatMap(valuesOf);
}

async function publicKeyOf(privateKey: string): Promise<string> {
  const bytes = Uint8Array.fromHex(PKCS8_PREFIX + privateKey);
  const key = await crypto.subtle.importKey("pkcs8", bytes, "X25519", true, ["deriveBits"]);
  return Uint8Array.fromBase64((await crypto.subtle.exportKey("jwk", key)).x!, { alphabet: "base64url" })
    .toHex();
}

/** `values` are those of all lines, in order. */
export async function decodeSheet(values: readonly string[]): Promise<Sheet> {
  const [master, privateKey] = [values.slice(0, 4).join(""), values.slice(4, 8).join("")];
  const [, dataTier, indexTier, region] = SETTINGS.exec(values[8])!;
  return {
    secrets: { master, publicKey: await publicKeyOf(privateKey), privateKey },
    settings: { dataTier, indexTier, region } as RepositorySettings,
  };
}
