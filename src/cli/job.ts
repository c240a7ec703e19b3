// The one way in which a command runs a job of the API. It makes the context and the connection, shows
// progress and notices on the terminal, and asks the questions there.
import { type CommonEvent, type JobContext, type Watcher, withContext } from "../api/job.ts";
import { type Caller, Connection, type ConnectionSettings, type Questions } from "../api/open.ts";
import type { Notice } from "../base/context.ts";
import type { Quote } from "../retrieval/estimate.ts";
import type { RetrievalEvent } from "../retrieval/options.ts";
import { consentQuestion, quoteLines, retrievalNotice } from "../retrieval/price_text.ts";
import type { Session } from "./command.ts";
import { askSecret, canAsk, choosePassphrase, confirm } from "./terminal/prompts.ts";

export interface JobOptions<Event> {
  /** Shows the job's own events. Notices, prices and progress need nothing. */
  onEvent?(event: Event): void;
  /** See `ThreadOptions`. */
  baseMemory?: number;
}

/** The terminal as jobs see it. The jobs of one command share it, so that a passphrase is typed once. */
class Terminal {
  readonly #typed = new Map<string, string>();
  #shownQuote = "";

  constructor(private readonly session: Session) {}

  caller(): Caller {
    const { env, output } = this.session;
    const checkpoint = (): () => boolean => {
      const { hasPrinted } = output;
      return () => {
        output.retract();
        return output.hasPrinted === hasPrinted;
      };
    };
    return { env, ask: canAsk() ? this.#questions() : undefined, checkpoint };
  }

  /** Shows what `work` reports. Progress shows while it has a phase. */
  watch<Event, Result>(
    onEvent: ((event: Event) => void) | undefined,
    work: (watcher: Watcher<Event>) => Promise<Result>,
  ): Promise<Result> {
    const { output, signal } = this.session;
    const progress = { phase: "" };
    const emit = (event: Event | CommonEvent | Notice): void => {
      if (!this.#show(event as CommonEvent | Notice)) onEvent?.(event as Event);
    };
    return output.withProgress(
      () => progress.phase ? progress : undefined,
      () => work({ signal, progress, emit }),
    );
  }

  /** Returns false for an event that is the job's own. */
  #show(event: CommonEvent | Notice): boolean {
    const { output } = this.session;
    if (event.kind === "warning") output.warn(event.message);
    else if (event.kind === "note") output.note(event.message);
    else if (event.kind === "detail") output.detail(event.message);
    else if (event.kind === "announcement") output[output.flags.quiet ? "warn" : "note"](event.message);
    else if (event.kind === "retrieval") this.#showRetrieval(event.event);
    else return false;
    return true;
  }

  #showQuote(quote: Quote): void {
    const table = `${quoteLines(quote).join("\n")}\n`;
    if (table !== this.#shownQuote) this.session.output.prompt(this.#shownQuote = table);
  }

  #showRetrieval(event: RetrievalEvent): void {
    const { output } = this.session;
    if (event.kind !== "priced") this.#show(retrievalNotice(event));
    else if (!output.flags.quiet) this.#showQuote(event.quote);
  }

  #questions(): Questions {
    const { session } = this;
    return {
      passphrase: async (location, wasWrong) => {
        if (wasWrong) session.output.prompt("That passphrase is wrong.\n");
        if (wasWrong || !this.#typed.has(location)) {
          this.#typed.set(location, (await askSecret(session, "Passphrase: ")).trim());
        }
        return this.#typed.get(location)!;
      },
      newPassphrase: async (location) => {
        const passphrase = await choosePassphrase(session);
        if (location !== undefined) this.#typed.set(location, passphrase);
        return passphrase;
      },
      lendTerminal: (work) => {
        // An empty prompt takes the progress off its line.
        session.output.prompt("");
        return session.output.withoutProgress(work);
      },
      confirm: (question) => confirm(session, question),
      consent: (quote) => {
        this.#showQuote(quote);
        return confirm(session, consentQuestion(quote));
      },
    };
  }
}

/** Runs a job that needs no repository, or that makes its own connections. */
export function runLocalJob<Result, Event = never>(
  session: Session,
  job: (context: Watcher<Event>, caller: Caller) => Result | Promise<Result>,
  onEvent?: (event: Event) => void,
): Promise<Result> {
  const terminal = new Terminal(session);
  return terminal.watch(onEvent, async (watcher) => await job(watcher, terminal.caller()));
}

/**
 * Runs a job on the repository that the flags name, and returns its result for the command to print. A job that
 * yields is printed inside `job`. `EXIT_CODES` turns an outcome into the exit code.
 */
export async function runJob<Result, Event = never>(
  session: Session,
  flags: ConnectionSettings & { workers?: number },
  job: (context: JobContext<Event>, connection: Connection) => Promise<Result>,
  { onEvent, baseMemory }: JobOptions<Event> = {},
): Promise<Result> {
  const terminal = new Terminal(session);
  const connection = new Connection(flags, terminal.caller());
  await connection.deriveEarly();
  const threads = { entry: session.entry, workers: flags.workers, baseMemory };
  return await terminal.watch(
    onEvent,
    (watcher) => withContext(watcher, threads, (context) => job(context, connection)),
  );
}
