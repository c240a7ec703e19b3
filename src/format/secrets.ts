import { hkdfSync } from "node:crypto";
import * as v from "valibot";
import { type Bytes, randomBytes } from "../base/buffers.ts";
import { Hex32 } from "./json.ts";

/** All that a key unlocks, in hex. A write-only key lacks `privateKey`, and so cannot open file content. */
export const Secrets = v.object({ master: Hex32, publicKey: Hex32, privateKey: v.optional(Hex32) });
export type Secrets = v.InferOutput<typeof Secrets>;

export interface KeyPair {
  publicKey: string;
  privateKey: string;
}

const BASE64URL = { alphabet: "base64url", omitPadding: true } as const;

export function hkdf(secret: Uint8Array, info: string, length: number): Bytes {
  return new Uint8Array(hkdfSync("sha256", secret, new Uint8Array(), info, length));
}

export async function newKeyPair(): Promise<KeyPair> {
  const pair = await crypto.subtle.generateKey("X25519", true, ["deriveBits"]) as CryptoKeyPair;
  const { x, d } = await crypto.subtle.exportKey("jwk", pair.privateKey);
  const toHex = (text: string): string => Uint8Array.fromBase64(text, BASE64URL).toHex();
  return { publicKey: toHex(x!), privateKey: toHex(d!) };
}

/** X25519 between our pair and their public key. */
export async function sharedSecret(ours: KeyPair, theirs: string): Promise<Bytes> {
  const toBase64 = (hex: string): string => Uint8Array.fromHex(hex).toBase64(BASE64URL);
  const jwk = { kty: "OKP", crv: "X25519", x: toBase64(ours.publicKey), d: toBase64(ours.privateKey) };
  const own = await crypto.subtle.importKey("jwk", jwk, "X25519", false, ["deriveBits"]);
  const other = await crypto.subtle.importKey("raw", Uint8Array.fromHex(theirs), "X25519", false, []);
  return new Uint8Array(await crypto.subtle.deriveBits({ name: "X25519", public: other }, own, 256));
}

/** Whether the private key is there, and belongs to the public one. */
export async function isKeyPair({ publicKey, privateKey }: Secrets): Promise<boolean> {
  if (!privateKey) return false;
  const basePoint = "09".padEnd(64, "0");
  return await sharedSecret({ publicKey, privateKey }, basePoint)
    .then((derived) => derived.toHex() === publicKey, () => false);
}

export async function newSecrets(): Promise<Secrets> {
  return { master: randomBytes(32).toHex(), ...await newKeyPair() };
}

/** The id follows from the secrets, so nobody can pass off other secrets under a known id. */
export function repositoryIdOf({ master, publicKey }: Secrets): string {
  return hkdf(Uint8Array.fromHex(master), `firn 1 id ${publicKey}`, 16).toHex();
}
