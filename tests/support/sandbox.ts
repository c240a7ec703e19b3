// Runs whole commands as a user would, each test in a folder of its own.
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

const NOBODY = 65534;
const decoder = new TextDecoder();
const builtBundle = Deno.env.get("FIRN_TEST_BUNDLE");

interface RunOptions {
  /** Added to the sandbox's variables; undefined removes one. */
  env?: Record<string, string | undefined>;
  /** Fails the test, with the output, unless the command exits with this code. `null` takes any. Default 0. */
  code?: number | null;
  /** As a user who cannot override permissions. `handOver()` comes first. */
  unprivileged?: boolean;
  cwd?: string;
}

export interface Run {
  code: number;
  stdout: string;
  stderr: string;
  bytes: Uint8Array;
}

/** Text or bytes make a file, `null` a folder, `{ link }` a symlink. */
type Tree = Record<string, string | Uint8Array | null | { link: string }>;

let denoDirectory: string | undefined;

/** Deno's own cache, which moving HOME would otherwise move too. */
function denoDir() {
  return denoDirectory ??= Deno.env.get("DENO_DIR") ??
    JSON.parse(
      decoder.decode(new Deno.Command(Deno.execPath(), { args: ["info", "--json"] }).outputSync().stdout),
    )
      .denoDir;
}

export class Sandbox {
  readonly root = Deno.realPathSync(Deno.makeTempDirSync({ prefix: "firn-test-" }));
  readonly source = this.path("source");
  readonly repo = this.path("repo");
  readonly cache = this.path("cache");
  /** With no FIRN_PASSPHRASE, `archive()` makes a repository without one, which opens faster. */
  readonly env: Record<string, string | undefined> = {
    PATH: Deno.env.get("PATH"),
    SYSTEMROOT: Deno.env.get("SYSTEMROOT"),
    HOME: this.path("home"),
    TZ: "UTC",
    NO_COLOR: "1",
    DENO_NO_UPDATE_CHECK: "1",
    DENO_DIR: denoDir(),
    AWS_EC2_METADATA_DISABLED: "true",
    FIRN_REPO: this.repo,
    FIRN_CACHE_DIR: this.cache,
    FIRN_STATE_DIR: this.path("state"),
    XDG_CONFIG_HOME: this.path("home/.config"),
  };
  #targets = 0;

  constructor(tree: Tree = {}) {
    Deno.mkdirSync(this.source);
    this.write(tree);
  }

  path(...names: string[]) {
    return join(this.root, ...names);
  }

  write(tree: Tree, root = this.source) {
    for (const [name, value] of Object.entries(tree)) {
      const path = join(root, name);
      Deno.mkdirSync(value === null ? path : dirname(path), { recursive: true });
      if (typeof value === "string") Deno.writeTextFileSync(path, value);
      else if (value instanceof Uint8Array) Deno.writeFileSync(path, value);
      else if (value) Deno.symlinkSync(value.link, path);
    }
  }

  /** The program and its arguments, for a test that has to start it in its own way. */
  commandLine(args: string[], unprivileged = false) {
    if (unprivileged && Deno.uid() === 0) {
      return [this.path("bin/deno"), "run", "-A", "--no-config", this.path("bin/firn.js"), ...args];
    }
    const program = builtBundle ? ["--no-config", join(CHECKOUT, builtBundle)] : [join(CHECKOUT, "main.ts")];
    return [Deno.execPath(), "run", "-A", ...program, ...args];
  }

  variables(extra: RunOptions["env"] = {}) {
    const all = Object.entries({ ...this.env, ...extra }).filter(([, value]) => value !== undefined);
    return Object.fromEntries(all) as Record<string, string>;
  }

  spawn(args: string[], { env, unprivileged, cwd }: RunOptions = {}) {
    const [program, ...rest] = this.commandLine(args, unprivileged);
    const drop = unprivileged && Deno.uid() === 0;
    return new Deno.Command(program, {
      args: rest,
      cwd: cwd ?? this.root,
      clearEnv: true,
      env: this.variables({ ...drop ? { DENO_DIR: this.path("home/deno") } : {}, ...env }),
      stdin: "null",
      stdout: "piped",
      stderr: "piped",
      ...drop ? { uid: NOBODY, gid: NOBODY } : {},
    }).spawn();
  }

