import { fromUtf8, KiB } from "../../src/base/buffers.ts";

export interface Invocation {
  args: string[];
  cwd?: string;
  env?: Record<string, string>;
}

export interface Measurement {
  /** Until the program has ended and its writes are on disk. */
  seconds: number;
  /** In all threads and the kernel. */
  cpuSeconds: number;
  /** In the first thread alone, as last seen before the program ended. */
  mainThreadSeconds: number;
  /** The largest resident set of any one process. */
  peakBytes: number;
  stdout: string;
}

/** Only these reach a measured program, so that no setting of the user's changes what it does. */
const INHERITED = ["PATH", "HOME", "LANG", "DENO_DIR"];

const SAMPLE_EVERY_MS = 20;

/** A pipeline with `args` as $1 and so on. */
export function pipeline(script: string, ...args: string[]): Invocation {
  return { args: ["bash", "-o", "pipefail", "-ec", script, "bash", ...args] };
}

/** Throws unless the program succeeds. */
export async function run(
  { args, cwd, env }: Invocation,
  onStart?: (pid: number) => void,
): Promise<{ stdout: string; stderr: string }> {
  const inherited = Object.entries(Deno.env.toObject()).filter(([name]) => INHERITED.includes(name));
  const child = new Deno.Command(args[0], {
    args: args.slice(1),
    cwd,
    clearEnv: true,
    env: { ...Object.fromEntries(inherited), ...env },
    stdin: "null",
    stdout: "piped",
    stderr: "piped",
  }).spawn();
  onStart?.(child.pid);
  const { code, stdout, stderr } = await child.output();
  const output = { stdout: fromUtf8(stdout), stderr: fromUtf8(stderr) };
  if (code === 0) return output;
  throw new Error(`${args.join(" ")} exited with ${code}:\n${output.stdout}${output.stderr}`);
}

/** The CPU time of the first thread of a process's child, or 0 while it has none. */
function mainThreadSecondsOfChild(parent: number): number {
  try {
    const child = parseInt(Deno.readTextFileSync(`/proc/${parent}/task/${parent}/children`));
    return parseInt(Deno.readTextFileSync(`/proc/${child}/task/${child}/schedstat`)) / 1e9;
  } catch {
    return 0;
  }
}

/** Needs GNU time. Earlier writes are flushed first, so that no program pays for another's. */
export async function measure(invocation: Invocation): Promise<Measurement> {
  await run({ args: ["sync"] });
  let mainThreadSeconds = 0;
  let sampler: ReturnType<typeof setInterval> | undefined;
  const start = performance.now();
  const args = ["time", "-f", "\n%M %U %S", ...invocation.args];
  const { stdout, stderr } = await run({ ...invocation, args }, (pid) => {
    sampler = setInterval(() => {
      mainThreadSeconds = Math.max(mainThreadSeconds, mainThreadSecondsOfChild(pid));
    }, SAMPLE_EVERY_MS);
  }).finally(() => clearInterval(sampler));
  await run({ args: ["sync"] });
  const seconds = (performance.now() - start) / 1000;
  const [peak, user, system] = stderr.trim().split("\n").at(-1)!.split(" ").map(Number);
  return { seconds, cpuSeconds: user + system, mainThreadSeconds, peakBytes: peak * KiB, stdout };
}
