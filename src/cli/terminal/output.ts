// The terminal. All that a command prints goes through this file. progress.ts makes the line of progress,
// prompts.ts asks questions, entries.ts formats files, and github_report.ts writes for GitHub Actions.
import { FirnError } from "../../base/errors.ts";
import { systemReason } from "../../files/file_system.ts";
import type { Environment } from "../../store/store_options.ts";
import { KiB, utf8 } from "../../base/buffers.ts";
import { sleepSync } from "../../base/concurrency.ts";
import { jsonLine, printable, wrap } from "../../base/text.ts";
import type { GithubReport } from "./github_report.ts";
import type { Progress } from "../../base/context.ts";
import { ProgressMeter } from "./progress.ts";

interface OutputFlags {
  json?: boolean;
  quiet?: boolean;
  verbose?: boolean;
}

/** Whoever read stdout has had enough, as `head` does. The command ends quietly. */
export class ClosedPipe extends Error {}

const LIVE_INTERVAL_MS = 200;
const PLAIN_INTERVAL_MS = 30_000;
const CLEAR_LINE = "\r\x1b[K";

function writeAll(target: typeof Deno.stdout, bytes: Uint8Array): void {
  for (let at = 0; at < bytes.length;) {
    try {
      at += target.writeSync(bytes.subarray(at));
    } catch (error) {
      if (error instanceof Deno.errors.BrokenPipe) throw new ClosedPipe();
      // Another process may have made a shared pipe non-blocking.
      if (!(error instanceof Deno.errors.WouldBlock)) {
        throw new FirnError("output-failed", `Cannot write the output: ${systemReason(error)}.`);
      }
      sleepSync(5);
    }
  }
}

/** Results go to stdout; progress and warnings to stderr. Every line is made printable on its way out. */
export class Output {
  /** Whether anything has been written to stdout. */
  hasPrinted = false;
  readonly #live: boolean;
  #pending = "";
  #progressShown = false;
  #asking = false;
  #askingMs = 0;

  constructor(
    public flags: OutputFlags,
    private readonly env: Environment,
    private readonly github?: GithubReport,
  ) {
    this.#live = Deno.stderr.isTerminal() && env.TERM !== "dumb";
  }

  /** One row of a listing: a line of JSON, or of text. Throws `ClosedPipe` when nobody reads any more. */
  row(json: () => object, text: () => string): void {
    this.line(this.flags.json ? jsonLine(json()) : text());
  }

  /** What a command lists, which `-q` does not drop: a line for each object of JSON, or the lines of text. */
  listing(json: readonly object[], lines: readonly string[]): void {
    for (const line of this.flags.json ? json.map(jsonLine) : lines) this.line(line);
  }

  /** A line on stdout, whatever the flags. */
  line(text: string): void {
    this.#pending += `${this.#safe(text)}\n`;
    if (this.#pending.length > 32 * KiB) this.flush();
  }

  /** Raw bytes on stdout. */
  bytes(bytes: Uint8Array): void {
    this.flush();
    this.#toStdout(bytes);
  }

  /** A listing that never throws `ClosedPipe`, because the exit code still has to tell how things stand. */
  verdict(json: readonly object[], lines: readonly string[]): void {
    try {
      this.listing(json, lines);
      this.flush();
    } catch (error) {
      if (!(error instanceof ClosedPipe)) throw error;
    }
  }

  /** What a command did: one JSON object, or lines of text unless `-q`. */
  summary(json: object, lines: readonly string[]): void {
    this.verdict([json], this.flags.quiet ? [] : lines);
    if (this.github) this.#toStderr(this.github.summarize(json, lines));
  }

  flush(): void {
    const text = this.#pending;
    this.#pending = "";
    if (text) this.#toStdout(utf8(text));
  }

  /** Drops the lines that have not been written yet. */
  retract(): void {
    this.#pending = "";
  }

  /** Prose on stderr, unless `-q`. */
  note(text: string): void {
    if (!this.flags.quiet) this.#toStderr(`${this.#fit(this.#safe(text))}\n`);
  }

  /** A line on stderr, with `-v`. */
  detail(text: string): void {
    if (this.flags.verbose) this.#toStderr(`${this.#safe(text)}\n`);
  }

  warn(text: string): void {
    if (this.github) return this.#toStderr(this.github.annotation("warning", text));
    const fitted = this.#fit(`warning: ${printable(text)}`);
    this.#toStderr(`${fitted.replace("warning:", this.#label("warning", 33))}\n`);
  }

  /** The message may have several lines. */
  error(message: string): void {
    if (this.github) return this.#toStderr(this.github.annotation("error", message));
    const lines = `error: ${message}`.split("\n").map(printable).map((line) =>
      line[0] === " " ? line : this.#fit(line)
    );
    this.#toStderr(`${lines.join("\n").replace("error:", this.#label("error", 31))}\n`);
  }

  /** Keeps progress off the line on which the user is answering. */
  async withoutProgress<Result>(work: () => Promise<Result>): Promise<Result> {
    const started = performance.now();
    this.#asking = true;
    try {
      return await work();
    } finally {
      this.#asking = false;
      this.#askingMs += performance.now() - started;
    }
  }

  /** A clock in milliseconds that stands still while the user is answering. */
  clock(): number {
    return performance.now() - this.#askingMs;
  }

  /** Text with no line end, for a question. */
  prompt(text: string): void {
    this.#toStderr(text);
  }

  /** Milliseconds between two showings of progress. */
  get progressInterval(): number {
    return this.#live ? LIVE_INTERVAL_MS : PLAIN_INTERVAL_MS;
  }

  /** Shows progress while `work` runs: live on a terminal, else a plain line now and then. */
  async withProgress<Result>(read: () => Progress | undefined, work: () => Promise<Result>): Promise<Result> {
    if (this.flags.quiet) return await work();
    const meter = new ProgressMeter();
    let lastLine = "";
    const show = (): void => {
      const progress = read();
      if (!progress || this.#asking) return;
      const width = this.#live ? this.#columns() - 1 : Infinity;
      const line = this.#safe(meter.line(progress, performance.now(), width));
      if (!this.#live) return line === lastLine ? undefined : this.#toStderr(`${lastLine = line}\n`);
      this.#toStderr(line.slice(0, width));
      this.#progressShown = true;
    };
    meter.line({ phase: "", bytes: 0 }, performance.now());
    const timer = setInterval(show, this.progressInterval);
    try {
      return await work();
    } finally {
      clearInterval(timer);
      this.#toStderr("");
    }
  }

  #safe(text: string): string {
    return this.github ? this.github.inert(printable(text)) : printable(text);
  }

  #columns(): number {
    try {
      return Deno.consoleSize().columns || 80;
    } catch {
      return 80;
    }
  }

  /** Logs keep a message on one line, where it can be searched for. */
  #fit(text: string): string {
    return this.#live ? wrap(text, this.#columns() - 1).join("\n") : text;
  }

  #label(word: string, color: number): string {
    return this.#live && !this.env.NO_COLOR ? `\x1b[1;${color}m${word}:\x1b[0m` : `${word}:`;
  }

  #toStdout(bytes: Uint8Array): void {
    this.#toStderr("");
    this.hasPrinted = true;
    writeAll(Deno.stdout, bytes);
  }

  #toStderr(text: string): void {
    const cleared = this.#progressShown ? CLEAR_LINE + text : text;
    this.#progressShown = false;
    try {
      writeAll(Deno.stderr, utf8(cleared));
    } catch {
      // A closed terminal or a full log must not stop a backup.
    }
  }
}
