// Where the server listens, and what that takes: a page that other machines can reach needs a password and TLS.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { hostname as ownName } from "node:os";
import { KiB } from "../base/buffers.ts";
import { UsageError } from "../base/errors.ts";
import { readTextFile, splitLines } from "../files/text_file.ts";
import type { Values } from "../settings/setting.ts";
import type { SERVING } from "../settings/table.ts";

export interface Listening {
  hostname: string;
  port: number;
  tls?: { cert: string; key: string };
  /** Without one, the printed token lets people in. */
  password?: string;
  /** Where a proxy serves the page. */
  proxy?: URL;
  /** Whether a request's `Host`, without its port, is a name of this server. */
  answersTo(name: string): boolean;
  /** Returns the address to open. */
  url(port: number): URL;
}

const DEFAULT_HOST = "127.0.0.1";
const DEFAULT_PORT = 3476;
const MIN_PASSWORD_LENGTH = 8;
const MAX_FILE_BYTES = 256 * KiB;

function isLoopback(name: string): boolean {
  return name === "localhost" || name === "::1" || (isIP(name) === 4 && name.startsWith("127."));
}

/** Takes `HOST:PORT`, `[::1]:PORT`, a host or a port alone, and `:PORT` for all addresses. */
function parseAddress(text: string): { hostname: string; port: number } {
  const bare = text.trim().toLowerCase().replace(/^https?:\/\/(.*?)\/?$/, "$1");
  const [, host, port = DEFAULT_PORT] = /^\d+$/.test(bare)
    ? [bare, DEFAULT_HOST, bare]
    : /^(\[[\da-f:.]+\]|[\w.-]+|(?=:))(?::(\d+))?$/.exec(bare) ?? [];
  if (host === undefined || Number(port) > 65_535) {
    throw new UsageError("bad-value", `--listen takes HOST:PORT, such as ${DEFAULT_HOST}:${DEFAULT_PORT}.`);
  }
  return { hostname: host.replace(/^\[|\]$/g, "") || "0.0.0.0", port: Number(port) };
}

function parseProxy(text: string): URL {
  const url = URL.parse(text.includes("://") ? text : `https://${text.trim()}`);
  if (url?.protocol === "https:") return new URL(url.pathname.replace(/\/*$/, "/"), url.origin);
  throw new UsageError(
    "bad-value",
    "--behind-proxy takes the https address at which your proxy serves the page, such as https://nas.example/firn.",
  );
}

function readPassword(path: string): string {
  const lines = splitLines(readTextFile(path, "the password file", MAX_FILE_BYTES))
    .map((line) => line.trim()).filter(Boolean);
  if (lines.length === 1 && lines[0].length >= MIN_PASSWORD_LENGTH) return lines[0];
  throw new UsageError(
    "bad-password",
    `${path} must hold one line: a password of ${MIN_PASSWORD_LENGTH} characters or more.`,
  );
}

function readTls(certPath: string, keyPath: string): { cert: string; key: string; parsed: X509Certificate } {
  const [cert, key] = [[certPath, "the certificate"], [keyPath, "the TLS key"]]
    .map(([path, what]) => splitLines(readTextFile(path, what, MAX_FILE_BYTES)).join("\n"));
  try {
    const parsed = new X509Certificate(cert);
    if (parsed.checkPrivateKey(createPrivateKey(key))) return { cert, key, parsed };
  } catch {
    // The message below says all that the library's would.
  }
  throw new UsageError(
    "bad-value",
    `${certPath} and ${keyPath} must be a certificate and its private key, in PEM form and with no passphrase.`,
  );
}

export function listeningFor(settings: Values<typeof SERVING>): Listening {
  const { listen = DEFAULT_HOST, passwordFile, tlsCert, tlsKey, behindProxy } = settings;
  const { hostname, port } = parseAddress(listen);
  const isPrivate = isLoopback(hostname) && behindProxy === undefined;
  if ((tlsCert === undefined) !== (tlsKey === undefined)) {
    throw new UsageError("usage", "Give both --tls-cert and --tls-key.");
  }
  const lacking = [
    passwordFile === undefined && "a password: pass --password-file",
    (tlsCert ?? behindProxy) === undefined &&
    "TLS: pass --tls-cert and --tls-key, or --behind-proxy if a proxy provides it",
  ].filter(Boolean);
  if (!isPrivate && lacking.length > 0) {
    throw new UsageError(
      "usage",
      `Other machines could reach this page, so it needs ${lacking.join(". It also needs ")}.`,
    );
  }
  const proxy = behindProxy === undefined ? undefined : parseProxy(behindProxy);
  const tls = tlsCert === undefined ? undefined : readTls(tlsCert, tlsKey!);
  const machine = ownName().toLowerCase();
  const shown = ["0.0.0.0", "::"].includes(hostname)
    ? machine
    : isIP(hostname) === 6
    ? `[${hostname}]`
    : hostname;
  return {
    ...{ hostname, port, proxy, tls: tls && { cert: tls.cert, key: tls.key } },
    password: passwordFile === undefined ? undefined : readPassword(passwordFile),
    // Another site can point its own name at this machine, but it cannot go by one of these.
    answersTo: (name) =>
      isLoopback(name) || tls?.parsed.checkHost(name) !== undefined ||
      (!isPrivate &&
        (isIP(name) > 0 || [hostname, machine, `${machine}.local`, proxy?.hostname].includes(name))),
    url: (port) => new URL(proxy ?? `${tls ? "https" : "http"}://${shown}:${port}/`),
  };
}
