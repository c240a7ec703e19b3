// The rules for proxies, trust and the size of replies, which hold for every server.
import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { Http } from "../../src/store/net/http.ts";
import { followPages, Network } from "../../src/store/net/network.ts";
import { Watchdog } from "../../src/store/net/pacing.ts";
import { proxyFor } from "../../src/store/net/proxy.ts";
import { openStore } from "../../src/store/open_store.ts";
import { Releases } from "../../src/unattended/update/releases.ts";
import { configured, DEFAULTS } from "../jobs/setup.ts";
import { certificates } from "../support/certificates.ts";
import { Sandbox } from "../support/sandbox.ts";
import { CLIENT_SECRET, SignInServer } from "../support/sign_in_server.ts";
import { startTunnel } from "../support/tunnel.ts";
import { listAll } from "./list_all.ts";

const signal = new AbortController().signal;
const LOGIN = "me:pass%20word";
const EMPTY_LISTING = "<EnumerationResults><Blobs/><NextMarker/></EnumerationResults>";
const XML = { "content-type": "application/xml", "x-ms-request-id": "1" };

function serve(answer, secure = false) {
  const { cert, key } = secure ? certificates() : {};
  const stop = new AbortController();
  const options = { hostname: "127.0.0.1", port: 0, cert, key, signal: stop.signal, onListen() {} };
  const { addr: { port }, finished } = Deno.serve(options, answer);
  const url = `http${secure ? "s" : ""}://127.0.0.1:${port}`;
  return { port, url, [Symbol.asyncDispose]: () => (stop.abort(), finished) };
}

function endless(start = "") {
  return new ReadableStream({
    start: (body) => body.enqueue(new TextEncoder().encode(start)),
    pull: (body) => body.enqueue(new Uint8Array(1 << 18).fill(32)),
  });
}

async function listAt({ url }, env = { AZURE_STORAGE_KEY: btoa("key") }, more = {}) {
  const options = { env, signal, retryFor: 0, timing: { firstWait: 1 }, ...more };
  return await listAll(await openStore(`${url}/account/box`, options), "");
}

Deno.test("the proxy variables and NO_PROXY are read as curl reads them", () => {
  const via = (url, env) => proxyFor(new URL(url), env)?.href;
  const exempt = {
    "a.example.com": [
      "*",
      "example.com",
      ".example.com",
      "*.example.com",
      "x, A.Example.COM.",
      "x a.example.com",
    ],
    "example.com.": [".example.com"],
    "a.1st.example": ["1st.example"],
    "10.1.2.3:8443": ["10.1.2.3", "10.0.0.0/8", "::1,10.1.2.0/30"],
    "[fd00::1]": ["fd00:0::1", "[fd00::1]", "fd00::/8"],
  };
  const proxied = {
    "a.example.com": ["", "ample.com", "b.example.com", "a.example", "."],
    "10.1.2.3": ["2.3", "10.1.2.0/31", "10.0.0.0/", "10.0.0.0/33", "::/0"],
  };
  for (const [hosts, proxy] of [[exempt, undefined], [proxied, "http://p:1/"]]) {
    for (const [host, lists] of Object.entries(hosts)) {
      for (const NO_PROXY of lists) {
        assert.equal(via(`https://${host}`, { HTTPS_PROXY: "p:1", NO_PROXY }), proxy, `${host} ${NO_PROXY}`);
      }
    }
  }
  assert.equal(
    via("https://a", { https_proxy: " p:1\r", HTTPS_PROXY: "q:1", ALL_PROXY: "r:1" }),
    "http://p:1/",
  );
  assert.equal(via("http://a", { https_proxy: "p:1", ALL_PROXY: "r:1" }), "http://r:1/");
  assert.equal(via("https://a", { http_proxy: "p:1", ALL_PROXY: "socks5://r:1" }), undefined);
  assert.equal(via("http://localhost", { http_proxy: "p:1" }), undefined);
});

