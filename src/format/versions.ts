import { FirnError } from "../base/errors.ts";

export const FORMAT = 1;

export function newerFormatError(what: string): FirnError {
  return new FirnError("newer-format", `${what}, which this version of firn does not know. Upgrade firn.`);
}

/** Format 1 defines no optional feature yet, so any entry comes from a later version. */
export function checkRequirements(requires: readonly string[], subject: string): void {
  if (requires.length > 0) throw newerFormatError(`${subject} requires "${requires[0].slice(0, 80)}"`);
}
