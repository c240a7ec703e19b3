import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { KiB } from "../../base/buffers.ts";
import { DAY, onLocalClock } from "../../base/time.ts";

const KEPT_DAYS = 14;
const DATED_NAME = /^(\d{4}-\d\d-\d\d)(\.files)?\.log$/;

export function logDirectory(stateDirectory: string): string {
  return join(stateDirectory, "logs");
}

function localTime(time: number): string {
  return onLocalClock(time).toISOString().replace("T", " ");
}

export function removeExpiredLogs(stateDirectory: string): void {
  const directory = logDirectory(stateDirectory);
  const oldestKept = localTime(Date.now() - KEPT_DAYS * DAY).slice(0, 10);
  for (const { name } of Deno.readDirSync(directory)) {
    const date = DATED_NAME.exec(name)?.[1];
    if (date !== undefined && date < oldestKept) rmSync(join(directory, name), { force: true });
  }
}

/** A text file for each day. Runs append whole lines, so several can share it. */
export class DatedLog {
  #pending = "";

  constructor(private readonly stateDirectory: string, private readonly suffix: ".log" | ".files.log") {}

  /** `line` holds no line end. It may wait for `flush`. */
  add(line: string): void {
    this.#pending += `${localTime(Date.now()).slice(0, 19)} ${line}\n`;
    if (this.#pending.length > 64 * KiB) this.flush();
  }

  flush(): void {
    const text = this.#pending;
    if (text === "") return;
    this.#pending = "";
    const directory = logDirectory(this.stateDirectory);
    Deno.mkdirSync(directory, { recursive: true, mode: 0o700 });
    appendFileSync(join(directory, localTime(Date.now()).slice(0, 10) + this.suffix), text, { mode: 0o600 });
  }
}
