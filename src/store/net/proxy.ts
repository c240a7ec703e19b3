// Which proxy a request goes through, by the variables that curl reads, and the tunnel through it.
import http from "node:http";
import https from "node:https";
import { BlockList, isIP } from "node:net";
import { unescape } from "node:querystring";
import type { Duplex } from "node:stream";
import tls from "node:tls";
import { UsageError } from "../../base/errors.ts";
import { utf8 } from "../../base/buffers.ts";
import { type Environment, isLoopback } from "../store_options.ts";

/** Frees the connection to a proxy that never answers. The request itself gives up by its own watchdog. */
const TUNNEL_MS = 10 * 60_000;

/** Undefined for a direct connection. */
export function proxyFor(url: URL, env: Environment): URL | undefined {
  // Plain HTTP is safe on loopback only because it stays on this machine.
  if (url.protocol === "http:" && isLoopback(url)) return undefined;
  const host = bareHost(url.hostname);
  const exempt = (env.no_proxy || env.NO_PROXY || "").split(/[,\s]+/).filter(Boolean);
  if (exempt.some((entry) => covers(entry, host))) return undefined;
  const own = `${url.protocol.slice(0, -1)}_proxy`;
  const name = [own, own.toUpperCase(), "all_proxy", "ALL_PROXY"].find((name) => env[name]?.trim());
  if (!name) return undefined;
  const written = env[name]!.trim();
  // Desktops set this for other programs, beside a network that works without it.
  if (/^all/i.test(name) && /^socks\w*:\/\//i.test(written)) return undefined;
  const proxy = URL.parse(written.includes("://") ? written : `http://${written}`);
  if (proxy && /^https?:$/.test(proxy.protocol)) return proxy;
  throw new UsageError(
    "bad-proxy",
    `Cannot use ${name}: it must be HOST:PORT, or an http:// or https:// URL.`,
  );
}

function bareHost(host: string): string {
  return host.toLowerCase().replace(/^\[|\]$|\.$/g, "");
}

/** Whether an entry of NO_PROXY covers a host. A name covers its subdomains, and no name is resolved. */
function covers(entry: string, host: string): boolean {
  if (entry === "*") return true;
  const version = isIP(host);
  if (!version) return `.${host}`.endsWith(`.${bareHost(entry).replace(/^\*?\./, "")}`);
  const [family, allBits] = version === 4 ? ["ipv4", 32] as const : ["ipv6", 128] as const;
  const [address, bits = String(allBits)] = entry.split("/").map(bareHost);
  if (isIP(address) !== version || !/^\d+$/.test(bits) || Number(bits) > allBits) return false;
  const network = new BlockList();
  network.addSubnet(address, Number(bits), family);
  return network.check(host, family);
}

/** Starts a request to the proxy itself, with its login. */
export function askProxy(proxy: URL, options: https.RequestOptions): http.ClientRequest {
  const { protocol, hostname, port, username, password } = proxy;
  const host = bareHost(hostname);
  const login = username || password
    ? { "proxy-authorization": `Basic ${utf8(unescape(`${username}:${password}`)).toBase64()}` }
    : {};
  return (protocol === "https:" ? https : http).request({
    ...options,
    host,
    port,
    // The name would otherwise come from the Host header, which is the far server's.
    servername: isIP(host) ? "" : host,
    headers: { ...options.headers, ...login },
  });
}

/**
 * Reaches HTTPS servers through a proxy. The runtime's own tunnel reads the proxy's answer without limit, and
 * fails for an https:// proxy that is given by its address.
 */
export class TunnelAgent extends https.Agent {
  constructor(private readonly through: URL, options: https.AgentOptions) {
    super(options);
  }

  override createConnection(
    options: https.RequestOptions,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    const { host, port, ca } = options;
    const path = `${isIP(host!) === 6 ? `[${host}]` : host}:${port}`;
    const fail = (reason: string): void =>
      done!(new Error(`the proxy ${this.through.host} ${reason}`), null!);
    const headers = { host: path };
    const request = askProxy(this.through, {
      method: "CONNECT",
      path,
      headers,
      ca,
      timeout: TUNNEL_MS,
      agent: false,
    });
    request.on("timeout", () => request.destroy());
    request.on("error", (error) => fail(`failed: ${error.message || (error as NodeJS.ErrnoException).code}`));
    request.on("connect", ({ statusCode = 0 }, socket) => {
      if (statusCode < 300) return done!(null, tls.connect({ ...options as tls.ConnectionOptions, socket }));
      socket.destroy();
      fail(
        `answered ${statusCode}${statusCode === 407 ? ", so it wants another user name or password" : ""}`,
      );
    });
    request.end();
  }
}