Deno.test("the store and its sign-in use a proxy without a scheme, SSL_CERT_FILE and gzip", async () => {
  await using entra = new SignInServer();
  await using account = serve(
    () => new Response("", { status: 404, headers: { "x-ms-error-code": "ContainerNotFound" } }),
    true,
  );
  const entraPort = Number(new URL(entra.entraEnv.AZURE_AUTHORITY_HOST).port);
  using tunnel = await startTunnel([entraPort, account.port]);
  using box = new Sandbox({ "ca.pem": certificates().ca });
  const proxy = `${LOGIN}@${tunnel.host}`;
  const env = { FIRN_REPO: `${account.url}/account/box`, SSL_CERT_FILE: "source/ca.pem", https_proxy: proxy };
  const secret = { ...entra.entraEnv, AZURE_CLIENT_SECRET: CLIENT_SECRET };
  // A managed identity's endpoint is asked directly. This is the same server, by a name that is not exempt.
  const IDENTITY_ENDPOINT = entra.identityEnv.IDENTITY_ENDPOINT.replace("127.0.0.1", "[::ffff:127.0.0.1]");
  const identity = { ...entra.identityEnv, IDENTITY_ENDPOINT, http_proxy: tunnel.host };
  for (const [auth, more] of [["service-principal", secret], ["managed-identity", identity]]) {
    const { stderr } = await box.firn(["snapshots", "--auth", auth], { env: { ...env, ...more }, code: 1 });
    assert.match(stderr, /no repository/i);
  }
  assert.deepEqual(entra.requests.map(({ service }) => service), ["entra", "identity"]);
  assert.deepEqual(
    new Set(tunnel.targets),
    new Set([entraPort, account.port].map((port) => `127.0.0.1:${port}`)),
  );
});

Deno.test("a webhook uses the proxy and SSL_CERT_DIR, and its endless answer is not read", async () => {
  const events = [];
  await using hook = serve(async (request) => {
    events.push((await request.json()).event);
    return new Response(endless());
  }, true);
  using tunnel = await startTunnel([hook.port]);
  using box = configured(`${DEFAULTS}[backup.a]\npath = "source"\nnotify = [{ url = "${hook.url}" }]\n`);
  await box.firn(["init", "--no-passphrase", "--repo", "repo"]);
  const https_proxy = `${LOGIN}@${tunnel.host}`;
  assert.match((await box.firn(["run", "a"], { env: { https_proxy } })).stderr, /certificate is not trusted/);
  const damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
  box.write(
    { "0a.0": damaged, "1b.0": certificates().ca, gone: { link: "x" }, sub: null },
    box.path("certs"),
  );
  const { stderr } = await box.firn(["run", "a"], { env: { https_proxy, SSL_CERT_DIR: "absent:certs" } });
  assert.deepEqual([stderr, events.length, tunnel.targets.length], ["", 1, 2]);
});

Deno.test("an update goes through an https:// proxy, and names an SSL_CERT_FILE that it cannot use", async () => {
  await using server = serve(() => new Response("1.2.3\n"), true);
  using tunnel = await startTunnel([server.port], certificates());
  using box = new Sandbox({ "ca.pem": certificates().ca });
  const latest = (file) => {
    const env = { HTTPS_PROXY: `https://${LOGIN}@${tunnel.host}`, SSL_CERT_FILE: box.path("source", file) };
    return new Releases(server.url, { env, signal }).latestVersion();
  };
  assert.deepEqual([await latest("ca.pem"), tunnel.targets.length], ["1.2.3", 1]);
  await assert.rejects(latest("absent"), /Cannot use SSL_CERT_FILE .*absent/);
});

