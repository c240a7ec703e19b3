import { fromUtf8, KiB } from "../../src/base/buffers.ts";

export interface Invocation {
  args: string[];
  cwd?: string;
  env?: Record<string, string>;
}

export interface Measurement {
  seconds: number;
  /** The largest resident set of any one process. */
  peakBytes: number;
  stdout: string;
}

/** Only these reach a measured program, so that no setting of the user's changes what it does. */
const INHERITED = ["PATH", "HOME", "LANG", "DENO_DIR"];

/** A pipeline with `args` as $1 and so on. */
export function pipeline(script: string, ...args: string[]): Invocation {
  return { args: ["bash", "-o", "pipefail", "-ec", script, "bash", ...args] };
}

/** Throws unless the program succeeds. */
export async function run({ args, cwd, env }: Invocation): Promise<{ stdout: string; stderr: string }> {
  const inherited = Object.entries(Deno.env.toObject()).filter(([name]) => INHERITED.includes(name));
  const { code, stdout, stderr } = await new Deno.Command(args[0], {
    args: args.slice(1),
    cwd,
    clearEnv: true,
    env: { ...Object.fromEntries(inherited), ...env },
    stdin: "null",
  }).output();
  const output = { stdout: fromUtf8(stdout), stderr: fromUtf8(stderr) };
  if (code === 0) return output;
  throw new Error(`${args.join(" ")} exited with ${code}:\n${output.stdout}${output.stderr}`);
}

/** Needs GNU time. Earlier writes are flushed first, so that no program pays for another's. */
export async function measure(invocation: Invocation): Promise<Measurement> {
  await run({ args: ["sync"] });
  const start = performance.now();
  const { stdout, stderr } = await run({ ...invocation, args: ["time", "-f", "\n%M", ...invocation.args] });
  const seconds = (performance.now() - start) / 1000;
  return { seconds, peakBytes: Number(stderr.trim().split("\n").at(-1)) * KiB, stdout };
}
