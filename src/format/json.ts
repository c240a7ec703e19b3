import * as v from "valibot";
import { DamageError } from "../base/errors.ts";
import { fromUtf8 } from "../base/buffers.ts";
import { BLOB_ID_PATTERN } from "./ids.ts";
import { checkRequirements } from "./versions.ts";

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
