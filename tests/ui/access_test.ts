import assert from "node:assert/strict";
import { request } from "node:http";
import { Gate, Guesses } from "../../src/ui/gate.ts";
import { listeningFor } from "../../src/ui/listening.ts";
import { ROUTES } from "../../src/ui/routes.ts";
import { certificates } from "../support/certificates.ts";
import { startUi } from "../support/page.ts";
import { CHECKOUT, Sandbox } from "../support/sandbox.ts";

/** `fetch` cannot set Host or Origin. */
function send(origin, path, { headers = {}, method = "GET", body = undefined } = {}) {
  return new Promise((resolve, reject) => {
    request(origin + path, { method, headers, agent: false }, async (response) => {
      const text = (await Array.fromAsync(response)).join("");
      resolve({ status: response.statusCode, headers: response.headers, text });
    }).on("error", reject).end(body);
  });
}

Deno.test("only the printed token, at the server's own name, gets any data", async () => {
  using box = new Sandbox();
  await using ui = await startUi(box);
  const signed = { authorization: `Bearer ${ui.token}`, "content-type": "application/json" };
  const statusOf = async (path, options) => (await send(ui.origin, path, options)).status;
  assert.match(ui.address, /^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{32}$/);

  const open = Object.keys(ROUTES).filter((name) => ROUTES[name].isOpen);
  assert.deepEqual(open, ["sign-in", "download"]);
  for (const [name, { method }] of Object.entries(ROUTES).filter(([name]) => !open.includes(name))) {
    assert.equal(await statusOf(`/api/${name}`, { method }), 401, name);
    assert.equal(await statusOf(`/api/${name}?token=${ui.token}x`, { method }), 401, name);
    if (method === "POST") assert.equal(await statusOf(`/api/${name}`, { headers: signed }), 405, name);
  }
  assert.equal(await statusOf(`/api/download?key=${ui.token}`), 404);
  await ui.post("sign-in", { password: "" }, 403);

  assert.equal(await statusOf(`/api/session?token=${ui.token}`), 200);
  assert.equal(await statusOf("/api/session", { headers: { ...signed, host: "localhost:8000" } }), 200);
  for (const stranger of [{ host: "other.example" }, { origin: "http://127.0.0.1:1" }, { origin: "null" }]) {
    assert.equal(await statusOf("/api/session", { headers: { ...signed, ...stranger } }), 403);
  }
  const page = await send(ui.origin, "/");
  assert.match(page.headers["content-security-policy"], /^default-src 'none'; script-src 'self';/);
  assert.ok(!page.text.includes(ui.token));

  const posting = (body, type = "application/json") =>
    statusOf("/api/unlock", { method: "POST", headers: { ...signed, "content-type": type }, body });
  assert.equal(await posting("{}", "text/plain"), 415);
  assert.equal(await posting("{"), 400);
  assert.equal(await posting(" ".repeat(2 ** 20 + 1)), 413);
  const { error } = await ui.post("backup", { name: "photos", before: ["touch", "x"] }, 400);
  assert.equal(error.message, 'The field "before" is not known.');
  await ui.get("snapshots", { repository: box.path("elsewhere") }, 404);

  const second = await box.firn(["ui", "--listen", new URL(ui.origin).host], { code: 1 });
  assert.match(second.stderr, /another program uses it/);
  assert.equal((await ui.stop()).code, 0);
});

Deno.test("an address that others can reach needs a password and TLS", () => {
  const { cert, key, ca } = certificates();
  using box = new Sandbox({ password: "\ufeffcorrect horse \r\n\r\n", short: "1234\n", cert, key, ca });
  const [passwordFile, short, tlsCert, tlsKey] = ["password", "short", "cert", "key"].map((name) =>
    box.path("source", name)
  );
  const refused = (settings, message) => assert.throws(() => listeningFor(settings), message);
  for (const listen of ["0.0.0.0:80", ":80", "[::]:80", "192.0.2.1", "127.0.0.1.example"]) {
    refused({ listen }, /needs a password.*also needs TLS/);
    refused({ listen, passwordFile }, /needs TLS/);
    refused({ listen, tlsCert, tlsKey }, /needs a password/);
    assert.equal(listeningFor({ listen, passwordFile, tlsCert, tlsKey }).password, "correct horse");
  }
  refused({ behindProxy: "https://nas.example" }, /needs a password/);
  refused({ behindProxy: "http://nas.example", passwordFile }, /https address/);
  refused({ passwordFile: short }, /8 characters/);
  refused({ tlsCert }, /both/);
  refused({ tlsCert, tlsKey: tlsCert }, /its private key/);
  for (const listen of ["", "localhost:65536", "a b"]) refused({ listen }, /HOST:PORT/);
  for (const listen of ["8080", "127.0.0.1:8080", " http://127.0.0.1:8080/ "]) {
    const listening = listeningFor({ listen });
    assert.equal(listening.url(listening.port).href, "http://127.0.0.1:8080/");
  }
});

