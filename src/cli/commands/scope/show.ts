import { isFileError } from "../../../files/file_system.ts";
import { MAX_NAMES } from "../../../files/limits.ts";
import {
  childPath,
  compareNames,
  isWithin,
  localPath,
  type RelativePath,
  splitPath,
} from "../../../files/names.ts";
import { openFileSystem } from "../../../files/open_file_system.ts";
import type { Scope } from "../../../files/scope.ts";
import { realPath } from "../../../settings/canonical_location.ts";
import type { Session } from "../../session.ts";
import { printablePath } from "../../../base/text.ts";

const MARKS = { included: "[x]", excluded: "[ ]", mixed: "[~]" };

/** The names in one folder of the source, with those that only a rule knows. True for a folder. */
function childrenOf(
  { output }: Session,
  source: string,
  scope: Scope,
  parent: RelativePath,
): Map<string, boolean> {
  const children = new Map<string, boolean>();
  for (const { path } of scope.rules.filter(({ path }) => path !== parent && isWithin(path, parent))) {
    const [name, ...deeper] = splitPath(path).slice(splitPath(parent).length);
    children.set(name, children.get(name) || deeper.length > 0);
  }
  const files = openFileSystem();
  const folder = localPath(realPath(source), parent);
  try {
    for (const name of files.names(folder, MAX_NAMES)) {
      children.set(name, files.find(`${folder}/${name}`)?.kind === "directory");
    }
  } catch (error) {
    if (!isFileError(error)) throw error;
    if (error.errno !== "ENOTDIR") output.note(`${error.message} Only paths that have rules are shown.`);
  }
  return children;
}

/** Draws one level of the source. */
export function showScope(session: Session, source: string, scope: Scope, parent: RelativePath): void {
  const row = (path: RelativePath, label: string): void => {
    const state = scope.coverage(path);
    session.output.row(() => ({ path, state }), () => `${MARKS[state]} ${state.padEnd(8)}  ${label}`);
  };
  const children = childrenOf(session, source, scope, parent);
  row(parent, printablePath(localPath(source, parent)));
  [...children.keys()].sort(compareNames).forEach((name, at) => {
    const branch = at === children.size - 1 ? "└─" : "├─";
    row(childPath(parent, name), `${branch} ${printablePath(name)}${children.get(name) ? "/" : ""}`);
  });
}
