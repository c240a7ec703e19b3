import { DamageError } from "../base/errors.ts";
import { type Bytes, concat, randomBytes, release, utf8 } from "../base/buffers.ts";

const CIPHER = "ChaCha20-Poly1305";
/** Starts all but frames: version 1, then key epoch 0 in two bytes. A format that uses others says so in `requires`. */
const HEADER = Uint8Array.of(1, 0, 0);
const NONCE_BYTES = 12;
const BODY_START = HEADER.length + NONCE_BYTES;

export const SEAL_OVERHEAD = BODY_START + 16;

export function sealingKey(raw: Bytes): Promise<CryptoKey> {
  return crypto.subtle.importKey("raw-secret", raw, CIPHER, false, ["encrypt", "decrypt"]);
}

function parameters(header: Uint8Array, iv: Bytes, context: string): AesGcmParams {
  return { name: CIPHER, iv, additionalData: concat([header, utf8(context)]) };
}

/** Frames lie end to end in a pack, where fixed bytes would show each one's size, and so a file's. */
export function randomHeader(): Bytes {
  return randomBytes(HEADER.length);
}

/** Encrypts `plain` so that it opens only with the same key and `context`. */
export async function seal(key: CryptoKey, context: string, plain: Bytes, header = HEADER): Promise<Bytes> {
  const nonce = randomBytes(NONCE_BYTES);
  const body = new Uint8Array(await crypto.subtle.encrypt(parameters(header, nonce, context), key, plain));
  const sealed = concat([header, nonce, body]);
  release(body);
  return sealed;
}

/** `subject` names the bytes in the error. */
export async function unseal(
  key: CryptoKey,
  context: string,
  sealed: Bytes,
  subject: string,
): Promise<Bytes> {
  if (sealed.length < SEAL_OVERHEAD) throw new DamageError(`${subject} is cut short.`);
  const cipher = parameters(
    sealed.subarray(0, HEADER.length),
    sealed.slice(HEADER.length, BODY_START),
    context,
  );
  try {
    return new Uint8Array(await crypto.subtle.decrypt(cipher, key, sealed.subarray(BODY_START)));
  } catch {
    throw new DamageError(`${subject} fails authentication.`);
  }
}
