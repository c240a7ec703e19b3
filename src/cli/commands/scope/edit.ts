import { existsSync } from "node:fs";
import { localPath, type RelativePath, ROOT } from "../../../files/names.ts";
import type { Scope } from "../../../files/scope.ts";
import { replaceFile } from "../../../settings/config/replace_file.ts";
import type { Session } from "../../session.ts";
import { printablePath } from "../../../base/text.ts";

/** Includes or excludes the paths, saves the scope, and says what that changed. */
export function editScope(
  { output }: Session,
  { source, file, name }: { source: string; file: string; name: string },
  old: Scope,
  paths: readonly RelativePath[],
  include: boolean,
): void {
  const scope = paths.reduce((scope, path) => scope.with(path, include), old);
  const changed = scope.toText() !== old.toText() || !existsSync(file);
  if (changed) replaceFile(file, scope.toText());
  for (const path of paths.filter((path) => !existsSync(localPath(source, path)))) {
    output.warn(`There is no ${localPath(source, path)} now. The rule applies once there is.`);
  }
  const state = include ? "included" : "excluded";
  const hint = scope.coverage(ROOT) === "excluded"
    ? `Nothing is left, so runs fail until you add a path:\n  firn scope ${name} add PATH`
    : include && old.coverage(ROOT) === "included"
    ? `All is included unless removed. To keep only some paths, start with:\n  firn scope ${name} remove .`
    : "";
  const rules = scope.rules.map(({ path, include }) => ({ path, include }));
  output.summary({ status: changed ? "changed" : "unchanged", file, rules }, [
    ...paths.map((path) =>
      `${printablePath(path)} ${old.coverage(path) === state ? "was already" : "is now"} ${state}.`
    ),
    ...hint ? hint.split("\n") : [],
    `The rules are in ${file}.`,
  ]);
}
