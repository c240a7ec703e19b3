import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { Notifier } from "../../src/unattended/notify/notifier.ts";
import { readWebhook, requestFor } from "../../src/settings/config/webhook.ts";
import { webhookServer } from "./setup.ts";

const NASTY = 'a "b" \\ &c=d/e?#\r\nX-Evil: 1 <!channel> {{host}} $& é';
const MESSAGE = {
  event: "failure",
  command: "archive",
  name: NASTY,
  message: NASTY,
  exitCode: 1,
  warnings: [NASTY],
};

const request = (fields) => requestFor(readWebhook({ url: "https://example.com/", ...fields }), MESSAGE);

Deno.test("the default body is the message as JSON, without what names files", async () => {
  const sent = request({});
  assert.deepEqual([sent.method, sent.headers.get("content-type")], ["POST", "application/json"]);
  const { warnings: _, ...rest } = MESSAGE;
  assert.deepEqual(await sent.json(), rest);
});

Deno.test("a JSON template stays JSON, with values inside quotes or bare", async () => {
  const template =
    '{"text": "\\"{{ name }}\\"", "n": {"code": {{exitCode}}}, "all": {{warnings}}, "id": {{snapshot}}}';
  assert.deepEqual(await request({ template }).json(), {
    text: `"${NASTY}"`,
    n: { code: 1 },
    all: [NASTY],
    id: null,
  });
  assert.throws(() => request({ template: '{"text": "{{name}}"' }), /not valid JSON/);
});

Deno.test("Slack gets text that calls nobody", async () => {
  for (const template of [{}, { template: '{"text": "{{message}}"}' }]) {
    const { text } = await request({ url: "https://hooks.slack.com/services/T/B/x", ...template }).json();
    assert.equal(text, NASTY.replaceAll("&", "&amp;").replace("<!channel>", "&lt;!channel&gt;"));
  }
});

Deno.test("values are escaped for a URL, a header, a form, HTML and plain text", async () => {
  const url = new URL(
    request({ url: "https://example.com/ping/{{exitCode}}?n={{name}}", method: "GET" }).url,
  );
  assert.deepEqual([url.pathname, [...url.searchParams]], ["/ping/1", [["n", NASTY]]]);
  const title = request({ headers: { Title: "{{name}}" } }).headers.get("title");
  assert.equal(
    Buffer.from(/^=\?UTF-8\?B\?(.*)\?=$/.exec(title)[1], "base64").toString(),
    NASTY.replace("\r\n", " "),
  );
  const form = await request({ template: "text={{name}}", format: "form" }).text();
  assert.deepEqual([...new URLSearchParams(form)], [["text", NASTY]]);
  assert.doesNotMatch(await request({ template: "{{name}}", format: "html" }).text(), /[<>"]/);
  assert.equal(await request({ template: "{{event}}: {{name}}" }).text(), `failure: ${NASTY}`);
});

Deno.test("a login in the URL becomes a header", () => {
  const sent = request({ url: "https://me:p%40ss@example.com/x" });
  assert.deepEqual([sent.url, sent.headers.get("authorization")], [
    "https://example.com/x",
    `Basic ${btoa("me:p@ss")}`,
  ]);
});

Deno.test("a webhook hears only its events and commands, in order, and a closed port is a warning", async () => {
  const [notifier, warnings] = [new Notifier(), []];
  const send = (webhook, event, command) =>
    notifier.send([webhook], { event, command }, (text) => warnings.push(text), { env: {} });
  let webhook;
  {
    await using server = webhookServer();
    webhook = readWebhook({ url: `${server.url}/SECRET`, on: ["start", "failure"], commands: "archive" });
    for (const event of ["start", "success", "failure"]) {
      ["archive", "check"].forEach((one) => send(webhook, event, one));
    }
    await notifier.settle();
    assert.deepEqual(server.requests.map(({ body }) => JSON.parse(body).event), ["start", "failure"]);
  }
  send(webhook, "start", "archive");
  await notifier.settle();
  assert.match(warnings.join(), /^Cannot send "start" to the webhook at 127\.0\.0\.1:\d+: connection \w+\.$/);
});
