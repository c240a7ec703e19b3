import { messageOf } from "../../base/errors.ts";
import { formatCount, printable } from "../../base/text.ts";
import type { Environment } from "../../store/store_options.ts";

/** Commands whose result belongs on the job's page. `key` is not one, as its result can be a secret. */
const SUMMARIZED = ["archive", "restore", "check", "repair", "forget", "prune", "run"];

/** GitHub drops a step's whole summary past 1 MiB. */
const MAX_LINES = 100;
const MAX_LINE_LENGTH = 1000;

/** The action's outputs, and the fields of a result that they come from. */
const OUTPUTS = { "status": "status", "snapshot": "snapshot", "bytes-uploaded": "bytesUploaded" };

/** What firn tells a GitHub Actions runner: annotations, the job summary and the action's outputs. */
export class GithubReport {
  readonly #messages: string[] = [];
  #messageCount = 0;

  constructor(private readonly env: Environment, private readonly command: string | undefined) {}

  /**
   * A runner obeys `::` at the start of a line and `##[` anywhere in one. The escapes used here mean the
   * same inside a JSON string.
   */
  inert(text: string): string {
    return text.replace(/^([^\S\r\n]*:):/gm, "$1\\u003a").replaceAll("##[", "##\\u005b");
  }

  /** The line for stderr that makes a message an annotation. Only an error may have several lines. */
  annotation(level: "warning" | "error", message: string): string {
    const lines = (level === "error" ? message.split("\n") : [message]).map(printable);
    // The error that ends a run is kept, however many warnings came first.
    if (level === "error" || this.#messages.length < MAX_LINES) {
      this.#messages.push(`${level}: ${lines.join(" ")}`);
    }
    this.#messageCount++;
    return `::${level} title=firn::${this.inert(lines.join("\n")).replace(/[%\n]/g, encodeURIComponent)}\n`;
  }

  /** Records a command's result. It gives a line for stderr if that failed, which must not fail the command. */
  summarize(result: object, lines: readonly string[]): string {
    const { GITHUB_STEP_SUMMARY: summaryFile, FIRN_ACTION_OUTPUT: outputFile } = this.env;
    if (!SUMMARIZED.includes(this.command ?? "")) return "";
    try {
      if (outputFile) Deno.writeTextFileSync(outputFile, outputsOf(result), { append: true });
      if (summaryFile) Deno.writeTextFileSync(summaryFile, this.#markdown(result, lines), { append: true });
      return "";
    } catch (error) {
      return this.annotation("warning", `Cannot report the result to GitHub: ${messageOf(error)}`);
    }
  }

  #markdown({ status }: { status?: string }, lines: readonly string[]): string {
    const heading = `### firn ${this.command}${status ? `: ${status}` : ""}\n\n`;
    return heading + codeBlock(lines.slice(0, MAX_LINES), lines.length) +
      codeBlock(this.#messages, this.#messageCount);
  }
}

/** Undefined unless this is a runner. */
export function githubReport(env: Environment, command: string | undefined): GithubReport | undefined {
  return env.GITHUB_ACTIONS === "true" ? new GithubReport(env, command) : undefined;
}

function outputsOf(result: object): string {
  return Object.entries(OUTPUTS).map(([name, field]) =>
    `${name}=${printable(String((result as Record<string, unknown>)[field] ?? ""))}\n`
  ).join("");
}

/** Markdown shows what is in a fence as it is, and no line can close a fence longer than its own backticks. */
function codeBlock(lines: readonly string[], total: number): string {
  if (total === 0) return "";
  const text = lines.map((line) => printable(line).slice(0, MAX_LINE_LENGTH)).join("\n");
  const longest = (text.match(/`+/g) ?? []).reduce((max, run) => Math.max(max, run.length), 2);
  const fence = "`".repeat(longest + 1);
  const rest = total > lines.length ? `The log has ${formatCount(total - lines.length)} more.\n\n` : "";
  return `${fence}text\n${text}\n${fence}\n\n${rest}`;
}
