// Runs the bundle against Azurite through the tests' proxy. Both share the machine's cores with firn, and
// Azurite holds the repository in memory. `sftp` runs it beside restic, against the tests' sshd.
import { join, resolve } from "node:path";
import { parsedBy } from "../src/cli/flags.ts";
import { parseCount, parseSize } from "../src/settings/parsers.ts";
import { DEFAULT_CONNECTIONS } from "../src/store/net/network.ts";
import { openStore } from "../src/store/open_store.ts";
import { release } from "../src/base/buffers.ts";
import { type AzureProxy, startAzureProxy } from "../tests/support/azure_proxy.ts";
import { startAzurite } from "../tests/support/azurite.ts";
import { startSshd } from "../tests/support/sshd.ts";
import { startDelayProxy } from "./measure/delay_proxy.ts";
import { measuringCommand } from "./measure/flags.ts";
import { type Invocation, measure, type Measurement, pipeline, run } from "./measure/process.ts";
import { hardware, markdownTable, mebibytes, seconds } from "./measure/report.ts";
import { expectRestored, fingerprint, sizeOf, writeRandom } from "./measure/trees.ts";
import { inWorkspace, PASSPHRASE, remove, type Workspace } from "./measure/workspace.ts";

const MB = 1e6;
const FILE_SIZE = 5 * MB;

interface Bench {
  workspace: Workspace;
  proxy: AzureProxy;
  /** The location and its credentials. */
  env: Record<string, string>;
  connections: number;
}

/** Afterwards `proxy.requests` holds the requests of this command alone. */
function firn({ workspace, proxy, env, connections }: Bench, ...args: string[]): Promise<Measurement> {
  proxy.requests.length = 0;
  const invocation = workspace.firn(workspace.folder("home"), ...args, `--connections=${connections}`);
  return measure({ ...invocation, env: { ...invocation.env, ...env } });
}

async function countRequests(bench: Bench, tree: string): Promise<string> {
  const row = async (work: string): Promise<string[]> => {
    const { peakBytes } = await firn(bench, "archive", tree);
    const { requests } = bench.proxy;
    const writes = requests.filter(({ method }) => method === "PUT" || method === "DELETE");
    const kinds = [...Map.groupBy(requests, ({ operation }) => operation)];
    const detail = kinds.map(([operation, { length }]) => `${length} ${operation}`).join(", ");
    return [work, `${requests.length}`, `${writes.length}`, detail, mebibytes(peakBytes)];
  };
  const rows = [await row("First archive"), await row("No change")];
  remove(bench.workspace.folder("home"));
  return markdownTable(["Work", "Requests", "Writes", "Kinds", "Peak memory"], [
    ...rows,
    await row("No change, empty cache"),
  ]);
}

function transferRow(work: string, bytes: number, time: number, peak = ""): string[] {
  return [work, `${(bytes / MB / time).toFixed(1)} MB/s`, seconds(time), peak];
}

const TRANSFER_HEADER = ["Work", "Rate", "Time", "Peak memory"];

function randomFiles({ workspace }: Pick<Bench, "workspace">, size: number): string {
  const source = workspace.folder("source");
  workspace.needRoom(size);
  for (let offset = 0; offset < size; offset += FILE_SIZE) {
    using file = Deno.createSync(join(source, `${offset}`));
    writeRandom(file, Math.min(FILE_SIZE, size - offset));
  }
  return source;
}

async function upAndDown(bench: Bench, source: string): Promise<string[][]> {
  const target = bench.workspace.folder("target");
  const size = sizeOf(source).bytes;
  bench.workspace.needRoom(size);
  await firn(bench, "init", "--tier=hot");
  const rows: string[][] = [];
  for (const [command, folder] of [["archive", source], ["restore", target]]) {
    const { seconds, peakBytes } = await firn(bench, command, folder);
    rows.push(transferRow(`\`${command}\``, size, seconds, mebibytes(peakBytes)));
  }
  expectRestored(target, fingerprint(source));
  return rows;
}

/** Reads one large file from its start to its end, through a mount. */
async function streamMounted(bench: Bench, size: number): Promise<string[]> {
  const [source, folder] = ["source", "mount"].map((name) => bench.workspace.folder(name));
  bench.workspace.needRoom(size);
  using file = Deno.createSync(join(source, "large"));
  writeRandom(file, size);
  await firn(bench, "init", "--tier=hot");
  await firn(bench, "archive", source);
  bench.proxy.settings.latencyMs = 50;
  const read = async (): Promise<number> => {
    await run(pipeline(`timeout 60 sh -c 'until mountpoint -q "$0"; do sleep 0.1; done' "$1"`, folder));
    const { seconds } = await measure({ args: ["cmp", join(folder, "large"), join(source, "large")] })
      .finally(() => run({ args: ["fusermount3", "-u", folder] }));
    return seconds;
  };
  const [{ peakBytes }, time] = await Promise.all([
    firn(bench, "mount", folder, "--snapshot=latest"),
    read(),
  ]);
  return transferRow("`mount`", size, time, mebibytes(peakBytes));
}

