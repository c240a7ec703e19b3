import { UsageError } from "../../../base/errors.ts";
import type { ArchiveFlags } from "./flags.ts";

export function refuse(message: string): never {
  throw new UsageError("usage", `${message}\nSee "firn archive --help".`);
}

export function checkFlags(operands: readonly string[], flags: ArchiveFlags): void {
  if (flags.removeLocal && !flags.writePointers) refuse("--remove-local needs --write-pointers.");
  if (flags.removeOnly?.length && !flags.removeLocal) refuse("--remove-only needs --remove-local.");
  if (flags.as !== undefined) {
    if (operands.length === 0) refuse("--as needs a command after --.");
    if (flags.name === undefined) refuse("--as needs --name.");
  } else if (operands.length === 0 || operands[0] === "") refuse("Give the folder to archive.");
  else if (operands.length > 1) {
    refuse(
      "Give one folder, or --as with a command. The repository goes after --repo. Quote a path or pattern " +
        "that has spaces or *.",
    );
  }
}
