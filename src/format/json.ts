// What all JSON in a repository has in common: the types of its fields, and the check for a newer format.
import * as v from "valibot";
import { fromUtf8 } from "../base/buffers.ts";
import { DamageError, FirnError } from "../base/errors.ts";
import { BLOB_ID_PATTERN } from "./ids.ts";

export const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
export const BlobId = v.pipe(v.string(), v.regex(BLOB_ID_PATTERN));
export const Hex32 = v.pipe(v.string(), v.regex(/^[0-9a-f]{64}$/));
export const IsoTime = v.pipe(v.string(), v.isoTimestamp());

const Requirements = v.object({ requires: v.array(v.string()) });

/** Parses JSON from a store. `subject` names it in errors. Fields that the schema lacks are passed over. */
export function parseJson<Schema extends v.GenericSchema>(
  schema: Schema,
  bytes: Uint8Array,
  subject: string,
): v.InferOutput<Schema> {
  let value: unknown;
  try {
    value = JSON.parse(fromUtf8(bytes));
  } catch {
    throw new DamageError(`${subject} is not valid JSON.`);
  }
  // First, as a later version may have changed anything else.
  if (v.is(Requirements, value)) checkRequirements(value.requires, subject);
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  throw new DamageError(
    `${subject} has a missing or wrong field: ${v.getDotPath(result.issues[0]) ?? "all"}.`,
  );
}

export const FORMAT = 1;

export function newerFormatError(what: string): FirnError {
  return new FirnError("newer-format", `${what}, which this version of firn does not know. Upgrade firn.`);
}

/** Format 1 defines no optional feature yet, so any entry comes from a later version. */
function checkRequirements(requires: readonly string[], subject: string): void {
  if (requires.length > 0) throw newerFormatError(`${subject} requires "${requires[0].slice(0, 80)}"`);
}
