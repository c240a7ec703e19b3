import { isAbsolute, relative } from "node:path";
import { parseRelativePath, type RelativePath } from "../files/names.ts";

/** A path as it was typed: from the source's root, or in full under one of `roots`. Undefined if it is outside. */
export function pathInSource(typed: string, roots: readonly string[]): RelativePath | undefined {
  const spellings = isAbsolute(typed) ? roots.map((root) => relative(root, typed)) : [typed];
  return spellings.filter((path) => !isAbsolute(path)).map(parseRelativePath).find((path) =>
    path !== undefined
  );
}
