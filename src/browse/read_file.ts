import { DamageError, FirnError } from "../base/errors.ts";
import type { Repository } from "../repository/repository.ts";
import type { Visit } from "../repository/tree_reader.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import { type ByteStream, readContent, zeros } from "./content/read_content.ts";

function notAFile({ path, entry: { kind, target } }: Visit): FirnError {
  const what = kind === "directory"
    ? "a folder. `firn ls` lists it, and `firn export` writes it as a tar stream"
    : kind === "symlink"
    ? `a symlink to ${target}. Give the path of the file itself`
    : `a ${kind === "fifo" ? "FIFO" : "device"}, which has no content`;
  return new FirnError("not-a-file", `${path || "."} is ${what}.`);
}

/** One file's bytes. Resolves once they are online. Damage ends them with an error, before any wrong byte. */
export async function readFile(
  repository: Repository,
  retrieval: Retrieval,
  file: Visit,
  signal: AbortSignal,
): Promise<ByteStream> {
  if (file.entry.kind !== "file") throw notAFile(file);
  const { portions, finish } = await readContent(repository, retrieval, () => [[file.entry]], signal);
  async function* bytes(): AsyncGenerator<Uint8Array> {
    for await (const { first, parts, damage } of portions) {
      if (damage) {
        throw new DamageError(
          `Cannot read ${file.path}: ${damage}${first ? "" : " The output is incomplete."} ` +
            "`firn find` lists its other versions.",
        );
      }
      for (const part of parts) yield* typeof part === "number" ? zeros(part) : [part];
    }
  }
  return { bytes: bytes(), finish };
}
