import { Argument } from "commander";
import { EXIT } from "../../api/outcome.ts";
import {
  editScope,
  readScopeLevel,
  type ScopeEdit,
  type ScopeLevel,
  type ScopeRow,
} from "../../api/scope.ts";
import { UsageError } from "../../base/errors.ts";
import { printablePath } from "../../base/text.ts";
import { ROOT } from "../../files/names.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { backupNamed, loadConfig } from "../../settings/config/config.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runLocalJob } from "../job.ts";

const MARKS = { included: "[x]", excluded: "[ ]", mixed: "[~]" };

function printLevel({ output }: Session, { folder, children, ...parent }: ScopeLevel): void {
  const row = ({ path, state }: ScopeRow, label: string): void =>
    output.row(() => ({ path, state }), () => `${MARKS[state]} ${state.padEnd(8)}  ${label}`);
  row(parent, printablePath(folder));
  children.forEach((child, at) => {
    const branch = at === children.length - 1 ? "└─" : "├─";
    row(child, `${branch} ${printablePath(child.name)}${child.isFolder ? "/" : ""}`);
  });
}

function printEdit(
  { output }: Session,
  name: string,
  include: boolean,
  { file, isChanged, paths, before, after }: ScopeEdit,
): void {
  const state = include ? "included" : "excluded";
  const hint = after.coverage(ROOT) === "excluded"
    ? `Nothing is left, so runs fail until you add a path:\n  firn scope ${name} add PATH`
    : include && before.coverage(ROOT) === "included"
    ? `Everything is included until you remove it. To keep only some paths, start with:\n  firn scope ${name} remove .`
    : "";
  const rules = after.rules.map(({ path, include }) => ({ path, include }));
  output.summary({ status: isChanged ? "changed" : "unchanged", file, rules }, [
    ...paths.map((path) =>
      `${printablePath(path)} ${before.coverage(path) === state ? "was already" : "is now"} ${state}.`
    ),
    ...hint ? hint.split("\n") : [],
    `The rules are in ${file}.`,
  ]);
}

async function scopeCommand(
  session: Session,
  flags: SettingsOf<"scope">,
  [name, verb, ...paths]: string[],
): Promise<number> {
  const config = loadConfig(session, flags);
  // A mistake in the name comes first: it may have shifted the other words.
  const { command } = backupNamed(config, name).settings;
  if (!command && (verb === "show" ? paths.length > 1 : paths.length === 0)) {
    throw new UsageError("usage", `Write: firn scope NAME ${verb} ${verb === "show" ? "[PATH]" : "PATH…"}`);
  }
  const include = verb === "add";
  await runLocalJob(
    session,
    (context, caller) =>
      verb === "show"
        ? printLevel(session, readScopeLevel(context, caller, { config, name, path: paths[0] }))
        : printEdit(
          session,
          name,
          include,
          editScope(context, caller, { config, name, changes: paths.map((path) => ({ path, include })) }),
        ),
  );
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Choose which parts of a backup's folder to keep, or show one level of it as included, excluded or " +
        "mixed. Ignore patterns apply on top of this.",
    )
    .argument("<name>", "a backup in the config file")
    .addArgument(new Argument("<action>", "what to do").choices(["add", "remove", "show"]))
    .argument("[paths...]", "relative to the backup's folder, or in full");
  addFlags(command, "scope");
  setAction<SettingsOf<"scope">>(command, session, [
    "firn scope home remove Downloads",
    "# Keep only one folder:",
    "firn scope home remove .",
    "firn scope home add docs/2026",
    "firn scope home show docs",
  ], (flags, operands) => scopeCommand(session, flags, operands));
};
