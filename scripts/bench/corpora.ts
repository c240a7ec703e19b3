import { createHash } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { pipeline, run } from "../measure/process.ts";
import { filesOf, sizeOf, writeRandom } from "../measure/trees.ts";
import type { Workspace } from "../measure/workspace.ts";

export const CORPORA = ["tree", "tar", "random"] as const;
export type CorpusName = typeof CORPORA[number];

export interface CorpusFlags {
  tree?: string;
  tar?: string;
  randomFiles: number;
}

export interface Corpus {
  name: CorpusName;
  folder: string;
  files: number;
  bytes: number;
  /** The file in the middle of the walk, for `cat`. */
  oneFile: string;
  /** The same with 100 bytes inserted in the middle. Only the tar file has this. */
  edited?: string;
}

const TREE_PACKAGE = "linux-source-6.1";
const RANDOM_FILE_BYTES = 5_000_000;
export const EDITS_A_NIGHT = 200;

async function sourceTree(workspace: Workspace, flags: CorpusFlags): Promise<string> {
  if (flags.tree) return resolve(flags.tree);
  const download = workspace.folder("download");
  const folder = join(download, TREE_PACKAGE);
  if (existsSync(folder)) return folder;
  console.error(
    `Fetching Debian's ${TREE_PACKAGE} with apt-get. --tree names a copy that is unpacked already.`,
  );
  await run({
    ...pipeline(
      'apt-get download "$1"; dpkg -x "$1"_*.deb package; tar -xf "package/usr/src/$1.tar.xz"',
      TREE_PACKAGE,
    ),
    cwd: download,
    env: Deno.env.toObject(),
  });
  return folder;
}

/** A copy, because the nights edit it. */
async function tree(workspace: Workspace, flags: CorpusFlags): Promise<string> {
  const folder = workspace.folder("corpus", "tree");
  await run({ args: ["cp", "-a", `${await sourceTree(workspace, flags)}/.`, folder] });
  await run({ args: ["chmod", "-R", "u+w", folder] });
  return folder;
}

async function tar(workspace: Workspace, flags: CorpusFlags): Promise<string> {
  const folder = workspace.folder("corpus", "tar");
  const file = join(folder, "tree.tar");
  if (flags.tar) await Deno.copyFile(flags.tar, file);
  else await run({ args: ["tar", "-C", await sourceTree(workspace, flags), "-cf", file, "."] });
  return folder;
}

async function random(workspace: Workspace, { randomFiles }: CorpusFlags): Promise<string> {
  const folder = workspace.folder("corpus", "random");
  for (let number = 0; number < randomFiles; number++) {
    using file = await Deno.create(join(folder, `${number}.bin`));
    writeRandom(file, RANDOM_FILE_BYTES);
  }
  return folder;
}

async function withInsertion(workspace: Workspace, folder: string, bytes: number): Promise<string> {
  const edited = workspace.folder("corpus", "edited");
  const script = '{ head -c "$3" "$1"; head -c 100 /dev/urandom; tail -c "+$(($3 + 1))" "$1"; } >"$2"';
  await run(pipeline(script, join(folder, "tree.tar"), join(edited, "tree.tar"), `${Math.floor(bytes / 2)}`));
  return edited;
}

export async function prepareCorpus(
  name: CorpusName,
  workspace: Workspace,
  flags: CorpusFlags,
): Promise<Corpus> {
  const folder = await { tree, tar, random }[name](workspace, flags);
  const size = sizeOf(folder);
  const edited = name === "tar" ? await withInsertion(workspace, folder, size.bytes) : undefined;
  return { name, folder, ...size, oneFile: filesOf(folder)[size.files >> 1], edited };
}

/** Adds a line to files all over the tree. The night's number decides which, so every run edits the same. */
export function editForNight({ folder }: Corpus, night: number): void {
  const files = filesOf(folder);
  for (let edit = 0; edit < EDITS_A_NIGHT && files.length > 0; edit++) {
    const draw = createHash("sha256").update(`${night} ${edit}`).digest().readUInt32BE();
    const [path] = files.splice(draw % files.length, 1);
    appendFileSync(join(folder, path), `/* night ${night}, edit ${edit} */\n`);
  }
}