/** What the machine allows: ready blocks through the store alone, with no file read, hashed or sealed. */
async function bareTransfers({ env, connections }: Bench, size: number): Promise<string[][]> {
  const store = await openStore(env.FIRN_REPO, { env, connections, signal: new AbortController().signal });
  const block = new Uint8Array(store.blockSize);
  const names = Array.from({ length: Math.ceil(size / block.length) }, (_, index) => `bare/${index}`);
  const row = async (work: string, transfer: (name: string) => Promise<unknown>): Promise<string[]> => {
    const start = performance.now();
    await Promise.all(names.map(transfer));
    return transferRow(work, names.length * block.length, (performance.now() - start) / 1000);
  };
  return [
    await row("Bare upload", (name) => store.create(name, block)),
    await row("Bare download", (name) => store.read(name, block.length).then(release)),
  ];
}

async function besideRestic(workspace: Workspace, source: string, restic: string): Promise<string> {
  await using sshd = await startSshd();
  using link = await startDelayProxy(sshd.port, 50);
  const [home, target] = [workspace.folder("home"), workspace.folder("target")];
  const size = sizeOf(source).bytes;
  workspace.needRoom(3 * size);
  const firn = (...args: string[]): Invocation =>
    workspace.firn(
      home,
      ...args,
      `--repo=${sshd.location(`${home}/firn`, link.port)}`,
      `--ssh-command=${sshd.command()}`,
    );
  const rival = (...args: string[]): Invocation => ({
    args: [restic, ...args, "-o", `sftp.command=${sshd.command()} -p ${link.port} -s 127.0.0.1 sftp`],
    cwd: source,
    env: {
      RESTIC_REPOSITORY: `sftp:127.0.0.1:${home}/restic`,
      RESTIC_PASSWORD: PASSPHRASE,
      RESTIC_CACHE_DIR: `${home}/restic-cache`,
    },
  });
  const tools = {
    firn: [firn("init"), firn("archive", source), firn("restore", target)],
    restic: [rival("init"), rival("backup", "."), rival("restore", "latest", "--target", target)],
  };
  const rows: string[][] = [];
  for (const [name, [init, archive, restore]] of Object.entries(tools)) {
    await run(init);
    for (const [work, invocation] of Object.entries({ archive, "no change": archive, restore })) {
      const { seconds, peakBytes } = await measure(invocation);
      rows.push(transferRow(`${name}, ${work}`, size, seconds, mebibytes(peakBytes)));
    }
    expectRestored(target, fingerprint(source));
    remove(target);
  }
  return markdownTable(TRANSFER_HEADER, rows);
}

const program = measuringCommand("bench:network", "Measure firn's use of the network.")
  .option(
    "--connections <n>",
    "requests at once",
    parsedBy((text) => parseCount(text, 1)),
    DEFAULT_CONNECTIONS,
  );

/** The task runs in the checkout, wherever it was called from. */
function typedPath(path: string): string {
  return resolve(Deno.env.get("INIT_CWD") ?? "", path);
}

function report(work: (bench: Bench) => Promise<string>): Promise<void> {
  const { dir, connections } = program.opts();
  return inWorkspace(dir, async (workspace) => {
    await using azurite = await startAzurite();
    await using proxy = await startAzureProxy(azurite);
    const { env } = await proxy.container();
    console.log(`${await work({ workspace, proxy, env, connections })}\n${await hardware(workspace.root)}`);
  });
}

program.command("requests").description("count the requests that archiving a tree takes").argument("<tree>")
  .action((tree: string) => report((bench) => countRequests(bench, typedPath(tree))));

program.command("throughput").description("move random data at 50 ms a request and 20 MB/s a connection")
  .argument("[size]", "how much", parsedBy(parseSize), 1000 * MB)
  .action((size: number) =>
    report(async (bench) => {
      Object.assign(bench.proxy.settings, { latencyMs: 50, bytesPerSecond: 20 * MB });
      return markdownTable(TRANSFER_HEADER, [
        ...await upAndDown(bench, randomFiles(bench, size)),
        ...await bareTransfers(bench, size / 2),
      ]);
    })
  );

program.command("mount").description("read a large file through a mount, at 50 ms a request")
  .argument("[size]", "how large", parsedBy(parseSize), 500 * MB)
  .action((size: number) =>
    report(async (bench) => markdownTable(TRANSFER_HEADER, [await streamMounted(bench, size)]))
  );

program.command("memory").description("move data to and from a store that takes 5 MB/s in all")
  .argument("[size]", "how much random data", parsedBy(parseSize), 400 * MB)
  .option("--tree <dir>", "this folder instead")
  .action((size: number, { tree }: { tree?: string }) =>
    report(async (bench) => {
      bench.proxy.settings.bytesPerSecond = 5 * MB / bench.connections;
      const source = tree === undefined ? randomFiles(bench, size) : typedPath(tree);
      return markdownTable(TRANSFER_HEADER, await upAndDown(bench, source));
    })
  );

program.command("sftp").description("move data over SFTP with a round trip of 50 ms, beside restic")
  .argument("[size]", "how much random data", parsedBy(parseSize), 400 * MB)
  .option("--tree <dir>", "this folder instead")
  .option("--restic <program>", "the restic to run", "restic")
  .action((size: number, { tree, restic }: { tree?: string; restic: string }) =>
    inWorkspace(program.opts().dir, async (workspace) => {
      const source = tree === undefined ? randomFiles({ workspace }, size) : typedPath(tree);
      console.log(`${await besideRestic(workspace, source, restic)}\n${await hardware(workspace.root)}`);
    })
  );

await program.parseAsync(Deno.args, { from: "user" });
