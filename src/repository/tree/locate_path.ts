import { FirnError, UsageError } from "../../base/errors.ts";
import { nameFromBytes, nameToBytes, parseRelativePath, type RelativePath } from "../../files/names.ts";
import { shortId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { TreeReader, Visit } from "./tree_reader.ts";

const ESCAPE = /\\(?:([\\nrt])|x([0-9a-f]{2})|u([0-9a-f]{4}))/gi;
const NAMED: Record<string, string> = { "\\": "\\", n: "\n", r: "\r", t: "\t" };

/** Undoes the escapes of a printed path, which are the only way to type a name that is not UTF-8. */
export function unescapePath(text: string): string {
  const unescaped = text.replace(ESCAPE, (whole, named, byte, unit) => {
    const code = parseInt(byte ?? unit, 16);
    return named ? NAMED[named] ?? whole : String.fromCharCode(byte && code >= 0x80 ? 0xdc00 + code : code);
  });
  return nameFromBytes(nameToBytes(unescaped));
}

/** What follows the snapshot's source in a path that was typed in full. */
export function belowSource({ source }: Pick<Snapshot, "source">, text: string): string | undefined {
  const slashed = (path: string): string => Deno.build.os === "windows" ? path.replaceAll("\\", "/") : path;
  const prefix = slashed(source).replace(/\/*$/, "/");
  return prefix.indexOf("/") < prefix.length - 1 && `${slashed(text)}/`.startsWith(prefix)
    ? text.slice(prefix.length)
    : undefined;
}

/** The paths that a user may mean by `text`, the most literal first. */
function spellings(snapshot: Snapshot, text: string): Set<RelativePath> {
  const paths = [text, unescapePath(text)]
    .flatMap((spelling) => [belowSource(snapshot, spelling) ?? [], spelling].flat())
    .flatMap((spelling) => [spelling, spelling.normalize("NFC"), spelling.normalize("NFD")]);
  return new Set(paths.flatMap((path) => parseRelativePath(path) ?? []));
}

/** Finds a path as a user typed it: relative to the source or in full, as printed, in either Unicode form. */
export async function locatePath(trees: TreeReader, snapshot: Snapshot, text = ""): Promise<Visit> {
  const paths = spellings(snapshot, text);
  if (paths.size === 0) {
    throw new UsageError("bad-path", `"${text}" holds "..". Give a path from the top of the snapshot.`);
  }
  for (const path of paths) {
    const visit = await trees.find(snapshot.root, path);
    if (visit) return visit;
  }
  throw new FirnError(
    "no-path",
    `Snapshot ${shortId(snapshot.id)} does not hold "${text}". Paths start below ${snapshot.source}. ` +
      "`firn find` looks through all snapshots.",
  );
}