Deno.test("wrong guesses are slowed, however many addresses they come from", () => {
  const admitted = (clientAt) => {
    const guesses = new Guesses();
    let count = 0;
    for (let second = 0; second < 600; second++) {
      try {
        guesses.admit(clientAt(second), second * 1000);
        count++;
      } catch (error) {
        assert.equal(error.code, "too-many-tries");
      }
    }
    return count;
  };
  assert.equal(admitted(() => "one"), 17);
  assert.equal(admitted(String), 37);
});

Deno.test("behind a proxy, a stranger's guesses do not keep the owner out", () => {
  const signIn = (gate, password, forwarded) =>
    gate.signIn(password, {
      client: "127.0.0.1",
      request: { headers: new Headers({ "x-forwarded-for": forwarded }) },
    });
  const [proxied, direct] = [new URL("https://nas.example/"), undefined]
    .map((proxy) => new Gate({ proxy, password: "correct horse" }));
  for (const gate of [proxied, direct]) {
    for (const claimed of ["a", "b", "c"]) {
      assert.throws(() => signIn(gate, "wrong", `${claimed}, 192.0.2.1`), { code: "wrong-password" });
    }
    assert.throws(() => signIn(gate, "wrong", "d, 192.0.2.1"), { code: "too-many-tries" });
  }
  assert.ok(signIn(proxied, "correct horse", "192.0.2.2"));
  assert.throws(() => signIn(direct, "correct horse", "192.0.2.2"), { code: "too-many-tries" });
});

Deno.test("a password lets in over TLS and behind a proxy, until sign-out", async () => {
  const { cert, key, ca } = certificates();
  using box = new Sandbox({ password: "correct horse\n", cert, key });
  const flags = ["--password-file", "source/password"];
  {
    await using ui = await startUi(box, [...flags, "--tls-cert", "source/cert", "--tls-key", "source/key"]);
    assert.match(ui.address, /^https:\/\/127\.0\.0\.1:\d+\/$/);
    using client = Deno.createHttpClient({ caCerts: [ca] });
    const call = async (name, token, body) => {
      const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
      const init = body && { method: "POST", body: JSON.stringify(body) };
      return await (await fetch(`${ui.origin}/api/${name}`, { client, headers, ...init })).json();
    };
    assert.equal((await call("session")).error.code, "needs-password");
    const { token } = await call("sign-in", "", { password: "correct horse" });
    assert.equal((await call("session", token)).hasPassword, true);
    await call("sign-out", token, {});
    assert.equal((await call("session", token)).error.code, "needs-password");
    const tries = await Promise.all([1, 2, 3, 4, 5].map(() => call("sign-in", "", { password: "wrong" })));
    assert.ok(tries.some(({ error }) => error.code === "too-many-tries"));
  }
  const free = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const listen = `127.0.0.1:${free.addr.port}`;
  free.close();
  await using ui = await startUi(box, [
    ...flags,
    "--listen",
    listen,
    "--behind-proxy",
    "https://nas.example/firn",
  ]);
  assert.equal(ui.address, "https://nas.example/firn/");
  const signIn = async (host, origin) => {
    const headers = { host, origin, "content-type": "application/json" };
    return (await send(`http://${listen}`, "/api/sign-in", {
      method: "POST",
      headers,
      body: '{"password":"correct horse"}',
    })).status;
  };
  assert.equal(await signIn("nas.example", "https://nas.example"), 200);
  assert.equal(await signIn(listen, "https://nas.example"), 200);
  assert.equal(await signIn("other.example", "https://other.example"), 403);
});

Deno.test("a run from source builds the page by itself", async () => {
  using box = new Sandbox();
  box.commandLine = (args) => [Deno.execPath(), "run", "-A", `${CHECKOUT}/main.ts`, ...args];
  await using ui = await startUi(box);
  assert.match((await send(ui.origin, "/app.js")).text, /Search all snapshots/);
});
