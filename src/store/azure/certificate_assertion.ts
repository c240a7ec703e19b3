import { Buffer } from "node:buffer";
import { constants, createHash, createPrivateKey, type KeyObject, sign } from "node:crypto";
import { systemReason } from "../../files/file_system.ts";
import { signInError } from "./account.ts";

const LIFETIME_SECONDS = 600;

interface ClientCertificate {
  /** A PEM file that holds the certificate and its private key. */
  path: string;
  password?: string;
}

/**
 * Proves to `tokenUrl` that we hold the client's certificate. `ClientCertificateCredential` cannot:
 * it hands the whole file to `createPrivateKey`, which in Deno takes a lone key only.
 */
export function certificateAssertion(file: ClientCertificate, client: string, tokenUrl: string): string {
  const { certificate, key } = readCertificate(file);
  const now = Math.floor(Date.now() / 1000);
  const header = {
    alg: "PS256",
    typ: "JWT",
    "x5t#S256": createHash("sha256").update(certificate).digest("base64url"),
  };
  const claims = {
    aud: tokenUrl,
    iss: client,
    sub: client,
    jti: crypto.randomUUID(),
    nbf: now,
    exp: now + LIFETIME_SECONDS,
  };
  const encode = (part: object): string => Buffer.from(JSON.stringify(part)).toString("base64url");
  const signed = `${encode(header)}.${encode(claims)}`;
  const signature = sign("sha256", Buffer.from(signed), {
    key,
    padding: constants.RSA_PKCS1_PSS_PADDING,
    saltLength: 32,
  });
  return `${signed}.${signature.toString("base64url")}`;
}

function readCertificate({ path, password }: ClientCertificate): { certificate: Uint8Array; key: KeyObject } {
  try {
    const text = Deno.readTextFileSync(path);
    const certificate = /-----BEGIN CERTIFICATE-----([^-]+)/.exec(text)?.[1];
    const key = /-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----/s.exec(text)?.[0];
    if (!certificate || !key) throw new Error("it must hold a certificate and its private key, in PEM form");
    return {
      certificate: Buffer.from(certificate, "base64"),
      key: createPrivateKey({ key, passphrase: password }),
    };
  } catch (error) {
    throw signInError(
      `${path} cannot be used: ${systemReason(error)}. ` +
        "Check AZURE_CLIENT_CERTIFICATE_PATH and AZURE_CLIENT_CERTIFICATE_PASSWORD.",
    );
  }
}
