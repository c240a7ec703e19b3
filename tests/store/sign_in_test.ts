import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { constants, createPrivateKey, verify, X509Certificate } from "node:crypto";
import { inspect } from "node:util";
import { openStore, type StoreOptions } from "../../src/store/open_store.ts";
import { startAzureProxy } from "../support/azure_proxy.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { certificates } from "../support/certificates.ts";
import { Sandbox } from "../support/sandbox.ts";
import { CLIENT, CLIENT_SECRET, SignInServer, TENANT } from "../support/sign_in_server.ts";
import { listAll } from "./list_all.ts";

const BYTE = new Uint8Array(1);
const unix = { ignore: Deno.build.os === "windows" };

async function setUp() {
  const stack = new AsyncDisposableStack();
  const server = stack.use(new SignInServer());
  const proxy = stack.use(await startAzureProxy(await sharedAzurite(), { acceptsToken: server.accepts }));
  const box = stack.use(new Sandbox({ "ca.pem": certificates().ca }));
  const { url } = await proxy.container({ create: true });
  // The only `az` that can be found is one that the test writes.
  const base = { FIRN_REPO: url, PATH: box.source };
  Object.assign(box.env, base);
  const open = (env: Record<string, string>, more: Partial<StoreOptions> = {}) =>
    openStore(url, {
      env: { ...base, ...env },
      signal: new AbortController().signal,
      caFile: `${box.source}/ca.pem`,
      timing: { firstWait: 1 },
      ...more,
    });
  const fakeAz = (script: string) =>
    Deno.writeTextFileSync(`${box.source}/az`, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { server, proxy, box, open, fakeAz, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

Deno.test("a service principal signs in once with its secret, for all requests", async () => {
  await using t = await setUp();
  const store = await t.open({ ...t.server.entraEnv, AZURE_CLIENT_SECRET: CLIENT_SECRET });
  await Promise.all(["a", "b", "c"].map((name) => store.create(name, BYTE, "archive")));
  assert.equal(await store.tiers!.rehydrateAsCopy!("a", "copy", "standard"), "created");
  assert.equal((await listAll(store, "")).length, 4);
  assert.equal(t.server.requests.length, 1);
  assert.equal(t.server.requests[0].fields.scope, "https://storage.azure.com/.default");
});

Deno.test("a service principal signs in with a certificate, in the forms that tools save it", async () => {
  await using t = await setUp();
  const { cert, key } = certificates();
  const locked = createPrivateKey(key).export({
    type: "pkcs8",
    format: "pem",
    cipher: "aes-256-cbc",
    passphrase: "pw",
  });
  const signIn = async (file: string, password = "") => {
    t.box.write({ "client.pem": file });
    const store = await t.open({
      ...t.server.entraEnv,
      AZURE_CLIENT_CERTIFICATE_PATH: `${t.box.source}/client.pem`,
      AZURE_CLIENT_CERTIFICATE_PASSWORD: password,
    });
    await store.prepare();
  };
  await signIn(key + cert);
  await signIn(`Bag Attributes\n${cert}\n${key}`.replaceAll("\n", "\r\n"));
  await signIn(createPrivateKey(key).export({ type: "pkcs1", format: "pem" }) + cert);
  await signIn(locked + cert, "pw");
  await assert.rejects(signIn(locked + cert, "wrong"), { code: "credentials", message: /_PASSWORD/ });
  await assert.rejects(signIn(cert), { code: "credentials", message: /private key/ });
  assert.equal(t.server.requests.length, 4);
  const { publicKey, fingerprint256 } = new X509Certificate(cert);
  for (const { fields } of t.server.requests) {
    const parts = fields.client_assertion.split(".");
    const [header, claims, signature] = parts.map((part) => Buffer.from(part, "base64url"));
    const pss = { key: publicKey, padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: 32 };
    assert.ok(verify("sha256", Buffer.from(`${parts[0]}.${parts[1]}`), pss, signature));
    const thumbprint = Buffer.from(fingerprint256.replaceAll(":", ""), "hex").toString("base64url");
    assert.equal(JSON.parse(`${header}`)["x5t#S256"], thumbprint);
    const aud = `${t.server.entraEnv.AZURE_AUTHORITY_HOST}/${TENANT}/oauth2/v2.0/token`;
    assert.partialDeepStrictEqual(JSON.parse(`${claims}`), { aud, iss: CLIENT, sub: CLIENT });
  }
});

Deno.test("a federated token file is read anew at each renewal", async () => {
  await using t = await setUp();
  t.box.write({ token: "first\n" });
  t.server.lifetime = 60;
  const store = await t.open({ ...t.server.entraEnv, AZURE_FEDERATED_TOKEN_FILE: `${t.box.source}/token` });
  await store.create("b", BYTE);
  t.box.write({ token: "second" });
  await store.create("c", BYTE);
  assert.deepEqual(t.server.requests.map(({ fields }) => fields.client_assertion), [
    "first",
    "second",
  ]);
});

Deno.test("a wrong client secret fails at once, with the cause and without the secret", async () => {
  await using t = await setUp();
  const store = await t.open({ ...t.server.entraEnv, AZURE_CLIENT_SECRET: "mistyped-secret" });
  const error = await store.create("a", BYTE).catch((error) => error);
  assert.equal(error.code, "credentials");
  assert.match(error.message, /failed: invalid_client: AADSTS7000215: Invalid client secret/);
  assert.doesNotMatch(inspect(error, { depth: 9 }), /mistyped-secret/);
  assert.deepEqual([t.server.requests.length, t.proxy.requests.length], [1, 0]);
});

Deno.test("a method that lacks a variable names it", async () => {
  await using t = await setUp();
  const missing = {
    "service-principal": /AZURE_CLIENT_SECRET/,
    "github-oidc": /ACTIONS_ID_TOKEN_REQUEST_URL/,
  };
  for (const [auth, message] of Object.entries(missing)) {
    const store = await t.open(t.server.entraEnv, { auth });
    await assert.rejects(store.create("a", BYTE), { code: "credentials", message });
  }
});

Deno.test("GitHub OIDC fetches a new assertion for each renewal, and rides out both services' faults", async () => {
  await using t = await setUp();
  t.server.lifetime = 60;
  t.server.failing = new Set([3, 5]);
  const store = await t.open(t.server.githubEnv);
  await store.create("a", BYTE);
  t.server.tokens.clear();
  await store.create("b", BYTE);
  assert.deepEqual(
    t.server.requests.map(({ service }) => service),
    ["github", "entra", "github", "github", "entra", "github", "entra"],
  );
  assert.deepEqual(t.server.requests[0].fields, {
    "api-version": "2.0",
    audience: "api://AzureADTokenExchange",
  });
});

Deno.test("a job that may not have an OIDC token is told which permission it lacks", async () => {
  await using t = await setUp();
  const store = await t.open({ ...t.server.githubEnv, ACTIONS_ID_TOKEN_REQUEST_TOKEN: "other" });
  await assert.rejects(store.create("a", BYTE), { code: "credentials", message: /id-token: write/ });
});

Deno.test("a token that ends early is replaced, and one that never worked is not", async () => {
  await using t = await setUp();
  const store = await t.open(t.server.githubEnv);
  await store.create("a", BYTE);
  t.server.tokens.clear();
  assert.equal(await store.create("b", BYTE), "created");
  t.proxy.settings.acceptsToken = () => false;
  t.proxy.requests.length = 0;
  await assert.rejects(store.create("c", BYTE), { code: "credentials" });
  assert.equal(t.proxy.requests.length, 2);
});

Deno.test("the Azure CLI gives the token where nothing else is set", unix, async () => {
  await using t = await setUp();
  t.server.tokens.add("from-cli");
  for (const expiry of ['"expires_on": 4102444800', '"expiresOn": "2100-01-01 00:00:00.000000"']) {
    t.fakeAz(`echo "$@" > "$0.args"; echo '{"accessToken": "from-cli", ${expiry}}'`);
    await (await t.open({ AZURE_TENANT_ID: TENANT })).prepare();
  }
  assert.equal(
    Deno.readTextFileSync(`${t.box.source}/az.args`),
    `account get-access-token --resource https://storage.azure.com/ --output json --tenant ${TENANT}\n`,
  );
});

Deno.test("an Azure CLI that is signed out, or prints nonsense, gets a clear message", unix, async () => {
  await using t = await setUp();
  t.fakeAz(`echo "ERROR: Please run 'az login' to setup account." >&2; exit 1`);
  await assert.rejects((await t.open({})).prepare(), {
    code: "credentials",
    message: /says: ERROR: Please run/,
  });
  t.fakeAz(`echo '{"accessToken": "half-a-tok'`);
  await assert.rejects((await t.open({})).prepare(), {
    code: "credentials",
    message: /^(?!.*half).*no token/,
  });
});

Deno.test("a managed identity is used only when asked for, and its renewal rides out a fault", async () => {
  await using t = await setUp();
  Object.assign(t.box.env, t.server.identityEnv, { AZURE_CLIENT_ID: CLIENT });
  const { stderr } = await t.box.firn(["init", "--no-passphrase"], { code: 1 });
  assert.match(stderr, /no credentials are set.*AZURE_STORAGE_KEY/s);
  assert.deepEqual(t.server.requests, []);

  t.server.lifetime = 60;
  t.server.failing = new Set([3]);
  const run = await t.box.firn(["init", "--no-passphrase", "--auth", "managed-identity"]);
  assert.match(run.stderr, /503.*Trying again/s);
  assert.doesNotMatch(run.stdout + run.stderr, /token-|identity-header/);
  assert.partialDeepStrictEqual(t.server.requests[0], { service: "identity", fields: { client_id: CLIENT } });
});
