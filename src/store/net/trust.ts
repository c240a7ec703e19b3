// Which certificate authorities firn trusts, for every server that it talks to.
import { X509Certificate } from "node:crypto";
import { delimiter, join } from "node:path";
import tls from "node:tls";
import { UsageError } from "../../base/errors.ts";
import { systemReason } from "../../files/file_system.ts";
import { MiB } from "../../base/buffers.ts";
import type { Environment } from "../store_options.ts";

/** A system's whole bundle has a quarter of a megabyte. */
const MAX_FILE_BYTES = 16 * MiB;
const PEM = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/**
 * In PEM: the public authorities that are built in, the system's store, and those of `caFile`.
 * `SSL_CERT_FILE` and `SSL_CERT_DIR` take the place of the system's store.
 */
export function trustedAuthorities(env: Environment, caFile: string | undefined): string[] {
  const { SSL_CERT_FILE: file, SSL_CERT_DIR: folders } = env;
  const found = [
    ...tls.getCACertificates(),
    ...file || folders ? [] : systemStore(),
    ...file ? requireFile(file, `SSL_CERT_FILE (${file})`) : [],
    ...folders ? folders.split(delimiter).flatMap(readFolder) : [],
    ...caFile === undefined ? [] : requireFile(caFile, `the CA file ${caFile}`),
  ];
  return [...new Set(found.map((pem) => pem.trim()))];
}

/** A store that cannot be read only matters for a private CA, and the connection then says so. */
function systemStore(): string[] {
  try {
    return tls.getCACertificates("system");
  } catch {
    return [];
  }
}

function requireFile(path: string, subject: string): string[] {
  try {
    const certificates = readFile(path);
    if (certificates.length === 0) throw new Error("it holds no certificate in PEM form");
    return certificates;
  } catch (error) {
    throw new UsageError("bad-ca-file", `Cannot use ${subject}: ${systemReason(error)}.`);
  }
}

/** As OpenSSL does, it passes over a missing folder, and over entries that are no certificates. */
function readFolder(folder: string): string[] {
  const orNothing = (read: () => string[]): string[] => {
    try {
      return read();
    } catch {
      return [];
    }
  };
  return orNothing(() => Array.from(Deno.readDirSync(folder), ({ name }) => join(folder, name)))
    .flatMap((path) => orNothing(() => readFile(path)));
}

function readFile(path: string): string[] {
  const { isFile, size } = Deno.statSync(path);
  if (!isFile) throw new Error("it is not a file");
  if (size > MAX_FILE_BYTES) throw new Error(`it is larger than ${MAX_FILE_BYTES / MiB} MiB`);
  return (Deno.readTextFileSync(path).match(PEM) ?? []).filter(isCertificate);
}

/** The runtime ends the whole process when a connection is given a damaged certificate. */
function isCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0;
  } catch {
    return false;
  }
}
