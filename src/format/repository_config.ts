import * as v from "valibot";
import { type Bytes, fromUtf8, KiB, utf8 } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import { type Tier, TIERS } from "../store/tariff.ts";
import { BlobId, Count, FORMAT, Hex32, newerFormatError, parseJson } from "./json.ts";
import type { Keyring } from "./keyring.ts";

export const MAX_CONFIG_BYTES = 64 * KiB;

export interface RepositorySettings {
  /** Where file content goes unless a run says otherwise. */
  dataTier: Tier;
  /** Where metadata goes. */
  indexTier: Exclude<Tier, "archive">;
  /** The region whose prices apply, in letters and digits alone. */
  region?: string;
}

export interface RepositoryConfig extends RepositorySettings {
  id: string;
}

/** What one flipped bit makes of the digit 1. Only the MAC tells these from a later format. */
const FLIPPED_FORMATS = [3, 5, 9];

const Versioned = v.looseObject({ format: Count });

const StoredConfig = v.object({
  format: v.picklist([FORMAT, ...FLIPPED_FORMATS]),
  id: BlobId,
  requires: v.array(v.string()),
  dataTier: v.picklist(TIERS),
  indexTier: v.picklist(["hot", "cool", "cold"]),
  region: v.optional(v.pipe(v.string(), v.regex(/^[a-z0-9]{1,64}$/))),
  mac: Hex32,
});

export function encodeConfig({ dataTier, indexTier, region }: RepositorySettings, keys: Keyring): Bytes {
  const fields = { format: FORMAT, id: keys.repositoryId, requires: [], dataTier, indexTier, region };
  return utf8(
    `${JSON.stringify({ ...fields, mac: keys.signer("config")(JSON.stringify(fields)) }, null, 2)}\n`,
  );
}

/** What it says is not to be trusted before `authenticateConfig`. */
export function decodeConfig(bytes: Uint8Array): RepositoryConfig {
  const fields = parseJson(Versioned, bytes, "config");
  if (fields.format > FORMAT && !v.is(StoredConfig, fields)) throw laterFormat(fields.format);
  const { id, dataTier, indexTier, region } = parseJson(StoredConfig, bytes, "config");
  return { id, dataTier, indexTier, region };
}

export function authenticateConfig(bytes: Uint8Array, keys: Keyring): void {
  const { mac, ...fields } = JSON.parse(fromUtf8(bytes));
  const fitsOurFormat = mac === keys.signer("config")(JSON.stringify({ ...fields, format: FORMAT }));
  if (fields.format > FORMAT && !fitsOurFormat) throw laterFormat(fields.format);
  if (fields.format !== FORMAT || !fitsOurFormat) throw new DamageError("config fails authentication.");
}

function laterFormat(format: number): Error {
  return newerFormatError(`This repository has format ${format}`);
}
