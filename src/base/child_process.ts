// The one way to start another program. It gets none of firn's secrets, and its time and output have limits.
import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";

type Variables = Record<string, string | undefined>;

/** By whose they are. docs/security.md lists them. */
export const SECRET_VARIABLES = {
  firn: ["FIRN_PASSPHRASE", "FIRN_NEW_PASSPHRASE", "FIRN_TO_PASSPHRASE"],
  github: ["INPUT_PASSPHRASE", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"],
  azure: [
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_CLIENT_SECRET",
    "AZURE_CLIENT_CERTIFICATE_PASSWORD",
    "IDENTITY_HEADER",
    "MSI_SECRET",
  ],
  // The key's id goes too, because AWS's tools fail on an id without its secret.
  aws: [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
  ],
  restic: [
    "RESTIC_PASSWORD",
    "RESTIC_PASSWORD_FILE",
    "RESTIC_PASSWORD_COMMAND",
    "AZURE_ACCOUNT_KEY",
    "AZURE_ACCOUNT_SAS",
  ],
};

const SECRETS = new Set(Object.values(SECRET_VARIABLES).flat());
const LOCATIONS = new Set(["FIRN_REPO", "INPUT_REPO"]);
const HOLDS_CREDENTIAL = /(^|[?&;])(sig|AccountKey|SharedAccessSignature)=|:\/\/[^/]*:[^/]*@/i;

const IS_WINDOWS = Deno.build.os === "windows";
/** Deno takes a file descriptor as a child's stream, though its types do not say so. */
const OWN_STDERR = 2 as unknown as "inherit";
/** A longer timer would fire at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** Between the request to end and the kill. */
const GRACE_MS = 5000;
/** For a child to end by itself once its input has ended, and for the last of its complaints to arrive. */
const LINGER_MS = 1000;
const POLL_MS = 25;
const KEPT_STDERR_BYTES = 4096;

export interface ChildOptions {
  env: Variables;
  /** The secrets that the child may have. */
  passEnv?: readonly string[];
  cwd?: string;
  /** Ends the child and all that it has started. */
  signal?: AbortSignal;
  /** In milliseconds, or `Infinity`. */
  timeout: number;
  /** Lets the child ask on the terminal, and hear Ctrl-C. Otherwise it gets a process group of its own. */
  keepsTerminal?: boolean;
  stdin?: "inherit";
  /** On Windows, the arguments are a line for `cmd` and must not be quoted again. */
  rawArguments?: boolean;
}

/** The message goes on from the program's name, as in "exited with 2". It never holds an argument. */
export class ChildFailure extends Error {
  /** Some of what the child wrote there, if that was kept. */
  stderr = "";

  constructor(readonly kind: "start" | "exit" | "timeout" | "output", message: string) {
    super(message);
  }
}

function withoutSecrets({ env, passEnv = [] }: ChildOptions): Record<string, string> {
  // Windows ignores the letter case of a variable's name.
  const passed = new Set(passEnv.map((name) => name.toUpperCase()));
  const isKept = (name: string, value: string): boolean =>
    passed.has(name) || !(SECRETS.has(name) || (LOCATIONS.has(name) && HOLDS_CREDENTIAL.test(value)));
  return Object.fromEntries(
    Object.entries(env).filter((pair): pair is [string, string] =>
      pair[1] !== undefined && isKept(pair[0].toUpperCase(), pair[1])
    ),
  );
}

/** Whether the process, or with a negative id the group, was there. */
function send(id: number, signal: Deno.Signal | 0): boolean {
  try {
    Deno.kill(id, signal);
    return true;
  } catch {
    return false;
  }
}

/** What one of the system's own tools prints, or nothing where it is missing. */
async function askSystem(program: string, args: string[], options: ChildOptions): Promise<string> {
  try {
    const env = withoutSecrets({ ...options, passEnv: [] });
    const signal = AbortSignal.timeout(GRACE_MS);
    const { stdout } = await new Deno.Command(program, { args, env, clearEnv: true, signal }).output();
    return Buffer.from(stdout).toString();
  } catch {
    return "";
  }
}

/** A child that keeps the terminal shares firn's process group, so its descendants have to be looked up. */
async function withDescendants(pid: number, options: ChildOptions): Promise<number[]> {
  const table = await askSystem("ps", ["-A", "-o", "pid=", "-o", "ppid="], options);
  const children = Map.groupBy(table.matchAll(/(\d+) +(\d+)/g), (row) => Number(row[2]));
  const family = new Set([pid]);
  for (const parent of family) children.get(parent)?.forEach((row) => family.add(Number(row[1])));
  return [...family];
}

/** A running program. Disposing of it ends it, and all that it has started, unless it has finished. */
class Child implements AsyncDisposable {
  readonly spawned: Deno.ChildProcess;
  #isFinished = false;

  constructor(
    [program, ...args]: readonly string[],
    private readonly options: ChildOptions,
    streams: Pick<Deno.CommandOptions, "stdin" | "stdout" | "stderr">,
  ) {
    options.signal?.throwIfAborted();
    if (![program, ...args, options.cwd ?? ""].every((word) => word.isWellFormed())) {
      throw new ChildFailure("start", "could not be started (its arguments and its folder must be UTF-8)");
    }
    try {
      this.spawned = new Deno.Command(program, {
        args,
        cwd: options.cwd,
        clearEnv: true,
        env: withoutSecrets(options),
        detached: !IS_WINDOWS && !options.keepsTerminal,
        windowsRawArguments: options.rawArguments,
        stdin: options.stdin ?? "null",
        ...streams,
      }).spawn();
    } catch (error) {
      const reason = error instanceof Deno.errors.NotFound
        ? "no such program"
        : (error as Error).message.replace(/^Failed to spawn '.*': | \(os error.*/gs, "");
      throw new ChildFailure("start", `could not be started (${reason})`);
    }
  }

  /** Waits for `work`, until the time limit or the signal. */
  async within<Result>(work: Promise<Result>, complaint = "did not finish in time"): Promise<Result> {
    const { signal, timeout } = this.options;
    const { promise: stopped, reject } = Promise.withResolvers<never>();
    const abort = (): void => reject(signal!.reason);
    const expire = (): void => reject(new ChildFailure("timeout", complaint));
    const timer = timeout > LONGEST_TIMER_MS ? undefined : setTimeout(expire, timeout);
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    try {
      return await Promise.race([stopped, work]);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  async succeeded(): Promise<void> {
    const { success, code, signal } = await this.spawned.status;
    this.#isFinished = true;
    if (!success) throw new ChildFailure("exit", signal ? `was ended by ${signal}` : `exited with ${code}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#isFinished) return;
    const { spawned: { pid }, options } = this;
    if (IS_WINDOWS) return void await askSystem("taskkill", ["/pid", String(pid), "/t", "/f"], options);
    let left = options.keepsTerminal ? await withDescendants(pid, options) : [-pid];
    left = left.filter((id) => send(id, "SIGTERM"));
    for (let waited = 0; left.length > 0 && waited < GRACE_MS; waited += POLL_MS) {
      await sleep(POLL_MS);
      left = left.filter((id) => send(id, 0));
    }
    // Nothing waits for the kill: a process that hangs on a dead mount may outlast it.
    for (const id of left) send(id, "SIGKILL");
  }
}

/** Lets go of a pipe when disposed of, because a child's own children can hold it open for ever. */
function readerOf(pipe: ReadableStream<Uint8Array>): ReadableStreamDefaultReader<Uint8Array> & Disposable {
  const reader = pipe.getReader();
  return Object.assign(reader, { [Symbol.dispose]: () => void reader.cancel().catch(() => {}) });
}

/** Keeps the first `limit` bytes. What follows is dropped, unless `onExcess` throws. */
async function readUpTo(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  limit: number,
  onExcess?: () => never,
): Promise<Uint8Array> {
  const kept = new Uint8Array(limit);
  let size = 0;
  for (let part; (part = (await reader.read()).value); size += part.length) {
    if (size + part.length > limit) onExcess?.();
    if (size < limit) kept.set(part.subarray(0, limit - size), size);
  }
  return kept.subarray(0, size);
}

/** Runs a program whose output joins firn's stderr, with no pipe between that a daemon could hold open. */
export async function runChild(command: readonly string[], options: ChildOptions): Promise<void> {
  await using child = new Child(command, options, { stdout: OWN_STDERR, stderr: "inherit" });
  await child.within(child.succeeded());
}

/** Returns what a program prints, if it succeeds. With `keepsStderr`, its complaints go into the failure. */
export async function readChild(
  command: readonly string[],
  options: ChildOptions & { maxBytes: number; keepsStderr?: boolean },
): Promise<Uint8Array> {
  const { maxBytes, keepsStderr } = options;
  await using child = new Child(command, options, {
    stdout: "piped",
    stderr: keepsStderr ? "piped" : "inherit",
  });
  using stdout = readerOf(child.spawned.stdout);
  using stderr = keepsStderr ? readerOf(child.spawned.stderr) : undefined;
  const refuse = (): never => {
    throw new ChildFailure("output", `printed more than ${maxBytes / 1024} KiB`);
  };
  const read = async (): Promise<Uint8Array> => {
    const [output, complaint] = await Promise.all([
      readUpTo(stdout, maxBytes, refuse),
      stderr && readUpTo(stderr, KEPT_STDERR_BYTES),
    ]);
    await child.succeeded().catch((failure: ChildFailure) => {
      throw Object.assign(failure, { stderr: Buffer.from(complaint ?? []).toString() });
    });
    return output;
  };
  return await child.within(read());
}

/**
 * Yields a program's output of any length, no faster than it is taken, and fails unless the program succeeds.
 * Here the time limit is for each wait for more output.
 */
export async function* streamChild(
  command: readonly string[],
  options: ChildOptions,
): AsyncGenerator<Uint8Array> {
  await using child = new Child(command, options, { stdout: "piped", stderr: "inherit" });
  using stdout = readerOf(child.spawned.stdout);
  const silent = "printed nothing for too long";
  for (let part; (part = (await child.within(stdout.read(), silent)).value);) yield part;
  await child.within(child.succeeded(), silent);
}

/** A program that answers what it is sent, for as long as it is needed. */
export interface Conversation {
  /** Writes go out in the order of the calls. */
  write(bytes: Uint8Array): Promise<void>;
  /** Returns undefined once the program's output has ended. */
  read(): Promise<Uint8Array | undefined>;
  /** Waits for the program to end, and says how it did, with the last of its complaints. */
  ending(): Promise<ChildFailure>;
  /** Ends the program and all that it has started. `gently` first gives it a moment to end by itself. */
  end(gently: boolean): Promise<void>;
}

/** The caller keeps the time, and must call `end`. */
export function talkToChild(
  command: readonly string[],
  options: Omit<ChildOptions, "timeout" | "signal" | "stdin">,
): Conversation {
  const streams = { stdin: "piped", stdout: "piped", stderr: "piped" } as const;
  const child = new Child(command, { ...options, timeout: Infinity }, streams);
  const stdin = child.spawned.stdin.getWriter();
  const [stdout, stderr] = [readerOf(child.spawned.stdout), readerOf(child.spawned.stderr)];
  let complaints = Buffer.alloc(0);
  const listening = (async () => {
    for (let part; (part = (await stderr.read()).value);) {
      complaints = Buffer.concat([complaints, part]).subarray(-KEPT_STDERR_BYTES);
    }
  })().catch(() => {});
  const exit = child.succeeded().then(
    () => new ChildFailure("exit", "ended"),
    (failure: ChildFailure) => failure,
  );
  const briefly = (work: Promise<unknown>): Promise<unknown> =>
    Promise.race([work, sleep(LINGER_MS, undefined, { ref: false })]);
  return {
    write: (bytes) => stdin.write(bytes),
    read: async () => (await stdout.read()).value,
    async ending(): Promise<ChildFailure> {
      const failure = await exit;
      await briefly(listening);
      return Object.assign(failure, { stderr: complaints.toString() });
    },
    async end(gently): Promise<void> {
      using _stdout = stdout, _stderr = stderr;
      stdin.close().catch(() => {});
      if (gently) await briefly(exit);
      await child[Symbol.asyncDispose]();
    },
  };
}
