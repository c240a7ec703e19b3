import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { openStore, type StoreOptions } from "../../src/store/open_store.ts";
import { startAzureProxy } from "../support/azure_proxy.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { certificates } from "../support/certificates.ts";
import { Sandbox } from "../support/sandbox.ts";
import { startTunnel } from "../support/tunnel.ts";

async function setUp() {
  const stack = new AsyncDisposableStack();
  const proxy = stack.use(await startAzureProxy(await sharedAzurite(), { tls: certificates() }));
  const tunnel = stack.use(await startTunnel([Number(new URL(proxy.endpoint).port)]));
  const box = stack.use(new Sandbox({ "ca.pem": certificates().ca }));
  const { keyEnv } = await proxy.container({ create: true });
  const open = (env: Record<string, string> = {}, more: Partial<StoreOptions> = {}) =>
    openStore(keyEnv.FIRN_REPO, {
      env: { ...keyEnv, ...env },
      signal: new AbortController().signal,
      caFile: `${box.source}/ca.pem`,
      timing: { firstWait: 1 },
      ...more,
    });
  return { proxy, tunnel, box, keyEnv, open, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

Deno.test("a private CA is trusted only with its file, however an editor saved it", async () => {
  await using t = await setUp();
  const untrusting = await t.open({}, { caFile: undefined });
  await assert.rejects(untrusting.prepare(), { code: "unreachable", message: /--ca-file/ });
  assert.deepEqual(t.proxy.requests, []);
  t.box.write({ "ca.pem": `\uFEFFOur authority\n\n${certificates().ca}`.replaceAll("\n", "\r\n").trimEnd() });
  assert.equal(await (await t.open()).create("a", randomBytes(300_000)), "created");
});

Deno.test("a CA file that is missing or holds no certificate is a usage error", async () => {
  await using t = await setUp();
  t.box.write({ "ca.pem": "hello" });
  await assert.rejects(t.open(), { code: "bad-ca-file", message: /no certificate/ });
  await assert.rejects(t.open({}, { caFile: t.box.path("absent") }), { code: "bad-ca-file" });
});

Deno.test("requests go through HTTPS_PROXY, in any of its spellings, unless NO_PROXY exempts the host", async () => {
  await using t = await setUp();
  const address = `me:pass%20word@${t.tunnel.host}`;
  const bytes = new Uint8Array(randomBytes(300_000));
  await (await t.open({ HTTPS_PROXY: `http://${address}` })).create("a", bytes);
  assert.deepEqual(await (await t.open({ https_proxy: address })).read("a", bytes.length), bytes);
  await (await t.open({ HTTPS_PROXY: address, NO_PROXY: "localhost, 127.0.0.1" })).prepare();
  assert.deepEqual(t.tunnel.targets, Array(2).fill(new URL(t.proxy.endpoint).host));
});

Deno.test("a proxy that refuses is named as the cause, without its password", async () => {
  await using t = await setUp();
  const store = await t.open({ HTTPS_PROXY: `http://me:s3cret@${t.tunnel.host}` });
  await assert.rejects(store.prepare(), { code: "unreachable", message: /^(?!.*s3cret).*407/ });
  await assert.rejects(t.open({ HTTPS_PROXY: `socks5://${t.tunnel.host}` }), { code: "bad-proxy" });
});

Deno.test("a whole command takes --ca-file and HTTPS_PROXY", async () => {
  await using t = await setUp();
  const env = { ...t.keyEnv, HTTPS_PROXY: `http://me:pass%20word@${t.tunnel.host}` };
  await t.box.firn(["init", "--no-passphrase", "--ca-file", "source/ca.pem"], { env });
  assert.ok(t.tunnel.targets.length > 0);
});
