import { FirnError } from "../../../base/errors.ts";
import type { Surroundings } from "../../../settings/config/values.ts";
import type { Session } from "../../session.ts";
import { ask } from "../../terminal/prompts.ts";
import { printable, wrap } from "../../../base/text.ts";

export function say({ output }: Session, text: string): void {
  output.prompt(`${wrap(printable(text)).join("\n")}\n`);
}

/** Asks until `accept` takes the answer. An empty answer stands for `suggestion`. */
export async function askUntilValid<Value>(
  session: Session,
  question: string,
  suggestion: string | undefined,
  accept: (answer: string) => Value | Promise<Value>,
): Promise<Value> {
  while (true) {
    const typed = await ask(session, printable(`${question}${suggestion ? ` [${suggestion}]` : ""}: `));
    // File managers put quotes around a path that is dragged into a terminal.
    const answer = typed.replace(/^(["'])(.+)\1$/, "$2") || suggestion;
    try {
      if (answer) return await accept(answer);
    } catch (error) {
      if (!(error instanceof FirnError)) throw error;
      say(session, error.message.replace(/^it /, "It "));
    }
  }
}

/** A path in an answer is relative to where the user stands, not to the config file. */
export function here({ env }: Session): Surroundings {
  return { directory: ".", env };
}