  /** Starts a command on a terminal, whose keyboard is `stdin` and whose screen is `stdout`. Linux only. */
  spawnOnTerminal(args: string[]) {
    const line = this.commandLine(args).map((word) => `'${word}'`).join(" ");
    return new Deno.Command("script", {
      args: ["-qec", line, "/dev/null"],
      cwd: this.root,
      clearEnv: true,
      env: this.variables({ TERM: "xterm" }),
      stdin: "piped",
      stdout: "piped",
    }).spawn();
  }

  async firn(args: string[], options: RunOptions = {}): Promise<Run> {
    const output = await this.spawn(args, options).output();
    const { code, stdout: bytes } = output;
    const run = { code, bytes, stdout: decoder.decode(bytes), stderr: decoder.decode(output.stderr) };
    const shown = `firn ${args.join(" ")} exited with ${code}:\n${run.stdout.slice(0, 4000)}${run.stderr}`;
    if (options.code !== null) assert.equal(code, options.code ?? 0, shown);
    assert.doesNotMatch(run.stderr, /^\s+at .*:\d+|Something unexpected/m, shown);
    return run;
  }

  /** The object that a command prints with `--json`, with its `stderr` and `code` added. */
  async json([command, ...args]: string[], options?: RunOptions) {
    const end = args.includes("--") ? args.indexOf("--") : args.length;
    const { stdout, stderr, code } = await this.firn([command, ...args.toSpliced(end, 0, "--json")], options);
    return { ...JSON.parse(stdout), stderr, code };
  }

  /** The objects of a command that prints one a line. */
  async rows(args: string[], options?: RunOptions) {
    const { stdout } = await this.firn([...args, "--json"], options);
    return stdout.split("\n").filter(Boolean).map((line) => JSON.parse(line));
  }

  /** Archives `source`, creating the repository if need be. */
  archive(args: string[] = [], options?: RunOptions) {
    const hasPassphrase = this.variables(options?.env).FIRN_PASSPHRASE !== undefined;
    return this.json(["archive", this.source, ...hasPassphrase ? [] : ["--no-passphrase"], ...args], options);
  }

  /** Restores into a new folder, and gives its path. */
  async restore(args: string[] = [], options?: RunOptions) {
    const target = this.path(`target-${++this.#targets}`);
    await this.firn(["restore", target, ...args], options);
    return target;
  }

  /** The names of the repository's blobs in one folder, such as `data`. */
  blobs(folder: string) {
    try {
      return [...Deno.readDirSync(join(this.repo, folder))].map(({ name }) => `${folder}/${name}`).sort();
    } catch (error) {
      if (error instanceof Deno.errors.NotFound) return [];
      throw error;
    }
  }

  dropCache() {
    Deno.removeSync(this.cache, { recursive: true });
  }

  /** Gives all in the sandbox to the unprivileged user, with a copy of the program that this user can reach. */
  handOver() {
    if (Deno.uid() !== 0) return;
    const bin = this.path("bin");
    if (!Deno.readDirSync(this.root).some(({ name }) => name === "bin")) {
      Deno.mkdirSync(bin);
      shell('ln "$1" "$2" 2>/dev/null || cp "$1" "$2"', Deno.execPath(), join(bin, "deno"));
      if (builtBundle) Deno.copyFileSync(join(CHECKOUT, builtBundle), join(bin, "firn.js"));
      else shell('cd "$1" && "$2" bundle -q -o "$3/firn.js" main.ts', CHECKOUT, Deno.execPath(), bin);
    }
    shell(
      `find "$1" -path "$2" -prune -o ! -user ${NOBODY} -exec chown -h ${NOBODY}:${NOBODY} {} +`,
      this.root,
      bin,
    );
  }

  [Symbol.dispose]() {
    if (Deno.uid()) shell('chmod -R u+rwX "$1"', this.root);
    Deno.removeSync(this.root, { recursive: true });
  }
}

/** Runs a script that must succeed, with `args` as $1 and so on, and gives its output, a character a byte. */
export function shell(script: string, ...args: string[]) {
  const { code, stdout, stderr } = new Deno.Command("bash", { args: ["-ec", script, "bash", ...args] })
    .outputSync();
  assert.equal(code, 0, `${script}\n${decoder.decode(stderr)}`);
  return Array.from(stdout, (byte) => String.fromCharCode(byte)).join("");
}