Deno.test("plain HTTP is handed to http_proxy with its whole URL", async () => {
  await using proxy = serve(({ url, headers }) =>
    new Response(`${url} ${headers.get("proxy-authorization")}`)
  );
  const url = `http://[::ffff:7f00:1]:${proxy.port}/a?b`;
  const http = new Http({ env: { http_proxy: `a:b@127.0.0.1:${proxy.port}` }, signal });
  const { text } = await http.send({ method: "GET", url, headers: {}, maxBytes: 1024, stallMs: 60_000 });
  assert.equal(text, `${url} Basic ${btoa("a:b")}`);
});

Deno.test("a listing, an error or a sign-in that never ends is cut off", async () => {
  let answer;
  await using server = serve(() => answer(), true);
  using box = new Sandbox({ "ca.pem": certificates().ca });
  const list = (env) => listAt(server, env, { caFile: box.path("source/ca.pem") });
  answer = () => new Response(endless(), { headers: XML });
  await assert.rejects(list(), /longer than firn's limit of 65,536 KiB/);
  answer = () => new Response(endless("<Code>AuthorizationFailure</Code>"), { status: 403, headers: XML });
  await assert.rejects(list(), { code: "denied", message: /firewall/ });
  const again = EMPTY_LISTING.replace("<NextMarker/>", "<NextMarker>a</NextMarker>");
  answer = () => new Response(again, { headers: XML });
  await assert.rejects(list(), /repeats a page/);
  const pages = followPages("it", (marker = "0") => ({ items: [], marker: String(Number(marker) + 1) }));
  await assert.rejects(pages.next(), /more than 20,000 pages/);
  answer = () => new Response(gzipSync(new Uint8Array(2 << 20)), { headers: { "content-encoding": "gzip" } });
  const signIn = { AZURE_TENANT_ID: "t", AZURE_CLIENT_ID: "c", AZURE_CLIENT_SECRET: CLIENT_SECRET };
  await assert.rejects(list({ ...signIn, AZURE_AUTHORITY_HOST: server.url }), /limit of 1,024 KiB/);
});

Deno.test("a refusal that no role would cure gets advice of its own", async () => {
  const advice = {
    KeyBasedAuthenticationNotPermitted: /does not accept its keys.*--auth cli/,
    AuthorizationSourceIPMismatch: /SAS is limited to other IP addresses/,
    AccountIsDisabled: /Reactivate the subscription/,
  };
  for (const [code, words] of Object.entries(advice)) {
    await using server = serve(() => new Response("", { status: 403, headers: { "x-ms-error-code": code } }));
    await assert.rejects(listAt(server), words);
  }
});

Deno.test("a back end without HTTP gets retries, a watchdog and a limit on connections", async () => {
  const { signal } = new AbortController();
  const reasons: string[] = [];
  const network = new Network(
    {
      ...{ env: {}, signal, connections: 2, timing: { firstWait: 1, stall: 1 } },
      onRetry: ({ reason }) => reasons.push(reason),
    },
    {
      isTransient: (error) => error instanceof RangeError,
      redact: (message) => message.replace("secret", "…"),
      firstContactAdvice: "Check the host.",
    },
  );
  const busy = () => Promise.reject(new RangeError("secret is busy"));
  await assert.rejects(network.run("list", busy), { message: "Cannot list: … is busy. Check the host." });
  network.hasAnswered = true;
  let [tries, running, most] = [0, 0, 0];
  await network.run("read a", async ({ stallMs }) => {
    using watchdog = new Watchdog(stallMs, signal);
    if (++tries < 3) await (tries === 1 ? busy() : watchdog.fired);
  });
  assert.deepEqual([tries, reasons[0]], [3, "Cannot read a: … is busy."]);
  await assert.rejects(network.run("read b", () => Promise.reject(new TypeError("final"))), TypeError);
  await Promise.all(Array.from({ length: 5 }, () =>
    network.run("read c", async () => {
      most = Math.max(most, ++running);
      await new Promise((resolve) => setTimeout(resolve));
      running--;
    })));
  assert.equal(most, 2);
});
