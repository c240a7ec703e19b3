// Each way to sign in, against a loopback server that plays STS, GitHub, a container's host and an instance.
import assert from "node:assert/strict";
import { Http } from "../../src/store/net/http.ts";
import { openStore } from "../../src/store/open_store.ts";
import { askInstance } from "../../src/store/s3/credentials.ts";
import { listAll } from "../store/list_all.ts";
import { testWith } from "../support/needs.ts";
import { ISOLATED, KEY, newBucket, RADOSGW } from "../support/radosgw.ts";
import { Sandbox } from "../support/sandbox.ts";

const { signal } = new AbortController();
const ROLE = "arn:aws:iam::123456789012:role/firn";
const ISSUED = { AccessKeyId: KEY.AWS_ACCESS_KEY_ID, SecretAccessKey: KEY.AWS_SECRET_ACCESS_KEY };
const KEY_LINES =
  `aws_access_key_id = ${ISSUED.AccessKeyId}\naws_secret_access_key = ${ISSUED.SecretAccessKey}\n`;

let bucket;

async function setUp() {
  const stack = new AsyncDisposableStack();
  const box = stack.use(new Sandbox());
  const requests = [];
  const state = { lifetime: 3600_000, busy: 0 };
  const server = stack.use(Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { pathname: path, searchParams } = new URL(request.url);
    const fields = Object.fromEntries([...searchParams, ...new URLSearchParams(await request.text())]);
    const headers = Object.fromEntries(request.headers);
    requests.push({ path, ...fields, ...headers });
    if (state.busy-- > 0) return new Response(null, { status: 503 });
    if (path === "/github") return Response.json({ value: `jwt-${requests.length}` });
    if (path === "/latest/api/token") return new Response("session");
    if (path.endsWith("/security-credentials/")) return new Response("firn\n");
    if (path !== "/") return Response.json(ISSUED);
    if (fields.RoleArn !== ROLE) {
      const error = `<Code>AccessDenied</Code><Message>Not for ${fields.WebIdentityToken}</Message>`;
      return new Response(`<ErrorResponse><Error>${error}</Error></ErrorResponse>`, { status: 403 });
    }
    const issued = Object.entries({
      ...ISSUED,
      Expiration: new Date(Date.now() + state.lifetime).toISOString(),
    })
      .map(([name, value]) => `<${name}>${value}</${name}>`).join("");
    const result = `<${fields.Action}Result><Credentials>${issued}</Credentials></${fields.Action}Result>`;
    return new Response(`<${fields.Action}Response>${result}</${fields.Action}Response>`);
  }));
  const origin = `http://127.0.0.1:${server.addr.port}`;
  bucket ??= await newBucket();
  const base = {
    ...ISOLATED,
    PATH: `${box.source}:${Deno.env.get("PATH")}`,
    AWS_ENDPOINT_URL: bucket.env.AWS_ENDPOINT_URL,
    AWS_ENDPOINT_URL_STS: origin,
    AWS_EC2_METADATA_SERVICE_ENDPOINT: origin,
    AWS_CONFIG_FILE: box.path("source/config"),
    AWS_SHARED_CREDENTIALS_FILE: box.path("source/credentials"),
  };
  const open = (env, auth?) =>
    openStore(bucket.location, { env: { ...base, ...env }, auth, signal, timing: { firstWait: 1 } });
  const signIn = async (env, auth?) => assert.deepEqual(await listAll(await open(env, auth), ""), []);
  return { box, origin, requests, state, open, signIn, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

testWith(RADOSGW, "a profile's keys are read as editors save them, and variables go first", async () => {
  await using t = await setUp();
  const text = `; mine\n[default]\n${KEY_LINES}\n[ wrong ]\naws_access_key_id=a\naws_secret_access_key=b\n`;
  const forms = [
    text,
    `\ufeff${text.replaceAll("\n", " \r\n")}`,
    text.replace(/aws_\w+/g, (key) => key.toUpperCase()),
  ];
  for (const credentials of forms) {
    t.box.write({ credentials });
    await t.signIn({});
  }
  await assert.rejects(t.signIn({ AWS_PROFILE: "wrong" }), {
    code: "credentials",
    message: /InvalidAccessKeyId/,
  });
  await assert.rejects(t.signIn({ AWS_PROFILE: "other" }), /no profile "other"/);
  await t.signIn({ AWS_PROFILE: "wrong", ...KEY });
  await t.signIn({ ...KEY, AWS_SECRET_ACCESS_KEY: "wrong" }, "profile");
  await assert.rejects(t.signIn({ AWS_ACCESS_KEY_ID: "a" }), /AWS_SECRET_ACCESS_KEY is not set/);
  await assert.rejects(t.signIn(KEY, "sas"), /S3 has no --auth sas/);
});

testWith(RADOSGW, "a profile names its endpoint, and assumes a role with another's keys", async () => {
  await using t = await setUp();
  t.box.write({
    credentials: "[base]\naws_access_key_id=first\naws_secret_access_key=b\n",
    config: `[profile role]\nrole_arn=${ROLE}\nsource_profile=base\nexternal_id=x\nservices=nas\n` +
      `[services nas]\ns3 =\n  endpoint_url = ${bucket.env.AWS_ENDPOINT_URL}\n` +
      `[profile loop]\nrole_arn=${ROLE}\nsource_profile=loop\n`,
  });
  const store = await t.open({ AWS_PROFILE: "role", AWS_ENDPOINT_URL: undefined });
  assert.ok(store.location.endsWith(bucket.env.AWS_ENDPOINT_URL));
  await listAll(store, "");
  assert.partialDeepStrictEqual(t.requests, [{ Action: "AssumeRole", ExternalId: "x" }]);
  assert.match(t.requests[0].authorization, /Credential=first\//);
  await assert.rejects(t.signIn({ AWS_PROFILE: "loop" }), /leads back/);
});

testWith(RADOSGW, "a profile's program, or the AWS CLI, gives the keys and gets no secret", async () => {
  await using t = await setUp();
  t.box.write({
    aws: `#!/bin/sh\n{ echo "$@"; env; } >"$0.saw"\necho '${JSON.stringify(ISSUED)}'\n`,
    config: "[profile own]\ncredential_process = aws own\n[profile sso]\nsso_session = work\n" +
      "[profile broken]\ncredential_process = echo half-a-secret\n",
  });
  Deno.chmodSync(t.box.path("source/aws"), 0o755);
  for (
    const [AWS_PROFILE, words] of [["own", /^own\n/], ["sso", /^configure export-credentials --profile=sso/]]
  ) {
    await t.signIn({ AWS_PROFILE, FIRN_PASSPHRASE: "hidden", AWS_SECRET_ACCESS_KEY: "hidden" }, "profile");
    const saw = Deno.readTextFileSync(t.box.path("source/aws.saw"));
    assert.match(saw, words);
    assert.doesNotMatch(saw, /hidden/);
  }
  await assert.rejects(t.signIn({ AWS_PROFILE: "broken" }), { message: /"broken" gave no credentials\.$/ });
});

testWith(RADOSGW, "GitHub OIDC fetches a new token for each renewal, and rides out a fault", async () => {
  await using t = await setUp();
  const env = {
    AWS_ROLE_ARN: ROLE,
    ACTIONS_ID_TOKEN_REQUEST_URL: `${t.origin}/github?api-version=2.0`,
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: "request",
  };
  t.state.busy = 1;
  await t.signIn(env);
  assert.partialDeepStrictEqual(t.requests.splice(0).slice(1), [
    { audience: "sts.amazonaws.com", authorization: "Bearer request" },
    { WebIdentityToken: "jwt-2", RoleSessionName: "firn" },
  ]);
  t.state.lifetime = 60_000;
  await t.signIn(env, "github-oidc");
  assert.deepEqual(t.requests.flatMap(({ WebIdentityToken }) => WebIdentityToken ?? []), ["jwt-1", "jwt-3"]);
  await assert.rejects(
    t.signIn({ ...env, AWS_ROLE_ARN: "other" }),
    /other was refused: Not for … \(403.*trust policy/,
  );
  await assert.rejects(t.signIn({ AWS_ROLE_ARN: ROLE }), /id-token: write/);
  t.box.write({ token: "from-file\r\n" });
  await t.signIn({ AWS_ROLE_ARN: ROLE, AWS_WEB_IDENTITY_TOKEN_FILE: t.box.path("source/token") });
  assert.equal(t.requests.at(-1).WebIdentityToken, "from-file");
});

testWith(RADOSGW, "the host's role is used only when asked for", async () => {
  await using t = await setUp();
  const container = {
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `${t.origin}/task`,
    AWS_CONTAINER_AUTHORIZATION_TOKEN: "t",
  };
  await assert.rejects(t.signIn(container), /no credentials are set.*--auth instance-role/);
  await assert.rejects(t.signIn({}, "instance-role"), /AWS_EC2_METADATA_DISABLED forbids/);
  assert.deepEqual(t.requests, []);
  await t.signIn(container, "instance-role");
  assert.partialDeepStrictEqual(t.requests.splice(0), [{ path: "/task", authorization: "t" }]);

  const http = new Http({ env: {}, signal });
  const send = (request) => http.send({ ...request, stallMs: 60_000, maxBytes: 1000 });
  assert.equal((await askInstance(send, t.origin)).secretAccessKey, ISSUED.SecretAccessKey);
  assert.partialDeepStrictEqual(t.requests.at(-1), {
    path: "/latest/meta-data/iam/security-credentials/firn",
    "x-aws-ec2-metadata-token": "session",
  });
});
